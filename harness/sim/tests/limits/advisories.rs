//! Faults that FreeBSD has published notices of. Those about limits are with their limits.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use bsdnet::{Errno, Instant, MsgFlags, Shutdown, Sysctls, TcpState, opt};
use bsdnet_sim::{LinkConfig, Sim};
use etherparse::TcpOptionElement::{
    MaximumSegmentSize, SelectiveAcknowledgementPermitted, Timestamp, WindowScale,
};

use crate::rig::{MSS, PORT, Peer, Rig, millis, secs, text};

/// SA-26:93. Over loopback, the receive buffer shares its clusters with the send buffer.
#[test]
fn taking_out_an_urgent_byte_leaves_shared_data_alone() {
    let mut stack = bsdnet::Stack::new(Sysctls::default(), 1);
    let (now, addr) = (Instant::ZERO, "127.0.0.1:80".parse().unwrap());
    let [listener, client] =
        [(); 2].map(|()| stack.socket(bsdnet::Family::Inet, bsdnet::Protocol::Tcp).unwrap());
    stack.bind(listener, addr).unwrap();
    stack.listen(listener, 1).unwrap();
    stack.setsockopt(now, listener, opt::SO_RCVBUF, 8000).unwrap();
    stack.connect(now, client, addr).unwrap();
    let (server, _) = stack.accept(listener).unwrap();

    // The window is closed while the urgent byte is queued, so it travels in mid-segment.
    let data = text(1, 24_000);
    for (part, flags) in [(&data[..20_000], MsgFlags::OOB), (&data[20_000..], MsgFlags::empty())] {
        assert_eq!(stack.send(now, client, part, flags), Ok(part.len()));
    }
    let (mut read, mut buf) = (Vec::new(), [0; 8000]);
    for second in 0..20 {
        stack.advance(now + secs(second));
        while let Ok(len) = stack.recv(now, server, &mut buf, MsgFlags::empty()) {
            read.extend_from_slice(&buf[..len]);
        }
    }
    assert!(read == [&data[..19_999], &data[20_000..]].concat());
    stack.check_invariants().unwrap();
}

/// EN-26:27.
#[test]
fn timers_are_on_time_however_late_the_clock() {
    let syn_times = |start| {
        let mut sim = Sim::starting_at(1, start);
        let [a, b] = ["a", "b"].map(|name| sim.add_host(name, Sysctls::default()));
        let times = Rc::new(std::cell::RefCell::new(Vec::new()));
        let seen = times.clone();
        sim.add_link(&a, &b, LinkConfig::default()).unwrap().filter(move |frame| {
            seen.borrow_mut().push((frame.at - start).as_millis());
            false
        });
        assert_eq!(sim.run(a.connect((b.addr(), PORT))).unwrap().err(), Some(Errno::ETIMEDOUT));
        (times.take(), sim.elapsed().as_millis())
    };
    let expected = syn_times(Instant::ZERO);
    assert_eq!((expected.0.len(), expected.1), (7, 75_000));
    for millis in
        [(1 << 31) - 2000, (1 << 32) - 2000, u64::MAX / 2_000_000, u64::MAX / 1_000_000 - 80_000]
    {
        assert_eq!(syn_times(Instant::from_millis(millis)), expected);
    }
}

/// SA-26:43.
#[test]
fn the_algorithm_can_change_at_any_moment_of_a_recovery() {
    let mut rig = Rig::new("");
    let listener = rig.listen();
    let (client, server) = rig.pair(&listener);
    let (client, friend) = (Rc::new(client), rig.friend.clone());
    rig.link.change(|link| link.delay(millis(5)).loss(0.05)).unwrap();
    let fickle = client.clone();
    rig.friend.spawn(async move {
        for name in ["newreno", "cubic"].into_iter().cycle() {
            fickle.setsockopt(opt::TCP_CONGESTION, name).unwrap();
            friend.sleep(millis(3)).await;
        }
    });
    rig.transfer(&client, &server, 1_000_000);
    assert!(rig.friend.stats().tcp.tcps_sack_recovery_episode > 5);
}

/// EN-22:25.
#[test]
fn retransmissions_stay_right_when_sack_blocks_stop_coming() {
    for acked in [0, 500, 1000, 2500, 4000, 9000] {
        let mut rig = Rig::new("");
        let listener = rig.listen();
        let (peer, socket) = rig.accept(&listener, 0);
        rig.write(&socket, 30 * MSS);
        rig.packets();
        [2, 4, 6, 8].into_iter().for_each(|n| peer.sack(&mut rig, 1, 1 + n * MSS, MSS));
        assert!(socket.tcp_info().unwrap().tcpi_in_recovery);
        (0..4).for_each(|_| peer.ack(&mut rig, 1 + acked));
        peer.receive(&mut rig, acked, 30 * MSS);
    }
}

/// SA-15:13. Keepalives are off, so that they cannot stand in for the state's own timer.
#[test]
fn every_closing_state_ends_when_the_peer_falls_silent() {
    use TcpState::{Closing, FinWait1, FinWait2, LastAck, TimeWait};
    let cases =
        [FinWait1, Closing, LastAck].into_iter().flat_map(|state| [(state, 0), (state, 3000)]);
    for (state, queued) in cases.chain([(FinWait2, 0), (TimeWait, 0)]) {
        for window in [0, 1000] {
            let mut rig = Rig::new("always_keepalive=0");
            let listener = rig.listen();
            let (peer, socket) = rig.accept(&listener, 0);
            let say = |rig: &mut Rig, seq, ack, len, fin| {
                peer.send(rig, seq, ack, len, |th| (th.window_size, th.fin) = (window, fin));
            };
            say(&mut rig, 1, 1, 1, false);
            say(&mut rig, 2, 1, 1, state == LastAck);
            rig.write(&socket, queued);
            socket.shutdown(Shutdown::Write).unwrap();
            match state {
                Closing => say(&mut rig, 3, 1, 0, true),
                FinWait2 | TimeWait => say(&mut rig, 3, 2, 0, state == TimeWait),
                _ => {}
            }
            assert_eq!(socket.tcp_info().unwrap().tcpi_state, state);
            drop((socket, listener));
            rig.wait(secs(20 * 60));
            assert_eq!(
                (rig.usage().sockets, rig.usage().mbufs),
                (0, 0),
                "{state} {queued} {window}"
            );
        }
    }
}

