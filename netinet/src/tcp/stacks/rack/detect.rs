//! Reading an ACK, and finding what it shows to be lost (RFC 8985, section 6).

use arrayvec::ArrayVec;

use super::Rack;
use super::sendmap::{Entry, Fate, Sending, Verdict};
use crate::Instant;
use crate::tcp::segment::Seg;
use crate::tcp::stacks::AckNews;
use crate::tcp::var::Tf;
use crate::tcp::{Tcp, Tcpcb};
use crate::time::{Micros, Nanos, Ticks};
use crate::trace::TcpTimer;
use crate::wire::seq::{SackBlk, Seq};
use crate::wire::tcp::Th;

/// The segments that must overtake another before it is likely to be lost, and not just late.
const DUPTHRESH: u32 = 3;

/// `RACK.segment`: of all that is known to have arrived, what was sent last.
#[derive(Clone, Copy)]
pub(super) struct Latest {
    order: Seq,
    end: Seq,
    rtt: Micros,
}

impl Latest {
    /// `RACK_sent_after`. The bytes of one burst are sent in order.
    fn was_sent_after(&self, entry: &Entry) -> bool {
        self.order.gt(entry.sent.order)
            || (self.order == entry.sent.order && self.end.gt(entry.range.end))
    }
}

/// What the entries that one ACK delivers have shown so far.
struct Reading {
    now: Instant,
    /// When the segment that caused the ACK was sent, if its timestamp says.
    echo: Option<Ticks>,
    min_rtt: Micros,
    maxseg: u32,
    /// The highest byte delivered, and the latest transmission.
    fack: Seq,
    latest: Option<Latest>,
    /// The latest transmission that this ACK reports.
    newest: Option<Sending>,
    delivered: u32,
    sacked_segments: u32,
    reordered: u64,
    /// Bytes taken for lost that had not been sent again, and those sent again in vain.
    never_resent: u32,
    acked_early: u32,
}

impl Reading {
    /// Steps 2 and 3, for bytes that have newly arrived.
    fn deliver(&mut self, entry: &Entry, is_sack: bool) {
        let Entry { range, sent, fate } = *entry;
        self.delivered += range.len();
        if is_sack {
            self.sacked_segments += range.len().div_ceil(self.maxseg);
        }
        if fate == Fate::Lost && !sent.is_retransmission {
            self.never_resent += range.len();
        }
        self.reordered += u64::from(range.end.lt(self.fack) && !sent.is_retransmission);
        self.fack = self.fack.max(range.end);
        if self.newest.is_none_or(|newest| sent.order.gt(newest.order)) {
            self.newest = Some(sent);
        }

        let rtt = Micros::between(sent.at, self.now);
        if sent.is_retransmission {
            // Only a segment that moves the ACK number has its timestamp echoed.
            let echoes_earlier =
                !is_sack && self.echo.is_some_and(|echo| echo.is_before(Ticks::at(sent.at)));
            if echoes_earlier || rtt < self.min_rtt {
                // It is an earlier copy that has arrived, so this one's time says nothing. Half a
                // round trip leaves no doubt of that, even if the path has become shorter.
                if echoes_earlier || rtt.0 < self.min_rtt.0 / 2 {
                    self.acked_early += range.len();
                }
                return;
            }
        }
        if self.latest.is_none_or(|latest| !latest.was_sent_after(entry)) {
            self.latest = Some(Latest { order: sent.order, end: range.end, rtt });
        }
    }
}

/// An ACK's SACK blocks.
pub(super) struct Blocks {
    /// Bytes that the peer has received twice (RFC 2883).
    pub dsack: Option<SackBlk>,
    /// Those that lie between the ACK number and `snd_max`, in order.
    sacks: ArrayVec<SackBlk, 4>,
}

