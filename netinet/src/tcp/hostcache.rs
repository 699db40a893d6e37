//! What connections have learned of each peer, for the next one (RFC 9040). FreeBSD:
//! `tcp_hostcache.c`.

use alloc::vec::Vec;
use core::net::IpAddr;

use sys::time::Instant;

use super::Tcp;
use super::mss::min_protoh;
use super::rtt::tcpt_rangeset;
use crate::Sysctls;
use crate::in_pcb::Endpoints;
use crate::net::Net;
use crate::secrets::Domain;

const BUCKETLIMIT: u32 = 30;
/// Fewer round-trip samples than this say too little of a path.
const MIN_SAMPLES: u8 = 4;

/// Zero stands for unknown. The round trip and its deviation are scaled as in the tcpcb.
#[derive(Clone, Copy, Default)]
pub(super) struct Metrics {
    pub mtu: u32,
    ssthresh: u32,
    rtt: u32,
    rttvar: u32,
    pub sendpipe: u32,
    pub recvpipe: u32,
}

struct Entry {
    addr: IpAddr,
    expires: Instant,
    metrics: Metrics,
}

pub(crate) struct HostCache {
    /// In each, the entry that was updated longest ago comes first.
    buckets: Vec<Vec<Entry>>,
    bucketlimit: u32,
    len: usize,
}

impl HostCache {
    pub fn new(sysctl: &Sysctls) -> Self {
        let count = sysctl.hostcache_cachelimit().div_ceil(BUCKETLIMIT);
        let bucketlimit = sysctl.hostcache_cachelimit() / count.max(1);
        let buckets = (0..count).map(|_| Vec::with_capacity(sysctl.upfront(bucketlimit))).collect();
        Self { buckets, bucketlimit, len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn purge(&mut self) {
        self.buckets.iter_mut().for_each(Vec::clear);
        self.len = 0;
    }
}

impl Net {
    fn tcp_hc_bucket(&self, addr: IpAddr) -> Option<usize> {
        let key = Endpoints { laddr: addr, faddr: addr, lport: 0, fport: 0 };
        let count = self.tcp.hostcache.buckets.len() * self.sysctl.hostcache_enable() as usize;
        (self.key.hash(Domain::Table, &key, 3) as u32 as usize).checked_rem(count)
    }

    pub(super) fn tcp_hc_get(&self, addr: IpAddr) -> Metrics {
        let cache = &self.tcp.hostcache;
        let bucket = if cache.len == 0 { None } else { self.tcp_hc_bucket(addr) };
        let entry =
            bucket.and_then(|bucket| cache.buckets[bucket].iter().find(|entry| entry.addr == addr));
        entry
            .filter(|entry| self.now < entry.expires)
            .map_or_else(Metrics::default, |entry| entry.metrics)
    }

    /// Averages what is known in `new` into a peer's entry. An MTU replaces the old one.
    fn tcp_hc_update(&mut self, addr: IpAddr, new: Metrics) {
        let Some(bucket) = self.tcp_hc_bucket(addr) else { return };
        let (old, expires) =
            (self.tcp_hc_get(addr), self.after(self.sysctl.hostcache_expire() * 1000));
        let blend = |old: u32, new: u32| {
            if old == 0 || new == 0 { old.max(new) } else { old.midpoint(new) }
        };
        let metrics = Metrics {
            mtu: if new.mtu != 0 { new.mtu } else { old.mtu },
            ssthresh: blend(old.ssthresh, new.ssthresh),
            rtt: blend(old.rtt, new.rtt),
            rttvar: blend(old.rttvar, new.rttvar),
            sendpipe: blend(old.sendpipe, new.sendpipe),
            recvpipe: blend(old.recvpipe, new.recvpipe),
        };

        let (cache, stat) = (&mut self.tcp.hostcache, &mut self.stats.tcp);
        let entries = &mut cache.buckets[bucket];
        let known = entries.iter().position(|entry| entry.addr == addr);
        let is_full = known.is_none() && entries.len() >= cache.bucketlimit as usize;
        stat.tcps_hc_added += u64::from(known.is_none());
        stat.tcps_hc_bucketoverflow += u64::from(is_full);
        match known.or(is_full.then_some(0)) {
            Some(index) => _ = entries.remove(index),
            None => cache.len += 1,
        }
        entries.push(Entry { addr, expires, metrics });
    }

    pub(super) fn tcp_hc_updatemtu(&mut self, addr: IpAddr, mtu: u32) {
        self.tcp_hc_update(addr, Metrics { mtu, ..Metrics::default() });
    }
}

impl Tcp<'_> {
    /// Starts a new connection's estimates from the cache.
    pub(super) fn tcp_hc_apply(&mut self) {
        let cached = self.net.tcp_hc_get(self.inp.inc.faddr);
        let (tp, stat, sysctl) = (&mut *self.tp, &mut self.net.stats.tcp, &self.net.sysctl);
        if tp.t_srtt == 0 && cached.rtt != 0 {
            stat.tcps_usedrtt += 1;
            (tp.t_srtt, tp.t_rttvar) = (cached.rtt, cached.rttvar);
            let timeout = (tp.t_srtt / 4 + tp.t_rttvar) / 2;
            tp.t_rxtcur = tcpt_rangeset(sysctl, timeout, sysctl.rexmit_min(), sysctl.rexmit_max());
        }
        if cached.ssthresh != 0 {
            stat.tcps_usedssthresh += 1;
            tp.snd_ssthresh = cached.ssthresh.max(2 * tp.tcp_maxseg());
        }
    }

    /// Leaves an ending connection's estimates in the cache.
    pub(super) fn tcp_hc_remember(&mut self) {
        let (tp, so) = (&*self.tp, &*self.so);
        if tp.t_rttupdated < MIN_SAMPLES {
            return;
        }
        // A threshold is kept only if the path set it, not the buffer; and as bytes on the wire.
        let segments = (tp.snd_ssthresh.saturating_add(tp.t_maxseg / 2) / tp.t_maxseg).max(2);
        let is_the_paths = tp.snd_ssthresh < so.so_snd.hiwat() / 2;
        let metrics = Metrics {
            mtu: 0,
            ssthresh: if is_the_paths {
                segments * (tp.t_maxseg + min_protoh(&self.inp.inc))
            } else {
                0
            },
            rtt: tp.t_srtt,
            rttvar: tp.t_rttvar,
            sendpipe: u32::from(so.so_snd.autosize) * so.so_snd.hiwat(),
            recvpipe: u32::from(so.so_rcv.autosize) * so.so_rcv.hiwat(),
        };
        self.net.tcp_hc_update(self.inp.inc.faddr, metrics);
    }
}
