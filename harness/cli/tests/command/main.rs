//! The `bsdnet` command as its users run it.

#[cfg(target_os = "linux")]
mod bench;
#[cfg(target_os = "linux")]
mod endurance;
mod options;
#[cfg(target_os = "linux")]
mod serve;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// `bsdnet` with the blank-separated arguments in `line`.
fn bsdnet(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bsdnet"));
    command.args(line.split_whitespace()).stdin(Stdio::null()).env_remove("RUST_LOG");
    // curl would send its requests to a proxy instead.
    command.env("no_proxy", "*");
    command
}

/// Standard output and standard error of a command that must exit with `code`.
#[track_caller]
fn finish(command: &mut Command, code: i32) -> (String, String) {
    let output = command.output().unwrap();
    let [out, err] =
        [output.stdout, output.stderr].map(|b| String::from_utf8_lossy(&b).into_owned());
    assert_eq!(output.status.code(), Some(code), "{command:?}\n{out}{err}");
    (out, err)
}

#[track_caller]
fn stdout(command: &mut Command) -> String {
    finish(command, 0).0
}

/// A file or folder name that no other test uses.
fn scratch(name: &str) -> PathBuf {
    let dir = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("command");
    fs::create_dir_all(&dir).unwrap();
    dir.join(name)
}

fn file(name: &str, text: impl AsRef<[u8]>) -> PathBuf {
    let path = scratch(name);
    fs::write(&path, text).unwrap();
    path
}

/// A process that does not outlive a failed test.
#[cfg(target_os = "linux")]
struct Running(std::process::Child);

#[cfg(target_os = "linux")]
impl Running {
    fn signal(&self, number: libc::c_int) {
        // SAFETY: it takes no pointer, and the child has not been waited for.
        assert_eq!(unsafe { libc::kill(self.0.id() as libc::pid_t, number) }, 0);
    }
}

#[cfg(target_os = "linux")]
impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Waits up to a minute for `condition`.
#[cfg(target_os = "linux")]
#[track_caller]
fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    for _ in 0..600 {
        if condition() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    panic!("still waiting until {what}");
}
