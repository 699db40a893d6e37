//! A socket's addresses, ports and IP options. FreeBSD: `in_pcb.c`. Stevens, chapter 22.

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use kern::socket::SoOptions;
use sys::errno::Errno;
use sys::socket::Family;

use crate::ip::IpHeader;
use crate::net::Net;
use crate::route::NextHop;
use crate::{Interface, Stack};

/// Both ends of a connection: `struct in_endpoints`. What is unknown is unspecified, or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Endpoints {
    pub lport: u16,
    pub fport: u16,
    pub laddr: IpAddr,
    pub faddr: IpAddr,
}

impl Endpoints {
    pub fn new(local: SocketAddr, peer: SocketAddr) -> Self {
        Self { laddr: local.ip(), lport: local.port(), faddr: peer.ip(), fport: peer.port() }
    }

    pub fn unbound(family: Family) -> Self {
        let any = match family {
            Family::Inet => Ipv4Addr::UNSPECIFIED.into(),
            Family::Inet6 => Ipv6Addr::UNSPECIFIED.into(),
        };
        Self { laddr: any, faddr: any, lport: 0, fport: 0 }
    }

    pub fn family(&self) -> Family {
        Family::of(self.laddr)
    }

    pub fn local(&self) -> SocketAddr {
        SocketAddr::new(self.laddr, self.lport)
    }

    pub fn peer(&self) -> SocketAddr {
        SocketAddr::new(self.faddr, self.fport)
    }

    pub fn is_connected(&self) -> bool {
        self.fport != 0 && !self.faddr.is_unspecified()
    }

    /// Our end alone.
    pub fn without_peer(&self) -> Self {
        Self { laddr: self.laddr, ..self.port_only() }
    }

    /// Our port alone.
    pub fn port_only(&self) -> Self {
        Self { lport: self.lport, ..Self::unbound(self.family()) }
    }
}

/// How to send to a peer, whether from a socket or from the syncache.
#[derive(Clone, Copy, Default)]
pub(crate) struct IpOptions {
    /// `None` stands for the sysctl.
    pub ttl: Option<u8>,
    pub tos: u8,
    /// `IPV6_USE_MIN_MTU`.
    pub min_mtu: bool,
    /// `IP_BINDANY`.
    pub bindany: bool,
}

impl IpOptions {
    #[inline]
    pub fn header(&self, net: &Net, inc: &Endpoints, proto: u8) -> IpHeader {
        let ttl = self.ttl.unwrap_or_else(|| net.default_ttl(inc.faddr));
        IpHeader { src: inc.laddr, dst: inc.faddr, proto, tos: self.tos, ttl }
    }
}

pub(crate) struct Inpcb {
    pub inc: Endpoints,
    pub options: IpOptions,
    /// The route to the peer, and the generation of the routing table that it is from.
    pub route: Option<NextHop>,
    route_generation: u32,
    /// It is in the look-up table.
    pub hashed: bool,
    /// The connection is over, for good.
    pub dropped: bool,
    /// The state has changed, so the socket may belong on another queue, or nowhere.
    pub changed: bool,
    /// It wants to wait for room in this interface's queue.
    pub park: Option<Interface>,
}

impl Inpcb {
    pub fn new(inc: Endpoints, options: IpOptions) -> Self {
        Self {
            inc,
            options,
            route: None,
            route_generation: 0,
            hashed: false,
            dropped: false,
            changed: false,
            park: None,
        }
    }

    /// Brings `route` up to date, and says whether it may have changed.
    #[inline]
    pub fn refresh_route(&mut self, net: &Net) -> bool {
        let is_stale = self.route_generation != net.routes.generation();
        if is_stale {
            self.route = net.route(self.inc.faddr);
            self.route_generation = net.routes.generation();
        }
        is_stale
    }
}

impl Stack {
    /// Gives the socket in `slot` its local address and port. Port 0 asks for any that is free,
    /// except that a transparent socket takes it to mean all of them.
    pub(crate) fn in_pcbbind(&mut self, slot: u32, addr: SocketAddr) -> Result<(), Errno> {
        let sock = &self.socks[slot];
        let (inp, protocol) = (&sock.inp, sock.protocol());
        if Family::of(addr.ip()) != inp.inc.family() {
            return Err(Errno::EAFNOSUPPORT);
        }
        if inp.hashed || inp.dropped {
            return Err(Errno::EINVAL);
        }
        let routes = &self.net.routes;
        let is_ours =
            routes.in_localip(addr.ip()) || (sock.tp.is_none() && routes.is_group(addr.ip()));
        if !(addr.ip().is_unspecified() || is_ours || inp.options.bindany) {
            return Err(Errno::EADDRNOTAVAIL);
        }

        let mut inc = Endpoints { laddr: addr.ip(), lport: addr.port(), ..inp.inc };
        if inc.lport == 0 && !inp.options.bindany {
            inc.lport = self.in_pcb_lport(slot, inc)?;
        } else if self.socks.in_pcblookup_exact(protocol, &inc).is_some()
            || (!sock.so.has(SoOptions::REUSEADDR) && self.socks.is_port_used(protocol, &inc))
        {
            return Err(Errno::EADDRINUSE);
        }
        self.socks.in_pcbrehash(slot, inc);
        Ok(())
    }

