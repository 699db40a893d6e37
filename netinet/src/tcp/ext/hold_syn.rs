//! Leaving a SYN unanswered until the program has decided on it. A proxy can then pass a refusal
//! on as a refusal, instead of accepting and then resetting.

use core::net::SocketAddr;

use sys::errno::Errno;
use sys::socket::Ready;
use sys::time::Instant;

use crate::in_pcb::Endpoints;
use crate::tcp::header::{TcpHdr, Th};
use crate::tcp::options::TcpOpt;
use crate::trace::SendReason;
use crate::{Socket, Stack};

impl Stack {
    /// The local and the peer's address of the next SYN that a listener with
    /// [`TCP_HOLD_SYN`](crate::opt::TCP_HOLD_SYN) holds. Each is reported once, and is kept for
    /// `net.inet.tcp.keepinit` unless the syncache overflows.
    ///
    /// # Errors
    /// `EWOULDBLOCK` if there is none; a `READABLE` event follows. `EOPNOTSUPP` for UDP.
    pub fn next_syn(&mut self, listener: Socket) -> Result<(SocketAddr, SocketAddr), Errno> {
        let slot = self.socks.getsock(listener)?;
        let tp = self.socks[slot].tp.as_mut().ok_or(Errno::EOPNOTSUPP)?;
        let index = tp.t_held_syns.pop(&mut self.syncache.held_links).ok_or(Errno::EWOULDBLOCK)?;
        let inc = self.syncache.entries[index as usize].sc.inc;
        Ok((inc.local(), inc.peer()))
    }

    /// Answers a held SYN. The connection then comes from [`accept`](Self::accept) as usual.
    ///
    /// # Errors
    /// `ENOENT` if it is no longer held.
    pub fn admit_syn(
        &mut self,
        now: Instant,
        local: SocketAddr,
        peer: SocketAddr,
    ) -> Result<(), Errno> {
        let index = self.held_syn(now, local, peer)?;
        self.syncache_release(index);
        self.syncache_transmit(index);
        self.netisr();
        Ok(())
    }

    /// Answers a held SYN with a reset, which its sender sees as a refused connection.
    ///
    /// # Errors
    /// `ENOENT` if it is no longer held.
    pub fn refuse_syn(
        &mut self,
        now: Instant,
        local: SocketAddr,
        peer: SocketAddr,
    ) -> Result<(), Errno> {
        let index = self.held_syn(now, local, peer)?;
        self.syncache_refuse(index);
        self.netisr();
        Ok(())
    }

    fn held_syn(
        &mut self,
        now: Instant,
        local: SocketAddr,
        peer: SocketAddr,
    ) -> Result<u32, Errno> {
        self.net.set_time(now);
        let (_, found) = self.syncache.syncache_lookup(&self.net, &Endpoints::new(local, peer));
        found
            .filter(|&index| self.syncache.entries[index as usize].held_by.is_some())
            .ok_or(Errno::ENOENT)
    }

    fn syncache_refuse(&mut self, index: u32) {
        let sc = self.syncache_drop(index);
        let th = TcpHdr { ack: sc.irs + 1, flags: Th::RST | Th::ACK, ..TcpHdr::default() };
        self.net.tcp_respond(&sc.inc, sc.ip, th, &mut TcpOpt::default(), SendReason::Reset);
    }

    pub(in crate::tcp) fn syncache_hold(&mut self, listener: u32, index: u32) {
        let sock = &mut self.socks[listener];
        let Some(tp) = &mut sock.tp else { return };
        self.syncache.entries[index as usize].held_by = Some(listener);
        tp.t_held_syns.push(&mut self.syncache.held_links, index);
        sock.so.so_wakeups |= Ready::READABLE;
        let patience = tp.keepinit(&self.net.sysctl);
        self.syncache_timeout(index, patience);
        self.sounlock(listener);
    }

    /// Makes an entry an ordinary one. While it is unreported its listener still exists.
    pub(in crate::tcp) fn syncache_release(&mut self, index: u32) {
        let listener = self.syncache.entries[index as usize].held_by.take();
        let unreported = listener.filter(|_| self.syncache.held_links.is_linked(index));
        if let Some(tp) = unreported.and_then(|listener| self.socks[listener].tp.as_mut()) {
            tp.t_held_syns.remove(&mut self.syncache.held_links, index);
        }
    }

    /// Refuses the SYNs that a closing listener has not reported.
    pub(crate) fn syncache_unhold(&mut self, listener: u32) {
        while let Some(index) =
            self.socks[listener].tp.as_ref().and_then(|tp| tp.t_held_syns.first())
        {
            self.syncache_refuse(index);
        }
    }
}
