//! The TCPs that workloads run on, and the executor that runs them on one thread.

pub mod kernel;
mod local;
#[cfg(feature = "smoltcp")]
pub mod smoltcp;
mod stack;
mod wire;

use std::io;
use std::net::SocketAddr;
use std::task::Poll;
use std::time::Duration;

use bsdnet::Uio;
use bsdnet_load::Options;

pub use local::{Executor, Local, Socket};
pub use stack::Bsdnet;
pub use wire::{Attached, Loopback, Pair, Wire};

/// The most that a link in memory carries one way in a turn: more than a bulk write, and little
/// enough to be in the cache when it is read.
const MEMORY_BATCH: usize = 160 * 1024;

/// What a pending call waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// Receiving and accepting.
    Read,
    /// Sending and connecting.
    Write,
}

/// Expiries of the delayed-ACK, persist and retransmission timers.
pub type Timeouts = [u64; 3];

/// A TCP with calls that never block. After one returns `Pending`, a later
/// [`turn`](Self::turn) names its socket.
pub trait Engine: 'static {
    type Handle: Copy;

    /// A small number that no other open socket has.
    fn key(handle: Self::Handle) -> usize;

    /// The time of the last turn.
    fn now(&self) -> Duration;

    /// Moves packets and runs timers, waiting at most `timeout` for something to do.
    fn turn(
        &mut self,
        timeout: Option<Duration>,
        wake: impl FnMut(usize, Interest),
    ) -> io::Result<()>;

    /// Returns the listener and its port, which matters if `addr` has none.
    fn listen(&mut self, addr: SocketAddr, options: Options) -> io::Result<(Self::Handle, u16)>;

    fn accept(&mut self, listener: Self::Handle) -> Poll<io::Result<Self::Handle>>;

    /// Starts the handshake.
    fn connect(&mut self, peer: SocketAddr, options: Options) -> io::Result<Self::Handle>;

    fn connected(&mut self, handle: Self::Handle) -> Poll<io::Result<()>>;

    fn recv(
        &mut self,
        handle: Self::Handle,
        uio: &mut Uio<&mut [u8]>,
        waitall: bool,
    ) -> Poll<io::Result<usize>>;

    /// Stays pending until all is in the send buffer.
    fn send(&mut self, handle: Self::Handle, uio: &mut Uio<&[u8]>) -> Poll<io::Result<()>>;

    fn shutdown(&mut self, handle: Self::Handle) -> io::Result<()>;

    fn close(&mut self, handle: Self::Handle);

    /// How often TCP's timers have expired, if it counts that.
    fn timeouts(&mut self) -> Option<Timeouts> {
        None
    }
}

/// The shorter of two timeouts, where `None` is for ever.
pub fn sooner(a: Option<Duration>, b: Option<Duration>) -> Option<Duration> {
    a.into_iter().chain(b).min()
}

/// Sleeps until one of `fds` is ready, a signal comes or `timeout` is over.
pub fn ppoll(fds: &mut [libc::pollfd], timeout: Option<Duration>) -> io::Result<()> {
    let timeout = timeout.map(|span| libc::timespec {
        tv_sec: span.as_secs().min(86_400) as _,
        tv_nsec: span.subsec_nanos() as _,
    });
    let timeout = timeout.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: `fds` is as long as stated, and the other pointers are valid or null.
    let result =
        unsafe { libc::ppoll(fds.as_mut_ptr(), fds.len() as _, timeout, std::ptr::null()) };
    match (result < 0).then(io::Error::last_os_error) {
        Some(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
        _ => Ok(()),
    }
}
