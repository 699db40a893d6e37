//! The table of neighbours, and the packets that wait for them. FreeBSD: `net/if_llatbl.c`, with
//! `arptimer` and `nd6_llinfo_timer`.
//!
//! ARP and neighbour discovery share the states of RFC 4861, section 7.3.2. Unlike FreeBSD, ARP
//! repeats a request on a timer, without waiting for another packet, and the table has a limit.

use alloc::vec::Vec;
use core::net::{IpAddr, Ipv4Addr};

use kern::callout::Callout;
use sys::errno::Errno;
use sys::mbuf::Chain;
use sys::time::Instant;

use super::Outgoing;
use super::ether::EtherAddr;
use super::in6::In6Addr;
use crate::in_pcb::Endpoints;
use crate::ip::{IPPROTO_TCP, IPPROTO_UDP, IcmpError, be16, be32, is_v6};
use crate::net::{Net, Timer};
use crate::route::NextHop;
use crate::{INET6, Interface, Stack};

/// Milliseconds between ARP requests for one address.
const ARPT_REXMIT: u32 = 1000;
/// Milliseconds that a stale IPv6 neighbour is remembered: FreeBSD's `nd6_gctimer`.
const ND6_GCTIMER: u32 = 24 * 3600 * 1000;
// RFC 4861, section 10.
const DELAY_FIRST_PROBE_TIME: u32 = 5000;
const MAX_SOLICIT: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LlState {
    /// Its hardware address is being asked for.
    Incomplete,
    /// It answered lately.
    Reachable,
    /// It has not, and nothing has been sent to it since. IPv6 only, as is `Delay`.
    Stale,
    /// Something has, and it will soon be probed.
    Delay,
    /// It is being asked whether it is still there, and is used meanwhile.
    Probe,
}

#[derive(Clone, Copy)]
pub(super) struct LlEntry {
    addr: IpAddr,
    ifp: Interface,
    pub lladdr: EtherAddr,
    pub state: LlState,
    /// Requests sent in this state.
    asked: u8,
    /// Whether a packet has been sent to it in this state.
    used: bool,
    last_use: Instant,
    expire: Instant,
}

/// A packet whose next hop is incomplete.
struct Held {
    ifp: Interface,
    next: IpAddr,
    m: Outgoing,
}

/// What all Ethernet interfaces share. A stack without one allocates none of it.
#[derive(Default)]
pub(crate) struct LlTable {
    pub(super) entries: Vec<LlEntry>,
    /// Oldest first.
    held: Vec<Held>,
    pub(super) in6: Vec<In6Addr>,
    /// One callout serves the whole layer, and is moved only to make it earlier.
    callout: Callout,
    armed_for: Option<Instant>,
}

impl LlTable {
    pub fn neighbours(&self) -> usize {
        self.entries.len()
    }

    pub fn chains(&self) -> impl ExactSizeIterator<Item = &Chain> {
        self.held.iter().map(|held| &held.m.data)
    }

    /// The interface on which `addr` has been heard.
    pub fn interface_of(&self, addr: IpAddr) -> Option<Interface> {
        let heard = |lle: &&LlEntry| lle.addr == addr && lle.state != LlState::Incomplete;
        self.entries.iter().find(heard).map(|lle| lle.ifp)
    }
}

impl Net {
    /// Takes the tables' memory now, if the stack's is fixed.
    pub(super) fn lltable_reserve(&mut self) -> Result<(), Errno> {
        let (entries, held) = (self.sysctl.maxneighbours(), self.sysctl.maxheld());
        let LlTable { entries: table, held: queue, .. } = &mut self.lltable;
        table
            .try_reserve_exact(self.sysctl.upfront(entries).saturating_sub(table.len()))
            .and(queue.try_reserve_exact(self.sysctl.upfront(held).saturating_sub(queue.len())))
            .map_err(|_| Errno::ENOBUFS)
    }

    /// Has [`Stack::link_timer`] run at `time`, or earlier.
    pub(super) fn link_timer_by(&mut self, time: Instant) {
        if time < self.lltable.armed_for.unwrap_or(Instant::MAX) {
            self.lltable.armed_for = Some(time);
            self.wheel.callout_reset(&mut self.lltable.callout, time, Timer::Link);
        }
    }

    pub(super) fn lla_lookup(&self, ifp: Interface, addr: IpAddr) -> Option<usize> {
        self.lltable.entries.iter().position(|lle| lle.addr == addr && lle.ifp == ifp)
    }

