//! Sockets and their protocols. FreeBSD: `kern/uipc_socket.c` and `netinet/in_proto.c`. Stevens,
//! chapters 7 and 15.
//!
//! The table of sockets is private to this module. A protocol may look at any socket, but can
//! change one only inside [`Inet::with_sock`], which then acts on what the protocol did. So no
//! wake-up can be forgotten, and no finished connection left behind.

mod lifecycle;
mod memory;
mod socket;
mod sockopt;
mod switch;

use core::net::SocketAddr;

pub(crate) use switch::{Addresses, Inetsw, Protosw, RawIp, Transfer, Tunnel};
use sys::errno::Errno;
use sys::socket::{Protocol, Ready};

use crate::dgram::Dgram;
use crate::in_pcb::SockTab;
use crate::ip::{Notice, Received};
use crate::linked::{self, rare_modules};
use crate::net::{Net, Timer};
use crate::tcp::{Flows, Lro, Syncache, Tcpcb};
use crate::wire::{Endpoints, IPPROTO_UDP};
use crate::{Completion, INET6, Interface, InterfaceConfig, SHORTCUTS, Socket};

/// A protocol's control block.
#[expect(clippy::large_enum_variant, reason = "most sockets are TCP's, and a box would allocate")]
pub(crate) enum Pcb {
    Tcp(Tcpcb),
    Dgram(Dgram),
}

impl Pcb {
    #[inline]
    pub fn tcp(&self) -> Option<&Tcpcb> {
        match self {
            Self::Tcp(tp) => Some(tp),
            Self::Dgram(_) => None,
        }
    }
}

pub(crate) type Sock = crate::in_pcb::Sock<Pcb>;

/// The Internet domain: the network, its sockets, and the protocols between them.
pub(crate) struct Inet {
    pub net: Net,
    socks: SockTab<Pcb>,
    inetsw: Inetsw,
    pool_callouts: memory::PoolCallouts,
    // These two are not in `net`. A socket borrows all of that while it works, and these must be
    // able to call on sockets: the syncache makes them, and LRO hands them merged segments.
    pub syncache: Syncache,
    pub lro: Lro,
    pub flows: Flows,
}

impl Inet {
    pub fn new(mut net: Net, inetsw: Inetsw) -> Self {
        net.tcp_fastopen_configure();
        Self {
            socks: SockTab::new(&net.sysctl, net.key),
            inetsw,
            pool_callouts: Default::default(),
            syncache: Syncache::new(&net.sysctl),
            lro: Lro::new(&net.sysctl),
            flows: Flows::new(&net.sysctl),
            net,
        }
    }

    #[inline]
    pub fn socks(&self) -> &SockTab<Pcb> {
        &self.socks
    }