/// EN-08:02.
#[test]
fn options_are_padded_with_nothing_but_zeros() {
    let all = [
        MaximumSegmentSize(1000),
        WindowScale(2),
        SelectiveAcknowledgementPermitted,
        Timestamp(1, 0),
    ];
    let mut rig = Rig::new("");
    let _listener = rig.listen();
    for set in 0..16 {
        let offered: Vec<_> =
            (0..4).filter(|bit| set >> bit & 1 == 1).map(|bit| all[bit].clone()).collect();
        let answer = Peer::new(set).syn(&mut rig, &offered).unwrap();
        let mut rest = answer.options.as_slice();
        while let [kind @ 1..=255, ..] = rest {
            rest = &rest[if *kind == 1 { 1 } else { rest[1].into() }..];
        }
        assert!(rest.len() < 4 && rest.iter().all(|&byte| byte == 0), "{answer:?}");
    }
}

/// SA-14:19.
#[test]
fn a_syn_in_the_window_does_not_reset_a_connection() {
    let mut rig = Rig::new("");
    let listener = rig.listen();
    let (peer, socket) = rig.accept(&listener, 0);
    for seq in [1, 2, 30_000] {
        peer.send(&mut rig, seq, 0, 0, |th| (th.syn, th.ack) = (true, false));
        let answer = rig.last_header();
        assert!(!answer.rst && !answer.syn && answer.acknowledgment_number == 1);
    }
    peer.data(&mut rig, 1, 10);
    assert_eq!(rig.read(&socket), Ok(text(1, 10)));
}

/// SA-05:15. If the forged timestamp were kept, PAWS would refuse all that the true peer sends.
#[test]
fn a_timestamp_from_outside_the_window_is_not_kept() {
    let mut rig = Rig::new("");
    let listener = rig.listen();
    let mut peer = Peer::new(0);
    peer.syn(&mut rig, &[Timestamp(100, 0)]);
    let stamped = |rig: &mut Rig, seq, len, value| {
        peer.send(rig, seq, 1, len, |th| th.set_options(&[Timestamp(value, 0)]).unwrap());
    };
    stamped(&mut rig, 1, 0, 100);
    let (socket, _) = rig.sim.run(listener.accept()).unwrap().unwrap();
    for (seq, len) in
        [(1 << 30, 0), (1 << 30, 10), (3 << 30, 0), (3 << 30, 10), (-1000_i32 as u32, 10)]
    {
        stamped(&mut rig, seq, len, 1 << 30);
    }
    stamped(&mut rig, 1, 10, 101);
    assert_eq!(rig.read(&socket), Ok(text(1, 10)));
}

/// SA-00:52, 01:39 and 03:03. This shows only that the numbers depend on the secret and on the
/// connection in every bit; their strength is SipHash's.
#[test]
fn initial_sequence_numbers_and_cookies_follow_no_pattern() {
    let numbers = |seed: u128, settings| -> Vec<u32> {
        let mut rig = Rig::new("");
        let fresh = bsdnet::Stack::new(crate::rig::sysctls(settings), seed);
        let (ours, interface) = (rig.host.addr(), rig.link.interface(&rig.host));
        rig.host.with_stack(|stack, now| {
            *stack = fresh;
            assert_eq!(stack.add_interface(Default::default()), Ok(interface));
            stack.add_address(now, interface, ours, 0).unwrap();
        });
        let _listener = rig.listen();
        (0..1000).map(|n| Peer::new(n).syn(&mut rig, &[]).unwrap().sequence_number).collect()
    };
    for settings in ["syncookies=0", "syncookies_only=1"] {
        let first = numbers(0, settings);
        let steps: BTreeSet<_> =
            first.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]) >> 16).collect();
        assert!(steps.len() > 950, "{settings}");
        for seed in [1, 1 << 63, 1 << 64, 1 << 127] {
            let flips: Vec<_> =
                first.iter().zip(numbers(seed, settings)).map(|(a, b)| a ^ b).collect();
            for bit in 8..32 {
                let count = flips.iter().filter(|&flip| flip >> bit & 1 == 1).count();
                assert!((400..600).contains(&count), "{settings}: bit {bit} changed {count} times");
            }
        }
    }
}

#[test]
fn a_guessed_or_stale_cookie_opens_nothing() {
    let mut rig = Rig::new("syncookies_only=1");
    let _listener = rig.listen();
    let mut peer = Peer::new(0);
    peer.syn(&mut rig, &[]);
    (0..32).for_each(|bit| Peer { iss: peer.iss ^ (1 << bit), ..peer }.ack(&mut rig, 1));
    Peer { iss: peer.iss, ..Peer::new(1) }.ack(&mut rig, 1);
    rig.wait(Duration::from_secs(31));
    peer.ack(&mut rig, 1);
    assert_eq!(rig.usage().sockets, 1);
    Peer::connect(&mut rig, 0);
    assert_eq!(rig.usage().sockets, 2);
}
