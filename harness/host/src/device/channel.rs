//! A device made of a function that takes packets and a handle that gives them.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bsdnet::{Checksum, InterfaceConfig, Offload};

use super::{Device, flatten, plain_config};
use crate::sleep::Bell;

/// Packets that may wait for the stack.
const QUEUE_LEN: usize = 4096;
/// Emptied buffers that are kept for reuse.
const SPARES: usize = 256;

/// A device for a program's own source of IP packets, such as a WireGuard tunnel.
///
/// ```
/// use std::sync::mpsc;
///
/// let (to_tunnel, _outgoing) = mpsc::sync_channel(1024);
/// let (device, injector) = bsdnet_host::Channel::new(1420, move |packet| {
///     // A packet that finds the tunnel's queue full is dropped, as by any router.
///     let _ = to_tunnel.try_send(packet.to_vec());
/// })?;
/// # let decrypted = [0; 20];
/// injector.inject(&decrypted)?;
/// # std::io::Result::Ok(())
/// ```
pub struct Channel {
    mtu: u32,
    inbox: Arc<Inbox>,
    sink: Sink,
    flat: Vec<u8>,
}

type Sink = Box<dyn FnMut(&[u8]) + Send>;

/// Gives packets to a [`Channel`]. Dropping it is the loss of the device; to share it, put it in
/// an [`Arc`].
#[derive(Debug)]
pub struct Injector {
    mtu: u32,
    inbox: Arc<Inbox>,
}

#[derive(Debug)]
struct Inbox {
    queue: Mutex<Queue>,
    /// Rung and silenced under the lock, so it is readable whenever the queue has news.
    bell: Arc<Bell>,
}

#[derive(Debug, Default)]
struct Queue {
    packets: VecDeque<Vec<u8>>,
    spares: Vec<Vec<u8>>,
    closed: bool,
}

impl Inbox {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Channel {
    /// Makes a device whose outgoing packets go to `sink`, and the handle for incoming ones.
    ///
    /// `sink` runs while the stack is locked. It must not block or use the stack's sockets, but it
    /// may call [`Injector::inject`].
    ///
    /// # Errors
    /// If the process is out of descriptors.
    pub fn new(mtu: u32, sink: impl FnMut(&[u8]) + Send + 'static) -> io::Result<(Self, Injector)> {
        let inbox = Arc::new(Inbox { queue: Mutex::default(), bell: Bell::new()? });
        let injector = Injector { mtu, inbox: inbox.clone() };
        Ok((Self { mtu, inbox, sink: Box::new(sink), flat: Vec::new() }, injector))
    }
}

impl Injector {
    /// Queues one IP packet for the stack. It never blocks, so a task may call it.
    ///
    /// # Errors
    /// The packet is dropped with `WouldBlock` if 4,096 are waiting, `InvalidInput` if it exceeds
    /// the MTU, and `BrokenPipe` if the [`Channel`] is gone.
    pub fn inject(&self, packet: &[u8]) -> io::Result<()> {
        if packet.len() > self.mtu as usize {
            let why = format!("a packet of {} bytes exceeds the MTU of {}", packet.len(), self.mtu);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        }
        let mut queue = self.inbox.lock();
        if queue.closed {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        if queue.packets.len() >= QUEUE_LEN {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let mut copy = queue.spares.pop().unwrap_or_default();
        packet.clone_into(&mut copy);
        queue.packets.push_back(copy);
        self.inbox.bell.ring();
        Ok(())
    }
}

impl Device for Channel {
    fn config(&self) -> InterfaceConfig {
        plain_config(self.mtu)
    }

    fn recv(&mut self, buf: &mut [u8]) -> io::Result<(Range<usize>, Checksum)> {
        let mut queue = self.inbox.lock();
        let Some(packet) = queue.packets.pop_front() else {
            return Err(if queue.closed {
                io::Error::other("its injector was dropped")
            } else {
                io::ErrorKind::WouldBlock.into()
            });
        };
        if queue.packets.is_empty() && !queue.closed {
            self.inbox.bell.silence();
        }
        let len = packet.len().min(buf.len());
        buf[..len].copy_from_slice(&packet[..len]);
        if queue.spares.len() < SPARES {
            queue.spares.push(packet);
        }
        Ok((0..len, Checksum::Unverified))
    }

    fn send(&mut self, packet: &[IoSlice<'_>], _: Option<Offload>) -> io::Result<()> {
        (self.sink)(flatten(&mut self.flat, &[], packet));
        Ok(())
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inbox.bell.as_fd()
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        *self.inbox.lock() = Queue { closed: true, ..Queue::default() };
    }
}

impl Drop for Injector {
    fn drop(&mut self) {
        let mut queue = self.inbox.lock();
        queue.closed = true;
        self.inbox.bell.ring();
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel").field("mtu", &self.mtu).finish_non_exhaustive()
    }
}
