//! Situations that have broken other stacks, and that take two stacks, or two connections, to stage.

use std::cell::Cell;
use std::rc::Rc;

use bsdnet::{Errno, Sysctls, opt};
use bsdnet_sim::LinkConfig;

use crate::rig::{MSS, Rig, millis, secs, text};

#[test]
fn a_sender_does_not_wait_for_the_delayed_ack_of_a_small_window() {
    for halves in [2, 3, 4, 8] {
        let link = LinkConfig::default().rate(u64::MAX).mtu(16384);
        let mut rig =
            Rig::unchecked(&format!("recvbuf_auto=0 recvspace={}", 16344 * halves / 2), link);
        let listener = rig.listen();
        let (client, server) = rig.pair(&listener);
        rig.transfer(&Rc::new(client), &server, 10_000_000);
        let expiries = rig.tcp().tcps_delack;
        assert!(expiries <= 1, "{expiries} delayed ACKs with a buffer of {halves} half segments");
        assert!(rig.sim.elapsed() < millis(100));
    }
}

#[test]
fn two_closed_windows_exchange_only_probes() {
    let mut rig = Rig::new("");
    let listener = rig.listen();
    let (client, server) = rig.pair(&listener);
    let ends = [Rc::new(client), Rc::new(server)];
    for end in ends.clone() {
        rig.host.spawn(async move { end.write_all(&text(1, 1_000_000)).await.unwrap() });
    }
    rig.wait(secs(1));
    assert!(ends.iter().all(|end| end.tcp_info().unwrap().tcpi_snd_wnd < 1448));
    let before = rig.tcp();
    rig.wait(secs(600));
    let after = rig.tcp();
    // A probe every 5 to 60 seconds, by the round trip, and an answer to each of the peer's.
    let probes = after.tcps_persisttimeo - before.tcps_persisttimeo;
    let sent = after.tcps_sndtotal - before.tcps_sndtotal;
    let theirs = rig.friend.stats().tcp.tcps_persisttimeo;
    assert!((10..=120).contains(&probes) && sent <= probes + theirs, "{probes} + {theirs}, {sent}");
    for end in &ends {
        let mut buf = vec![0; 1_000_000];
        rig.sim.run(end.read_exact(&mut buf)).unwrap().unwrap();
        assert!(buf == text(1, 1_000_000));
    }
}

#[test]
fn a_reset_wakes_the_reader_the_writer_and_a_lingering_close() {
    let mut rig = Rig::new("");
    let listener = rig.listen();
    let (peer, socket) = rig.accept(&listener, 0);
    let writer = Rc::new(socket);
    let reader = writer.clone();
    let reader = rig.host.spawn(async move { reader.read(&mut [0]).await });
    let writer = rig.host.spawn(async move { writer.write_all(&text(1, 1_000_000)).await });
    let (other, socket) = rig.accept(&listener, 1);
    rig.write(&socket, 5000);
    socket.setsockopt(opt::SO_LINGER, Some(secs(60))).unwrap();
    let closer = rig.host.spawn(socket.close());
    rig.wait(millis(10));
    assert!(!reader.is_finished() && !writer.is_finished() && !closer.is_finished());

    [peer, other].iter().for_each(|peer| peer.send(&mut rig, 1, 1, 0, |th| th.rst = true));
    assert!(reader.is_finished() && writer.is_finished() && closer.is_finished());
    assert_eq!(rig.sim.run(reader), Ok(Err(Errno::ECONNRESET)));
    assert_eq!(rig.sim.run(writer), Ok(Err(Errno::EPIPE)));
}

#[test]
fn a_lingering_close_returns_on_time_when_the_peer_closed_first() {
    let mut rig = Rig::new("");
    let listener = rig.listen();
    let (peer, socket) = rig.accept(&listener, 0);
    peer.send(&mut rig, 1, 1, 0, |th| th.fin = true);
    rig.write(&socket, 100);
    socket.setsockopt(opt::SO_LINGER, Some(secs(2))).unwrap();
    assert_eq!(rig.sim.run(socket.close()), Ok(Err(Errno::EWOULDBLOCK)));
    assert_eq!(rig.sim.elapsed().as_millis(), 2000);
}

#[test]
fn a_listener_does_not_swallow_the_resets_of_its_connections() {
    let mut rig = Rig::new("");
    let listener = rig.host.listen(([0; 4], crate::rig::PORT)).unwrap();
    let [(a, first), (b, second)] = [0, 1].map(|n| rig.accept(&listener, n));
    a.send(&mut rig, 1, 1, 0, |th| th.rst = true);
    assert_eq!(
        (rig.read(&first), rig.read(&second)),
        (Err(Errno::ECONNRESET), Err(Errno::EWOULDBLOCK))
    );
    b.send(&mut rig, 1, 1, 0, |th| th.rst = true);
    assert_eq!(rig.read(&second), Err(Errno::ECONNRESET));
    let (c, third) = rig.accept(&listener, 2);
    c.data(&mut rig, 1, 10);
    assert_eq!(rig.read(&third), Ok(text(1, 10)));
}

/// Every second segment makes 500 runs, which is more than FreeBSD's default allows.
#[test]
fn reassembly_holds_all_that_the_window_invited() {
    let first_missing: Vec<u32> = (1..1000).chain([0]).collect();
    let half_missing = (1..1000).step_by(2).chain((0..1000).step_by(2).rev()).collect();
    for (order, settings) in [(first_missing, ""), (half_missing, "reass.maxqueuelen=500")] {
        let mut rig = Rig::new(&format!("recvspace=1000000 {settings}"));
        let listener = rig.listen();
        let (peer, socket) = rig.accept(&listener, 0);
        rig.packets();
        order.iter().for_each(|n| peer.data(&mut rig, 1 + n * MSS, MSS));
        let acks: Vec<_> = rig.segments().iter().map(|(th, _)| th.acknowledgment_number).collect();
        assert_eq!(acks, [&[1; 999][..], &[1 + 1000 * MSS]].concat());
        assert!(rig.read(&socket) == Ok(text(1, 1000 * MSS)));
    }
}

#[test]
fn a_round_trip_of_zero_never_closes_the_congestion_window() {
    for algorithm in Sysctls::default().get("net.inet.tcp.cc.algorithm").unwrap().choices() {
        let link = LinkConfig::default().rate(u64::MAX).checksum_offload(true).loss(0.001);
        let mut rig = Rig::unchecked(&format!("cc.algorithm={algorithm}"), link);
        let listener = rig.listen();
        let (client, server) = rig.pair(&listener);
        let (client, least) = (Rc::new(client), Rc::new(Cell::new(u32::MAX)));
        let (watched, seen) = (client.clone(), least.clone());
        rig.sim.check_each_step(move || {
            seen.set(seen.get().min(watched.tcp_info().unwrap().tcpi_snd_cwnd));
            Ok(())
        });
        rig.transfer(&client, &server, 100_000_000);
        assert!(least.get() >= 1448 && rig.friend.stats().tcp.tcps_fastrexmit > 10, "{algorithm}");
    }
}
