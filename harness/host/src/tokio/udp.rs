//! The UDP socket for tokio.

use std::io;
use std::net::SocketAddr;

use bsdnet::{Datagram, MsgFlags, Protocol};

use super::wait;
use crate::Host;
use crate::host::Interest;
use crate::socket::{Handle, Route, Scope};

/// A UDP socket, like tokio's. Any number of tasks may share it.
#[derive(Debug)]
pub struct UdpSocket(Handle);

impl UdpSocket {
    fn new(handle: Handle) -> Self {
        Self(handle)
    }

    fn handle(&self) -> &Handle {
        &self.0
    }

    async fn receive(&self, buf: &mut [u8], flags: MsgFlags) -> io::Result<Datagram> {
        wait(&self.0, Interest::Read, |handle, state| handle.recv(state, buf, flags)).await
    }

    async fn transmit(&self, data: &[u8], route: Route) -> io::Result<usize> {
        wait(&self.0, Interest::Write, |handle, state| handle.send(state, data, route)).await
    }

    datagram_methods!(async await);
}
