//! Devices that need no privilege, and the driver's loop.

use std::io::ErrorKind;
use std::net::Ipv6Addr;
use std::os::unix::net::UnixDatagram;
use std::thread;
use std::time::{Duration, Instant};

use bsdnet_host::bsdnet::{Stack, Sysctls};
use bsdnet_host::{Channel, Driver, Host, PacketFd, UdpSocket};

use crate::support::{
    AGES, CLIENT, MOMENT, SERVER, check_echo, connection, eventually, host_at, kind, spawn_echo,
};

#[test]
fn a_descriptor_carries_a_stream() {
    for make in [PacketFd::new, PacketFd::with_family_header] {
        let (near, far) = UnixDatagram::pair().unwrap();
        let client = host_at(CLIENT, make(near, 2000).unwrap());
        let (client, server) = connection(&client, &host_at(SERVER, make(far, 2000).unwrap()));
        spawn_echo(server);
        check_echo(&client, 1, 2 << 20);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_device_holds_the_sender_back_and_loses_nothing() {
    const COUNT: u32 = 2000;
    let (near, far) = UnixDatagram::pair().unwrap();
    let host = host_at(CLIENT, PacketFd::new(near, 1500).unwrap());
    let socket = UdpSocket::bind(&host, (CLIENT, 0)).unwrap();
    thread::spawn(move || {
        for number in 0..COUNT {
            socket.send_to(&number.to_be_bytes(), (SERVER, 9)).unwrap();
        }
    });
    thread::sleep(MOMENT);
    far.set_read_timeout(Some(AGES)).unwrap();
    for number in 0..COUNT {
        let mut packet = [0; 32];
        far.recv(&mut packet).unwrap();
        assert_eq!(packet[28..], number.to_be_bytes());
    }
}

#[test]
fn the_family_header_names_each_packets_family() {
    let (near, far) = UnixDatagram::pair().unwrap();
    let host = host_at(CLIENT, PacketFd::with_family_header(near, 1500).unwrap());
    let v6 = |last| Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, last).into();
    host.add_address(v6(1), 64).unwrap();
    for (from, to, family) in [(CLIENT, SERVER, libc::AF_INET), (v6(1), v6(2), libc::AF_INET6)] {
        UdpSocket::bind(&host, (from, 0)).unwrap().send_to(b"", (to, 9)).unwrap();
        let mut header = [0; 4];
        far.recv(&mut header).unwrap();
        assert_eq!(header, family.to_be_bytes());
    }
}

#[test]
fn runts_and_giants_do_not_stop_the_host() {
    let (near, far) = UnixDatagram::pair().unwrap();
    let noise = far.try_clone().unwrap();
    let client = host_at(CLIENT, PacketFd::with_family_header(near, 1500).unwrap());
    for len in [0, 1, 4, 5, 2000] {
        noise.send(&vec![0x45; len]).unwrap();
    }
    connection(&client, &host_at(SERVER, PacketFd::with_family_header(far, 1500).unwrap()));
}

#[test]
fn an_injector_says_why_it_drops_a_packet() {
    let (device, injector) = Channel::new(100, |_| {}).unwrap();
    assert_eq!(kind(injector.inject(&[0; 101])), ErrorKind::InvalidInput);
    assert_eq!((0..5000).filter(|_| injector.inject(&[0]).is_ok()).count(), 4096);
    assert_eq!(kind(injector.inject(&[0])), ErrorKind::WouldBlock);
    drop(Host::new(device).unwrap());
    // The last handle is gone, so the host stops and lets go of its device.
    eventually(|| injector.inject(&[0]).err().filter(|it| it.kind() == ErrorKind::BrokenPipe));
}

#[test]
fn an_impossible_mtu_is_named() {
    let error = Host::new(Channel::new(10, |_| {}).unwrap().0).unwrap_err();
    assert!(error.to_string().contains("an MTU of 10"), "{error}");
}

#[test]
fn an_idle_driver_sleeps_until_its_timeout_or_its_waker() {
    let (device, _injector) = Channel::new(1500, |_| {}).unwrap();
    let mut driver = Driver::new(Stack::new(Sysctls::default(), 1), device).unwrap();
    for spin in [Duration::ZERO, MOMENT / 10, AGES] {
        driver.set_busy_poll(spin);
        let start = Instant::now();
        driver.poll(&mut Vec::new(), Some(MOMENT)).unwrap();
        assert!(start.elapsed() >= MOMENT);

        let waker = driver.waker();
        thread::spawn(|| waker.wake());
        driver.poll(&mut Vec::new(), Some(AGES)).unwrap();
        assert!(start.elapsed() < AGES);
    }
}