    /// Gives the socket a free port if it has not been bound.
    pub(crate) fn in_pcbbind_implicit(&mut self, slot: u32) -> Result<(), Errno> {
        let inp = &self.socks[slot].inp;
        if !inp.hashed {
            let inc = inp.inc;
            let lport = self.in_pcb_lport(slot, inc)?;
            self.socks.in_pcbrehash(slot, Endpoints { lport, ..inc });
        }
        Ok(())
    }

    /// Fixes all four of the socket's endpoints.
    pub(crate) fn in_pcbconnect(&mut self, slot: u32, peer: SocketAddr) -> Result<(), Errno> {
        let (mut inc, _) = self.in_pcbladdr(self.socks[slot].inp.inc.local(), peer)?;
        if inc.lport == 0 {
            inc.lport = self.in_pcb_lport(slot, inc)?;
        }
        let rival = self.socks.in_pcblookup_exact(self.socks[slot].protocol(), &inc);
        if rival.is_some_and(|rival| rival != slot) {
            return Err(Errno::EADDRINUSE);
        }
        self.socks.in_pcbrehash(slot, inc);
        let inp = &mut self.socks[slot].inp;
        inp.route_generation = 0;
        inp.refresh_route(&self.net);
        Ok(())
    }

    /// The endpoints and the route for talking to `peer`, with a source address if `local` lacks one.
    pub(crate) fn in_pcbladdr(
        &self,
        local: SocketAddr,
        peer: SocketAddr,
    ) -> Result<(Endpoints, NextHop), Errno> {
        let (mut inc, routes) = (Endpoints::new(local, peer), &self.net.routes);
        if local.is_ipv4() != peer.is_ipv4() {
            return Err(Errno::EAFNOSUPPORT);
        }
        if !inc.is_connected() {
            return Err(Errno::EADDRNOTAVAIL);
        }
        let nh = self.net.route(inc.faddr).ok_or(Errno::ENETUNREACH)?;
        if inc.laddr.is_unspecified() || routes.is_group(inc.laddr) {
            // A host with no address yet may broadcast from none, as DHCP does.
            let nameless = routes.is_group(inc.faddr).then_some(inc.port_only().laddr);
            inc.laddr =
                routes.select_source(inc.faddr, nh).or(nameless).ok_or(Errno::EADDRNOTAVAIL)?;
        }
        if inc.laddr.is_loopback() && nh.ifp != Interface::LOOPBACK {
            return Err(Errno::EADDRNOTAVAIL);
        }
        Ok((inc, nh))
    }

    /// An ephemeral port (RFC 6056, algorithm 1). With a peer in `inc`, only the four-tuple has
    /// to be new, so connections to different peers share ports.
    fn in_pcb_lport(&mut self, slot: u32, inc: Endpoints) -> Result<u16, Errno> {
        let (sysctl, protocol) = (&self.net.sysctl, self.socks[slot].protocol());
        let (a, b) = (sysctl.portrange_first(), sysctl.portrange_last());
        let (first, count) = (a.min(b), a.abs_diff(b) + 1);
        let start = match sysctl.portrange_randomized() {
            0 => self.socks.next_port,
            _ => self.net.random.next(),
        } % count;

        let is_free = |lport| {
            let inc = Endpoints { lport, ..inc };
            if !inc.is_connected() {
                return !self.socks.is_port_used(protocol, &inc);
            }
            let is_taken = |inc| self.socks.in_pcblookup_exact(protocol, &inc).is_some();
            // Our own port on our own address would connect the socket to itself.
            let is_loop = inc.local() == inc.peer();
            !is_loop && ![inc, inc.without_peer(), inc.port_only()].into_iter().any(is_taken)
        };
        let mut ports = (0..count).map(|step| (first + (start + step) % count) as u16);
        let lport = ports.find(|&lport| is_free(lport)).ok_or(Errno::EADDRNOTAVAIL)?;
        self.socks.next_port = u32::from(lport) - first + 1;
        Ok(lport)
    }
}
