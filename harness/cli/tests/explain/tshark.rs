//! tshark as the judge of our captures.

use std::path::Path;
use std::process::Command;

use bsdnet_testkit::{have_program, have_tun};

use crate::{bsdnet, files, scratch, succeed};

/// One field of each packet that `filter` selects. The payloads are ours, whatever the port says.
fn tshark(capture: &Path, filter: &str, field: &str) -> Vec<String> {
    let mut command = Command::new("tshark");
    command.arg("-nr").arg(capture).args(["-Y", filter, "-T", "fields", "-e", field]);
    command.args(["-o", "tcp.check_checksum:TRUE", "-o", "ip.check_checksum:TRUE"]);
    String::from_utf8(succeed(&mut command).stdout).unwrap().lines().map(Into::into).collect()
}

#[track_caller]
fn assert_sound(capture: &Path) {
    let unsound = "_ws.malformed || !frame.packet_flags_direction || ip.checksum.status == 0 \
                   || tcp.checksum.status == 0 \
                   || (tcp && frame.packet_flags_direction == 2 && !frame.comment)";
    assert_eq!(tshark(capture, unsound, "frame.number"), [""; 0], "in {}", capture.display());
}

#[test]
fn the_labs_captures_are_sound_and_say_why() {
    if !have_program("tshark") {
        return;
    }
    let dir = scratch("captures");
    succeed(bsdnet().args(["lab", "nodelay-inherit", "--out"]).arg(&dir));
    let captures = files(&dir, "pcapng");
    assert!(captures.len() >= 2);
    captures.iter().for_each(|capture| assert_sound(capture));
    let comments = |arm| tshark(&dir.join("nodelay-inherit").join(arm), "tcp", "frame.comment");
    let has = |comments: &[String], part| comments.iter().any(|comment| comment.contains(part));
    let (before, after) = (comments("before.pcapng"), comments("after.pcapng"));
    assert!(has(&before, "handshake") && has(&before, "nothing in flight"));
    assert!(has(&after, "TCP_NODELAY"));
}

#[test]
fn offloaded_packets_show_no_checksum_error() {
    if !(have_program("tshark") && have_program("curl") && have_tun()) {
        return;
    }
    let dir = scratch("serve");
    let capture = dir.join("serve.pcapng");
    let mut serve = bsdnet();
    serve.args(["serve", "--explain", "--pcap"]).arg(&capture).arg("--out").arg(&dir);
    serve.args(["--", "curl", "-sS", "--noproxy", "*"]);
    serve.args(["http://192.0.2.2/bytes/1000000", "http://[2001:db8::2]/bytes/1000000"]);
    let told = String::from_utf8(succeed(&mut serve).stderr).unwrap();
    assert!(told.contains("The server's time:"), "{told}");
    assert!(std::fs::read_to_string(dir.join("index.html")).unwrap().contains("<svg"));

    assert_sound(&capture);
    for family in ["ip", "ipv6"] {
        let verified = format!("{family} && tcp.len > 0 && tcp.checksum.status == 1");
        let sizes = tshark(&capture, &verified, "tcp.len");
        assert!(sizes.iter().map(|size| size.parse::<u64>().unwrap()).sum::<u64>() > 1_000_000);
    }
}
