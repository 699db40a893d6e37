//! [bsdnet] on a microcontroller or in a unikernel.
//!
//! A [`Net`] runs a stack on any [`embassy_net_driver`] device, by the clock of [`embassy_time`],
//! under any executor. It and its sockets implement the traits of [`embedded_io_async`],
//! [`embedded_nal_async`] and [`edge_nal`], so crates written for those work unchanged.
//!
//! ```
//! use bsdnet_embedded::bsdnet::{Preset, Sysctls};
//! use bsdnet_embedded::{Error, Net, TcpListener};
//! use embassy_futures::select::{Either, select};
//! use embassy_net_driver::Driver;
//! use embedded_io_async::Write;
//!
//! async fn greet(net: &Net) -> Result<(), Error> {
//!     let listener = TcpListener::bind(net, ([0, 0, 0, 0], 7).into())?;
//!     loop {
//!         let (mut stream, _peer) = listener.accept().await?;
//!         stream.write_all(b"hello\n").await.ok();
//!     }
//! }
//!
//! async fn serve(device: impl Driver, seed: u128) -> Result<(), Error> {
//!     let net = Net::new(&device, Sysctls::preset(Preset::Embedded), seed)?;
//!     net.with(|stack, now| stack.add_address(now, net.interface(), [192, 0, 2, 2].into(), 24))?;
//!     let Either::Second(result) = select(net.run(device), greet(&net)).await;
//!     result
//! }
//! ```
//!
//! Every wait can be cancelled, by a timeout for example, without losing data: a `read` or
//! `write` that has not finished has moved none.
//!
//! # Features
//! - `inet6` (default): IPv6.
//! - `trace`: the stack's trace of events.
//! - `defmt`: `defmt::Format` for [`Error`].

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod edge;
mod error;
mod nal;
mod net;
mod tcp;
mod udp;
mod wakers;

pub use bsdnet;
pub use error::Error;
pub use net::Net;
pub use tcp::{TcpListener, TcpStream};
pub use udp::UdpSocket;