    /// Makes an incomplete entry, in place of the least recently used if the table is full.
    pub(super) fn lla_create(&mut self, ifp: Interface, addr: IpAddr) -> Option<usize> {
        let (state, never) = (LlState::Incomplete, Instant::ZERO);
        let new = LlEntry {
            addr,
            ifp,
            lladdr: [0; 6],
            state,
            asked: 0,
            used: false,
            last_use: never,
            expire: never,
        };
        let entries = &mut self.lltable.entries;
        if entries.len() < self.sysctl.maxneighbours() as usize && entries.try_reserve(1).is_ok() {
            entries.push(new);
            return Some(entries.len() - 1);
        }
        // Addresses that nobody has must not push out the neighbours that answer.
        let crowded = 2 * entries.iter().filter(|lle| lle.state == state).count() >= entries.len();
        let rank = |lle: &LlEntry| (crowded != (lle.state == state), lle.last_use);
        let index = (0..entries.len()).min_by_key(|&index| rank(&entries[index]))?;
        // Its held packets go when the timer that it started runs.
        entries[index] = new;
        self.stats.link.lle_evicted += 1;
        Some(index)
    }

    /// The hardware address of `addr`. If that is not known, it is being asked for.
    pub(super) fn lla_resolve(&mut self, ifp: Interface, addr: IpAddr) -> Option<EtherAddr> {
        let index = self.lla_lookup(ifp, addr).or_else(|| self.lla_create(ifp, addr))?;
        let lle = &mut self.lltable.entries[index];
        (lle.used, lle.last_use) = (true, self.now);
        let LlEntry { state, lladdr, asked, .. } = *lle;
        match state {
            LlState::Incomplete if asked == 0 => self.lla_solicit(index),
            LlState::Stale if INET6 => self.lla_set_state(index, LlState::Delay),
            _ => {}
        }
        (state != LlState::Incomplete).then_some(lladdr)
    }

    /// Keeps `m` until `next` answers. Older packets make room (RFC 1122, section 2.3.2.2).
    #[cold]
    pub(super) fn lla_hold(
        &mut self,
        ifp: Interface,
        next: IpAddr,
        mut m: Outgoing,
    ) -> Result<(), Errno> {
        let limit =
            if is_v6(next) { self.sysctl.nd6_maxqueuelen() } else { self.sysctl.arp_maxhold() };
        let has_entry = self.lla_lookup(ifp, next).is_some();
        let queue = &mut self.lltable.held;
        let is_same = |held: &Held| held.ifp == ifp && held.next == next;
        let has_its_share = queue.iter().filter(|held| is_same(held)).count() >= limit as usize;
        let mut has_room = !has_its_share && queue.len() < self.sysctl.maxheld() as usize;
        // A packet that is charged to its socket stays, since the socket cannot be told from here.
        let can_go = |held: &Held| held.m.completion.is_none() && (!has_its_share || is_same(held));
        if !has_room && let Some(oldest) = queue.iter().position(can_go) {
            self.pool.m_freem(&mut queue.remove(oldest).m.data);
            self.stats.link.lle_dropped += 1;
            has_room = true;
        }
        if !has_entry || !has_room || queue.try_reserve(1).is_err() {
            self.pool.m_freem(&mut m.data);
            self.stats.link.lle_dropped += 1;
            return Err(Errno::ENOBUFS);
        }
        queue.push(Held { ifp, next, m });
        Ok(())
    }

    /// Records where a neighbour is, and sends what waited for that.
    pub(super) fn lla_update(&mut self, index: usize, lladdr: EtherAddr, state: LlState) {
        self.lltable.entries[index].lladdr = lladdr;
        self.lla_set_state(index, state);
        let LlEntry { ifp, addr, .. } = self.lltable.entries[index];
        let is_for_it = |held: &Held| held.ifp == ifp && held.next == addr;
        while self.ifnet(ifp).room() > 0
            && let Some(oldest) = self.lltable.held.iter().position(is_for_it)
        {
            let m = self.lltable.held.remove(oldest).m;
            // There is room for it.
            let _ = self.ether_output(NextHop { ifp, gateway: Some(addr) }, m);
        }
    }

    pub(super) fn lla_set_state(&mut self, index: usize, state: LlState) {
        let LlEntry { ifp, addr, .. } = self.lltable.entries[index];
        let expire = self.after(match state {
            LlState::Reachable if is_v6(addr) => self.ifnet(ifp).nd.reachable,
            LlState::Reachable => self.sysctl.arp_max_age() * 1000,
            LlState::Stale => ND6_GCTIMER,
            LlState::Delay => DELAY_FIRST_PROBE_TIME,
            LlState::Incomplete | LlState::Probe => 0,
        });
        let lle = &mut self.lltable.entries[index];
        *lle = LlEntry { state, asked: 0, used: false, expire, ..*lle };
        self.link_timer_by(expire);
    }

