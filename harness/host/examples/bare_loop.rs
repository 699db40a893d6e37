//! An echo server at 192.0.2.2, port 7, on `bsdnet::Stack` alone: the loop that `bsdnet-host`
//! would otherwise run, with the `tun` crate for a device.

use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind;
use std::time::Duration;

use bsdnet::{Errno, Family, Instant, InterfaceConfig, MsgFlags, Protocol, Socket, Stack, Sysctls};

pub(crate) fn main() -> Result<(), Box<dyn Error>> {
    let mut config = tun::Configuration::default();
    let tun = tun::create(config.address("192.0.2.1").netmask("255.255.255.0").up())?;
    let start = std::time::Instant::now();
    let clock = || Instant::ZERO + start.elapsed();
    let random = |part: u8| u128::from(RandomState::new().hash_one(part));

    let mut stack = Stack::new(Sysctls::default(), random(0) << 64 | random(1));
    let interface = stack.add_interface(InterfaceConfig::default())?;
    stack.add_address(clock(), interface, [192, 0, 2, 2].into(), 24)?;
    let listener = stack.socket(Family::Inet, Protocol::Tcp)?;
    stack.bind(listener, ([0, 0, 0, 0], 7).into())?;
    stack.listen(listener, 128)?;

    let mut buf = [0; 1500];
    loop {
        let wait = stack.deadline().map_or(Duration::from_secs(3600), |due| due - clock());
        match tun.recv_timeout(&mut buf, wait) {
            Ok(len) => stack.input(clock(), interface, &buf[..len]),
            Err(error) if error.kind() == ErrorKind::TimedOut => {}
            Err(error) => return Err(error.into()),
        }
        let now = clock();
        stack.advance(now);
        // Sending can raise events too, so go on until there is neither.
        loop {
            while let Some(packet) = stack.transmit(now, interface) {
                let len = packet.copy_to(&mut buf);
                tun.send(&buf[..len])?;
            }
            let Some(event) = stack.next_event() else { break };
            if event.socket != listener {
                echo(&mut stack, now, event.socket);
                continue;
            }
            loop {
                match stack.accept(listener) {
                    Ok((socket, _)) => echo(&mut stack, now, socket),
                    Err(Errno::ECONNABORTED) => {}
                    Err(_) => break,
                }
            }
        }
    }
}

/// Consumes only what it could send back, so it needs no buffer between events.
fn echo(stack: &mut Stack, now: Instant, socket: Socket) {
    let mut buf = [0; 4096];
    loop {
        let step = stack.recv(now, socket, &mut buf, MsgFlags::PEEK).and_then(|len| {
            let sent = stack.send(now, socket, &buf[..len], MsgFlags::empty())?;
            stack.recv(now, socket, &mut buf[..sent], MsgFlags::empty())
        });
        match step {
            Ok(1..) => {}
            Err(Errno::EWOULDBLOCK) => return,
            Ok(0) | Err(_) => break,
        }
    }
    let _ = stack.close(now, socket);
}
