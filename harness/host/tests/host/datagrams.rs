//! What UDP, ping and raw sockets can do beyond `std`'s.

use std::future::poll_fn;
use std::io::ErrorKind;
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use bsdnet_host::bsdnet::{Errno, Interface, InterfaceConfig, Sysctls, Unreachable};
use bsdnet_host::tokio as asynchronous;
use bsdnet_host::{Channel, Host, PingSocket, RawSocket, UdpSocket, io_error};
use tokio::io::ReadBuf;
use tokio::time::timeout;

use crate::support::{AGES, CLIENT, MOMENT, Net, SERVER, host_at, kind};

const ANY: Ipv4Addr = Ipv4Addr::UNSPECIFIED;
const GROUP: Ipv4Addr = Ipv4Addr::new(239, 1, 2, 3);
const FAR: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 7);
const ECHO_REQUEST: [u8; 10] = [8, 0, 0, 0, 0, 0, 0, 1, b'h', b'i'];

fn bind(host: &Host, addr: impl Into<SocketAddr>) -> UdpSocket {
    let socket = UdpSocket::bind_with(host, addr, |it| it.set_reuseport(true)).unwrap();
    socket.set_read_timeout(Some(AGES)).unwrap();
    socket
}

fn next(socket: &UdpSocket) -> Vec<u8> {
    let mut buf = [0; 64];
    let len = socket.recv(&mut buf).unwrap();
    buf[..len].to_vec()
}

#[track_caller]
fn assert_too_long(outcome: std::io::Result<usize>) {
    assert_eq!(outcome.unwrap_err().raw_os_error(), io_error(Errno::EMSGSIZE).raw_os_error());
}

#[test]
fn each_member_on_a_port_hears_its_group_until_it_leaves() {
    let net = Net::new();
    let members = [(); 2].map(|()| bind(&net.server, (ANY, 5353)));
    for member in &members {
        member.join_multicast_v4(GROUP, ANY).unwrap();
    }
    let sender = bind(&net.client, (ANY, 0));
    sender.set_multicast_ttl_v4(7).unwrap();
    sender.send_to(b"all", (GROUP, 5353)).unwrap();
    for member in &members {
        let datagram = member.recv_datagram(&mut [0; 8]).unwrap();
        assert_eq!((datagram.to, datagram.ttl), ((GROUP, 5353).into(), 7));
    }

    let [stays, closes] = members;
    drop(closes);
    stays.leave_multicast_v4(GROUP, ANY).unwrap();
    sender.send_to(b"unheard", (GROUP, 5353)).unwrap();
    sender.send_to(b"direct", (SERVER, 5353)).unwrap();
    assert_eq!(next(&stays), b"direct");
}

#[test]
fn a_host_hears_its_own_multicasts_unless_the_loop_is_off() {
    let host = Net::new();
    let host = &host.client;
    host.add_address("2001:db8::1".parse::<Ipv6Addr>().unwrap(), 64).unwrap();
    let (group, index) = ("ff05::123".parse().unwrap(), host.interface().index());
    let socket = bind(host, (Ipv6Addr::UNSPECIFIED, 9));
    socket.join_multicast_v6(&group, index).and(socket.set_multicast_if_v6(index)).unwrap();
    assert_eq!(socket.multicast_if_v6().unwrap(), index);
    for (data, looped) in [(b"off", false), (b"on!", true)] {
        socket.set_multicast_loop_v6(looped).unwrap();
        socket.send_to(data, (group, 9)).unwrap();
    }
    assert_eq!(next(&socket), b"on!");
    socket.leave_multicast_v6(&group, index).unwrap();
    assert!(socket.join_multicast_v6(&group, 99).is_err());
}

#[test]
fn multicasts_leave_by_the_interface_that_was_chosen() {
    let net = Net::new();
    let socket = bind(&net.client, (ANY, 9));
    assert_eq!(kind(socket.set_multicast_if_v4(&FAR)), ErrorKind::AddrNotAvailable);
    assert_eq!(socket.multicast_if_v4().unwrap(), ANY);
    let own = Ipv4Addr::LOCALHOST;
    socket.set_multicast_if_v4(&own).and(socket.join_multicast_v4(GROUP, own)).unwrap();
    assert_eq!(socket.multicast_if_v4().unwrap(), own);
    socket.send_to(b"x", (GROUP, 9)).unwrap();
    assert_eq!(socket.recv_datagram(&mut [0]).unwrap().ifindex, Interface::LOOPBACK.index());
}

