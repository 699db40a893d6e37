//! Running a test in a network namespace of its own.
//!
//! A process with threads cannot enter a user namespace, and the test harness has threads. So the
//! test binary is started again, already isolated, to run the one test.

use std::io::{self, Write};
use std::process::{self, Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, thread};

use bsdnet_netns::{Namespace, enter, spawn_isolated};

use crate::{have, test_name};

/// Set in the second process.
const INSIDE: &str = "BSDNET_TEST_INSIDE";
/// Proof that the body ran: a filter that matches no test also exits with success.
const FINISHED: &str = "the test finished in its namespace";
/// A test that hangs fails after this long.
const TIME_LIMIT: Duration = Duration::from_secs(300);
/// The bit of CAP_NET_ADMIN in a set of capabilities.
const CAP_NET_ADMIN: u64 = 1 << 12;

/// Whether this user can make and configure network namespaces. If not, it calls
/// [`skip`](crate::skip).
#[must_use]
#[track_caller]
pub fn have_namespaces() -> bool {
    static PROBE: OnceLock<Result<(), String>> = OnceLock::new();
    have(PROBE.get_or_init(|| probe().map_err(|error| error.to_string())).as_ref())
}

/// Some systems grant the namespace and withhold every right in it, so ask what a child is left with.
fn probe() -> io::Result<()> {
    let mut cat = Command::new("cat");
    let child = spawn_isolated(cat.arg("/proc/self/status").stdout(Stdio::piped()))?;
    let status = child.wait_with_output()?.stdout;
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok())
        .filter(|rights| rights & CAP_NET_ADMIN != 0)
        .map(drop)
        .ok_or_else(|| io::Error::other("a private network namespace lacks CAP_NET_ADMIN"))
}

/// Runs `body` in a new network namespace that has only loopback, or skips if there can be none.
///
/// Call it once, from the test's own thread. The body runs in another process, so whatever comes
/// before or after the call runs twice.
///
/// # Panics
/// If `body` does, or takes more than five minutes.
#[track_caller]
pub fn in_namespace(body: impl FnOnce(&Namespace)) {
    if env::var_os(INSIDE).is_some() {
        thread::spawn(|| {
            thread::sleep(TIME_LIMIT);
            eprintln!("the test is still running after {TIME_LIMIT:?}");
            process::exit(1);
        });
        body(&enter().expect("a namespace"));
        println!("{FINISHED}");
    } else if have_namespaces() {
        run_again();
    }
}

#[track_caller]
fn run_again() {
    let mut command = Command::new(env::current_exe().expect("the test binary's path"));
    command.args([&test_name(), "--exact", "--include-ignored", "--nocapture"]).env(INSIDE, "1");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let output = spawn_isolated(&mut command)
        .and_then(process::Child::wait_with_output)
        .expect("the test binary runs");

    let stdout = String::from_utf8_lossy(&output.stdout);
    print!("{stdout}");
    for line in String::from_utf8_lossy(&output.stderr).lines() {
        if line.starts_with("SKIPPED ") {
            let _ = writeln!(io::stderr(), "{line}");
        } else {
            eprintln!("{line}");
        }
    }
    assert!(output.status.success(), "the test failed in its namespace: {}", output.status);
    assert!(stdout.contains(FINISHED), "in_namespace must be called from the test's own thread");
}
