//! Each scene has one cause, and must get that one and no other.

use std::time::Duration;

use bsdnet::trace::SendReason;
use bsdnet::{Limit, opt};
use bsdnet_explain::Role::{Client, Server};
use bsdnet_explain::{Cause, Ending, Explanation, Report, Role, Stall};
use bsdnet_sim::Queue;

use crate::stage::{Stage, ms, path, receive, scratch};

const LAN: Duration = Duration::from_micros(400);
const AT_ONCE: Duration = Duration::ZERO;
const MB: usize = 1_000_000;
const HEADER_AND_BODY: &[usize] = &[100, 900];
const LARGE_BUFFERS: &[(&str, &str)] =
    &[("net.inet.tcp.sendspace", "2000000"), ("net.inet.tcp.recvspace", "2000000")];

/// The run's only kind of stall, which must be as expected, and must be fit to draw.
#[track_caller]
fn only(run: &Explanation, sender: Role, cause: Cause, ended_by: Ending) -> Stall {
    let found: Vec<_> = run.stalls().iter().map(|s| (s.sender, s.cause, s.ended_by)).collect();
    assert_eq!(found, [(sender, cause, ended_by)], "{run}");

    let test = std::thread::current().name().unwrap_or("scene").replace("causes::", "");
    let file = scratch(&format!("{test}.html"));
    Report::new(test).arm("the run", run).write(&file).unwrap();
    let page = std::fs::read_to_string(file).unwrap();
    assert!(page.contains("The whole connection") && page.contains("segment by segment"));
    assert!(!page.contains("NaN"));
    run.stalls()[0]
}

#[track_caller]
fn assert_near(measured: Duration, expected: Duration) {
    assert!(measured.abs_diff(expected) <= expected / 20, "{measured:?} is not {expected:?}");
}

/// Plays a scene with both ends traced, and then with each alone.
fn from_every_side(
    scene: impl Fn(Stage) -> Explanation,
    stage: impl Fn() -> Stage,
) -> [Explanation; 3] {
    [scene(stage().seen_from(Client)), scene(stage().seen_from(Server)), scene(stage())]
}

fn lan() -> Stage {
    Stage::new(path(LAN), &[])
}

