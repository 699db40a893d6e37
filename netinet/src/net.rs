//! What all sockets share: the clock, memory, timers, interfaces and counters. FreeBSD: the vnet.

use alloc::vec::Vec;
use core::time::Duration;

use kern::callout::Wheel;
use kern::sockbuf::SbLimits;
use sys::mbuf::Pool;
use sys::time::Instant;

use crate::in_pcb::Endpoints;
use crate::ip::{BandLim, IpQueues};
use crate::link::{Ifnet, LlTable};
use crate::route::Routes;
use crate::secrets::{Key, Random};
use crate::tcp::TcpGlobals;
use crate::trace::{Trace, TraceKind, TraceLog};
use crate::{Stats, Sysctls, TcpInfo};

/// What a callout runs.
#[derive(Clone, Copy)]
pub(crate) enum Timer {
    /// The earliest timer of the tcpcb in this slot.
    Tcp(u32),
    /// The end of a lingering close, or another try for mbufs, of the socket in this slot.
    Socket(u32),
    /// The retransmission or the end of this syncache entry.
    Syncache(u32),
    /// The end of the oldest datagram in reassembly.
    IpReass,
    /// The earliest timer of ARP and neighbour discovery.
    Link,
}

pub(crate) struct Net {
    pub now: Instant,
    /// `now` in milliseconds, as TCP counts. It wraps.
    pub ticks: u32,
    pub sysctl: Sysctls,
    pub stats: Stats,
    pub pool: Pool,
    pub wheel: Wheel<Timer>,
    /// Indexed by [`Interface`](crate::Interface). The first is the loopback interface.
    pub ifnets: Vec<Ifnet>,
    pub routes: Routes,
    pub lltable: LlTable,
    pub ipq: IpQueues,
    pub bandlim: BandLim,
    pub tcp: TcpGlobals,
    pub key: Key,
    pub random: Random,
    pub trace: TraceLog,
}

impl Net {
    pub fn new(sysctl: Sysctls, seed: u128) -> Self {
        let key = Key::new(seed);
        let mut random = Random::new(key);
        // Each socket has two callouts, and the layers below have a few.
        let callouts = sysctl.upfront(2 * sysctl.maxsockets() + sysctl.syncache_limit() + 4);
        Self {
            now: Instant::ZERO,
            ticks: 0,
            stats: Stats::default(),
            pool: match sysctl.is_fixed() {
                true => Pool::fixed(sysctl.maxmbufmem()),
                false => Pool::growing(sysctl.maxmbufmem()),
            },
            wheel: Wheel::new(sysctl.callwheelsize() as usize, callouts),
            ifnets: alloc::vec![Ifnet::loopback(&sysctl)],
            routes: Routes::new(),
            lltable: LlTable::default(),
            ipq: IpQueues::new(&sysctl),
            bandlim: BandLim::default(),
            tcp: TcpGlobals::new(&sysctl, random.next()),
            key,
            random,
            trace: TraceLog::default(),
            sysctl,
        }
    }

    #[inline]
    pub fn set_time(&mut self, now: Instant) {
        if now > self.now {
            self.now = now;
            self.ticks = (now.as_nanos() / 1_000_000) as u32;
        }
    }

    #[inline]
    pub fn after(&self, millis: u32) -> Instant {
        Instant::from_nanos(self.now.as_nanos().saturating_add(u64::from(millis) * 1_000_000))
    }

    /// Whole milliseconds since `earlier`, up to 49 days.
    pub fn millis_since(&self, earlier: Instant) -> u32 {
        let nanos = self.now.as_nanos().saturating_sub(earlier.as_nanos());
        u32::try_from(nanos / 1_000_000).unwrap_or(u32::MAX)
    }

    pub fn sb_limits(&self) -> SbLimits {
        SbLimits {
            sb_max: self.sysctl.maxsockbuf(),
            sb_efficiency: self.sysctl.sockbuf_waste_factor(),
        }
    }

    /// Reports an event of a connection that has no tcpcb.
    #[inline]
    pub fn trace(&mut self, inc: &Endpoints, kind: impl FnOnce() -> TraceKind) {
        if self.trace.is_on() {
            self.record(inc, kind(), None);
        }
    }

    #[cold]
    pub fn record(&mut self, inc: &Endpoints, kind: TraceKind, info: Option<TcpInfo>) {
        self.trace.push(Trace { at: self.now, local: inc.local(), peer: inc.peer(), kind, info });
    }
}

pub(crate) fn millis(count: u32) -> Duration {
    Duration::from_millis(count.into())
}
