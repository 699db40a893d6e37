//! `bsdnet drill`, as a user runs it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const GOOD: &str = "// A closed port answers with a reset.
0  < S  0:0(0) win 65535
+0 > R. 0:0(0) ack 1 win 0
";

/// A fresh folder that holds `files`.
fn folder(name: &str, files: &[(&str, &str)]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("drill").join(name);
    let _ = fs::remove_dir_all(&folder);
    for (name, text) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

/// The exit status, standard output and standard error.
fn drill(folder: &Path, args: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bsdnet"));
    let output = command.current_dir(folder).arg("drill").args(args.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap().replace('\\', "/");
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[test]
fn a_folder_is_searched_in_order_and_each_script_gets_a_verdict() {
    let windows = format!("\u{feff}{}", GOOD.replace('\n', "\r\n"));
    let bad = GOOD.replace("ack 1", "ack 2");
    let files = [("s/b/c.pkt", &*windows), ("s/a.pkt", &bad), ("s/notes.txt", "not a script")];
    let expected = "FAIL s/a.pkt:3: ack is 1, expected 2
  expected  0.000000 > R. 0:0(0) ack 2 win 0
  actual    0.000000 > R. 0:0(0) ack 1 win 0  // Reset
PASS s/b/c.pkt
1 passed, 1 failed
";
    assert_eq!(drill(&folder("verdicts", &files), "s"), (1, expected.into(), String::new()));
}

#[test]
fn options_reach_the_stack() {
    let ipv6_only = format!("{GOOD}+0 < icmp packet_too_big mtu 1280");
    let folder = folder("options", &[("a.pkt", GOOD), ("6.pkt", &ipv6_only)]);
    assert_eq!(drill(&folder, "a.pkt").0, 0);
    assert!(drill(&folder, "--sysctl net.inet.tcp.blackhole=2 a.pkt").1.contains("no segment"));
    assert_eq!(drill(&folder, "6.pkt").0, 1);
    assert_eq!(drill(&folder, "-6 6.pkt").0, 0);
}

#[test]
fn packets_are_printed_and_captured_even_when_the_script_fails() {
    let folder = folder("capture", &[("a.pkt", &GOOD.replace("ack 1", "ack 2"))]);
    let (status, out, _) = drill(&folder, "-v --pcap a.pcapng a.pkt");
    assert_eq!(status, 1);
    assert!(out.starts_with("0.000000 < S 0:0(0) win 65535\n0.000000 > R. 0:0(0) ack 1"), "{out}");
    let capture = fs::read(folder.join("a.pcapng")).unwrap();
    let peer = [192, 0, 2, 1];
    assert_eq!(capture.windows(4).filter(|bytes| *bytes == peer).count(), 2);
}

#[test]
fn wrong_usage_runs_nothing_and_harms_no_script() {
    let folder = folder("usage", &[("a.pkt", GOOD), ("b.pkt", GOOD), ("empty/readme", "")]);
    for (args, why) in [
        ("a.pkt missing.pkt", "missing.pkt"),
        ("empty", "no *.pkt scripts"),
        ("--pcap x.pcapng a.pkt b.pkt", "one script"),
        ("--pcap a.pkt b.pkt", "will not overwrite"),
    ] {
        let (status, out, error) = drill(&folder, args);
        assert!(status == 2 && out.is_empty() && error.contains(why), "{args}: {error}");
    }
    assert_eq!(fs::read_to_string(folder.join("a.pkt")).unwrap(), GOOD);
}
