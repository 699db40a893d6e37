//! The blocking UDP socket.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use bsdnet::{Datagram, MsgFlags, Protocol};

use super::Blocking;
use crate::Host;
use crate::host::Interest;
use crate::socket::{Handle, Route, Scope};

/// A UDP socket, like [`std::net::UdpSocket`].
///
/// ```
/// # let (device, _injector) = bsdnet_host::Channel::new(1500, |_| {})?;
/// # let host = bsdnet_host::Host::new(device)?;
/// let socket = bsdnet_host::UdpSocket::bind(&host, ([127, 0, 0, 1], 0))?;
/// socket.send_to(b"ping", socket.local_addr()?)?;
/// assert_eq!(socket.recv_from(&mut [0; 16])?, (4, socket.local_addr()?));
/// # std::io::Result::Ok(())
/// ```
#[derive(Debug)]
pub struct UdpSocket(Arc<Blocking>);

impl UdpSocket {
    fn new(handle: Handle) -> Self {
        Self(Blocking::new(handle))
    }

    fn receive(&self, buf: &mut [u8], flags: MsgFlags) -> io::Result<Datagram> {
        self.0.wait(Interest::Read, |handle, state| handle.recv(state, buf, flags))
    }

    fn transmit(&self, data: &[u8], route: Route) -> io::Result<usize> {
        self.0.wait(Interest::Write, |handle, state| handle.send(state, data, route))
    }

    datagram_methods!();
    timeout_methods!(set_read_timeout, read_timeout, read);
    timeout_methods!(set_write_timeout, write_timeout, write);
    blocking_methods!();
}