impl Blocks {
    pub fn of(tp: &Tcpcb, seg: &Seg<'_>) -> Self {
        let mut blocks = Self { dsack: None, sacks: ArrayVec::new() };
        let all = if tp.is(Tf::SACK_PERMIT) { &seg.to.sacks[..] } else { &[] };
        let left = seg.th.ack.max(tp.snd_una);
        let snd_max = tp.snd_max;
        for (index, &blk) in all.iter().enumerate() {
            let is_inside = |other: &SackBlk| blk.start.geq(other.start) && blk.end.leq(other.end);
            let is_repeat = blk.end.leq(seg.th.ack) || all.get(1).is_some_and(is_inside);
            let was_sent = blk.len() > 0 && blk.len() <= tp.max_sndwnd && blk.end.leq(snd_max);
            if index == 0 && is_repeat {
                blocks.dsack = was_sent.then_some(blk);
            } else if left != snd_max
                && blk.start.is_in(left + 1, snd_max)
                && blk.end.is_in(blk.start + 1, snd_max + 1)
            {
                let place = blocks.sacks.partition_point(|other| other.start.lt(blk.start));
                blocks.sacks.insert(place, blk);
            }
        }
        blocks
    }
}

impl Rack {
    /// Brings the map up to an ACK, and takes its measurements.
    pub(super) fn read_ack(
        &mut self,
        tcp: &mut Tcp<'_>,
        seg: &Seg<'_>,
        blocks: &Blocks,
        news: &mut AckNews,
    ) {
        let tp = &mut *tcp.tp;
        let now = tcp.net.now;
        let mut reading = Reading {
            now,
            echo: seg.tsecr,
            min_rtt: Micros(tp.t_rttlow.0 / 1000),
            maxseg: tp.tcp_maxseg(),
            fack: self.fack,
            latest: self.latest,
            newest: None,
            delivered: 0,
            sacked_segments: 0,
            reordered: 0,
            never_resent: 0,
            acked_early: 0,
        };
        self.map.acknowledge(tp.snd_una + news.acked, |entry| reading.deliver(entry, false));
        let acked_in_order = reading.delivered;
        let stat = &mut tcp.net.stats.tcp;
        for &blk in &blocks.sacks {
            let had_room = self.map.sack(blk, |entry| reading.deliver(entry, true));
            count!(stat.tcps_rack_splitlimit, !had_room);
        }
        count!(stat.tcps_sack_rcv_blocks, !seg.to.sacks.is_empty());
        count!(stat.tcps_rack_reordered, reading.reordered);

        self.fack = reading.fack;
        self.latest = reading.latest;
        self.sacked_segments = match self.map.totals().sacked {
            0 => 0,
            _ => self.sacked_segments.saturating_add(reading.sacked_segments),
        };
        tp.t_fb.path.reordering_seen |= reading.reordered > 0;
        if let Some(suspects) = &mut self.suspects {
            suspects.note_never_resent(reading.never_resent);
            suspects.note_early_ack(reading.acked_early);
        }
        news.sacked = reading.delivered - acked_in_order;
        news.delivered = reading.delivered;
        if !tp.is(Tf::SACK_PERMIT) {
            self.count_duplicates(tp, seg, news);
        }
        self.measure(tp, &reading, news);
    }

    /// Without SACK, a duplicate ACK says that some segment has arrived, though not which.
    fn count_duplicates(&mut self, tp: &mut Tcpcb, seg: &Seg<'_>, news: &mut AckNews) {
        let maxseg = tp.tcp_maxseg();
        let left = tp.outstanding() - news.acked;
        let is_duplicate = seg.th.ack == tp.snd_una
            && seg.tlen() == 0
            && seg.tiwin == tp.snd_wnd
            && !seg.th.has(Th::FIN)
            && tp.t_timers.is_active(TcpTimer::Rexmt);
        let before = self.dup_delivered;
        if is_duplicate {
            tp.t_fb.t_dupacks = tp.t_fb.t_dupacks.saturating_add(1);
            // After a timeout, it may be of a needless copy. Sending another segment for each would
            // repeat the whole window, however little of it the peer keeps.
            self.dup_delivered += if self.after_timeout { 0 } else { maxseg };
        } else {
            // Of what an ACK frees, all but the segment that filled the hole has been counted.
            self.dup_delivered = before.saturating_sub(news.acked.saturating_sub(maxseg));
        }
        // The first segment has not arrived, however many duplicates a peer sends.
        let most = left.saturating_sub(self.map.totals().lost.max(maxseg));
        self.dup_delivered = self.dup_delivered.min(most);
        news.delivered = (news.delivered + self.dup_delivered).saturating_sub(before);
    }

