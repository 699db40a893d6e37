//! A service that writes a header and then a body, with the real kernel at the other end.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use bsdnet::{Family, MsgFlags, Protocol, Stack, Sysctls};
use bsdnet_explain::{Cause, Ending, Explanation, Recorder, Report, Role};
use bsdnet_host::{Driver, Tun};
use bsdnet_testkit::netns::{Namespace, PREFIX_V4, STACK_V4};
use bsdnet_testkit::{have_program, have_tun, in_namespace};

const ROUNDS: u64 = 40;
const HEADER_AND_BODY: &[usize] = &[100, 900];
const IN_ONE: &[usize] = &[1000];

/// The kernel sends requests in the writes of `request`, and our server answers in those of
/// `reply`. Only our end is traced.
fn converse(namespace: &Namespace, request: &'static [usize], reply: &[usize]) -> Explanation {
    let tun = Tun::open("tun0").unwrap();
    namespace.link("tun0").unwrap().up_as_kernel().unwrap();
    let mut driver = Driver::new(Stack::new(Sysctls::default(), 1), tun).unwrap();
    let (now, interface) = (driver.now(), driver.interface());
    let stack = driver.stack_mut();
    stack.add_address(now, interface, STACK_V4.into(), PREFIX_V4).unwrap();
    stack.set_trace(true);
    let listener = stack.socket(Family::Inet, Protocol::Tcp).unwrap();
    stack.bind(listener, (STACK_V4, 80).into()).unwrap();
    stack.listen(listener, 1).unwrap();

    let client = thread::spawn(move || {
        let mut stream = TcpStream::connect((STACK_V4, 80)).unwrap();
        for _ in 0..ROUNDS {
            request.iter().for_each(|&size| stream.write_all(&vec![1; size]).unwrap());
            stream.read_exact(&mut [0; 1000]).unwrap();
        }
    });

    let (mut recorder, mut events, mut socket, mut got) = (Recorder::new(), Vec::new(), None, 0);
    while !client.is_finished() {
        let now = driver.poll(&mut events, Some(Duration::from_millis(100))).unwrap();
        let stack = driver.stack_mut();
        socket = socket.or_else(|| stack.accept(listener).ok().map(|(socket, _)| socket));
        if let Some(socket) = socket {
            got += stack.recv(now, socket, &mut [0; 1000], MsgFlags::empty()).unwrap_or(0);
            for &size in if got == 1000 { reply } else { &[] } {
                assert_eq!(stack.send(now, socket, &vec![2; size], MsgFlags::empty()), Ok(size));
            }
            got %= 1000;
        }
        recorder.drain("bsdnet", stack);
    }
    client.join().unwrap();
    recorder.finish(driver.now()).unwrap()
}

/// A busy machine may add pauses of the programs, which are real, but nothing else.
fn stalls_of_tcp(run: &Explanation) -> Vec<&bsdnet_explain::Stall> {
    println!("{run}");
    run.stalls().iter().filter(|stall| stall.cause != Cause::SlowApplication).collect()
}

#[track_caller]
fn assert_nagle(run: &Explanation, sender: Role) {
    let worst = stalls_of_tcp(run)[0];
    let verdict = (worst.sender, worst.cause, worst.ended_by, worst.inferred);
    assert_eq!(verdict, (sender, Cause::Nagle, Ending::DelayedAckTimer, true));
    // Linux acknowledges the first few segments of a connection at once.
    assert!((ROUNDS / 2..=ROUNDS).contains(&worst.count));
    assert!(stalls_of_tcp(run).iter().all(|stall| stall.cause == Cause::Nagle));
    let page = crate::scratch(&format!("nagle-{sender}")).join("index.html");
    Report::new("A header and then a body").arm("over TUN", run).write(page).unwrap();
}

#[test]
fn our_header_and_body_wait_for_the_kernels_delayed_ack() {
    if have_tun() {
        in_namespace(|ns| assert_nagle(&converse(ns, IN_ONE, HEADER_AND_BODY), Role::Server));
    }
}

#[test]
fn the_kernels_header_and_body_wait_for_our_delayed_ack() {
    if have_tun() {
        in_namespace(|ns| assert_nagle(&converse(ns, HEADER_AND_BODY, IN_ONE), Role::Client));
    }
}

#[test]
fn one_write_each_way_does_not_stall() {
    if have_tun() {
        in_namespace(|ns| assert!(stalls_of_tcp(&converse(ns, IN_ONE, IN_ONE)).is_empty()));
    }
}

/// What `bsdnet serve` says of twenty requests for `path` from curl, on one connection.
fn serve(path: &str) -> (String, serde_json::Value) {
    let dir = crate::scratch(path);
    let mut serve = crate::bsdnet();
    serve.args(["serve", "--explain", "--out"]).arg(&dir).args([
        "--",
        "curl",
        "-sS",
        "--noproxy",
        "*",
    ]);
    let output = crate::succeed(serve.arg(format!("http://{STACK_V4}/{path}/10?[1-20]")));
    let json = std::fs::read(dir.join("explanation.json")).unwrap();
    (String::from_utf8(output.stderr).unwrap(), serde_json::from_slice(&json).unwrap())
}

#[test]
fn serve_tells_a_split_reply_from_a_whole_one() {
    if !(have_program("curl") && have_tun()) {
        return;
    }
    for (path, expected) in [("split", &["nagle"][..]), ("bytes", &[])] {
        let (text, json) = serve(path);
        let causes = json["stalls"].as_array().unwrap().iter().flat_map(|s| s["cause"].as_str());
        let mut causes: Vec<_> = causes.filter(|cause| *cause != "slow_application").collect();
        causes.dedup();
        assert_eq!(causes, expected, "{text}");
        assert_eq!(text.contains("TCP_NODELAY"), path == "split", "{text}");
        assert!(!text.contains("ack_before_sleep"), "Linux has no such switch: {text}");
    }
}