    /// Asks for a neighbour once more.
    fn lla_solicit(&mut self, index: usize) {
        let LlEntry { ifp, addr, lladdr, state, .. } = self.lltable.entries[index];
        let to = (state == LlState::Probe).then_some(lladdr);
        let src = self.routes.select_source(addr, NextHop { ifp, gateway: None });
        match (src.filter(|&src| self.routes.has_address(ifp, src)), addr) {
            (Some(IpAddr::V4(src)), IpAddr::V4(addr)) => self.arprequest(ifp, src, addr, to),
            (None, IpAddr::V4(addr)) => self.arprequest(ifp, Ipv4Addr::UNSPECIFIED, addr, to),
            (Some(IpAddr::V6(src)), IpAddr::V6(addr)) if INET6 => {
                self.nd6_ns_output(ifp, src, addr, to)
            }
            _ => {}
        }
        let expire = self.after(if is_v6(addr) { self.ifnet(ifp).nd.retrans } else { ARPT_REXMIT });
        let lle = &mut self.lltable.entries[index];
        (lle.asked, lle.expire) = (lle.asked + 1, expire);
        self.link_timer_by(expire);
    }

    /// Moves on an entry whose time is up, and says whether it stays.
    fn lla_timeout(&mut self, index: usize) -> bool {
        let LlEntry { ifp, addr, state, asked, used, .. } = self.lltable.entries[index];
        let is_v6 = is_v6(addr);
        let maxtries = if is_v6 { MAX_SOLICIT } else { self.sysctl.arp_maxtries() };
        match state {
            LlState::Reachable if is_v6 => self.lla_set_state(index, LlState::Stale),
            LlState::Reachable if !used => return false,
            LlState::Stale => return false,
            LlState::Reachable | LlState::Delay => self.lla_set_state(index, LlState::Probe),
            _ if u32::from(asked) < maxtries => self.lla_solicit(index),
            LlState::Incomplete | LlState::Probe => {
                self.stats.link.lle_timeouts += 1;
                if is_v6 {
                    self.routes.demote_router(NextHop { ifp, gateway: Some(addr) });
                }
                return false;
            }
        }
        true
    }

    /// Forgets an interface's neighbours.
    pub(super) fn lltable_flush(&mut self, ifp: Interface) {
        self.lltable.entries.retain(|lle| lle.ifp != ifp || lle.state == LlState::Incomplete);
    }

    /// Takes a held packet that no longer has anything to wait for.
    fn lla_take_stranded(&mut self) -> Option<Held> {
        let waits = |held: &Held| {
            let index = self.lla_lookup(held.ifp, held.next);
            index.is_some_and(|index| self.lltable.entries[index].state == LlState::Incomplete)
        };
        let index = self.lltable.held.iter().position(|held| !waits(held))?;
        Some(self.lltable.held.remove(index))
    }
}

impl Stack {
    /// Runs whatever is due in the link layer, and starts the timer for the rest.
    pub(crate) fn link_timer(&mut self) {
        let net = &mut self.net;
        net.lltable.armed_for = None;
        for index in (0..net.lltable.entries.len()).rev() {
            let expire = net.lltable.entries[index].expire;
            if expire > net.now {
                net.link_timer_by(expire);
            } else if !net.lla_timeout(index) {
                net.lltable.entries.swap_remove(index);
            }
        }
        if INET6 {
            net.nd6_timer();
        }
        while let Some(held) = self.net.lla_take_stranded() {
            self.lla_drop(held);
        }
    }

    /// Frees a held packet, and tells its socket, as an ICMP error would, if nobody answered.
    fn lla_drop(&mut self, Held { ifp, next, mut m }: Held) {
        self.net.stats.link.lle_dropped += 1;
        self.net.pool.m_freem(&mut m.data);
        let is_unanswered = self.net.lla_lookup(ifp, next).is_none();
        if let Some(completion) = m.completion {
            self.tcp_complete(completion);
        }
        let Some(ports) = m.transport.first_chunk::<8>().filter(|_| is_unanswered) else { return };
        let inc = Endpoints {
            laddr: m.ip.src,
            faddr: m.ip.dst,
            lport: be16(ports, 0),
            fport: be16(ports, 2),
        };
        let is_direct = next == m.ip.dst && !is_v6(next);
        let error = IcmpError::Soft(if is_direct { Errno::EHOSTDOWN } else { Errno::EHOSTUNREACH });
        match m.ip.proto {
            IPPROTO_TCP => self.tcp_ctlinput(&inc, be32(ports, 4), error),
            IPPROTO_UDP => self.udp_ctlinput(&inc, error),
            _ => {}
        }
    }
}
