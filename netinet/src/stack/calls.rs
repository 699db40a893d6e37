//! The socket calls that make and end connections. FreeBSD: `kern/uipc_syscalls.c`. Stevens,
//! chapter 15.

use core::net::SocketAddr;
use core::task::Poll;

use kern::sockbuf::Sockbuf;
use kern::socket::{SoOptions, SoState, Socket as So};
use sys::errno::Errno;
use sys::socket::{Family, Protocol, Shutdown};
use sys::time::Instant;

use crate::in_pcb::{Endpoints, Inpcb, IpOptions};
use crate::net::Timer;
use crate::socktab::Owner;
use crate::tcp::Tcpcb;
use crate::{INET6, Socket, Stack, TcpState};

/// The room that wakes a writer, unless `SO_SNDLOWAT` says otherwise.
const SNDLOWAT: u32 = 2048;

impl Stack {
    /// Makes a socket.
    ///
    /// # Errors
    /// `ENOBUFS` at `kern.ipc.maxsockets`; `EAFNOSUPPORT` for IPv6 without the `inet6` feature.
    pub fn socket(&mut self, family: Family, protocol: Protocol) -> Result<Socket, Errno> {
        if family == Family::Inet6 && !INET6 {
            return Err(Errno::EAFNOSUPPORT);
        }
        let (sysctl, limits) = (&self.net.sysctl, self.net.sb_limits());
        let is_tcp = protocol == Protocol::Tcp;
        let (sendspace, recvspace) = match is_tcp {
            true => (sysctl.sendspace(), sysctl.recvspace()),
            false => (sysctl.udp_maxdgram(), sysctl.udp_recvspace()),
        };
        let mut so = So {
            so_snd: Sockbuf::new(sendspace, SNDLOWAT, limits),
            so_rcv: Sockbuf::new(recvspace, 1, limits),
            ..So::default()
        };
        (so.so_snd.autosize, so.so_rcv.autosize) = (is_tcp, is_tcp);
        let tp = is_tcp.then(|| Tcpcb::tcp_newtcpcb(&self.net, family, None));
        let inp = Inpcb::new(Endpoints::unbound(family), IpOptions::default());
        self.soalloc(Owner::Program, so, inp, tp)
    }

    /// Gives a socket its local address. The unspecified address stands for all of ours, and
    /// port 0 for any that is free.
    ///
    /// # Errors
    /// `EADDRINUSE`; `EADDRNOTAVAIL` if the address is not ours; `EINVAL` if the socket has one
    /// already; `EAFNOSUPPORT` if it is of the other family.
    pub fn bind(&mut self, so: Socket, addr: SocketAddr) -> Result<(), Errno> {
        self.in_pcbbind(self.socks.getsock(so)?, addr)
    }

    /// Accepts connections from now on. As in BSD, up to one and a half times `backlog` may wait,
    /// and `backlog` is cut to `kern.ipc.soacceptqueue`.
    ///
    /// # Errors
    /// `EINVAL` if the socket has been connected; `EOPNOTSUPP` for UDP.
    pub fn listen(&mut self, so: Socket, backlog: u32) -> Result<(), Errno> {
        let slot = self.socks.getsock(so)?;
        let sock = &self.socks[slot];
        sock.tp.as_ref().ok_or(Errno::EOPNOTSUPP)?;
        if !sock.so.so_state.is_empty() {
            return Err(Errno::EINVAL);
        }
        self.in_pcbbind_implicit(slot)?;
        self.socks[slot].so.solisten(backlog.min(self.net.sysctl.soacceptqueue()));
        self.with_tcp(slot, |tcp| tcp.tcp_usr_listen());
        Ok(())
    }

    /// Takes the next connection from a listener, with its peer's address.
    ///
    /// # Errors
    /// `EWOULDBLOCK` if there is none. `ECONNABORTED` if it was reset while it waited; there may be
    /// others behind it. `EINVAL` if the socket is not listening.
    pub fn accept(&mut self, so: Socket) -> Result<(Socket, SocketAddr), Errno> {
        let (listener, links) = self.socks.with_queue_links(self.socks.getsock(so)?);
        if !listener.so.has(SoOptions::ACCEPTCONN) {
            return Err(Errno::EINVAL);
        }
        let slot = listener.so.sol_comp.pop(links).ok_or(Errno::EWOULDBLOCK)?;
        let sock = &mut self.socks[slot];
        if sock.inp.dropped {
            self.sorele(slot);
            return Err(Errno::ECONNABORTED);
        }
        sock.owner = Owner::Program;
        let accepted = (sock.handle, sock.inp.inc.peer());
        self.sounlock(slot);
        Ok(accepted)
    }

