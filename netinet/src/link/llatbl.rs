//! The table of neighbours, and the packets that wait for them. FreeBSD: `net/if_llatbl.c`, with
//! `arptimer` and `nd6_llinfo_timer`.
//!
//! ARP and neighbour discovery share the states of RFC 4861, section 7.3.2. Unlike FreeBSD, ARP
//! repeats a request on a timer, without waiting for another packet, and the table has a limit.

use alloc::vec::Vec;
use core::net::IpAddr;

use kern::callout::Callout;
use sys::errno::Errno;
use sys::mbuf::Chain;

use super::lle_lists::{Lists, Lru};
use crate::net::{Net, Timer};
use crate::secrets::Domain;
use crate::time::Millis;
use crate::wire::ether::EtherAddr;
use crate::wire::{Outgoing, is_v6};
use crate::{INET6, Interface, linked};

/// The time between ARP requests for one address.
const ARPT_REXMIT: Millis = Millis::from_secs(1);
/// How long a stale IPv6 neighbour is remembered: FreeBSD's `nd6_gctimer`.
const ND6_GCTIMER: Millis = Millis::from_secs(24 * 3600);
// RFC 4861, section 10.
const DELAY_FIRST_PROBE_TIME: Millis = Millis::from_secs(5);
const MAX_SOLICIT: u32 = 3;

/// How sure the stack is of a [`Neighbour`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NeighbourState {
    /// Its hardware address is being asked for.
    Incomplete,
    /// It answered lately.
    Reachable,
    /// Its last answer is old, and we have not sent to it since. IPv6 only, as is `Delay`.
    Stale,
    /// Its last answer is old, and we have now sent to it. It will soon be probed.
    Delay,
    /// It is being asked whether it is still there, and is used meanwhile.
    Probe,
    /// The program gave its hardware address, which nothing on the link can change.
    Static,
}

/// A host on an Ethernet link: see [`Stack::neighbours`](crate::Stack::neighbours).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Neighbour {
    /// The link that it is on.
    pub interface: Interface,
    /// Its IP address.
    pub addr: IpAddr,
    /// Its hardware address, unless that is still being asked for.
    pub ethernet: Option<[u8; 6]>,
    /// How sure that is.
    pub state: NeighbourState,
}

struct LlEntry {
    addr: IpAddr,
    ifp: Interface,
    lladdr: EtherAddr,
    state: NeighbourState,
    /// Requests sent in this state.
    asked: u8,
    /// Whether a packet has been sent to it in this state.
    used: bool,
    /// The same, in any state.
    was_ever_used: bool,
    lru: Lru,
    callout: Callout,
}

/// A packet that waits until the hardware address of its next hop is known.
pub(crate) struct Held {
    pub ifp: Interface,
    pub next: IpAddr,
    pub m: Outgoing,
    /// No later packet waits for the same neighbour.
    pub is_latest: bool,
}

/// A question for ARP or neighbour discovery to send: who has `addr`?
pub(crate) struct Request {
    pub ifp: Interface,
    pub addr: IpAddr,
    /// The station that had it, if only that one is to be asked.
    pub to: Option<EtherAddr>,
}

/// What the table knows of a neighbour that is needed now.
pub(crate) enum Resolution {
    Known(EtherAddr),
    /// Nothing, and nobody has asked yet.
    Ask(Request),
    /// Nothing, and a request is out.
    Wait,
}

/// What is to be done about a neighbour whose time is up.
pub(crate) enum Overdue {
    Ask(Request),
    /// It never answered, and has been forgotten.
    Silent(Interface, IpAddr),
}

/// What all Ethernet interfaces share. A stack without one allocates none of it.
#[derive(Default)]
pub(crate) struct LlTable {
    entries: Vec<LlEntry>,
    lists: Lists,
    /// Oldest first.
    held: Vec<Held>,
    callout: Callout,
}

impl LlTable {
    pub fn neighbours(&self) -> usize {
        self.entries.len() - self.lists.queue(Lru::Free).len() as usize
    }

    pub fn iter(&self) -> impl Iterator<Item = Neighbour> {
        self.entries.iter().filter(|lle| lle.lru != Lru::Free).map(|lle| Neighbour {
            interface: lle.ifp,
            addr: lle.addr,
            ethernet: (lle.state != NeighbourState::Incomplete).then_some(lle.lladdr),
            state: lle.state,
        })
    }

