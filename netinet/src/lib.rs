//! FreeBSD's TCP/IP stack, written afresh in Rust.
//!
//! A [`Stack`] is a plain value that does no I/O, reads no clock and starts no thread. It needs
//! only `core` and `alloc`. You give it packets and the time, and take from it packets, events and
//! a deadline. One seed and one input always give one output.
//!
//! ```
//! use bsdnet::{Family, Instant, MsgFlags, Protocol, Stack, Sysctls};
//!
//! let mut stack = Stack::new(Sysctls::default(), 0x5eed);
//! let (now, addr) = (Instant::ZERO, "127.0.0.1:7".parse()?);
//!
//! let listener = stack.socket(Family::Inet, Protocol::Tcp)?;
//! stack.bind(listener, addr)?;
//! stack.listen(listener, 16)?;
//!
//! // Over the loopback interface a handshake is complete when the call returns.
//! let client = stack.socket(Family::Inet, Protocol::Tcp)?;
//! stack.connect(now, client, addr)?;
//! let (server, _peer) = stack.accept(listener)?;
//!
//! stack.send(now, client, b"hello", MsgFlags::empty())?;
//! let mut buf = [0; 16];
//! let len = stack.recv(now, server, &mut buf, MsgFlags::empty())?;
//! assert_eq!(&buf[..len], b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Stack`] shows the loop that connects it to a device. The `bsdnet-host` crate has that loop
//! ready-made, with blocking and tokio sockets, and `bsdnet-embedded` has it for microcontrollers.
//!
//! # Features
//! - `inet6` (default): IPv6.
//! - `trace` (default): the events of the [`trace`] module. Without it none is reported.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(test)]
extern crate std;

mod in_cksum;
mod in_pcb;
mod info;
mod ip;
mod link;
mod net;
pub mod opt;
mod route;
mod secrets;
mod socktab;
mod stack;
mod stats;
mod sysctl;
mod tcp;
pub mod trace;
mod udp;
mod zone;

pub use info::{Connection, Limit, TcpInfo, TcpState};
pub use link::{Checksum, Completion, Interface, InterfaceConfig, Offload, Packet};
pub use socktab::Socket;
pub use stack::{Event, Stack};
pub use stats::{IcmpStat, IpStat, LinkStat, Stats, TcpStat, UdpStat, Usage};
pub use sys::errno::Errno;
pub use sys::socket::{Family, MsgFlags, Protocol, Ready, Shutdown, Uio};
pub use sys::time::Instant;
pub use sysctl::{Preset, Sysctl, SysctlError, Sysctls};
pub use udp::Datagram;

/// Whether IPv6 is built. Testing a constant removes its code as well as `cfg` would.
const INET6: bool = cfg!(feature = "inet6");