    /// Starts a TCP handshake, whose outcome [`poll_connect`](Self::poll_connect) gives. For UDP
    /// it sets the only peer that the socket sends to and hears from.
    ///
    /// # Errors
    /// `ENETUNREACH` with no route; `EADDRNOTAVAIL` with no source address or free port, or if
    /// `addr` is incomplete; `EADDRINUSE` if the connection exists; `EALREADY`, `EISCONN` or
    /// `EINVAL` if the socket is connecting, connected or spent; `EOPNOTSUPP` if it listens;
    /// `EAFNOSUPPORT` for the other family, or for TCP to a group address.
    pub fn connect(&mut self, now: Instant, so: Socket, addr: SocketAddr) -> Result<(), Errno> {
        let slot = self.enter(now, so)?;
        let sock = &self.socks[slot];
        match sock.tp.as_ref().map(|tp| tp.t_state) {
            None => {}
            Some(_) if sock.inp.dropped => return Err(Errno::EINVAL),
            Some(TcpState::Closed) if self.net.routes.is_group(addr.ip()) => {
                return Err(Errno::EAFNOSUPPORT);
            }
            Some(TcpState::Closed) => {}
            Some(TcpState::Listen) => return Err(Errno::EOPNOTSUPP),
            Some(_) if sock.so.is(SoState::ISCONNECTING) => return Err(Errno::EALREADY),
            Some(_) => return Err(Errno::EISCONN),
        }
        self.in_pcbconnect(slot, addr)?;
        if self.with_tcp(slot, |tcp| tcp.tcp_connect()).is_none() {
            self.socks[slot].so.soisconnected();
            self.sounlock(slot);
        }
        self.netisr();
        Ok(())
    }

    /// The outcome of [`connect`](Self::connect). While it is pending, wait for the socket's event.
    ///
    /// # Errors
    /// `ECONNREFUSED`, `ETIMEDOUT`, `EHOSTUNREACH` and the like, once; `ENOTCONN` after that.
    pub fn poll_connect(&mut self, so: Socket) -> Poll<Result<(), Errno>> {
        let slot = self.socks.getsock(so)?;
        self.socks[slot].so.poll_connect()
    }

    /// Ends one direction of a connection, or both.
    ///
    /// # Errors
    /// `ENOTCONN` if there is no connection, or it is over.
    pub fn shutdown(&mut self, now: Instant, so: Socket, how: Shutdown) -> Result<(), Errno> {
        let slot = self.enter(now, so)?;
        let so = &mut self.socks[slot].so;
        if !so.is(SoState::ISCONNECTED | SoState::ISCONNECTING) {
            return Err(Errno::ENOTCONN);
        }
        if how != Shutdown::Write {
            so.sorflush(&mut self.net.pool);
        }
        if how != Shutdown::Read {
            so.socantsendmore();
        }
        self.sounlock(slot);
        self.with_tcp(slot, |tcp| tcp.tcp_usr_shutdown(how));
        self.netisr();
        Ok(())
    }

    /// Closes a socket at once. TCP goes on sending what is queued, and then a FIN.
    ///
    /// As in FreeBSD, data that arrives afterwards draws a reset, which can cost the peer what it
    /// has not yet read. To avoid that, shut down for writing and read to the end first.
    ///
    /// # Errors
    /// Only `EBADF`.
    pub fn close(&mut self, now: Instant, so: Socket) -> Result<(), Errno> {
        let slot = self.enter(now, so)?;
        self.syncache_unhold(slot);
        loop {
            let (listener, links) = self.socks.with_queue_links(slot);
            let Some(waiting) = listener.so.sol_comp.pop(links) else { break };
            self.with_tcp(waiting, |tcp| tcp.tcp_usr_abort());
            self.sorele(waiting);
        }
        self.with_tcp(slot, |tcp| tcp.tcp_usr_close());
        self.sorele(slot);
        self.netisr();
        Ok(())
    }

    /// [`close`](Self::close) as a blocking socket does it. With `SO_LINGER` it is pending until
    /// the peer has acknowledged everything, or the time is up: call it again after each event.
    ///
    /// # Errors
    /// `EWOULDBLOCK` if the time ran out. The socket is closed all the same.
    pub fn soclose(&mut self, now: Instant, so: Socket) -> Poll<Result<(), Errno>> {
        let slot = self.enter(now, so)?;
        if self.socks[slot].so.has(SoOptions::LINGER) {
            self.with_tcp(slot, |tcp| tcp.tcp_usr_close());
            self.netisr();
        }
        let sock = &mut self.socks[slot];
        if let Some(until) = sock.so.solinger(self.net.now) {
            self.net.wheel.callout_reset(&mut sock.so_callout, until, Timer::Socket(slot));
            return Poll::Pending;
        }
        let timed_out = sock.so.is(SoState::ISDISCONNECTING);
        self.close(now, so)?;
        Poll::Ready(if timed_out { Err(Errno::EWOULDBLOCK) } else { Ok(()) })
    }

    /// Resets a connection, or ends its `TIME_WAIT`, as `tcpdrop(8)` does. A program that has it
    /// open sees `ECONNABORTED`.
    ///
    /// # Errors
    /// `ENOENT` if there is no such connection.
    pub fn tcpdrop(
        &mut self,
        now: Instant,
        local: SocketAddr,
        peer: SocketAddr,
    ) -> Result<(), Errno> {
        self.net.set_time(now);
        let inc = Endpoints::new(local, peer);
        let found = self.socks.in_pcblookup_exact(Protocol::Tcp, &inc);
        let slot = found.filter(|_| inc.is_connected()).ok_or(Errno::ENOENT)?;
        self.with_tcp(slot, |tcp| tcp.tcp_usr_abort());
        self.netisr();
        Ok(())
    }

    /// What every socket call that may send does first.
    #[inline]
    pub(super) fn enter(&mut self, now: Instant, so: Socket) -> Result<u32, Errno> {
        self.net.set_time(now);
        self.socks.getsock(so)
    }
}
