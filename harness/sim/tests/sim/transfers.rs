//! TCP over simulated links.

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;

use bsdnet::{Errno, Family, Sysctls, TcpInfo};
use bsdnet_explain::{Capture, Framing, Recorder};
use bsdnet_load::pattern;
use bsdnet_sim::{LinkConfig, Moderation, Queue, Sim};

use crate::{Pair, ms, pair, pair_in};

/// Sends `len` bytes from `a` to `b`, checks them, and returns the sender's variables.
fn transfer(net: &mut Pair, to: IpAddr, len: usize) -> TcpInfo {
    // On Ethernet, an IPv6 address has to pass duplicate address detection.
    net.sim.run_for(ms(2000)).unwrap();
    let (data, listener, a) = (pattern::at(0, len), net.b.listen((to, 9)).unwrap(), net.a.clone());
    let sender = net.a.spawn(async move {
        let stream = a.connect((to, 9)).await?;
        stream.write_all(data).await.map(|()| stream)
    });
    let mut received = vec![0; len];
    let info = net.sim.run(async {
        listener.accept().await?.0.read_exact(&mut received).await?;
        sender.await?.tcp_info()
    });
    let info: Result<_, Errno> = info.unwrap();
    assert!(received == data);
    info.unwrap()
}

fn wretched() -> LinkConfig {
    let link = LinkConfig::default().rate(10_000_000).delay(ms(5)).jitter(ms(1));
    link.loss(0.03).duplicate(0.03).corrupt(0.03).reorder(0.03, ms(10)).checksum_offload(true)
}

/// Every packet of a transfer over a bad link, with its time.
fn packets(seed: u64, observe: impl FnOnce(&mut Pair)) -> Vec<(bsdnet::Instant, Vec<u8>)> {
    let mut net = pair_in(Sim::new(seed), &Sysctls::default(), wretched());
    let log = Rc::new(RefCell::new(Vec::new()));
    let sink = log.clone();
    net.link.filter(move |frame| {
        sink.borrow_mut().push((frame.at, frame.bytes.to_vec()));
        true
    });
    observe(&mut net);
    let to = net.b.addr();
    transfer(&mut net, to, 300_000);
    log.take()
}

#[test]
fn one_seed_gives_one_run_however_it_is_watched() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("a.pcapng");
    let watched = packets(5, |net| {
        net.sim.record(Recorder::new());
        net.a.start_capture(Capture::create(&path, Framing::Ip).unwrap());
        let b = net.b.clone();
        net.sim.check_each_step(move || b.with_stack(|_, _| Ok(())));
    });
    assert!(watched == packets(5, |_| {}));
    assert!(watched != packets(6, |_| {}));
    assert!(path.metadata().unwrap().len() > 300_000);
}

#[test]
fn a_stream_crosses_every_kind_of_link_in_both_families() {
    let late = Moderation::after_first(ms(1));
    let links = [
        wretched().ethernet(true),
        wretched().half_duplex(ms(1), 8).rx_interrupt(late).tx_interrupt(late),
        wretched().queue(Queue::DropTail { limit: 5 }).tx_interrupt(late),
        LinkConfig::default().rate(u64::MAX).mtu(65535),
    ];
    for config in links {
        for family in [Family::Inet, Family::Inet6] {
            let mut net = pair(config);
            let to = net.link.addr(&net.b, family);
            transfer(&mut net, to, 200_000);
        }
    }
}

#[test]
fn the_routers_icmp_teaches_the_path_mtu_and_a_black_hole_does_not() {
    let narrow = LinkConfig::default().delay(ms(1)).path_mtu(1300);
    for (family, headers) in [(Family::Inet, 40), (Family::Inet6, 60)] {
        for ethernet in [false, true] {
            let mut net = pair(narrow.ethernet(ethernet));
            let to = net.link.addr(&net.b, family);
            assert_eq!(transfer(&mut net, to, 50_000).tcpi_snd_mss, 1300 - headers);
            assert_eq!(net.a.stats().tcp.tcps_rexmttimeo, 0);
        }
    }

    let Pair { mut sim, a, b, .. } = pair(narrow.black_hole(true));
    let _listener = b.listen((b.addr(), 9)).unwrap();
    let result = sim.run(async {
        let stream = a.connect((b.addr(), 9)).await?;
        stream.write_all(&[0; 2000]).await?;
        stream.read(&mut [0]).await
    });
    assert_eq!(result, Ok(Err(Errno::ETIMEDOUT)));
}

#[test]
fn a_marking_queue_slows_a_sender_without_losing_a_packet() {
    let mut sysctls = Sysctls::default();
    sysctls.set("net.inet.tcp.ecn.enable", "1").unwrap();
    let queue = Queue::Ecn { limit: 1000, threshold: 10 };
    for family in [Family::Inet, Family::Inet6] {
        let link = LinkConfig::default().rate(10_000_000).delay(ms(5)).queue(queue);
        let mut net = pair_in(Sim::new(1), &sysctls, link);
        let to = net.link.addr(&net.b, family);
        transfer(&mut net, to, 1_000_000);
        let sender = net.a.stats().tcp;
        assert!(sender.tcps_ecn_rcwnd > 0);
        assert_eq!(sender.tcps_sndrexmitpack, 0);
    }
}

#[test]
fn a_host_can_have_several_links() {
    let mut net = pair(LinkConfig::default());
    let second = net.sim.add_link(&net.b, &net.a, LinkConfig::default().mtu(9000)).unwrap();
    let to = second.addr(&net.b, Family::Inet);
    assert_eq!(to.to_string(), "10.0.1.1");
    assert_eq!(transfer(&mut net, to, 100_000).tcpi_snd_mss, 8960);
}
