//! Loss recovery without a timeout: limited transmit (RFC 3042), fast retransmit and NewReno
//! (RFC 6582), SACK recovery (RFC 6675) and PRR (RFC 6937). Stevens, section 29.4.
//!
//! Departure: FreeBSD discards the rest of a segment that it counts as a duplicate ACK. Here its
//! window and its data are still taken.

use crate::tcp::Tcp;
use crate::tcp::header::{Seg, Th};
use crate::tcp::scoreboard::SackNews;
use crate::tcp::var::{TCP_MAXCWND, Tf};
use crate::trace::{Congestion, SendReason, TcpTimer};

/// Duplicate ACKs that are taken to mean a loss. Fewer may be mere reordering.
pub(crate) const TCPREXMTTHRESH: u32 = 3;

/// The accounts of one recovery.
#[derive(Default)]
pub(crate) struct Prr {
    /// Bytes that were in flight when it began.
    pub recover_fs: u32,
    /// Bytes that have reached the peer since.
    pub prr_delivered: u32,
    /// Bytes that have been sent since.
    pub prr_out: u32,
    /// Its one rescue retransmission has been made.
    pub rescued: bool,
}

impl Tcp<'_> {
    /// Whether an ACK that frees nothing says that a later segment has arrived.
    #[inline]
    pub(super) fn is_dupack(&mut self, seg: &Seg<'_>, news: SackNews) -> bool {
        let tp = &mut *self.tp;
        let is_duplicate = seg.th.ack == tp.snd_una
            && match tp.is(Tf::SACK_PERMIT) {
                true => news.sacked > 0,
                false => seg.tlen() == 0 && seg.tiwin == tp.snd_wnd,
            };
        if is_duplicate && seg.th.has(Th::FIN) && !tp.t_state.have_rcvd_fin() {
            tp.t_dupacks = 0;
            return false;
        }
        is_duplicate
    }

    pub(super) fn dupack_input(&mut self, seg: &mut Seg<'_>, news: SackNews) {
        self.stat().tcps_rcvdupack += 1;
        let tp = &mut *self.tp;
        if !tp.t_timers.is_active(TcpTimer::Rexmt) {
            // Nothing is in flight, so this answers a probe or repeats a window update.
            tp.t_dupacks = 0;
            return;
        }
        tp.t_dupacks = tp.t_dupacks.saturating_add(1);
        if tp.is(Tf::FASTRECOVERY) {
            // A segment has left the network, so there may be room for another.
            match tp.is(Tf::SACK_PERMIT) {
                true => self.tcp_do_prr_ack(news.delivered, false),
                false => tp.snd_cwnd = (tp.snd_cwnd + tp.tcp_maxseg()).min(TCP_MAXCWND),
            }
            seg.needoutput = true;
        } else if tp.t_dupacks >= TCPREXMTTHRESH || self.has_sacked_enough() {
            self.enter_recovery(news);
        } else if self.net.sysctl.rfc3042() != 0 {
            self.limited_transmit();
        }
    }

    /// RFC 6675's other sign of a loss, which does not need each segment to be acknowledged.
    fn has_sacked_enough(&self) -> bool {
        self.tp.scoreboard.sacked_bytes > (TCPREXMTTHRESH - 1) * self.tp.tcp_maxseg()
    }

    /// Sends a new segment for each early duplicate, so that even a small window yields three.
    fn limited_transmit(&mut self) {
        if self.tp.t_dupacks == 1 {
            self.tp.snd_limited = 0;
        }
        let allowed = self.tp.t_dupacks.saturating_sub(self.tp.snd_limited.into());
        let sent = self.output_beyond_cwnd(allowed).div_ceil(self.tp.tcp_maxseg());
        self.tp.snd_limited = (u32::from(self.tp.snd_limited) + sent).min(2) as u8;
    }

    /// Lets `segments` more be in flight, this once, and says how many new bytes that sent.
    pub(in crate::tcp) fn output_beyond_cwnd(&mut self, segments: u32) -> u32 {
        let tp = &mut *self.tp;
        let (cwnd, snd_max) = (tp.snd_cwnd, tp.snd_max);
        if tp.snd_nxt == tp.snd_max && tp.t_rxtshift == 0 {
            // `tcp_output` leaves SACKed bytes out of what is in flight.
            tp.snd_cwnd = tp.outstanding().saturating_sub(tp.scoreboard.sacked_bytes);
        }
        tp.snd_cwnd += segments * tp.tcp_maxseg();
        self.tcp_output();
        self.tp.snd_cwnd = cwnd;
        self.tp.snd_max.since(snd_max)
    }

    /// Fast retransmit: sends the first missing segment, and cuts the window.
    pub(in crate::tcp) fn enter_recovery(&mut self, news: SackNews) {
        let has_sack = !self.tp.scoreboard.is_empty();
        if !has_sack && self.tp.snd_una.leq(self.tp.snd_recover) {
            // These duplicates may come from our own retransmissions (RFC 6582, section 3.2).
            self.tp.t_dupacks = 0;
            return;
        }
        self.stat().tcps_fastrexmit += 1;
        self.cc_cong_signal(Congestion::DupAcks);
        self.tcp_start_rexmt();
        let tp = &mut *self.tp;
        let (maxseg, limited) = (tp.tcp_maxseg(), u32::from(core::mem::take(&mut tp.snd_limited)));
        (tp.t_dupacks, tp.t_rtttime) = (TCPREXMTTHRESH, None);

        if has_sack {
            tp.snd_nxt = tp.snd_max;
            tp.scoreboard.tcp_resend_sackholes();
            tp.prr.prr_delivered = tp.outstanding().min((limited + 1) * maxseg);
            tp.prr.recover_fs = tp.outstanding().saturating_sub(tp.scoreboard.sacked_bytes)
                + news.sacked
                + news.delivered;
            tp.snd_cwnd = tp.tcp_compute_pipe() + maxseg;
            self.stat().tcps_sack_recovery_episode += 1;
            self.tcp_output();
            self.tp.snd_cwnd = self.tp.snd_ssthresh;
        } else {
            // Each duplicate stands for a segment that is no longer in the network.
            tp.snd_cwnd = tp.snd_ssthresh + TCPREXMTTHRESH * maxseg;
            tp.t_resend = Some((tp.snd_una, SendReason::Retransmit));
            self.tcp_output();
        }
    }

    /// What an ACK that has freed `acked` bytes means for recovery: it may end it, or begin one.
    #[inline]
    pub(super) fn recovery_ack(&mut self, seg: &Seg<'_>, acked: u32, news: SackNews) {
        if self.tp.is(Tf::RECOVERY) {
            match seg.th.ack.geq(self.tp.snd_recover) {
                true => self.cc_post_recovery(),
                false => self.partial_ack(acked, news),
            }
        }
        let tp = &mut *self.tp;
        if !seg.to.sacks.is_empty() && !tp.scoreboard.is_empty() && tp.snd_nxt == tp.snd_max {
            // An ACK that shows a hole counts as a duplicate too (RFC 6675, section 2).
            tp.t_dupacks = 1;
            let is_fresh = tp.t_rxtshift == 0 || news.new_loss;
            if !tp.is(Tf::FASTRECOVERY) && is_fresh && self.has_sacked_enough() {
                self.enter_recovery(news);
            }
        }
    }

    /// An ACK of some, but not all, that was in flight when recovery began.
    fn partial_ack(&mut self, acked: u32, news: SackNews) {
        let tp = &mut *self.tp;
        if !tp.is(Tf::FASTRECOVERY) {
            // Nothing was lost: this is the reduction that ECN asked for.
            return self.tcp_do_prr_ack(acked, true);
        }
        tp.t_rtttime = None;
        if !tp.is(Tf::SACK_PERMIT) {
            // NewReno: the next segment was lost as well. What was freed has left the network.
            tp.snd_cwnd = tp.snd_cwnd.saturating_sub(acked) + tp.tcp_maxseg();
            tp.t_resend = Some((tp.snd_una, SendReason::Retransmit));
            return self.tcp_output();
        }
        let has_unsent = self.so.so_snd.sbavail() > tp.outstanding();
        let window_is_full = tp.snd_wnd < tp.outstanding() + tp.tcp_maxseg();
        let is_stuck = tp.snd_max == tp.snd_recover && (!has_unsent || window_is_full);
        if tp.scoreboard.is_empty() && is_stuck && !core::mem::replace(&mut tp.prr.rescued, true) {
            // The tail may be lost, and nothing follows that could draw a SACK (RFC 6675, rule 4).
            self.tcp_resend_tail(SendReason::Retransmit);
        }
        self.tcp_do_prr_ack(news.delivered, !news.new_loss);
    }

    /// Sets the window so that what is in flight falls smoothly to `snd_ssthresh`, or climbs back
    /// to it no faster than slow start. A `safe_ack` frees data and shows no new loss.
    fn tcp_do_prr_ack(&mut self, delivered: u32, safe_ack: bool) {
        let tp = &mut *self.tp;
        if self.net.sysctl.do_prr() == 0 || delivered == 0 {
            return;
        }
        let (maxseg, pipe, prr) = (tp.tcp_maxseg(), tp.tcp_compute_pipe(), &mut tp.prr);
        prr.prr_delivered = prr.prr_delivered.saturating_add(delivered);
        let snd_cnt = if pipe >= tp.snd_ssthresh {
            let share = u64::from(prr.prr_delivered) * u64::from(tp.snd_ssthresh);
            let share = share.div_ceil(prr.recover_fs.max(1).into()).min(TCP_MAXCWND.into()) as u32;
            share.saturating_sub(prr.prr_out).next_multiple_of(maxseg)
        } else {
            let owed = prr.prr_delivered.saturating_sub(prr.prr_out).max(delivered);
            owed.saturating_add(u32::from(safe_ack) * maxseg).min(tp.snd_ssthresh - pipe)
        };
        tp.snd_cwnd = (pipe + snd_cnt / maxseg * maxseg).max(maxseg);
    }
}
