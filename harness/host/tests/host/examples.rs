//! The examples, each against the kernel in a private namespace.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::thread;

use bsdnet_testkit::netns::{KERNEL_V4, STACK_V4};
use bsdnet_testkit::{have_program, skip};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Barrier;
use tokio::task::JoinSet;

use crate::support::{check_echo, eventually, kind, pattern, read_all};
use crate::tun::with_tun;

#[path = "../../examples/bare_loop.rs"]
mod bare_loop;
#[path = "../../examples/echo.rs"]
mod echo;
#[path = "../../examples/hyper_server.rs"]
mod hyper_server;
#[allow(dead_code, reason = "its `main` only reads the arguments")]
#[path = "../../examples/relay.rs"]
mod relay;
#[allow(dead_code, reason = "its `main` only reads the arguments")]
#[path = "../../examples/rustls_client.rs"]
mod rustls_client;

fn connect_once_up(port: u16) -> TcpStream {
    eventually(|| TcpStream::connect((STACK_V4, port)).ok())
}

fn check_echo_server() {
    let streams = [connect_once_up(7), connect_once_up(7)];
    for (seed, stream) in streams.iter().enumerate() {
        check_echo(stream, seed, 1 << 20);
        stream.shutdown(Shutdown::Write).unwrap();
        assert_eq!(read_all(stream), b"");
    }
}

#[test]
fn echo_echoes() {
    with_tun(|_| {
        thread::spawn(|| echo::main().unwrap());
        check_echo_server();
    });
}

#[test]
fn the_readme_shows_the_echo_example() {
    let (_, code) = include_str!("../../examples/echo.rs").split_once("\n\n").unwrap();
    assert!(include_str!("../../README.md").contains(&code.replace("pub(crate) ", "")));
    assert!(code.lines().count() < 25);
}

#[test]
fn the_bare_loop_echoes() {
    with_tun(|_| {
        thread::spawn(|| bare_loop::main().unwrap());
        check_echo_server();
    });
}

#[test]
fn curl_fetches_from_hyper() {
    if !have_program("curl") {
        return;
    }
    with_tun(|_| {
        thread::spawn(|| hyper_server::main().unwrap());
        connect_once_up(80);
        let args = ["-q", "-sS", "--noproxy", "*", "--max-time", "60", "http://192.0.2.2/page"];
        let output = Command::new("curl").args(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_eq!(output.stdout, b"Hello from bsdnet. You asked for /page\n");
    });
}

#[test]
#[allow(deprecated, reason = "as in the example")]
fn the_rustls_client_fetches_a_page() {
    with_tun(|_| {
        let identity = rcgen::generate_simple_self_signed(["server.test".to_owned()]).unwrap();
        let config =
            ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_no_client_auth()
                .with_single_cert(vec![identity.cert.der().clone()], identity.signing_key.into())
                .unwrap();
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, 443)).unwrap();
        thread::spawn(move || {
            let session = ServerConnection::new(config.into()).unwrap();
            let mut tls = StreamOwned::new(session, listener.accept().unwrap().0);
            let lines = BufReader::new(&mut tls).lines().map(Result::unwrap);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            assert_eq!(request, ["GET / HTTP/1.0", "Host: server.test"]);
            tls.write_all(&pattern(1, 1 << 20)).unwrap();
            tls.conn.send_close_notify();
            tls.flush().unwrap();
        });
        let (roots, mut page) = (identity.cert.pem(), Vec::new());
        rustls_client::fetch((KERNEL_V4, 443).into(), "server.test", roots.as_bytes(), &mut page)
            .unwrap();
        assert!(page == pattern(1, 1 << 20));
    });
}

const CLIENTS: usize = 1000;
const CLOSED_PORT: u16 = 9;

/// A SOCKS5 proxy for which each destination but one names itself and then echoes.
async fn mock_proxy(listener: tokio::net::TcpListener) {
    loop {
        let (mut stream, _) = listener.accept().await.unwrap();
        tokio::spawn(async move {
            let mut request = [0; 10];
            stream.read_exact(&mut request[..3]).await?;
            stream.write_all(&[5, 0]).await?;
            stream.read_exact(&mut request).await?;
            let status = if request.ends_with(&CLOSED_PORT.to_be_bytes()) { 5 } else { 0 };
            stream
                .write_all(&[&[5, status, 0, 1, 0, 0, 0, 0, 0, 0], &request[4..]].concat())
                .await?;
            let (mut reader, mut writer) = stream.split();
            tokio::io::copy(&mut reader, &mut writer).await
        });
    }
}

async fn relay_client(id: usize, all_connected: Arc<Barrier>) {
    let (ip, port) = ([192, 0, 2, 2 + (id % 200) as u8], 1000 + id as u16);
    let mut stream = tokio::net::TcpStream::connect(SocketAddr::from((ip, port))).await.unwrap();
    assert_eq!(stream.read_u32().await.unwrap().to_be_bytes(), ip);
    assert_eq!(stream.read_u16().await.unwrap(), port);
    all_connected.wait().await;

    let (sent, mut echoed) = (pattern(id, 64 * 1024), Vec::new());
    let (mut reader, mut writer) = stream.split();
    let send = async { writer.write_all(&sent).await.and(writer.shutdown().await) };
    tokio::try_join!(send, reader.read_to_end(&mut echoed)).unwrap();
    assert!(echoed == sent, "client {id} got {} bytes, or the wrong ones", echoed.len());
}

fn allow_descriptors(count: usize) -> bool {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls take a pointer to a valid `rlimit`.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        limit.rlim_cur = limit.rlim_cur.max(count as _);
        libc::setrlimit(libc::RLIMIT_NOFILE, &limit) == 0
    }
}

#[test]
fn the_relay_carries_a_thousand_clients_at_once_and_passes_on_a_refusal() {
    if !allow_descriptors(4 * CLIENTS) {
        return skip("it needs 4,000 descriptors");
    }
    with_tun(|_| {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let _context = runtime.enter();
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 1080).into()).unwrap();
        runtime.spawn(mock_proxy(socket.listen(CLIENTS as u32).unwrap()));
        runtime.spawn(async { relay::run((Ipv4Addr::LOCALHOST, 1080).into()).await.unwrap() });
        connect_once_up(80);

        assert_eq!(kind(TcpStream::connect((STACK_V4, CLOSED_PORT))), ErrorKind::ConnectionRefused);
        let barrier = Arc::new(Barrier::new(CLIENTS));
        let clients: JoinSet<_> =
            (0..CLIENTS).map(|id| relay_client(id, barrier.clone())).collect();
        assert_eq!(runtime.block_on(clients.join_all()).len(), CLIENTS);
    });
}