#[test]
fn a_datagram_brings_its_ecn_and_its_true_length() {
    let net = Net::new();
    let (sender, receiver) = (bind(&net.client, (ANY, 0)), bind(&net.server, (ANY, 9)));
    sender.set_tos(0b10).unwrap();
    sender.send_to(&[0; 100], (SERVER, 9)).unwrap();
    let datagram = receiver.recv_datagram(&mut [0; 10]).unwrap();
    assert_eq!((datagram.len, datagram.full_len, datagram.tos), (10, 100, 0b10));
}

#[test]
fn dont_fragment_refuses_what_the_link_cannot_carry() {
    let net = Net::new();
    let socket = bind(&net.client, (ANY, 0));
    socket.send_to(&[0; 1473], (SERVER, 9)).unwrap();
    socket.set_dont_fragment(true).unwrap();
    socket.send_to(&[0; 1472], (SERVER, 9)).unwrap();
    assert_too_long(socket.send_to(&[0; 1473], (SERVER, 9)));
}

#[test]
fn limits_that_the_program_chose_are_kept() {
    let mut sysctls = Sysctls::default();
    sysctls.load("net.inet.udp.maxdgram=100\nnet.inet.udp.recvspace=5000").unwrap();
    let (device, _injector) = Channel::new(1500, |_| {}).unwrap();
    let socket = bind(&Host::with_sysctls(device, sysctls).unwrap(), (ANY, 0));
    assert_eq!(socket.recv_buffer_size().unwrap(), 5000);
    assert_too_long(socket.send_to(&[0; 101], (Ipv4Addr::LOCALHOST, 9)));
}

#[test]
fn a_dual_stack_socket_answers_ipv4() {
    let net = Net::new();
    let any = (Ipv6Addr::UNSPECIFIED, 9);
    assert!(UdpSocket::bind(&net.client, any).unwrap().only_v6().unwrap());
    let server = UdpSocket::bind_with(&net.server, any, |it| it.set_only_v6(false)).unwrap();
    let client = bind(&net.client, (ANY, 7));
    client.send_to(b"query", (SERVER, 9)).unwrap();
    let (_, from) = server.recv_from(&mut [0; 8]).unwrap();
    assert_eq!(from, "[::ffff:192.0.2.1]:7".parse().unwrap());
    server.send_to(b"reply", from).unwrap();
    assert_eq!(client.recv_from(&mut [0; 8]).unwrap(), (5, (SERVER, 9).into()));
}

#[test]
fn each_flow_can_have_a_socket_of_its_own() {
    let net = Net::new();
    let wildcard = UdpSocket::bind_transparent(&net.server, (ANY, 0)).unwrap();
    let clients = [(); 3].map(|()| bind(&net.client, (CLIENT, 0)));
    let flows = [&clients[0], &clients[1]].map(|client| {
        client.send_to(b"first", (FAR, 53)).unwrap();
        let first = wildcard.recv_datagram(&mut [0; 8]).unwrap();
        let flow = UdpSocket::connect_transparent(&net.server, first.to, first.from).unwrap();
        let again = UdpSocket::connect_transparent(&net.server, first.to, first.from);
        assert_eq!(kind(again), ErrorKind::AddrInUse);
        flow
    });
    for (number, client) in (0..).zip(&clients) {
        client.send_to(&[number], (FAR, 53)).unwrap();
    }
    assert_eq!([&flows[0], &flows[1], &wildcard].map(next), [[0], [1], [2]]);
    flows[1].send(b"reply").unwrap();
    assert_eq!(clients[1].recv_from(&mut [0; 8]).unwrap(), (5, (FAR, 53).into()));
}

