//! Private network namespaces, set up with no outside program.
//!
//! This crate is internal and has no stable API. It is empty except on Linux.
//!
//! A [`Link`] can only be had from a [`Namespace`], and a `Namespace` is always one that this
//! crate made, so nothing here can change the machine's own interfaces or routes.

#![cfg(target_os = "linux")]

mod link;
mod namespace;
mod netlink;

use std::fmt::Display;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};

pub use link::Link;
pub use namespace::{Namespace, enter, spawn_isolated};

/// The kernel's address in a private namespace.
pub const KERNEL_V4: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
/// The address of the stack, or of the far end of a veth pair.
pub const STACK_V4: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);
/// The prefix length of both.
pub const PREFIX_V4: u8 = 24;
/// The kernel's IPv6 address in a private namespace.
pub const KERNEL_V6: Ipv6Addr = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1);
/// The IPv6 address of the stack, or of the far end of a veth pair.
pub const STACK_V6: Ipv6Addr = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 2);
/// The prefix length of both.
pub const PREFIX_V6: u8 = 64;

/// A system call's result, with `errno` if it failed.
fn check<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn cannot(what: impl Display) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {what}: {error}"))
}
