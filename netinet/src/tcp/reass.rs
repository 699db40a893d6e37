//! Data that has come out of order. FreeBSD: `tcp_reass.c`. Stevens, section 27.9.

use alloc::vec::Vec;

use kern::socket::SoState;
use sys::mbuf::{Chain, Data, Pool, Purpose};

use super::Tcp;
use super::header::{Seg, Th};
use super::seq::{SackBlk, Seq};
use super::var::Tf;
use crate::trace::DropReason;

/// Consecutive bytes, from however many segments.
pub(crate) struct Run {
    start: Seq,
    data: Chain,
}

impl Run {
    fn span(&self) -> SackBlk {
        SackBlk::new(self.start, self.data.len())
    }
}

#[derive(Default)]
pub(crate) struct ReassQueue {
    /// In order, with a gap between each two.
    runs: Vec<Run>,
    /// Where the stream ends, if a FIN has come early.
    fin: Option<Seq>,
}

impl ReassQueue {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.fin.is_none()
    }

    pub fn ends_at(&self, seq: Seq) -> bool {
        self.fin == Some(seq)
    }

    pub fn chains(&self) -> impl Iterator<Item = &Chain> {
        self.runs.iter().map(|run| &run.data)
    }

    /// The first run that ends at or after `seq`.
    fn position(&self, seq: Seq) -> usize {
        self.runs.partition_point(|run| run.span().end.lt(seq))
    }

    /// The lowest part of `span` that is here already.
    fn duplicate_of(&self, span: SackBlk) -> Option<SackBlk> {
        self.runs[self.position(span.start)..]
            .iter()
            .take(2)
            .find_map(|run| run.span().overlap(span))
    }

    /// Lengthens the run at `index`, which reaches `start`, with what `data` adds to it, and joins
    /// it to each run that it comes to touch. Bytes that are here already stay as they are.
    fn fill(&mut self, index: usize, start: Seq, data: Data<'_>, pool: &mut Pool) -> bool {
        loop {
            let end = self.runs[index].span().end;
            let gap = self.runs.get(index + 1).map_or(u32::MAX, |next| next.start.since(end));
            let new = data.skip(end.since(start)).take(gap);
            if pool.m_append(&mut self.runs[index].data, new, Purpose::Reassembly) < new.len() {
                return false;
            }
            if new.len() < gap {
                return true;
            }
            let next = self.runs.remove(index + 1);
            pool.m_cat(&mut self.runs[index].data, next.data);
        }
    }
}

impl Tcp<'_> {
    /// Takes a segment that is out of order, or fills a gap. Says whether the FIN has been reached.
    pub(super) fn tcp_reass(&mut self, seg: &Seg<'_>) -> bool {
        let span = SackBlk::new(seg.th.seq, seg.tlen());
        if let Some(duplicate) =
            self.tp.t_segq.duplicate_of(span).filter(|_| self.tp.is(Tf::SACK_PERMIT))
        {
            self.tp.sackblks.note_duplicate(duplicate);
        }
        if seg.th.has(Th::FIN) {
            self.tp.t_segq.fin = Some(span.end);
        }
        if span.start == self.tp.rcv_nxt && self.tp.t_state.have_established() {
            // No limit may keep out the one segment that lets the queue drain.
            self.stat().tcps_rcvpack += u64::from(seg.nsegs);
            if self.deliver(seg.data) < seg.tlen() {
                self.dropped(DropReason::NoMemory);
            }
        } else if seg.tlen() > 0 {
            self.stat().tcps_rcvoopack += 1;
            self.stat().tcps_rcvoobyte += u64::from(seg.tlen());
            self.tp.t_rcvoopack = self.tp.t_rcvoopack.wrapping_add(1);
            if let Err(why) = self.tcp_reass_insert(span, seg.data.unshared()) {
                self.dropped(why);
            }
        }
        self.tcp_reass_present()
    }

    fn tcp_reass_insert(&mut self, span: SackBlk, data: Data<'_>) -> Result<(), DropReason> {
        let (queue, sysctl) = (&mut self.tp.t_segq, &self.net.sysctl);
        let (zone, sb) = (&mut self.net.tcp.reass_zone, &self.so.so_rcv);
        // Bytes that come one at a time in reverse would each pin a cluster.
        if queue.chains().map(|chain| u64::from(chain.pinned())).sum::<u64>() > sb.mbmax().into() {
            return Err(DropReason::ReassemblyFull);
        }
        let index = queue.position(span.start);
        let next = queue.runs.get(index).map(Run::span);
        if next.is_none_or(|next| span.start.lt(next.start)) {
            // A segment that reaches the next run joins it, and so adds none.
            let spare = u32::from(next.is_some_and(|next| span.end.geq(next.start)));
            let most = (sb.hiwat() / self.tp.t_maxseg + 1).min(sysctl.reass_maxqueuelen());
            if !zone.alloc(&mut queue.runs, most + spare, sysctl.reass_maxsegments() + spare) {
                return Err(DropReason::ReassemblyFull);
            }
            queue.runs.insert(index, Run { start: span.start, data: Chain::default() });
        }

        let before = queue.runs.len();
        let is_whole = queue.fill(index, span.start, data, &mut self.net.pool);
        if queue.runs[index].data.is_empty() {
            queue.runs.remove(index);
        } else if self.tp.t_flags.contains(Tf::SACK_PERMIT) && self.tp.t_state.have_established() {
            self.tp.sackblks.tcp_update_sack_list(queue.runs[index].span());
        }
        let gone = before - queue.runs.len();
        zone.free(&mut queue.runs, gone);
        if is_whole { Ok(()) } else { Err(DropReason::NoMemory) }
    }

    /// Gives the program what is now in order, and says whether that reaches the FIN.
    pub(super) fn tcp_reass_present(&mut self) -> bool {
        if !self.tp.t_state.have_established() {
            return false;
        }
        while self.tp.t_segq.runs.first().is_some_and(|run| run.start.leq(self.tp.rcv_nxt)) {
            let Run { start, mut data } = self.tp.t_segq.runs.remove(0);
            self.net.tcp.reass_zone.free(&mut self.tp.t_segq.runs, 1);
            self.net.pool.m_adj(&mut data, self.tp.rcv_nxt.since(start));
            if self.so.is(SoState::CANTRCVMORE) || self.tp.is(Tf::OOB_EXPECTED) {
                self.deliver((&data).into());
                self.net.pool.m_freem(&mut data);
            } else {
                let len = data.len();
                self.so.so_rcv.sbappend(&mut self.net.pool, data);
                self.advance_rcv_nxt(len);
            }
        }
        let rcv_nxt = self.tp.rcv_nxt;
        self.tp.sackblks.forget_below(rcv_nxt);
        let reached = self.tp.t_segq.fin.take_if(|fin| fin.leq(rcv_nxt)) == Some(rcv_nxt);
        if reached {
            self.tcp_reass_flush();
        }
        reached
    }

    pub(super) fn tcp_reass_flush(&mut self) {
        let queue = &mut self.tp.t_segq;
        let count = queue.runs.len();
        queue.runs.drain(..).for_each(|mut run| self.net.pool.m_freem(&mut run.data));
        self.net.tcp.reass_zone.free(&mut queue.runs, count);
        queue.fin = None;
        self.tp.sackblks.forget_all();
    }
}
