//! A web and echo server for QEMU's `mps2-an385`. The `run` script beside it builds and boots it.
//!
//! `board`, `memory` and `lan9118` are what another board would replace.

#![no_std]
#![no_main]

extern crate alloc;

mod board;
mod dhcp;
mod lan9118;
mod memory;
mod services;

use alloc::boxed::Box;
use core::net::Ipv4Addr;
use core::pin::pin;

use bsdnet_embedded::bsdnet::{Errno, Preset, Sysctls};
use bsdnet_embedded::{Error, Net, TcpListener};
use embassy_futures::select::{Either3, select3};

use crate::lan9118::Lan9118;

#[cortex_m_rt::entry]
fn main() -> ! {
    board::init();
    let device = Lan9118::take();
    match start(&device).and_then(|net| run(net, device)) {
        Ok(never) => match never {},
        Err(error) if error.errno() == Errno::ENOBUFS => board::halt("out of memory or sockets"),
        Err(_) => board::halt("cannot set up the network"),
    }
}

/// The stack is built on the call stack and then moved. A function of its own gives that room back.
#[inline(never)]
fn start(device: &Lan9118) -> Result<&'static Net, Error> {
    let net = Net::new(device, Sysctls::preset(Preset::Embedded), board::random())?;
    Ok(Box::leak(Box::new(net)))
}

#[inline(never)]
fn run(net: &Net, device: Lan9118) -> Result<core::convert::Infallible, Error> {
    #[cfg(feature = "inet6")]
    {
        let addr = core::net::Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 2);
        net.with(|stack, now| stack.add_address(now, net.interface(), addr.into(), 64))?;
    }
    let echo = TcpListener::bind(net, (Ipv4Addr::UNSPECIFIED, 7).into())?;
    let http = TcpListener::bind(net, (Ipv4Addr::UNSPECIFIED, 80).into())?;
    let mac = device.mac();
    let (driver, address) = (pin!(net.run(device)), pin!(dhcp::keep_address(net, mac)));
    let services = pin!(services::serve(net, &echo, &http));
    match board::block_on(select3(driver, address, services)) {
        Either3::Second(result) | Either3::Third(result) => result,
    }
}
