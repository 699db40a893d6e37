//! Large receive offload in software. FreeBSD: `tcp_lro.c`, which its drivers call.
//!
//! Consecutive segments of a connection that arrive in one batch are joined, and TCP sees one.
//! That saves its work and its ACKs, at the price of ACKs that each cover many segments.

use alloc::vec::Vec;

use sys::mbuf::{Chain, Purpose};

use crate::in_pcb::Endpoints;
use crate::ip::{Cast, IP_MAXPACKET};
use crate::tcp::header::{Seg, TcpHdr, Th};
use crate::tcp::options::{TcpOpt, Timestamp};
use crate::tcp::seq::tstmp_lt;
use crate::{Stack, Sysctls};

const LRO_ENTRIES: usize = 8;
/// A segment outside these sizes is not worth holding: it ends a message, or is coalesced already.
const WORTH_HOLDING: core::ops::Range<u32> = 512..9217;

struct Entry {
    inc: Endpoints,
    cast: Cast,
    th: TcpHdr,
    ts: Option<Timestamp>,
    iptos: u8,
    nsegs: u16,
    data: Chain,
}

impl Entry {
    fn is_continued_by(&self, seg: &Seg<'_>) -> bool {
        let ts_follows = match (self.ts, seg.to.ts) {
            (Some(held), Some(new)) => !tstmp_lt(new.val, held.val),
            (held, new) => held == new,
        };
        seg.th.seq == self.th.seq + self.data.len()
            && seg.th.ack.geq(self.th.ack)
            && seg.iptos == self.iptos
            && ts_follows
            && self.data.len() + seg.tlen() <= IP_MAXPACKET
    }
}

/// The segments held in the present batch.
pub(crate) struct Lro(Vec<Entry>);

impl Lro {
    pub fn new(sysctl: &Sysctls) -> Self {
        Self(Vec::with_capacity(sysctl.upfront(sysctl.lro_enable() * LRO_ENTRIES as u32)))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[cfg(any(test, feature = "internals"))]
    pub fn chains(&self) -> impl Iterator<Item = &Chain> {
        self.0.iter().map(|entry| &entry.data)
    }
}

impl Stack {
    /// Holds a segment if it can, and says whether it did. If not, what was held of its connection
    /// has been passed on first.
    #[inline]
    pub(in crate::tcp) fn tcp_lro_rx(
        &mut self,
        inc: &Endpoints,
        cast: Cast,
        seg: &Seg<'_>,
    ) -> bool {
        if self.net.sysctl.lro_enable() == 0 && self.lro.is_empty() {
            return false;
        }
        let is_plain = seg.th.flags - Th::PUSH == Th::ACK
            && seg.to.sacks.is_empty()
            && (1..WORTH_HOLDING.end).contains(&seg.tlen());
        let (bytes, pool) = (seg.data.contiguous(), &mut self.net.pool);
        if let Some(index) = self.lro.0.iter().position(|entry| entry.inc == *inc) {
            let entry = &mut self.lro.0[index];
            if is_plain
                && entry.is_continued_by(seg)
                && pool.m_append_all(&mut entry.data, &[bytes.into()], Purpose::Reassembly)
            {
                // The first timestamp is the one to echo, and the last echo the one to time by.
                entry.ts = entry
                    .ts
                    .zip(seg.to.ts)
                    .map(|(held, new)| Timestamp { val: held.val, ecr: new.ecr });
                entry.th =
                    TcpHdr { seq: entry.th.seq, flags: entry.th.flags | seg.th.flags, ..seg.th };
                entry.nsegs = entry.nsegs.saturating_add(1);
                self.net.stats.tcp.tcps_lro_merged += 1;
                return true;
            }
            self.tcp_lro_flush(index);
            // One that is out of order goes straight on, so that its duplicate ACK does.
            return false;
        }

        let has_room = self.lro.0.len() < LRO_ENTRIES && self.net.sysctl.lro_enable() != 0;
        if !(is_plain && has_room && WORTH_HOLDING.contains(&seg.tlen())) || seg.th.has(Th::PUSH) {
            return false;
        }
        // What is held must leave room for the copy that delivers it.
        let mut data = Chain::default();
        if pool.m_append_bytes(&mut data, bytes, 8192, Purpose::Reassembly) < seg.tlen() {
            pool.m_freem(&mut data);
            return false;
        }
        self.lro.0.push(Entry {
            inc: *inc,
            cast,
            th: seg.th,
            ts: seg.to.ts,
            iptos: seg.iptos,
            nsegs: 1,
            data,
        });
        true
    }

    fn tcp_lro_flush(&mut self, index: usize) {
        let Entry { inc, cast, th, ts, iptos, nsegs, mut data } = self.lro.0.remove(index);
        let seg = Seg::new(th, TcpOpt { ts, ..TcpOpt::default() }, (&data).into(), iptos);
        self.tcp_findpcb(&inc, cast, &mut Seg { nsegs, ..seg });
        self.net.pool.m_freem(&mut data);
    }

    #[inline]
    pub(crate) fn tcp_lro_flush_all(&mut self) {
        while !self.lro.is_empty() {
            self.tcp_lro_flush(0);
        }
    }
}
