//! A connection that outlives every counter in it.

use std::rc::Rc;

use bsdnet::TcpState;
use bsdnet_sim::LinkConfig;

use crate::rig::{Rig, millis, secs};

const DAY: u64 = 24 * 3600;

/// Timestamps wrap after 50 days, and sequence numbers after 4.3 GB.
#[test]
fn a_connection_carries_ten_gigabytes_over_a_hundred_days() {
    let link = LinkConfig::default().rate(10_000_000_000).delay(millis(1)).mtu(65535);
    let mut rig = Rig::unchecked("", link.checksum_offload(true).loss(0.0005));
    let listener = rig.listen();
    let (client, server) = rig.pair(&listener);
    let (client, server) = (Rc::new(client), Rc::new(server));
    for _day in 0..100 {
        rig.transfer(&client, &server, 100_000_000);
        rig.transfer(&server, &client, 1000);
        rig.wait(secs(DAY));
        for host in [&rig.host, &rig.friend] {
            host.with_stack(|stack, _| stack.check_invariants()).unwrap();
        }
    }
    let (received, sent) = (rig.tcp(), rig.friend.stats().tcp);
    assert_eq!(
        (received.tcps_rcvbyte, received.tcps_pawsdrop, sent.tcps_pawsdrop),
        (10_000_000_000, 0, 0)
    );
    assert!(sent.tcps_sack_rexmits > 0 && sent.tcps_keepprobe + received.tcps_keepprobe > 100);
    assert_eq!(
        (server.tcp_info().unwrap().tcpi_state, rig.usage().mbufs),
        (TcpState::Established, 0)
    );
}

/// With no keepalives to refresh it, the peer's last timestamp comes to look like a future one.
#[test]
fn a_connection_wakes_from_a_silence_of_any_length() {
    let mut rig = Rig::new("always_keepalive=0");
    let listener = rig.listen();
    let (client, server) = rig.pair(&listener);
    let (client, server) = (Rc::new(client), Rc::new(server));
    for days in [1, 23, 25, 30, 49, 50, 75, 100] {
        rig.wait(secs(days * DAY));
        let start = rig.sim.now();
        rig.transfer(&client, &server, 100_000);
        rig.transfer(&server, &client, 100_000);
        assert!(rig.sim.now() - start < millis(200), "after {days} days");
    }
}
