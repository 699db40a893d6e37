//! Very many connections, and a long stop, against the kernel over TUN.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use bsdnet_load::pattern;
use bsdnet_testkit::{have_tun, in_namespace, skip};

use crate::{Running, bsdnet, eventually};

const MSL: Duration = Duration::from_millis(500);
const ECHO: &str = "192.0.2.2:7";

/// Runs `clients` against `bsdnet serve`, which must hold no more afterwards than before.
fn against_serve(clients: impl FnOnce(&Running)) {
    if !have_tun() {
        return;
    }
    in_namespace(|namespace| {
        let msl = format!("--sysctl=net.inet.tcp.msl={}", MSL.as_millis());
        let mut command = bsdnet("serve --tun tun0 --addr 192.0.2.2/24");
        let mut serve = Running(command.arg(msl).stderr(Stdio::piped()).spawn().unwrap());
        let mut log = BufReader::new(serve.0.stderr.take().unwrap()).lines();
        assert!(log.next().unwrap().unwrap().starts_with("The stack is at"));
        let link = namespace.link("tun0").unwrap();
        link.up_as_kernel().unwrap();
        link.set_queue_len(20_000).unwrap();

        let before = counts();
        clients(&serve);
        // A busy machine may hold up the last FINs, and so the start of 2 MSL.
        let settled = (0..5).map(|_| {
            thread::sleep(2 * MSL + Duration::from_millis(300));
            counts()
        });
        let seen: Vec<_> = settled.take_while(|after| *after != before).collect();
        assert!(seen.len() < 5, "{before:?} became {seen:?}");
        serve.signal(libc::SIGINT);
        assert!(serve.0.wait().unwrap().success());
    });
}

/// The server closes first.
fn fetch(path: &str) -> Vec<u8> {
    let (mut stream, mut response) = (TcpStream::connect("192.0.2.2:80").unwrap(), Vec::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_end(&mut response).unwrap();
    response
}

/// Sockets, mbufs and clusters in use.
fn counts() -> [usize; 3] {
    let page = String::from_utf8(fetch("/")).unwrap();
    [" sockets in use", " mbufs in use", " mbuf clusters in use"].map(|what| {
        page.lines().find_map(|line| line.split_once(what)).expect(&page).0.parse().unwrap()
    })
}

fn allow_descriptors(count: libc::rlim_t) -> bool {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls are given a valid `rlimit`.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        limit.rlim_cur = limit.rlim_cur.max(count);
        libc::setrlimit(libc::RLIMIT_NOFILE, &limit) == 0
    }
}

#[test]
fn ten_thousand_simultaneous_connections_leave_nothing_behind() {
    if !allow_descriptors(10_100) {
        return skip("the hard limit on open files is under 10,100");
    }
    against_serve(|_| {
        let streams: Vec<_> = (0..10_000).map(|_| TcpStream::connect(ECHO).unwrap()).collect();
        let message = |number: u64| [&number.to_be_bytes(), pattern::at(number, 3000)].concat();
        for (mut stream, number) in streams.iter().zip(0..) {
            stream.write_all(&message(number)).unwrap();
        }
        for (mut stream, number) in streams.iter().zip(0..) {
            let mut echoed = [0; 3008];
            stream.read_exact(&mut echoed).unwrap();
            assert!(echoed[..] == message(number), "connection {number}");
        }
        assert!(counts()[0] > 10_000);
    });
}

#[test]
fn two_hundred_thousand_short_connections_leave_nothing_behind() {
    against_serve(|_| {
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    for _ in 0..25_000 {
                        assert!(fetch("/bytes/100").ends_with(pattern::at(0, 100)));
                    }
                });
            }
        });
    });
}

#[test]
fn a_stop_of_thirty_seconds_loses_nothing() {
    against_serve(|serve| {
        let (busy, mut idle) =
            (TcpStream::connect(ECHO).unwrap(), TcpStream::connect(ECHO).unwrap());
        let (received, enough) = (AtomicU64::new(0), AtomicBool::new(false));
        let write = || {
            let mut sent = 0;
            while !enough.load(Relaxed) {
                (&busy).write_all(pattern::at(sent, 50_000)).unwrap();
                sent += 50_000;
            }
            busy.shutdown(Shutdown::Write).unwrap();
            sent
        };
        let read = || {
            let mut buf = vec![0; 65_536];
            while let count @ 1.. = (&busy).read(&mut buf).unwrap() {
                let offset = received.fetch_add(count as u64, Relaxed);
                assert!(buf[..count] == *pattern::at(offset, count), "wrong bytes at {offset}");
            }
        };
        let flows = || {
            let mark = received.load(Relaxed) + 20_000_000;
            eventually("the echo flows", || received.load(Relaxed) > mark);
        };
        let sent = thread::scope(|scope| {
            let (writer, _reader) = (scope.spawn(write), scope.spawn(read));
            flows();
            serve.signal(libc::SIGSTOP);
            idle.write_all(b"meanwhile").unwrap();
            thread::sleep(Duration::from_secs(30));
            serve.signal(libc::SIGCONT);
            flows();
            enough.store(true, Relaxed);
            writer.join().unwrap()
        });
        assert_eq!(received.into_inner(), sent);
        let mut echoed = [0; 9];
        idle.read_exact(&mut echoed).unwrap();
        assert_eq!(&echoed, b"meanwhile");
    });
}