    /// The protocol of the socket in `slot`.
    #[inline]
    pub fn so_proto(&self, slot: u32) -> &'static Protosw {
        self.inetsw.pffindproto(self.socks[slot].inp.protocol)
    }

    /// The protocol that an IP header names, if the stack has it.
    #[inline]
    pub fn ip_protox(&self, number: u8) -> Option<&'static Protosw> {
        self.inetsw.ip_protox(number)
    }

    /// The protocol that has our UDP port `lport` to itself, if one has.
    #[inline(always)]
    pub fn udp_tunnel(&self, lport: u16) -> Option<&'static Tunnel> {
        let is_its_port = lport != 0 && u32::from(lport) == self.net.sysctl.udp_tunneling_port();
        if rare_modules() && is_its_port { self.inetsw.tunnel } else { None }
    }

    /// Runs `work` on a socket, with the rest of the network at hand, and then acts on what it
    /// did, which may free the socket. This stands for holding the inpcb's lock.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    #[cfg_attr(not(target_pointer_width = "64"), inline)]
    pub fn with_sock<R>(&mut self, slot: u32, work: impl FnOnce(&mut Sock, &mut Net) -> R) -> R {
        let sock = &mut self.socks[slot];
        let result = work(sock, &mut self.net);
        if !SHORTCUTS || lifecycle::needs_epilogue(sock) {
            self.sounlock(slot);
        }
        result
    }

    /// The socket that a packet is for. See [`SockTab::in_pcblookup`].
    #[inline]
    pub fn find_sock(&mut self, protocol: Protocol, inc: &Endpoints, foreign: bool) -> Option<u32> {
        self.socks.in_pcblookup(protocol, inc, foreign)
    }

    /// The socket with just these endpoints.
    #[inline]
    pub fn find_connection(&mut self, protocol: Protocol, inc: &Endpoints) -> Option<u32> {
        self.socks.in_pcblookup_connected(protocol, inc)
    }

    /// Offers a datagram to the sockets that match it. See [`SockTab::offer_to_matches`].
    pub fn offer_to_matches(
        &mut self,
        protocol: Protocol,
        inc: &Endpoints,
        offer: &mut dyn FnMut(&mut Sock, &mut Net) -> bool,
    ) {
        self.socks.offer_to_matches(protocol, inc, |sock| offer(sock, &mut self.net));
    }

    /// Gives a socket its address and port. See [`SockTab::in_pcbbind`].
    pub fn set_local(
        &mut self,
        slot: u32,
        addr: SocketAddr,
        takes_groups: bool,
    ) -> Result<(), Errno> {
        self.socks.in_pcbbind(&mut self.net, slot, addr, takes_groups)
    }

    /// Gives a socket a free port, unless it has been bound.
    pub fn bind_implicitly(&mut self, slot: u32) -> Result<(), Errno> {
        self.socks.in_pcbbind_implicit(&mut self.net, slot)
    }

    /// Gives a socket both its ends. See [`SockTab::in_pcbconnect`].
    pub fn set_endpoints(
        &mut self,
        slot: u32,
        local: SocketAddr,
        peer: SocketAddr,
        via: Option<Interface>,
    ) -> Result<(), Errno> {
        self.socks.in_pcbconnect(&mut self.net, slot, local, peer, via)
    }

    /// Leaves a socket with only its own end. See [`SockTab::in_pcbdisconnect`].
    pub fn clear_peer(&mut self, slot: u32, local: Endpoints) -> Result<(), Errno> {
        self.socks.in_pcbdisconnect(slot, local)
    }

    pub fn if_attach(&mut self, config: InterfaceConfig) -> Result<Interface, Errno> {
        self.socks.reserve_parking(self.net.ifnets.len() + 1)?;
        self.net.ip_ifattach(config)
    }

    /// Takes a link down, and tells the sockets whose packets, or who themselves, waited for it.
    pub fn if_down(&mut self, ifp: Interface) {
        self.net.if_link_down(ifp);
        while let Some(completion) = self.net.if_qflush(ifp) {
            self.complete(completion);
        }
        self.callout_run(Timer::Link);
        self.unpark(ifp);
    }

    /// Hands a whole datagram to its protocol.
    #[inline]
    pub fn ip_deliver(&mut self, rx: &Received<'_>) {
        if let Some(pr) = self.ip_protox(rx.ip.proto) {
            count!(self.net.stats.ip_of(rx.ip.dst).ips_delivered);
            (pr.pr_input)(self, rx);
        } else {
            self.ip_deliver_other(rx);
        }
    }

    /// Takes a datagram that is for no transport. Raw sockets see it first, and then IP itself.
    fn ip_deliver_other(&mut self, rx: &Received<'_>) {
        let is_taken = self.inetsw.raw.is_some_and(|raw| (raw.input)(self, rx));
        if let Some(notice) = self.net.ip_input_own(rx, is_taken) {
            match self.udp_tunnel(notice.inc.lport).filter(|_| notice.proto == IPPROTO_UDP) {
                Some(tunnel) => (tunnel.ctlinput)(self, &notice, rx.payload.contiguous()),
                None => self.pfctlinput(&notice),
            }
        }
    }

    /// Hands an error to the protocol whose packet met it.
    fn pfctlinput(&mut self, notice: &Notice) {
        match (self.ip_protox(notice.proto), self.inetsw.raw) {
            // With no peer's port, the quote would match a socket that has no peer.
            (Some(pr), _) if notice.inc.is_connected() => (pr.pr_ctlinput)(self, notice),
            (None, Some(raw)) => (raw.ctlinput)(self, notice),
            _ => {}
        }
    }

    /// Tells a socket that a packet of its own has left the device, if the socket still exists.
    pub fn complete(&mut self, completion: Completion) {
        if linked::extensions() && self.socks.get(completion.socket).is_some() {
            (self.so_proto(completion.socket.slot).pr_complete)(self, completion);
        }
    }

    /// Runs a callout that has fired.
    pub fn callout_run(&mut self, timer: Timer) {
        match timer {
            Timer::Tcp(_) | Timer::Syncache(_) => (self.inetsw.tcp.pr_timer)(self, timer),
            // Wake a lingering close, or a datagram's sender, to see that time is up.
            Timer::Socket(slot) => {
                self.socks.set_parked(slot, None);
                self.socks[slot].so.sowwakeup();
                (self.so_proto(slot).pr_resume)(self, slot);
            }
            Timer::PoolTurn => self.net.pool.forget_doubts(),
            Timer::PoolTrim => {
                self.net.pool.trim();
                self.net.pool.call_owner();
            }
            Timer::IpReass => self.net.ipreass_timeout(),
            Timer::Multicast if self.net.has_multicast() => self.net.mcast_fasttimo(),
            Timer::Neighbour(index) => self.net.neighbour_timer(index),
            Timer::Nd6(ifp) if INET6 => self.net.nd6_timer(ifp),
            Timer::Redirects if linked::redirects() => self.net.redirects_expire(),
            Timer::Multicast | Timer::Nd6(_) | Timer::Redirects => {}
            Timer::Link => {
                while let Some(stranded) = self.net.drop_stranded() {
                    if let Some(completion) = stranded.completion {
                        self.complete(completion);
                    }
                    if let Some(notice) = stranded.notice {
                        self.pfctlinput(&notice);
                    }
                }
            }
        }
    }

    /// The next socket that something has happened to, and what has.
    #[inline]
    pub fn take_event(&mut self) -> Option<(Socket, Ready)> {
        self.socks.take_event()
    }
}
