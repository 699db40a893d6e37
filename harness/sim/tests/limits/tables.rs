//! Tables that strangers fill: half-open, waiting and closing connections, peers, and replies.

use std::rc::Rc;

use bsdnet::{Errno, Family, Protocol, TcpState};
use bsdnet_sim::{LinkConfig, Socket};

use crate::rig::{FAMILIES, PORT, Peer, Rig, ip, millis, secs, stranger};

#[test]
fn a_full_syncache_evicts_its_oldest_and_empties_in_time() {
    let mut rig = Rig::new("syncache.hashsize=1 syncache.bucketlimit=8 syncookies=0");
    let listener = rig.listen();
    let mut peers: Vec<_> = (0..20).map(Peer::new).collect();
    peers.iter_mut().for_each(|peer| assert!(peer.syn(&mut rig, &[]).is_some()));
    assert_eq!((rig.usage().syncache, rig.tcp().tcps_sc_bucketoverflow), (8, 12));

    peers[0].ack(&mut rig, 1);
    assert!(rig.last_header().rst);
    peers[19].ack(&mut rig, 1);
    assert_eq!(rig.sim.run(listener.accept()).unwrap().unwrap().1, peers[19].addr);
    rig.wait(secs(20));
    assert_eq!((rig.usage().syncache, rig.tcp().tcps_sc_stale), (0, 7));
}

#[test]
fn clients_connect_through_a_flood_of_syns_and_memory_stays_flat() {
    let mut rig = Rig::unchecked("", LinkConfig::default().delay(millis(20)));
    let listener = rig.listen();
    let (friend, addr) = (rig.friend.clone(), listener.local_addr().unwrap());
    rig.host.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.write_all(b"hello").await.unwrap();
            assert_eq!(stream.read(&mut [0]).await, Ok(0));
        }
    });
    // One after another, with 400 strangers' SYNs in each round trip.
    let clients = rig.friend.spawn(async move {
        for _ in 0..100 {
            let (start, mut word) = (friend.now(), [0; 5]);
            friend.connect(addr).await.unwrap().read_exact(&mut word).await.unwrap();
            assert!(&word == b"hello" && friend.now() - start < millis(100));
        }
    });
    let mut flood = |strangers: std::ops::Range<u32>| {
        for n in strangers {
            Peer::new(n).syn(&mut rig, &[]);
            rig.wait(millis(1) / 10);
            assert!(rig.usage().syncache <= 512 * 30 && rig.usage().sockets <= 4);
        }
    };
    let first = allocation_counter::measure(|| flood(0..30_000)).bytes_current;
    let rest = allocation_counter::measure(|| flood(30_000..100_000)).bytes_current;
    println!("the heap grew by {first} bytes for 30,000 SYNs, and by {rest} for the next 70,000");
    // The allowance is for the friend's connections in TIME_WAIT.
    assert!(first < 8 << 20 && rest < 128 << 10);
    assert!(clients.is_finished() && rig.tcp().tcps_sc_recvcookie > 0);
}

#[test]
fn the_accept_queue_holds_one_and_a_half_backlogs() {
    let mut rig = Rig::new("kern.ipc.soacceptqueue=10");
    let listener = rig.listen();
    (0..40).for_each(|n| _ = Peer::connect(&mut rig, n));
    assert_eq!(rig.usage().sockets, 1 + 16);
    assert!(rig.tcp().tcps_listendrop >= 24);
    drop(listener);
    assert_eq!(rig.usage().sockets, 0);
}

#[test]
fn sockets_run_out_and_time_wait_makes_room() {
    let mut rig = Rig::new("kern.ipc.maxsockets=4");
    let listener = rig.listen();
    close_first(&mut rig, &listener, 0);
    let _open: Vec<_> = (1..4).map(|n| rig.accept(&listener, n)).collect();
    assert_eq!((rig.usage().sockets, rig.usage().time_wait), (4, 0));
    assert_eq!(rig.host.socket(Family::Inet, Protocol::Udp).err(), Some(Errno::ENOBUFS));
    Peer::connect(&mut rig, 4);
    assert!(rig.last_header().rst && rig.usage().sockets == 4);
}

/// Takes a connection from the `n`th stranger to `TIME_WAIT`.
fn close_first(rig: &mut Rig, listener: &Socket, n: u32) {
    let (peer, _) = rig.accept(listener, n);
    peer.send(rig, 1, 2, 0, |th| th.fin = true);
}

#[test]
fn time_wait_is_capped_and_lasts_two_msl() {
    let mut rig = Rig::new("maxtcptw=10");
    let listener = rig.listen();
    (0..25).for_each(|n| close_first(&mut rig, &listener, n));
    rig.wait(secs(59));
    assert_eq!((rig.usage().time_wait, rig.tcp().tcps_tw_overflow), (10, 15));
    rig.wait(secs(2));
    assert_eq!(rig.usage().sockets, 1);
}

