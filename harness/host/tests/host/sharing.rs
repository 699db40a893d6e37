//! Who runs the stack: callers, tasks, or the host's own thread.

use std::io::{Read, Write};
use std::os::unix::net::UnixDatagram;
use std::sync::{Arc, Mutex};
use std::thread;

use bsdnet_host::bsdnet::{Stack, Sysctls};
use bsdnet_host::{Channel, Driver, Host, PacketFd, Syn, SynListener, TcpListener, TcpStream};
use bsdnet_host::{Traffic, UdpSocket, tokio as asynchronous};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::{Builder, Runtime};

use crate::support::{
    CLIENT, MOMENT, Net, SERVER, connection, eventually, host_at, kind, spawn_echo,
};

const ROUNDS: usize = 2000;

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

/// Of the packets that a client host reads while `work` talks to an echo server, the share that
/// is read by the thread that runs `work`.
fn share_read_by_caller(work: impl FnOnce(&Host, std::net::SocketAddr)) -> f64 {
    let (near, far) = UnixDatagram::pair().unwrap();
    let server = host_at(SERVER, PacketFd::new(far, 1500).unwrap());
    let listener = TcpListener::bind(&server, (SERVER, 7)).unwrap();
    thread::spawn(move || spawn_echo(listener.accept().unwrap().0));

    let stack = Stack::new(Sysctls::default(), 1);
    let mut driver = Driver::new(stack, PacketFd::new(near, 1500).unwrap()).unwrap();
    let readers = Arc::new(Mutex::new(Vec::new()));
    let log = readers.clone();
    driver.observe(move |_, traffic| {
        if let Traffic::Received(_) = traffic {
            log.lock().unwrap().push(thread::current().id());
        }
    });
    let client = Host::from_driver(driver).unwrap();
    client.add_address(CLIENT, 24).unwrap();

    // A thread that is asleep in `accept` must not end up reading for the busy one.
    let idle = TcpListener::bind(&client, (CLIENT, 0)).unwrap();
    thread::spawn(move || idle.accept());
    thread::sleep(MOMENT);
    work(&client, (SERVER, 7).into());
    client.shutdown(crate::support::AGES).unwrap();

    let readers = readers.lock().unwrap();
    assert!(readers.len() >= ROUNDS);
    readers.iter().filter(|id| **id == thread::current().id()).count() as f64 / readers.len() as f64
}

#[test]
fn a_busy_thread_reads_its_own_packets() {
    let share = share_read_by_caller(|host, server| {
        let mut stream = TcpStream::connect(host, server).unwrap();
        for _ in 0..ROUNDS {
            stream.write_all(b"x").unwrap();
            stream.read_exact(&mut [0]).unwrap();
        }
    });
    assert!(share > 0.5, "{share}");
}

#[test]
fn a_busy_runtime_reads_its_own_packets() {
    let share = share_read_by_caller(|host, server| {
        runtime().block_on(async {
            let mut stream = asynchronous::TcpStream::connect(host, server).await.unwrap();
            for _ in 0..ROUNDS {
                stream.write_u8(1).await.unwrap();
                stream.read_u8().await.unwrap();
            }
        });
    });
    assert!(share > 0.5, "{share}");
}

#[test]
fn timers_and_acks_run_while_no_caller_is_inside() {
    let net = Net::new();
    let (mut client, mut server) = net.connection();
    net.to_server.set_cut(true);
    client.write_all(b"lost at first").unwrap();
    net.to_server.set_cut(false);
    // Neither host is called until the retransmission has arrived.
    server.read_exact(&mut [0; 13]).unwrap();
    eventually(|| (client.tcp_info().unwrap().tcpi_snd_queued == 0).then_some(()));
    assert!(client.tcp_info().unwrap().tcpi_snd_rexmitpack > 0);
}

#[test]
fn a_stream_outlives_the_runtime_that_made_it() {
    let net = Net::new();
    let listener = TcpListener::bind(&net.server, (SERVER, 7)).unwrap();
    let connect = asynchronous::TcpStream::connect(&net.client, (SERVER, 7));
    let mut stream = runtime().block_on(connect).unwrap();
    spawn_echo(listener.accept().unwrap().0);
    for round in 0..3 {
        runtime().block_on(async {
            stream.write_u8(round).await.unwrap();
            assert_eq!(stream.read_u8().await.unwrap(), round);
        });
    }
}

#[test]
fn a_thread_asleep_on_the_device_hears_from_loopback() {
    let (device, _injector) = Channel::new(1500, |_| {}).unwrap();
    let host = host_at(SERVER, device);
    let (client, server) = connection(&host, &host);
    spawn_echo(server);
    crate::support::check_echo(&client, 1, 1 << 20);
}

#[test]
fn a_panic_on_the_hosts_thread_is_an_error_for_callers() {
    let (device, injector) = Channel::new(1500, |_| {}).unwrap();
    let mut driver = Driver::new(Stack::new(Sysctls::default(), 1), device).unwrap();
    driver.observe(|_, _| panic!("on purpose"));
    let host = Host::from_driver(driver).unwrap();
    injector.inject(&[0]).unwrap();
    let refused = eventually(|| UdpSocket::bind(&host, ([0; 4], 0)).err());
    assert_eq!(kind::<()>(Err(refused)), std::io::ErrorKind::NetworkDown);
}

#[test]
fn everything_can_be_shared_between_threads() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Host, TcpListener, TcpStream, UdpSocket, SynListener, Syn)>();
    shareable::<(asynchronous::TcpListener, asynchronous::TcpStream, asynchronous::UdpSocket)>();
    shareable::<(asynchronous::SynListener, asynchronous::Syn, bsdnet_host::Injector)>();
}