#[test]
fn a_rejected_datagram_is_an_error_at_its_sender() {
    let net = Net::new();
    let proxy = UdpSocket::bind_transparent(&net.server, (ANY, 0)).unwrap();
    let client = bind(&net.client, (CLIENT, 0));
    client.connect((FAR, 53)).and_then(|()| client.send(b"query")).unwrap();
    let mut buf = [0; 8];
    let datagram = proxy.recv_datagram(&mut buf).unwrap();
    proxy.reject(&datagram, &buf[..datagram.len], Unreachable::Port).unwrap();
    assert_eq!(kind(client.recv(&mut buf)), ErrorKind::ConnectionRefused);
}

#[tokio::test]
async fn a_ping_is_answered_by_a_host_or_by_a_program_in_its_place() {
    let net = Net::new();
    let proxy = PingSocket::bind_transparent(&net.server, (ANY, 0)).unwrap();
    let client = asynchronous::PingSocket::bind(&net.client, (ANY, 0x1234)).await.unwrap();
    let mut buf = [0; 10];
    for to in [SERVER, FAR.into()] {
        client.send_to(&ECHO_REQUEST, (to, 0)).await.unwrap();
        if to == FAR {
            let request = proxy.recv_datagram(&mut buf).unwrap();
            assert_eq!(request.to, (FAR, 0x1234).into());
            buf[0] = 0;
            proxy.send_from(&buf, request.to, request.from).unwrap();
        }
        assert_eq!(client.recv_from(&mut buf).await.unwrap(), (10, (to, 0).into()));
        assert_eq!((buf[0], &buf[4..]), (0, &[0x12, 0x34, 0, 1, b'h', b'i'][..]));
    }
}

#[tokio::test]
async fn a_raw_socket_hears_only_its_protocol() {
    let net = Net::new();
    let receiver = asynchronous::RawSocket::bind(&net.server, ANY, 254).await.unwrap();
    for protocol in [253, 254] {
        let sender = RawSocket::bind(&net.client, ANY, protocol).unwrap();
        sender.send_to(&[protocol], (SERVER, 0)).unwrap();
    }
    let mut buf = [0; 8];
    let (len, from) = receiver.recv_from(&mut buf).await.unwrap();
    assert_eq!((&buf[..len], from.ip()), (&[254][..], CLIENT));
}

#[tokio::test]
async fn a_socket_is_not_writable_while_the_device_is_full_and_then_every_task_is_woken() {
    let (device, _injector, outlet) = Channel::bounded(InterfaceConfig::default(), 1).unwrap();
    let host = host_at(CLIENT, device);
    let socket = Arc::new(asynchronous::UdpSocket::bind(&host, (ANY, 0)).await.unwrap());
    let refusal = (0..100_000).find_map(|_| socket.try_send_to(b"x", (SERVER, 9)).err());
    assert_eq!(refusal.unwrap().kind(), ErrorKind::WouldBlock);
    let tasks =
        [socket.clone(), socket.clone()].map(|it| tokio::spawn(async move { it.writable().await }));
    assert!(timeout(MOMENT, socket.writable()).await.is_err());

    tokio::spawn(async move { while outlet.recv().await.is_some() {} });
    for task in tasks {
        timeout(AGES, task).await.unwrap().unwrap().unwrap();
    }
    socket.try_send_to(b"x", (SERVER, 9)).unwrap();
}

#[tokio::test]
async fn polling_into_an_uninitialised_buffer_reports_an_icmp_error() {
    let net = Net::new();
    let socket = asynchronous::UdpSocket::bind(&net.client, (ANY, 0)).await.unwrap();
    socket.connect((SERVER, 9)).await.unwrap();
    socket.send(b"anyone?").await.unwrap();
    timeout(AGES, socket.readable()).await.unwrap().unwrap();
    let mut space = [MaybeUninit::uninit(); 8];
    let mut buf = ReadBuf::uninit(&mut space);
    let outcome = poll_fn(|cx| socket.poll_recv(cx, &mut buf)).await;
    assert_eq!(kind(outcome), ErrorKind::ConnectionRefused);
    assert_eq!(kind(socket.try_recv(&mut [0])), ErrorKind::WouldBlock);
}