#[test]
fn closed_connections_that_hold_data_are_capped() {
    let mut rig = Rig::new("maxorphans=5");
    let listener = rig.listen();
    for n in 0..20 {
        let (peer, socket) = rig.accept(&listener, n);
        peer.data(&mut rig, 1, 1);
        peer.send(&mut rig, 2, 1, 0, |th| th.window_size = 0);
        rig.write(&socket, 30_000);
    }
    let usage = rig.usage();
    assert_eq!((usage.orphans, usage.sockets, rig.tcp().tcps_orphandrops), (5, 6, 15));
    assert!(usage.mbuf_bytes < 5 * 2 * 30_000, "{usage:?}");
    rig.wait(secs(150));
    assert_eq!((rig.usage().sockets, rig.usage().mbuf_bytes), (1, 0));
}

/// A connection from the `n`th stranger that measures a round trip of 50 ms several times.
fn visit(rig: &mut Rig, listener: &Socket, n: u32) {
    let (peer, socket) = rig.accept(listener, n);
    for sent in 1..=8 {
        rig.write(&socket, 1);
        rig.wait(millis(50));
        peer.ack(rig, 1 + sent);
    }
    crate::rig::abort(socket);
}

#[test]
fn the_host_cache_is_capped_and_forgets() {
    let mut rig = Rig::new("hostcache.cachelimit=32 hostcache.expire=600");
    let listener = rig.listen();
    (0..200).for_each(|n| visit(&mut rig, &listener, n));
    assert!((16..=32).contains(&rig.usage().hostcache) && rig.tcp().tcps_hc_bucketoverflow >= 168);

    let starting_rtt = |rig: &mut Rig| {
        let (_, socket) = rig.accept(&listener, 199);
        let rtt = socket.tcp_info().unwrap().tcpi_rtt;
        crate::rig::abort(socket);
        rtt
    };
    assert!(starting_rtt(&mut rig) > millis(20) && rig.tcp().tcps_usedrtt == 1);
    rig.wait(secs(1000));
    assert!(starting_rtt(&mut rig) < millis(2) && rig.tcp().tcps_usedrtt == 1);

    visit(&mut rig, &listener, 199);
    rig.host
        .with_stack(|stack, _| stack.set_sysctl("net.inet.tcp.hostcache.purgenow", "1"))
        .unwrap();
    assert_eq!(rig.usage().hostcache, 0);
}

#[test]
fn the_host_cache_hands_a_path_mtu_to_the_next_connection() {
    let mut rig = Rig::new("");
    rig.link.change(|link| link.path_mtu(1000)).unwrap();
    let listener = rig.listen();
    for _ in 0..2 {
        let (client, server) = rig.pair(&listener);
        let server = Rc::new(server);
        rig.transfer(&server, &client, 50_000);
        let info = server.tcp_info().unwrap();
        assert_eq!((info.tcpi_state, info.tcpi_snd_mss), (TcpState::Established, 960));
        assert_eq!(rig.tcp().tcps_mturesent, 1);
    }
}

/// Also FreeBSD-SA-26:06: a packet whose reply is suppressed is released all the same.
#[test]
fn resets_echoes_and_unreachables_are_each_limited() {
    for family in FAMILIES {
        let mut rig = Rig::new("");
        let ip = |n| ip(stranger(family, n), rig.addr(family));
        let mut provocations = [vec![], vec![], vec![]];
        ip(0).tcp(5000, PORT, 0, 1000).syn().write(&mut provocations[0], &[]).unwrap();
        ip(1).udp(5000, PORT).write(&mut provocations[1], &[0; 500]).unwrap();
        match family {
            Family::Inet => ip(2).icmpv4_echo_request(1, 1).write(&mut provocations[2], &[0; 500]),
            Family::Inet6 => ip(2).icmpv6_echo_request(1, 1).write(&mut provocations[2], &[0; 500]),
        }
        .unwrap();
        for _second in 0..3 {
            for packet in &provocations {
                (0..1000).for_each(|_| rig.feed(packet));
                assert!((200 - 16..=200 + 16).contains(&rig.packets().len()));
            }
            rig.wait(millis(1001));
        }
        assert_eq!(rig.usage().mbufs, 0);
    }
}

#[test]
fn challenge_acks_are_limited_for_each_connection() {
    let mut rig = Rig::new("");
    let listener = rig.listen();
    let connections = [0, 1].map(|n| rig.accept(&listener, n));
    for (peer, socket) in &connections {
        (0..100).for_each(|_| peer.send(&mut rig, 500, 1, 100, |th| th.rst = true));
        assert_eq!((rig.packets().len(), rig.usage().mbufs), (5, 0));
        assert_eq!(socket.tcp_info().unwrap().tcpi_state, TcpState::Established);
    }
}
