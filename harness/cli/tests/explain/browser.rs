//! Chromium as the judge of our reports.

use std::path::Path;
use std::process::Command;

use bsdnet_explain::{Recorder, Report};
use bsdnet_testkit::have_program;

use crate::{bsdnet, files, scratch, succeed};

/// The page as Chromium parsed it, and what its console said.
fn load(page: &Path) -> (String, Vec<String>) {
    let profile = page.with_extension("profile");
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]);
    chromium.args(["--disable-background-networking", "--disable-component-update"]);
    chromium.args(["--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"]);
    chromium.args(["--enable-logging=stderr", "--dump-dom"]);
    // Chromium's sandbox refuses to run as root.
    if succeed(Command::new("id").arg("-u")).stdout == b"0\n" {
        chromium.arg("--no-sandbox");
    }
    let output = succeed(chromium.arg(format!("--user-data-dir={}", profile.display())).arg(page));
    std::fs::remove_dir_all(profile).ok();
    let log = String::from_utf8_lossy(&output.stderr);
    let console = log.lines().filter(|line| line.contains(":CONSOLE")).map(Into::into).collect();
    (String::from_utf8(output.stdout).unwrap(), console)
}

#[test]
fn the_labs_reports_load_without_errors() {
    if !have_program("chromium") {
        return;
    }
    let dir = scratch("reports");
    succeed(bsdnet().args(["lab", "tbench-2001", "--out"]).arg(&dir));
    assert_eq!(files(&dir, "html").len(), 2);
    let (report, index) = (dir.join("tbench-2001/index.html"), dir.join("index.html"));
    for page in [&report, &index] {
        let (dom, console) = load(page);
        assert_eq!(console, [""; 0]);
        for link in dom.split("<a href=\"").skip(1).map(|rest| rest.split('"').next().unwrap()) {
            assert!(page.with_file_name(link).exists(), "{link} leads nowhere");
        }
        let expected: &[&str] = if page == &index {
            &["tbench-2001/index.html"]
        } else {
            &["slept without telling TCP", "No stalls", "sequence number (", "RTT (", "cwnd ("]
        };
        expected.iter().for_each(|part| assert!(dom.contains(part), "no {part} in {page:?}"));
    }

    // The judge does notice a broken drawing.
    let broken = dir.join("broken.html");
    let source = std::fs::read_to_string(report).unwrap();
    std::fs::write(&broken, source.replacen("<rect x=\"", "<rect x=\"NaN", 1)).unwrap();
    assert_eq!(load(&broken).1.len(), 1);
}

#[test]
fn text_from_users_stays_text() {
    if !have_program("chromium") {
        return;
    }
    let text = "</title></svg><script>alert(1)</script><img src=x>\"'&amp;";
    let mut sim = bsdnet_sim::Sim::new(1);
    let host = sim.add_host(text, bsdnet::Sysctls::default());
    sim.record(Recorder::new());
    let (_listener, near) = (host.listen(([127, 0, 0, 1], 80)).unwrap(), host.clone());
    let written = sim.run(async move {
        let socket = near.connect(([127, 0, 0, 1], 80)).await?;
        socket.write_all(b"hello").await
    });
    written.unwrap().unwrap();

    let page = scratch("text").join("index.html");
    let report = Report::new(text).paragraph(text).table([text], [[text]]);
    let report = report.link("javascript:alert(1)", text, text);
    report.arm(text, &sim.explain().unwrap()).write(&page).unwrap();
    let (dom, console) = load(&page);
    assert_eq!(console, [""; 0]);
    assert!(!dom.contains("<script") && !dom.contains("<img") && !dom.contains("javascript:"));
    // The title twice, the paragraph, two cells, the link twice, the arm, and each end's host.
    assert_eq!(dom.matches("&lt;script&gt;alert(1)&lt;/script&gt;").count(), 10);
}