#[test]
fn nagle_against_a_delayed_ack() {
    let runs = from_every_side(|stage| stage.converse(20, 50, AT_ONCE, HEADER_AND_BODY), lan);
    for (run, inferred) in runs.iter().zip([true, true, false]) {
        let stall = only(run, Server, Cause::Nagle, Ending::DelayedAckTimer);
        assert_eq!((stall.count, stall.inferred), (20, inferred));
        assert_near(stall.total, 20 * ms(40));
    }
    let text = runs[2].to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    for part in ["20 stalls of 40", "900 bytes to send", "RFC 9293 §3.7.4", "TCP_NODELAY"] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn the_cures_for_nagle_work() {
    assert_eq!(lan().converse(20, 50, AT_ONCE, &[1000]).stalls(), []);
    let eager = Stage::new(path(LAN), &[("net.inet.tcp.ack_before_sleep", "1")]);
    assert_eq!(eager.converse(20, 50, AT_ONCE, HEADER_AND_BODY).stalls(), []);
}

#[test]
fn nagle_on_a_long_path_is_still_one_cause() {
    let run = Stage::new(path(ms(100)), &[]).converse(10, 50, AT_ONCE, HEADER_AND_BODY);
    assert_near(only(&run, Server, Cause::Nagle, Ending::DelayedAckTimer).longest, ms(140));
}

#[test]
fn a_zero_window() {
    for run in from_every_side(|stage| stage.upload(4 * MB, 10_000, ms(500)), lan) {
        let stall = only(&run, Client, Cause::ZeroWindow, Ending::WindowUpdate);
        assert_eq!(stall.count, 1);
        assert!((ms(430)..=ms(500)).contains(&stall.total), "{run}");
    }
}

#[test]
fn a_zero_window_is_one_stall_however_often_it_is_probed() {
    let run = lan().upload(4 * MB, 10_000, ms(32_000));
    assert!(run.stalls().iter().all(|stall| stall.cause == Cause::ZeroWindow), "{run}");
    assert_near(run.stalls().iter().map(|stall| stall.total).sum(), ms(32_000));
}

#[test]
fn a_window_that_never_opens() {
    let run = lan().play(
        async |host, socket| {
            assert!(host.timeout(ms(3000), socket.write_all(&vec![0; MB])).await.is_none());
        },
        async |_, _| {},
    );
    assert_near(only(&run, Client, Cause::ZeroWindow, Ending::Unfinished).total, ms(3000));
}

#[test]
fn a_reader_asleep_on_a_closed_window() {
    let of_2001 = [
        ("kern.ipc.rcvd_before_sleep", "0"),
        ("net.inet.tcp.delack_running_timer", "0"),
        ("net.inet.tcp.delacktime", "100"),
        ("net.inet.tcp.recvbuf_auto", "0"),
        ("net.inet.tcp.recvspace", "14600"),
        ("net.inet.tcp.rfc1323", "0"),
    ];
    // A send buffer that fills at the same time as the window is not to blame.
    for size in ["32768", "14600"] {
        let buffer = [("net.inet.tcp.sendbuf_auto", "0"), ("net.inet.tcp.sendspace", size)];
        let stage = Stage::new(path(LAN), &[&of_2001[..], &buffer].concat());
        let run = stage.converse(10, 16_000, AT_ONCE, &[40]);
        let stall = only(&run, Client, Cause::SleepingReader, Ending::DelayedAckTimer);
        assert_eq!(stall.count, 10);
        assert_near(stall.total, 10 * ms(100));
    }
}

#[test]
fn a_small_receive_window() {
    let small = [("net.inet.tcp.recvspace", "8192"), ("net.inet.tcp.recvbuf_auto", "0")];
    let run = Stage::new(path(ms(20)), &small).upload(MB, 10_000, AT_ONCE);
    only(&run, Client, Cause::ReceiveWindow, Ending::Ack);
}

#[test]
fn a_small_send_buffer_against_a_delayed_ack() {
    let small = [("net.inet.tcp.sendspace", "2048"), ("net.inet.tcp.sendbuf_auto", "0")];
    let run = Stage::new(path(LAN).mtu(16384), &small).upload(60_000, 2000, AT_ONCE);
    let stall = only(&run, Client, Cause::SendBuffer, Ending::DelayedAckTimer);
    assert_eq!(stall.count, 29);
}

#[test]
fn a_small_send_buffer_on_a_long_path() {
    let run = Stage::new(path(ms(60)), &[]).play(
        async |_, socket| {
            socket.setsockopt(opt::SO_SNDBUF, 8 * 1448).unwrap();
            socket.write_all(&vec![0; 400 * 1448]).await.unwrap();
        },
        async |_, socket| receive(socket, 400 * 1448).await,
    );
    let stall = only(&run, Client, Cause::SendBuffer, Ending::Ack);
    assert!(stall.total > run.connection_time() * 9 / 10, "{run}");
}

/// A stage on which the client's `nth` packet that was sent for `reason` is lost.
fn losing(nth: usize, reason: SendReason, settings: &[(&str, &str)]) -> Stage {
    let stage = Stage::new(path(ms(10)), settings);
    let (client, mut seen) = (stage.client.clone(), 0);
    stage.link.filter(move |frame| {
        let candidate = *frame.from == client && frame.reason == Some(reason);
        seen += usize::from(candidate);
        !(candidate && seen == nth)
    });
    stage
}

#[test]
fn a_retransmission_timeout() {
    let stage = || losing(10, SendReason::Idle, &[]);
    for stage in [stage().seen_from(Client), stage()] {
        let run = stage.converse(20, 1000, AT_ONCE, &[1000]);
        let stall = only(&run, Client, Cause::Timeout, Ending::RetransmitTimer);
        assert_eq!(stall.count, 1);
        assert_near(stall.total, ms(230));
    }
}

#[test]
fn a_lost_tail() {
    let stage = losing(10, SendReason::Idle, &[("net.inet.tcp.tlp", "1")]);
    only(&stage.converse(20, 1000, AT_ONCE, &[1000]), Client, Cause::Timeout, Ending::ProbeTimer);
}

#[test]
fn a_lost_syn() {
    let run = losing(1, SendReason::Syn, &[]).converse(3, 100, AT_ONCE, &[100]);
    assert_near(only(&run, Client, Cause::Handshake, Ending::RetransmitTimer).total, ms(1000));
}

#[test]
fn slow_start() {
    let run = Stage::new(path(ms(100)), LARGE_BUFFERS).upload(MB / 2, MB / 2, AT_ONCE);
    let stall = only(&run, Client, Cause::SlowStart, Ending::Ack);
    // 346 segments leave in flights of 10, 20, 40, 80, 160 and the rest.
    assert_eq!(stall.count, 5);
}

#[test]
fn a_slow_application() {
    let stage = || Stage::new(path(ms(10)), &[]);
    for run in from_every_side(|stage| stage.converse(10, 200, ms(70), &[1000]), stage) {
        let stall = only(&run, Server, Cause::SlowApplication, Ending::Program);
        assert_eq!(stall.count, 10);
        assert_near(stall.total, 10 * ms(70));
    }
}

#[test]
fn a_cork_left_in() {
    let run = lan().play(
        async |host, socket| {
            socket.setsockopt(opt::TCP_NOPUSH, true).unwrap();
            socket.write_all(&[0; 300]).await.unwrap();
            host.sleep(ms(300)).await;
            socket.setsockopt(opt::TCP_NOPUSH, false).unwrap();
        },
        async |_, socket| receive(socket, 300).await,
    );
    assert_near(only(&run, Client, Cause::Cork, Ending::Program).total, ms(300));
}

#[test]
fn a_healthy_run_has_no_stall() {
    let wide = || Stage::new(path(ms(20)), LARGE_BUFFERS);
    let runs = [
        from_every_side(|stage| stage.upload(10 * MB, 10_000, AT_ONCE), lan),
        from_every_side(|stage| stage.upload(30 * MB, 100_000, AT_ONCE), wide),
        from_every_side(|stage| stage.converse(200, 100, AT_ONCE, &[1000]), lan),
        from_every_side(|stage| stage.converse(20, 100, AT_ONCE, &[1000]), wide),
    ];
    for run in runs.as_flattened() {
        assert_eq!(run.stalls(), [], "{run}");
        assert!(run.to_string().starts_with("No stalls"));
    }
}

/// Its segments are further apart than the delayed-ACK timer runs, and yet it is never idle.
#[test]
fn a_slow_link_that_is_kept_full_has_no_stall() {
    let modem = path(ms(20)).rate(128_000).queue(Queue::DropTail { limit: 1000 });
    let run = Stage::new(modem, &[]).upload(MB / 2, 10_000, AT_ONCE);
    assert_eq!(run.stalls(), [], "{run}");
}

/// Each flow is silent while the others' bursts cross the link.
#[test]
fn flows_that_keep_a_link_full_between_them_have_no_stall() {
    let mut stage = Stage::new(path(ms(2)).queue(Queue::DropTail { limit: 1000 }), &[]);
    stage.watch();
    for port in 80..85 {
        let (client, address) = (stage.client.clone(), (stage.server.addr(), port));
        let listener = stage.server.listen(address).unwrap();
        stage
            .server
            .spawn(async move { receive(&listener.accept().await.unwrap().0, 4 * MB).await });
        stage.client.spawn(async move {
            client.connect(address).await.unwrap().write_all(&vec![0; 4 * MB]).await.unwrap();
        });
    }
    stage.sim.run_for(ms(1000)).unwrap();
    let run = stage.explain();
    assert!(run.connection_time() > ms(4900) && run.stalls().is_empty(), "{run}");
}

#[test]
fn stalls_are_ranked_by_the_time_that_they_took() {
    let run = losing(3, SendReason::Idle, &[]).converse(10, 1000, ms(100), HEADER_AND_BODY);
    let causes: Vec<_> = run.stalls().iter().map(|stall| stall.cause).collect();
    assert_eq!(causes, [Cause::SlowApplication, Cause::Nagle, Cause::Timeout]);
    assert!(run.stalls().iter().map(|stall| stall.total).sum::<Duration>() < run.connection_time());
}

#[test]
fn the_times_under_the_limits_add_up_to_the_run() {
    let round_trip = ms(10);
    let stage =
        || Stage::new(path(round_trip).rate(u64::MAX), &[("net.inet.tcp.recvbuf_auto", "0")]);
    let nagle = stage().converse(20, 50, AT_ONCE, HEADER_AND_BODY);
    let closed = stage().upload(MB, 10_000, ms(500));
    for run in [&nagle, &closed] {
        let total =
            |role| Limit::ALL.iter().map(|&l| run.time_limited_by(role, l)).sum::<Duration>();
        assert_eq!(total(Client), run.connection_time());
        // The server has no tcpcb until the third segment of the handshake arrives.
        assert_eq!(total(Server), run.connection_time() - round_trip * 3 / 2);
        assert_eq!(run.time_limited_by(Client, Limit::Handshake), round_trip);
    }
    assert_near(nagle.time_limited_by(Server, Limit::Nagle), 20 * (ms(40) + round_trip));
    let by_window =
        [Limit::PeerWindow, Limit::SillyWindow].map(|limit| closed.time_limited_by(Client, limit));
    assert!(by_window[0] + by_window[1] > ms(480), "{closed}");
}
