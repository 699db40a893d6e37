//! Memory that a peer can tie up: reassembly queues, SACK scoreboards and the mbuf pool.

use std::rc::Rc;

use bsdnet::Errno;

use crate::rig::{MSS, Rig, secs, text};

/// Also FreeBSD-SA-04:04, 14:08, 15:15 and 18:08: a full queue is bounded, and still consistent.
#[test]
fn a_full_reassembly_queue_still_takes_what_fills_its_holes() {
    let mut rig = Rig::new("recvspace=1000000");
    let listener = rig.listen();
    let (peer, socket) = rig.accept(&listener, 0);
    (0..1000).for_each(|n| peer.data(&mut rig, 2 + 2 * n, 1));
    assert_eq!((rig.usage().reass_segments, rig.tcp().tcps_rcvreassfull), (100, 900));

    // The hundred bytes that were kept are acknowledged without being sent again.
    (0..100).for_each(|n| peer.data(&mut rig, 1 + 2 * n, 1));
    assert_eq!(rig.last_header().acknowledgment_number, 201);
    assert_eq!(rig.read(&socket), Ok(text(1, 200)));
    assert_eq!((rig.usage().reass_segments, rig.usage().mbufs), (0, 0));
}

#[test]
fn peers_that_use_up_all_reassembly_do_not_stop_another() {
    let mut rig = Rig::new("reass.maxsegments=50");
    let listener = rig.listen();
    let hoarders: Vec<_> = (0..10).map(|n| rig.accept(&listener, n)).collect();
    for (peer, _) in &hoarders {
        (0..20).for_each(|n| peer.data(&mut rig, 2 + 2 * n, 1));
    }
    assert_eq!(rig.usage().reass_segments, 50);
    let (client, server) = rig.pair(&listener);
    rig.link.change_from(&rig.friend, |link| link.loss(0.05)).unwrap();
    rig.transfer(&Rc::new(client), &server, 200_000);
}

#[test]
fn tiny_segments_behind_a_hole_pin_little_memory() {
    let mut rig = Rig::new("");
    let listener = rig.listen();
    let (peer, socket) = rig.accept(&listener, 0);
    // Backwards, so that none can be copied to the end of the one before it.
    (2..=10_000).rev().for_each(|seq| peer.data(&mut rig, seq, 1));
    assert!(rig.usage().mbuf_bytes <= 9 * 65536, "{:?}", rig.usage());
    (0..10).for_each(|n| peer.data(&mut rig, 1 + n * MSS, MSS));
    assert_eq!(rig.read(&socket), Ok(text(1, 10_000)));
}

/// Also FreeBSD-SA-06:08 and 26:70: when no hole can be had, the work ends and the data arrives.
#[test]
fn sack_holes_are_capped_for_each_connection_and_in_all() {
    let mut rig = Rig::new("sendspace=1000000 initcwnd_segments=600 sack.globalmaxholes=200");
    let listener = rig.listen();
    let mut connections = Vec::new();
    for (n, holes) in [(0, 128), (1, 200 - 128), (2, 0)] {
        let (peer, socket) = rig.accept(&listener, n);
        rig.write(&socket, 600 * MSS);
        (0..290).for_each(|n| peer.sack(&mut rig, 1, 1 + (2 * n + 1) * MSS, MSS));
        assert_eq!(socket.tcp_info().unwrap().tcpi_snd_numholes, holes);
        connections.push((peer, socket));
    }
    assert!(rig.usage().sack_holes == 200 && rig.tcp().tcps_sack_sboverflow > 0);
    let (peer, _socket) = connections.swap_remove(0);
    connections.into_iter().for_each(|(_, socket)| crate::rig::abort(socket));
    rig.packets();
    peer.receive(&mut rig, 0, 600 * MSS);
    assert_eq!((rig.usage().sack_holes, rig.usage().mbufs), (0, 0));
}

/// FreeBSD-SA-19:08.
#[test]
fn tiny_sack_blocks_make_no_holes() {
    let mut rig = Rig::new("");
    let listener = rig.listen();
    let (peer, socket) = rig.accept(&listener, 0);
    rig.write(&socket, 10 * MSS);
    (1..1000).for_each(|n| peer.sack(&mut rig, 1, 2 * n, 1));
    assert_eq!(rig.usage().sack_holes, 0);
    peer.sack(&mut rig, 1, 1 + MSS, MSS);
    assert_eq!(rig.usage().sack_holes, 1);
}

#[test]
fn one_sysctl_caps_all_buffer_memory_and_every_stream_still_finishes() {
    const CAP: usize = 256 << 10;
    let mut rig = Rig::new(&format!("kern.ipc.maxmbufmem={CAP}"));
    let hosts = [rig.host.clone(), rig.friend.clone()];
    rig.sim.check_each_step(move || {
        let mut used =
            hosts.iter().map(|host| host.with_stack(|stack, _| stack.usage().mbuf_bytes));
        used.find(|&bytes| bytes > CAP).map_or(Ok(()), |bytes| Err(format!("{bytes} bytes in use")))
    });
    let listener = rig.listen();
    let mut readers = Vec::new();
    for _ in 0..30 {
        let (client, server) = rig.pair(&listener);
        let host = rig.host.clone();
        rig.friend.spawn(async move { client.write_all(&text(1, 100_000)).await.unwrap() });
        readers.push(rig.host.spawn(async move {
            let mut buf = vec![0; 100_000];
            host.sleep(secs(5)).await;
            server.read_exact(&mut buf).await?;
            Ok::<_, Errno>(buf == text(1, 100_000))
        }));
    }
    readers.into_iter().for_each(|reader| assert_eq!(rig.sim.run(reader), Ok(Ok(true))));
    assert!(rig.usage().mbuf_denied > 0 && rig.usage().mbuf_bytes == 0);
}

#[test]
fn peers_that_fill_the_pool_out_of_order_do_not_stop_another() {
    let mut rig = Rig::new("kern.ipc.maxmbufmem=262144");
    let listener = rig.listen();
    let hoarders: Vec<_> = (0..10).map(|n| rig.accept(&listener, n)).collect();
    for (peer, _) in &hoarders {
        (1..60).for_each(|n| peer.data(&mut rig, 1 + n * MSS, MSS));
    }
    assert!(rig.usage().mbuf_denied > 0);
    let (client, server) = rig.pair(&listener);
    let (client, server) = (Rc::new(client), Rc::new(server));
    rig.transfer(&client, &server, 200_000);
    rig.transfer(&server, &client, 200_000);
}