    /// Takes the round trip and the delivery rate from the latest transmission that has arrived.
    fn measure(&mut self, tp: &mut Tcpcb, reading: &Reading, news: &mut AckNews) {
        if news.delivered > 0 {
            self.sampler.note_delivered(reading.now, news.delivered);
        }
        let Some(newest) = reading.newest else { return };
        // An ACK of a retransmission may be of either copy (Karn's rule).
        if !newest.is_retransmission {
            let nanos = reading.now.as_nanos() - newest.at.as_nanos();
            tp.note_fine_rtt(Nanos(nanos.clamp(1, u32::MAX.into()) as u32));
            news.rtt = Some(Micros::between(newest.at, reading.now));
        }
        news.ends_round = self.sampler.ends_round(&newest.stamp);
        news.rate = self.sampler.sample(&newest.stamp, newest.at, Micros(tp.t_rttlow.0 / 1000));
    }

    /// Step 4: how long after its round trip a segment that has been overtaken counts as lost.
    fn reo_wnd(&self, tp: &Tcpcb) -> Micros {
        let is_likely =
            tp.is(Tf::FASTRECOVERY) || self.after_timeout || self.sacked_segments >= DUPTHRESH;
        tp.t_fb.path.reo_wnd(is_likely, tp.t_rttlow.into(), tp.t_srtt_fine.into())
    }

    /// Step 5: marks what a later segment overtook long enough ago, and gives its length. The
    /// timer is set for whatever has been overtaken and still has time.
    pub(super) fn detect_loss(&mut self, tcp: &mut Tcp<'_>) -> u32 {
        tcp.tcp_timer_stop(TcpTimer::Reorder);
        let Some(latest) = self.latest.filter(|_| !self.map.is_empty()) else { return 0 };
        let tp = &*tcp.tp;
        let now = tcp.net.now;
        let patience = Micros(latest.rtt.0.saturating_add(self.reo_wnd(tp).0));
        let mut lost = 0;
        let mut timeout = Instant::MAX;
        self.map.find_losses(|entry| {
            let deadline = patience.after(entry.sent.at);
            if !latest.was_sent_after(entry) {
                return Verdict::Stop;
            }
            if deadline > now {
                timeout = timeout.min(deadline);
                return Verdict::Stop;
            }
            lost += entry.range.len();
            count!(tcp.net.stats.tcp.tcps_sack_lostrexmt, entry.sent.is_retransmission);
            Verdict::Lost
        });
        if timeout != Instant::MAX {
            tcp.tcp_timer_set(TcpTimer::Reorder, timeout);
        }
        lost
    }

    /// Without SACK only NewReno's two signs are left: three duplicates, and in recovery an ACK
    /// that stops short (RFC 6582). Each is about the first segment.
    pub(super) fn detect_loss_without_sack(&mut self, tp: &Tcpcb, news: &AckNews) -> u32 {
        let is_partial = tp.is(Tf::FASTRECOVERY) && news.acked > 0;
        // After a timeout, duplicates may come from our own needless retransmissions.
        let is_third =
            tp.t_fb.t_dupacks == DUPTHRESH && !tp.is(Tf::FASTRECOVERY) && !self.after_timeout;
        let was_resent = self.map.first().is_some_and(|first| first.sent.is_retransmission);
        if (is_partial || is_third) && !was_resent {
            self.map.lose_first(tp.tcp_maxseg())
        } else {
            0
        }
    }

    /// Section 6.3: at a timeout the first segment is lost, and so is all that has had time to
    /// arrive. Gives the bytes that are newly lost.
    pub(super) fn mark_losses_on_rto(&mut self, tp: &Tcpcb, now: Instant) -> u32 {
        let rtt = self.latest.map_or(Micros::ZERO, |latest| latest.rtt);
        let patience = Micros(rtt.0.saturating_add(self.reo_wnd(tp).0));
        // A second timeout, too, suggests that the peer has discarded what it SACKed.
        let has_reneged = tp.t_rxtshift > 1 || self.has_reneged();
        let takes_all = has_reneged || !tp.is(Tf::SACK_PERMIT);
        let before = self.map.totals().lost;
        self.map.reconsider(|entry| {
            let is_overdue =
                entry.range.start == tp.snd_una || patience.after(entry.sent.at) <= now;
            if takes_all || (entry.fate == Fate::InFlight && is_overdue) {
                Fate::Lost
            } else {
                entry.fate
            }
        });
        self.dup_delivered = 0;
        self.map.totals().lost - before
    }
}