    /// The source of the oldest packet that waits for a neighbour.
    pub fn held_source(&self, ifp: Interface, next: IpAddr) -> Option<IpAddr> {
        self.held.iter().find(|held| held.ifp == ifp && held.next == next).map(|held| held.m.ip.src)
    }

    pub fn chains(&self) -> impl ExactSizeIterator<Item = &Chain> {
        self.held.iter().map(|held| &held.m.data)
    }

    /// An interface that `fits`, on which the link-local `addr` has been heard.
    pub fn interface_of(
        &self,
        addr: IpAddr,
        fits: impl Fn(Interface) -> bool,
    ) -> Option<Interface> {
        let heard = |lle: &LlEntry| {
            lle.addr == addr && lle.state != NeighbourState::Incomplete && fits(lle.ifp)
        };
        let is_it = |&index: &usize| heard(&self.entries[index]);
        let index = self.lists.find((Interface::LOOPBACK, addr), self.entries.len(), is_it)?;
        Some(self.entries[index].ifp)
    }

    /// Puts an entry at the end of the queue that it now belongs on.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn touch(&mut self, index: usize) {
        let lle = &mut self.entries[index];
        let to = match lle.state {
            NeighbourState::Incomplete => Lru::Incomplete,
            NeighbourState::Static => Lru::Static,
            _ if lle.was_ever_used => Lru::Used,
            _ => Lru::Unused,
        };
        self.lists.requeue(index, &mut lle.lru, to);
    }
}

impl Net {
    /// Makes the table for the first Ethernet interface, with all its memory if the stack
    /// preallocates.
    pub fn lltable_reserve(&mut self) -> Result<(), Errno> {
        let wants_hash = self.has_large_tables();
        let LlTable { entries, lists, held, .. } = &mut self.lltable;
        if !entries.is_empty() {
            return Ok(());
        }
        let limit = self.sysctl.maxneighbours();
        let upfront = self.sysctl.upfront(limit);
        entries
            .try_reserve_exact(upfront)
            .and(held.try_reserve_exact(self.sysctl.upfront(self.sysctl.maxheld())))
            .and(lists.try_reserve(upfront))
            .map_err(|_| Errno::ENOBUFS)?;
        if wants_hash && !lists.has_hash() {
            let secret = self.key.derive(Domain::Neighbours, 0);
            lists.make_hash(limit as usize, upfront, secret as u32);
        }
        Ok(())
    }

    /// Has the timer free the held packets that can no longer be sent. Their sockets must be told,
    /// which this floor cannot do.
    fn lla_strand(&mut self) {
        if !self.lltable.held.is_empty() {
            self.wheel.callout_reset(&mut self.lltable.callout, self.now, Timer::Link);
        }
    }

    pub fn lla_lookup(&self, ifp: Interface, addr: IpAddr) -> Option<usize> {
        let LlTable { entries, lists, .. } = &self.lltable;
        let is_it = |&index: &usize| {
            let lle = &entries[index];
            lle.addr == addr && lle.ifp == ifp && lle.lru != Lru::Free
        };
        lists.find((ifp, addr), entries.len(), is_it)
    }

    /// Makes an incomplete entry, in place of the least recently used if the table is full.
    pub fn lla_create(&mut self, ifp: Interface, addr: IpAddr) -> Option<usize> {
        if self.lltable.neighbours() >= self.sysctl.maxneighbours() as usize {
            self.lla_free(self.lltable.lists.victim()? as usize);
            count!(self.stats.link.lle_evicted);
        }
        let new = LlEntry {
            addr,
            ifp,
            lladdr: [0; 6],
            state: NeighbourState::Incomplete,
            asked: 0,
            used: false,
            was_ever_used: false,
            lru: Lru::Free,
            callout: Callout::default(),
        };
        let LlTable { entries, lists, .. } = &mut self.lltable;
        let index = lists.queue(Lru::Free).first().map_or(entries.len(), |free| free as usize);
        if let Some(free) = entries.get_mut(index) {
            *free = new;
        } else {
            entries.try_reserve(1).ok()?;
            entries.push(new);
        }
        lists.hash(index, ifp, addr);
        self.lltable.touch(index);
        Some(index)
    }

    /// Forgets a neighbour.
    pub fn lla_free(&mut self, index: usize) {
        let LlTable { entries, lists, .. } = &mut self.lltable;
        let lle = &mut entries[index];
        lists.unhash(index, lle.ifp, lle.addr);
        lists.requeue(index, &mut lle.lru, Lru::Free);
        lle.state = NeighbourState::Incomplete;
        self.wheel.callout_drain(&mut lle.callout);
        self.lla_strand();
    }

