//! Below TCP, in both families: fragments, ICMP, UDP and routes.

use std::net::{IpAddr, SocketAddr};

use bsdnet::{Errno, Family, IpStat, MsgFlags, Protocol};
use bsdnet_sim::{LinkConfig, Socket};
use etherparse::{Icmpv4Type, Icmpv6Type, IpNumber, Ipv4Header, SlicedPacket, TransportSlice};

use crate::rig::{FAMILIES, PORT, Rig, ip, millis, secs, stranger, text};

/// A datagram from a stranger to the host's port, and the length of its IP header.
fn datagram(rig: &Rig, family: Family, data: &[u8]) -> (Vec<u8>, usize) {
    let mut packet = Vec::new();
    ip(stranger(family, 0), rig.addr(family)).udp(5000, PORT).write(&mut packet, data).unwrap();
    (packet, if family == Family::Inet { 20 } else { 40 })
}

/// A fragment of datagram `id`, with the addresses of `packet`.
fn fragment(packet: &[u8], id: u16, offset: usize, data: &[u8], more: bool) -> Vec<u8> {
    if let Ok((mut header, _)) = Ipv4Header::from_slice(packet) {
        (header.identification, header.dont_fragment, header.more_fragments) = (id, false, more);
        header.fragment_offset = (offset as u16 / 8).try_into().unwrap();
        header.set_payload_len(data.len()).unwrap();
        header.header_checksum = header.calc_header_checksum();
        return [&header.to_bytes()[..], data].concat();
    }
    let (len, place) = (8 + data.len() as u16, offset as u16 | u16::from(more));
    let header = [
        &packet[..4],
        &len.to_be_bytes(),
        &[IpNumber::IPV6_FRAGMENTATION_HEADER.0],
        &packet[7..40],
    ];
    [
        &header.concat()[..],
        &[packet[6], 0],
        &place.to_be_bytes(),
        &u32::from(id).to_be_bytes(),
        data,
    ]
    .concat()
}

/// A datagram of `len` bytes in fragments of `size`.
fn fragments(rig: &Rig, family: Family, id: u16, len: u32, size: usize) -> Vec<Vec<u8>> {
    let (packet, start) = datagram(rig, family, &text(1, len));
    let (body, total) = (packet[start..].chunks(size).enumerate(), packet.len() - start);
    body.map(|(n, data)| fragment(&packet, id, n * size, data, (n + 1) * size < total)).collect()
}

fn ip_stat(rig: &Rig, family: Family) -> IpStat {
    if family == Family::Inet { rig.host.stats().ip } else { rig.host.stats().ip6 }
}

#[test]
fn fragments_in_any_order_with_a_duplicate_make_one_datagram() {
    for family in FAMILIES {
        let mut rig = Rig::new("");
        let socket = rig.udp(family);
        let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
        for ([first, second, third], id) in orders.into_iter().zip(0..) {
            let pieces = fragments(&rig, family, id, 3000, 1200);
            [first, second, first, third].into_iter().for_each(|n| rig.feed(&pieces[n]));
            assert_eq!(rig.read(&socket), Ok(text(1, 3000)));
            assert_eq!((rig.read(&socket), rig.usage().mbufs), (Err(Errno::EWOULDBLOCK), 0));
        }
    }
}

/// FreeBSD-SA-18:10.
#[test]
fn datagrams_in_reassembly_are_capped_and_expire() {
    for (family, lifetime) in FAMILIES.into_iter().zip([30, 60]) {
        let mut rig = Rig::new("");
        let socket = rig.udp(family);
        for id in 0..1000 {
            rig.feed(&fragments(&rig, family, id, 3000, 1200)[0]);
        }
        assert_eq!((rig.usage().frag_packets, ip_stat(&rig, family).ips_fragdropped), (128, 872));
        fragments(&rig, family, 1000, 3000, 1200).iter().for_each(|piece| rig.feed(piece));
        assert_eq!(rig.read(&socket), Ok(text(1, 3000)));
        rig.wait(secs(lifetime) - millis(1));
        assert_eq!(rig.usage().frag_packets, 127);
        rig.wait(millis(2));
        assert_eq!((rig.usage().frag_packets, rig.usage().mbufs), (0, 0));
    }
}

#[test]
fn the_fragments_and_the_length_of_one_datagram_are_capped() {
    for (family, most) in FAMILIES.into_iter().zip([16, 64]) {
        let mut rig = Rig::new("net.inet.ip.maxreasslen=4008");
        let socket = rig.udp(family);
        let cases = [
            (8 * most - 8, 8, true),
            (8 * most, 8, false),
            (4000, 1200, true),
            (4001, 1200, false),
        ];
        for ((len, size, arrives), id) in cases.into_iter().zip(0..) {
            fragments(&rig, family, id, len, size).iter().for_each(|piece| rig.feed(piece));
            assert_eq!(rig.read(&socket).ok(), arrives.then(|| text(1, len)));
        }
    }
}

