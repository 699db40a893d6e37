//! IP output and fragmentation, for both families. FreeBSD: `ip_output.c` and `ip6_output.c`.
//! Stevens, sections 8.6 and 10.3.

use core::net::IpAddr;

use sys::errno::Errno;
use sys::mbuf::Cursor;

use super::{header_len, is_v6};
use crate::link::{Fragment, Outgoing, Transport};
use crate::net::Net;
use crate::route::NextHop;
use crate::{INET6, Interface};

impl Net {
    /// The route to `dst`. Without one, a group address is sent to on the first real interface.
    pub fn route(&self, dst: IpAddr) -> Option<NextHop> {
        // Every link has the same link-local prefix, so only the neighbours can tell them apart.
        if INET6
            && matches!(dst, IpAddr::V6(addr) if addr.is_unicast_link_local())
            && let Some(ifp) = self.lltable.interface_of(dst)
        {
            return Some(NextHop { ifp, gateway: None });
        }
        let found = self.routes.lookup(dst);
        if !self.routes.is_group(dst) {
            return found;
        }
        let first = (self.ifnets.len() > 1).then_some(Interface(1));
        found.map(|nh| nh.ifp).or(first).map(|ifp| NextHop { ifp, gateway: None })
    }

    pub fn default_ttl(&self, dst: IpAddr) -> u8 {
        (if is_v6(dst) { self.sysctl.hlim() } else { self.sysctl.ttl() }) as u8
    }

    /// Sends a packet along `route`. Whatever happens, its mbufs are no longer the caller's.
    #[inline]
    pub fn ip_output(&mut self, mut m: Outgoing, route: Option<NextHop>) -> Result<(), Errno> {
        let Some(nh) = route else {
            self.stats.ip_of(m.ip.dst).ips_noroute += 1;
            self.pool.m_freem(&mut m.data);
            return Err(Errno::ENETUNREACH);
        };
        self.stats.ip_of(m.ip.dst).ips_localout += 1;

        let data_len = m.tso_segsz.map_or(m.data.len(), u32::from);
        let len = header_len(m.ip.dst) + m.transport.len() as u32 + data_len;
        if len > self.ifnet(nh.ifp).mtu(m.ip.dst) && nh.ifp != Interface::LOOPBACK {
            let result = self.ip_fragment(&mut m, nh);
            self.pool.m_freem(&mut m.data);
            return result;
        }
        if !is_v6(m.ip.dst) && !m.dont_fragment {
            // A router may fragment it, so it needs an identifier.
            m.fragment = Some(Fragment { id: self.random.next(), offset: 0, more: false });
        }
        self.link_output(nh, m)
    }

    /// Queues `m` in pieces that fit the interface: all of them, or none.
    #[cold]
    fn ip_fragment(&mut self, m: &mut Outgoing, nh: NextHop) -> Result<(), Errno> {
        let ifnet = self.ifnet(nh.ifp);
        let overhead = header_len(m.ip.dst) + if is_v6(m.ip.dst) { 8 } else { 0 };
        let size = (ifnet.mtu(m.ip.dst) - overhead) & !7;
        let transport_len = m.transport.len() as u32;
        let total = transport_len + m.data.len();
        if m.dont_fragment || m.tso_segsz.is_some() {
            self.stats.ip_of(m.ip.dst).ips_cantfrag += 1;
            return Err(Errno::EMSGSIZE);
        }
        if total.div_ceil(size) as usize > ifnet.room() {
            self.stats.ip_of(m.ip.dst).ips_odropped += 1;
            return Err(Errno::ENOBUFS);
        }

        m.in_delayed_cksum(&self.pool);
        let (id, mut cursor) = (self.random.next(), Cursor::default());
        for start in (0..total).step_by(size as usize) {
            let end = total.min(start + size);
            let header =
                &m.transport[start.min(transport_len) as usize..end.min(transport_len) as usize];
            let (offset, len) =
                (start.saturating_sub(transport_len), end - start - header.len() as u32);
            let data =
                self.pool.m_copym(&m.data, &mut cursor, offset, len).ok_or(Errno::ENOBUFS)?;
            let mut piece = Outgoing::new(m.ip, Transport::from_iter(header.iter().copied()), data);
            piece.fragment = Some(Fragment { id, offset: start as u16, more: end < total });
            piece.reason = m.reason;
            piece.completion = m.completion.take_if(|_| end == total);
            self.link_output(nh, piece)?;
            self.stats.ip_of(m.ip.dst).ips_ofragments += 1;
        }
        self.stats.ip_of(m.ip.dst).ips_fragmented += 1;
        Ok(())
    }
}