    /// The hardware address and the state of the entry at `index`.
    pub fn lla_get(&self, index: usize) -> (EtherAddr, NeighbourState) {
        let lle = &self.lltable.entries[index];
        (lle.lladdr, lle.state)
    }

    /// Looks up a neighbour that a packet is about to be sent to.
    pub fn lla_resolve(&mut self, ifp: Interface, addr: IpAddr) -> Resolution {
        let Some(index) = self.lla_lookup(ifp, addr).or_else(|| self.lla_create(ifp, addr)) else {
            return Resolution::Wait;
        };
        self.lla_use(index);
        match self.lltable.entries[index] {
            LlEntry { state: NeighbourState::Incomplete, asked: 0, .. } => {
                Resolution::Ask(self.lla_request(index))
            }
            LlEntry { state: NeighbourState::Incomplete, .. } => Resolution::Wait,
            LlEntry { lladdr, .. } => Resolution::Known(lladdr),
        }
    }

    /// Notes that a packet goes to a neighbour.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn lla_use(&mut self, index: usize) {
        let lle = &mut self.lltable.entries[index];
        lle.used = true;
        lle.was_ever_used = true;
        if INET6 && lle.state == NeighbourState::Stale {
            self.lla_set_state(index, NeighbourState::Delay);
        }
        self.lltable.touch(index);
    }

    /// Keeps `m` until `next` answers. Older packets make room, but a neighbour's latest only if
    /// there is no other (RFC 1122, section 2.3.2.2).
    #[cold]
    pub fn lla_hold(&mut self, ifp: Interface, next: IpAddr, mut m: Outgoing) -> Result<(), Errno> {
        let limit =
            if is_v6(next) { self.sysctl.nd6_maxqueuelen() } else { self.sysctl.arp_maxhold() };
        let has_entry = self.lla_lookup(ifp, next).is_some();
        let queue = &mut self.lltable.held;
        let is_same = |held: &Held| held.ifp == ifp && held.next == next;
        let mut waiting = 0;
        for held in queue.iter_mut().filter(|held| is_same(held)) {
            held.is_latest = false;
            waiting += 1;
        }
        let has_its_share = waiting >= limit;
        let mut has_room = !has_its_share && queue.len() < self.sysctl.maxheld() as usize;
        // A packet with a `Completion` is never pushed out. Its socket waits to hear that it has
        // left, and this floor cannot reach a socket to say so.
        let mut victim = None;
        for (index, held) in queue.iter().enumerate() {
            let can_go = held.m.completion.is_none() && (!has_its_share || is_same(held));
            if can_go && (victim.is_none() || !held.is_latest) {
                victim = Some(index);
                if !held.is_latest {
                    break;
                }
            }
        }
        if !has_room && let Some(victim) = victim {
            self.pool.m_freem(&mut queue.remove(victim).m.data);
            count!(self.stats.link.lle_dropped);
            has_room = true;
        }
        if !has_entry || !has_room || queue.try_reserve(1).is_err() {
            self.pool.m_freem(&mut m.data);
            count!(self.stats.link.lle_dropped);
            return Err(Errno::ENOBUFS);
        }
        queue.push(Held { ifp, next, m, is_latest: true });
        Ok(())
    }

    /// Records where a neighbour is, and sends what waited for that.
    pub fn lla_update(&mut self, index: usize, lladdr: EtherAddr, state: NeighbourState) {
        let lle = &mut self.lltable.entries[index];
        let is_static = linked::static_neighbours() && lle.state == NeighbourState::Static;
        if is_static && state != NeighbourState::Static {
            return;
        }
        lle.lladdr = lladdr;
        self.lla_set_state(index, state);
        let LlEntry { ifp, addr, .. } = self.lltable.entries[index];
        let is_for_it = |held: &Held| held.ifp == ifp && held.next == addr;
        while let Some(oldest) = self.lltable.held.iter().position(is_for_it) {
            if self.ifnet(ifp).room() == 0 {
                return self.lla_strand();
            }
            let m = self.lltable.held.remove(oldest).m;
            self.lla_use(index);
            // This cannot fail: the loop has checked that the queue has room.
            let _ = self.ether_output(ifp, lladdr, m);
        }
    }

    pub fn lla_set_state(&mut self, index: usize, state: NeighbourState) {
        let LlEntry { ifp, addr, .. } = self.lltable.entries[index];
        let span = match state {
            NeighbourState::Reachable if is_v6(addr) => self.ifnet(ifp).params6.reachable,
            NeighbourState::Reachable => self.sysctl.arp_max_age(),
            NeighbourState::Stale => ND6_GCTIMER,
            NeighbourState::Delay => DELAY_FIRST_PROBE_TIME,
            NeighbourState::Incomplete | NeighbourState::Probe | NeighbourState::Static => {
                Millis::ZERO
            }
        };
        let lle = &mut self.lltable.entries[index];
        let was_incomplete = lle.state == NeighbourState::Incomplete;
        lle.state = state;
        lle.asked = 0;
        lle.used = false;
        if was_incomplete {
            self.lltable.touch(index);
        }
        self.lla_settimer(index, span);
    }

    fn lla_settimer(&mut self, index: usize, span: Millis) {
        let time = self.after(span);
        let callout = &mut self.lltable.entries[index].callout;
        self.wheel.callout_reset(callout, time, Timer::Neighbour(index as u32));
    }

    /// Counts one more request for a neighbour, which the caller is to send.
    fn lla_request(&mut self, index: usize) -> Request {
        let LlEntry { ifp, addr, lladdr, state, .. } = self.lltable.entries[index];
        let patience = if is_v6(addr) { self.ifnet(ifp).params6.retrans } else { ARPT_REXMIT };
        self.lltable.entries[index].asked += 1;
        self.lla_settimer(index, patience);
        Request { ifp, addr, to: (state == NeighbourState::Probe).then_some(lladdr) }
    }

    /// Moves the entry at `index` on, now that its time is up.
    pub fn lla_timer(&mut self, index: usize) -> Option<Overdue> {
        let LlEntry { ifp, addr, state, asked, used, .. } = self.lltable.entries[index];
        let maxtries = if is_v6(addr) { MAX_SOLICIT } else { self.sysctl.arp_maxtries() };
        match state {
            NeighbourState::Reachable if is_v6(addr) => {
                self.lla_set_state(index, NeighbourState::Stale)
            }
            NeighbourState::Reachable if used => self.lla_set_state(index, NeighbourState::Probe),
            NeighbourState::Delay => self.lla_set_state(index, NeighbourState::Probe),
            NeighbourState::Reachable | NeighbourState::Stale => self.lla_free(index),
            NeighbourState::Static => {}
            _ if u32::from(asked) < maxtries => {
                return Some(Overdue::Ask(self.lla_request(index)));
            }
            NeighbourState::Incomplete | NeighbourState::Probe => {
                count!(self.stats.link.lle_timeouts);
                self.lla_free(index);
                return Some(Overdue::Silent(ifp, addr));
            }
        }
        None
    }

    /// Forgets those of an interface's neighbours that are in a state that `goes`.
    pub fn lltable_flush(&mut self, ifp: Interface, goes: impl Fn(NeighbourState) -> bool) {
        for index in 0..self.lltable.entries.len() {
            let lle = &self.lltable.entries[index];
            if lle.ifp == ifp && lle.lru != Lru::Free && goes(lle.state) {
                self.lla_free(index);
            }
        }
    }

    /// Makes or changes an entry for good, as `arp -s` does.
    pub fn lla_add_static(
        &mut self,
        ifp: Interface,
        addr: IpAddr,
        lladdr: EtherAddr,
    ) -> Result<(), Errno> {
        linked::note_static_neighbour();
        let index = self.lla_lookup(ifp, addr).or_else(|| self.lla_create(ifp, addr));
        let index = index.ok_or(Errno::ENOBUFS)?;
        self.lla_update(index, lladdr, NeighbourState::Static);
        self.lltable.touch(index);
        self.wheel.callout_stop(&self.lltable.entries[index].callout);
        Ok(())
    }

    /// Takes a held packet whose neighbour is no longer being asked for.
    pub fn lla_take_stranded(&mut self) -> Option<Held> {
        let waits = |held: &Held| {
            let index = self.lla_lookup(held.ifp, held.next);
            index.is_some_and(|index| {
                self.lltable.entries[index].state == NeighbourState::Incomplete
            })
        };
        let index = self.lltable.held.iter().position(|held| !waits(held))?;
        Some(self.lltable.held.remove(index))
    }
}