/// FreeBSD-SA-23:06, and RFC 5722.
#[test]
fn fragments_that_overlap_or_pass_64_kib_make_no_datagram() {
    for family in FAMILIES {
        let mut rig = Rig::new("");
        let (packet, _) = datagram(&rig, family, &[]);
        let overlapping = [(0, 1200, true), (1192, 1200, true), (2400, 8, false)];
        let too_long = [(0, 32760, true), (32760, 32760, true), (65520, 1200, false)];
        let two_ends = [(1200, 8, false), (2400, 8, false), (0, 1200, true)];
        for (pieces, id) in [overlapping, too_long, two_ends].into_iter().zip(0..) {
            for (offset, len, more) in pieces {
                rig.feed(&fragment(&packet, id, offset, &vec![0; len], more));
            }
        }
        rig.wait(secs(61));
        let stat = ip_stat(&rig, family);
        assert_eq!((stat.ips_fragments, stat.ips_reassembled, rig.usage().mbufs), (9, 0, 0));
    }
}

#[test]
fn a_large_datagram_crosses_a_small_link_in_fragments() {
    for family in FAMILIES {
        let mut rig = Rig::new("");
        rig.link.change(|link| link.mtu(1280).reorder(0.5, millis(1))).unwrap();
        rig.link.filter(|frame| frame.bytes.len() <= 1280);
        let (socket, sender) = (rig.udp(family), rig.friend.socket(family, Protocol::Udp).unwrap());
        for len in [0, 1232, 1233, 1252, 1253, 2456, 9216] {
            rig.sim
                .run(sender.send_to(&text(1, len), socket.local_addr().unwrap()))
                .unwrap()
                .unwrap();
            rig.wait(millis(2));
            assert_eq!(rig.read(&socket), Ok(text(1, len)));
        }
        let too_large = rig.sim.run(sender.send_to(&[0; 9217], socket.local_addr().unwrap()));
        assert_eq!(too_large, Ok(Err(Errno::EMSGSIZE)));
    }
}

#[test]
fn a_udp_checksum_of_zero_means_none_only_in_ipv4_and_is_never_sent() {
    for family in FAMILIES {
        let mut rig = Rig::new("");
        let socket = rig.udp(family);
        let (mut packet, start) = datagram(&rig, family, b"data");
        packet[start + 6] ^= 1;
        rig.feed(&packet);
        assert_eq!(rig.read(&socket), Err(Errno::EWOULDBLOCK));
        packet[start + 6..start + 8].fill(0);
        rig.feed(&packet);
        assert_eq!(rig.read(&socket).is_ok(), family == Family::Inet);

        // Sending the checksum of two zeros in their place makes the sum come out as zero.
        let mut checksum_of = |data: &[u8]| {
            rig.sim.run(socket.send_to(data, (stranger(family, 0), 5000))).unwrap().unwrap();
            rig.packets()[0][start + 6..start + 8].to_vec()
        };
        let balance = checksum_of(&[0, 0]);
        assert_eq!(checksum_of(&balance), [0xff, 0xff]);
    }
}

#[test]
fn a_full_udp_socket_drops_whole_datagrams_even_empty_ones() {
    for len in [0, 1000] {
        let mut rig = Rig::new("");
        let socket = rig.udp(Family::Inet);
        let (packet, _) = datagram(&rig, Family::Inet, &text(1, len));
        (0..5000).for_each(|_| rig.feed(&packet));
        assert!(rig.usage().mbuf_bytes < 2 * 42080, "{:?}", rig.usage());
        let mut buf = [0; 2000];
        let mut next = || rig.sim.run(socket.recv(&mut buf, MsgFlags::DONTWAIT)).unwrap().ok();
        let lens: Vec<_> = std::iter::from_fn(&mut next).collect();
        assert!(lens.len() >= 40 && lens.iter().all(|&read| read == len as usize));
        assert_eq!(rig.host.stats().udp.udps_fullsock, 5000 - lens.len() as u64);
    }
}

#[test]
fn an_echo_returns_its_identifiers_and_data() {
    for family in FAMILIES {
        let mut rig = Rig::new("");
        let (ip, data, mut request) =
            (ip(stranger(family, 0), rig.addr(family)), text(1, 999), Vec::new());
        match family {
            Family::Inet => ip.icmpv4_echo_request(7, 9).write(&mut request, &data),
            Family::Inet6 => ip.icmpv6_echo_request(7, 9).write(&mut request, &data),
        }
        .unwrap();
        rig.feed(&request);
        let (ip, mut expected) =
            (crate::rig::ip(rig.addr(family), stranger(family, 0)), Vec::new());
        match family {
            Family::Inet => ip.icmpv4_echo_reply(7, 9).write(&mut expected, &data),
            Family::Inet6 => ip.icmpv6_echo_reply(7, 9).write(&mut expected, &data),
        }
        .unwrap();
        // From the addresses on.
        let from = if family == Family::Inet { 12 } else { 8 };
        assert_eq!(rig.packets()[0][from..], expected[from..]);

        *request.last_mut().unwrap() ^= 1;
        rig.feed(&request);
        assert_eq!((rig.packets().len(), rig.host.stats().icmp.icps_checksum), (0, 1));
    }
}

#[test]
fn a_closed_udp_port_answers_with_a_quote_and_a_connected_sender_hears() {
    use etherparse::icmpv4::DestUnreachableHeader::Port;
    use etherparse::icmpv6::DestUnreachableCode;
    for family in FAMILIES {
        let mut rig = Rig::new("");
        let (packet, start) = datagram(&rig, family, &[0; 1400]);
        rig.feed(&packet);
        let error = rig.packets().remove(0);
        match SlicedPacket::from_ip(&error).unwrap().transport.unwrap() {
            TransportSlice::Icmpv4(icmp) => {
                assert_eq!(icmp.icmp_type(), Icmpv4Type::DestinationUnreachable(Port))
            }
            TransportSlice::Icmpv6(icmp) => {
                assert_eq!(
                    icmp.icmp_type(),
                    Icmpv6Type::DestinationUnreachable(DestUnreachableCode::Port)
                );
            }
            other => panic!("{other:?}"),
        }
        let quote = &error[start + 8..];
        assert!(error.len() <= 1280 && quote.len() >= start + 8 && packet.starts_with(quote));

        let sender = rig.friend.socket(family, Protocol::Udp).unwrap();
        let to = (rig.addr(family), PORT);
        let outcome = rig.sim.run(async {
            sender.connect(to).await?;
            sender.write_all(b"anyone?").await?;
            sender.read(&mut [0]).await
        });
        assert_eq!(outcome, Ok(Err(Errno::ECONNREFUSED)));
    }
}

#[test]
fn a_black_hole_is_found_by_trying_smaller_segments() {
    for family in FAMILIES {
        let mut rig = Rig::new("pmtud_blackhole_detection=1");
        rig.link.change(|link| link.path_mtu(1300).black_hole(true)).unwrap();
        let listener = rig.host.listen((rig.addr(family), PORT)).unwrap();
        let (client, server) = rig.pair(&listener);
        rig.transfer(&client.into(), &server, 100_000);
        assert!(rig.sim.elapsed() < secs(2));
    }
}

#[test]
fn the_longest_prefix_chooses_the_interface_and_its_address() {
    for (family, bits) in FAMILIES.into_iter().zip([32, 128]) {
        let mut rig = Rig::new("");
        let third = rig.sim.add_host("third", Default::default());
        let second = rig.sim.add_link(&rig.host, &third, LinkConfig::default()).unwrap();
        let (host, interface) = (rig.host.clone(), second.interface(&rig.host));
        let source_for = |rig: &mut Rig, to: IpAddr| {
            let socket: Socket = rig.host.socket(family, Protocol::Udp)?;
            rig.sim.run(socket.connect(SocketAddr::new(to, PORT))).unwrap()?;
            socket.local_addr().map(|addr| addr.ip())
        };
        let (near, far) = (stranger(family, 1), stranger(family, 1000));
        host.with_stack(|stack, _| stack.add_route(near, bits - 8, interface, None)).unwrap();
        assert_eq!(source_for(&mut rig, near), Ok(second.addr(&host, family)));
        assert_eq!(source_for(&mut rig, far), Ok(rig.addr(family)));
        host.with_stack(|stack, _| stack.remove_route(far, 0)).unwrap();
        assert_eq!(source_for(&mut rig, far), Err(Errno::ENETUNREACH));

        // A live connection follows its route to a link with a smaller MTU.
        let spare = rig.sim.add_link(&host, &rig.friend, LinkConfig::default().mtu(1280)).unwrap();
        let listener = host.listen((rig.addr(family), PORT)).unwrap();
        let (client, server) = rig.pair(&listener);
        let (peer, detour) = (server.peer_addr().unwrap().ip(), spare.interface(&host));
        host.with_stack(|stack, _| stack.add_route(peer, bits, detour, None)).unwrap();
        rig.link.change_from(&host, |link| link.up(false)).unwrap();
        spare.filter(|frame| frame.bytes.len() <= 1280);
        rig.transfer(&server.into(), &client, 100_000);
        assert_eq!(rig.tcp().tcps_rexmttimeo, 0);
    }
}
