//! Congestion control (RFC 5681): how much may be in flight. FreeBSD: `netinet/cc/`, and the
//! `cc_*` wrappers in `tcp_input.c`.
//!
//! The congestion window and its threshold are private to this module. The rest of TCP reports
//! events here, and each goes to a hook of the connection's [`CcAlgo`].

pub mod algo;
mod bbr;
mod cubic;
mod curve;
mod dctcp;
mod htcp;
mod hystart;
mod newreno;
#[cfg(test)]
mod properties;
mod stretch_acks;

use alloc::boxed::Box;

pub(crate) use algo::{Ack, CcAlgo, CcState, CcVar, RateSample, Sent};
pub(crate) use bbr::Bbr;
pub(crate) use cubic::Cubic;
pub(crate) use dctcp::Dctcp;
pub(crate) use htcp::Htcp;
pub(crate) use newreno::NewReno;
pub(crate) use stretch_acks::{CubicAcks, CubicSegments};

use super::Tcp;
use super::rtt::RttSample;
use super::segment::Seg;
use super::stacks::AckNews;
use super::var::{TCP_MAXCWND, Tf};
use crate::compact::Maybe;
use crate::time::Micros;
use crate::trace::{Congestion, TraceKind};
use crate::wire::seq::Seq;
use crate::wire::tcp::{TCP_MAXWIN, Th};
use crate::wire::tcp_options::TCP_MAXOLEN;

/// What a reduction found, in case it proves to have been a mistake.
#[derive(Clone, Copy, Default)]
struct Prev {
    snd_cwnd: u32,
    snd_ssthresh: u32,
    snd_recover: Seq,
    was_fastrecovery: bool,
    was_congrecovery: bool,
}

/// One connection's congestion control.
#[derive(Default)]
pub(crate) struct Cc {
    snd_cwnd: u32,
    snd_ssthresh: u32,
    /// The bytes a second that the algorithm wants; 0 if it leaves that to the window.
    pacing_rate: u32,
    /// Bytes acknowledged toward the next growth in congestion avoidance (RFC 3465).
    t_bytes_acked: u32,
    /// Bytes that have reached the peer since the timed segment was sent.
    delivered_since_timed: u32,
    /// The program had run out of data when that segment was sent.
    was_app_limited: bool,
    prev: Prev,
    /// The algorithm's place in the switch.
    algorithm: u8,
    /// Its state, from the end of the handshake to the end of the connection.
    state: Option<Box<dyn CcState>>,
}

impl Cc {
    pub fn new(algorithm: u8) -> Self {
        Self { snd_cwnd: TCP_MAXCWND, snd_ssthresh: TCP_MAXCWND, algorithm, ..Self::default() }
    }

    /// For a connection that a listener accepts.
    pub fn inherit(&self) -> Self {
        Self::new(self.algorithm)
    }

    pub fn algorithm(&self) -> u8 {
        self.algorithm
    }

    #[inline]
    pub fn cwnd(&self) -> u32 {
        self.snd_cwnd
    }

    #[inline]
    pub fn ssthresh(&self) -> u32 {
        self.snd_ssthresh
    }

    #[inline]
    pub fn pacing_rate(&self) -> u32 {
        self.pacing_rate
    }

    /// Whether the algorithm has state, as it has while data can be sent.
    #[inline]
    pub fn is_attached(&self) -> bool {
        self.state.is_some()
    }

    pub fn phase(&self) -> &'static str {
        self.state.as_ref().map_or("", |algorithm| algorithm.phase())
    }

    /// Starts to measure the delivery rate, along with the round trip of the segment just sent.
    #[inline]
    pub fn start_rate_sample(&mut self, app_limited: bool) {
        self.delivered_since_timed = 0;
        self.was_app_limited = app_limited;
    }

    /// Counts acknowledged bytes, and says whether they complete a window in congestion avoidance.
    #[inline]
    fn count_toward_window(&mut self, bytes: u32) -> bool {
        if self.snd_cwnd <= self.snd_ssthresh {
            self.t_bytes_acked = 0;
            return false;
        }
        self.t_bytes_acked = self.t_bytes_acked.saturating_add(bytes);
        let is_complete = self.t_bytes_acked >= self.snd_cwnd;
        if is_complete {
            self.t_bytes_acked -= self.snd_cwnd;
        }
        is_complete
    }
}

impl Tcp<'_> {
    /// Runs one of the algorithm's hooks, and keeps the window that it leaves within bounds.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn with_cc(&mut self, hook: impl FnOnce(&mut dyn CcState, &mut CcVar<'_>)) {
        let tp = &mut *self.tp;
        let mss = tp.tcp_maxseg();
        let mut ccv = CcVar {
            cwnd: tp.t_cc.snd_cwnd,
            ssthresh: tp.t_cc.snd_ssthresh,
            pacing_rate: tp.t_cc.pacing_rate.into(),
            mss,
            pipe: tp.tcp_compute_pipe(),
            snd_wnd: tp.snd_wnd,
            now: self.net.now,
            ticks: self.net.ticks,
            rttlow: tp.t_rttlow,
            srtt: tp.t_rtt.srtt(),
            rttupdated: tp.t_rttupdated,
            is_under_rack: tp.t_fb.maps_every_send(),
            sysctl: &self.net.sysctl,
        };
        let Some(algorithm) = &mut tp.t_cc.state else { return };
        hook(&mut **algorithm, &mut ccv);
        // A recovery counts in segments that have left room for our own SACK blocks.
        let is_recovering = tp.t_flags.intersects(Tf::RECOVERY);
        let least = if is_recovering { tp.t_maxseg - TCP_MAXOLEN } else { mss };
        tp.t_cc.snd_cwnd = ccv.cwnd.min(TCP_MAXCWND).max(least);
        tp.t_cc.snd_ssthresh = ccv.ssthresh.min(TCP_MAXCWND);
        tp.t_cc.pacing_rate = u32::try_from(ccv.pacing_rate).unwrap_or(u32::MAX);
    }

    /// Runs a hook that is not called for every ACK. One copy of this serves them all.
    #[inline(never)]
    fn tell_cc(&mut self, hook: &dyn Fn(&mut dyn CcState, &mut CcVar<'_>)) {
        self.with_cc(hook);
    }

    /// Runs a hook that sets `ssthresh` for a reduction.
    fn cc_reduce(&mut self, hook: fn(&mut dyn CcState, &mut CcVar<'_>)) {
        let tp = &*self.tp;
        // RACK knows at once of a whole burst of losses, and leaves them out of the pipe. A
        // threshold taken from that would be far below what the path has just shown it can carry.
        let flight = tp.t_fb.maps_every_send().then(|| {
            let target = if tp.is(Tf::RECOVERY) { tp.t_cc.snd_ssthresh } else { 0 };
            tp.outstanding().min(tp.t_cc.snd_cwnd.max(target))
        });
        self.tell_cc(&|algorithm, ccv| {
            ccv.pipe = flight.unwrap_or(ccv.pipe);
            hook(algorithm, ccv);
            // With fewer than two segments in flight, every ACK would be a delayed one.
            ccv.ssthresh = ccv.ssthresh.max(2 * ccv.mss);
        });
    }

    /// See [`CcAlgo::counts_marks`].
    pub(super) fn cc_counts_marks(&self) -> bool {
        self.net.tcp.modules.algorithms.is_eager(self.tp.t_cc.algorithm)
    }

    /// Gives a connection its first window, from what the host cache knows of the path.
    pub(super) fn cc_conn_init(&mut self) {
        if let Some(ssthresh) = self.tcp_hc_apply() {
            self.tp.t_cc.snd_ssthresh = ssthresh;
        }
        self.cc_attach();
        // A lost SYN is already a sign of congestion.
        let is_congested = self.tp.is(Tf::SYNLOST);
        self.tell_cc(&|algorithm, ccv| {
            ccv.cwnd = if is_congested { ccv.mss } else { ccv.initial_window() };
            algorithm.conn_init(ccv);
        });
    }

    fn cc_attach(&mut self) {
        let cc = &mut self.tp.t_cc;
        debug_assert!(cc.state.is_none(), "an algorithm is attached already");
        cc.state = Some(self.net.tcp.modules.algorithms.zone(cc.algorithm).alloc());
    }

    /// Gives the algorithm's state back to its zone.
    pub(super) fn cc_detach(&mut self) {
        let cc = &mut self.tp.t_cc;
        if let Some(mut state) = cc.state.take() {
            state.reset();
            cc.pacing_rate = 0;
            self.net.tcp.modules.algorithms.zone(cc.algorithm).free(state);
        }
    }

    /// A new algorithm starts from the window as it is, and from none of the old one's state.
    pub(super) fn cc_switch(&mut self, algorithm: u8) {
        let is_live = self.tp.t_cc.state.is_some();
        self.cc_detach();
        self.net.tcp.modules.algorithms.prepare(algorithm, &self.net.sysctl);
        self.tp.t_cc.algorithm = algorithm;
        if is_live {
            self.cc_attach();
            self.tell_cc(&|algorithm, ccv| algorithm.conn_init(ccv));
        }
    }

    #[inline]
    pub(super) fn cc_data_sent(&mut self, bytes: u32, is_retransmission: bool) {
        let pipe = self.tp.tcp_compute_pipe();
        if let Some(algorithm) = &mut self.tp.t_cc.state {
            algorithm.data_sent(&Sent { now: self.net.now, bytes, pipe, is_retransmission });
        }
    }

    /// Tells the algorithm of an ACK, once `snd_una` has been moved up to it.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn cc_ack_received(
        &mut self,
        seg: &Seg<'_>,
        news: &AckNews,
        rtt: RttSample,
        after_timeout: bool,
    ) {
        let in_recovery = self.tp.is(Tf::RECOVERY);
        let tp = &mut *self.tp;
        let cc = &mut tp.t_cc;
        cc.delivered_since_timed = cc.delivered_since_timed.saturating_add(news.delivered);
        let timed = rtt.timed.map(Micros::from);
        let rate = timed.map(|interval| RateSample {
            delivered: cc.delivered_since_timed,
            interval,
            app_limited: cc.was_app_limited,
        });
        let ack = Ack {
            bytes: news.acked,
            delivered: news.delivered,
            lost: news.lost,
            rtt: news.rtt.or(timed),
            rate: news.rate.or(rate),
            ends_round: news.ends_round || timed.is_some(),
            ece: seg.th.has(Th::ECE) && tp.t_flags.contains(Tf::ECN_PERMIT),
            in_recovery,
            cwnd_limited: cc.snd_cwnd <= tp.snd_wnd,
            sent_a_window: news.acked > 0 && !in_recovery && cc.count_toward_window(news.acked),
            after_timeout: after_timeout || news.after_timeout,
            coarse_rtt: rtt.coarse,
            nsegs: seg.nsegs,
            th_ack: seg.th.ack,
            snd_max: tp.snd_max,
        };
        // Growth stops at the largest window that the peer could ever offer.
        let most = cc.snd_cwnd.max(TCP_MAXWIN << tp.snd_scale);
        let ssthresh = cc.snd_ssthresh;
        self.with_cc(|algorithm, ccv| {
            algorithm.ack_received(ccv, &ack);
            ccv.cwnd = ccv.cwnd.min(most);
        });
        if self.tp.t_cc.snd_ssthresh != ssthresh && self.net.sysctl.cc_hystart() != 0 {
            count!(self.stat().tcps_hystart_exits);
        }
    }

    /// `CC_NDUPACK`: a segment has been lost. Recovery lasts until all that is out is acknowledged.
    pub(super) fn cc_loss(&mut self) {
        // A loss in a flight that ECN has already cut the window for is no further news.
        if !self.tp.is(Tf::CONGRECOVERY) {
            self.cc_reduce(|algorithm, ccv| algorithm.loss(ccv));
        }
        let tp = &mut *self.tp;
        tp.snd_recover = tp.snd_max;
        tp.t_tlp_high = Maybe::NONE;
        tp.t_flags |= Tf::RECOVERY;
        self.cc_cong_signal(Congestion::DupAcks);
    }

    /// `CC_ECN`: the peer has echoed a congestion mark.
    pub(super) fn cc_ecn(&mut self) {
        count!(self.stat().tcps_ecn_rcwnd);
        self.cc_reduce(|algorithm, ccv| algorithm.ecn(ccv));
        self.cc_recovery_window(self.tp.t_cc.snd_ssthresh);
        // Only the ACK of the segment that carries CWR can end this.
        self.tp.snd_recover = self.tp.snd_max + 1;
        self.tp.t_flags |= Tf::CONGRECOVERY;
        self.cc_cong_signal(Congestion::Ecn);
    }

    /// `CC_RTO`: the retransmission timer has expired. Slow start begins again from one segment.
    pub(super) fn cc_timeout(&mut self) {
        let mss = self.tp.tcp_maxseg();
        // Later timeouts find a window of one segment, which says nothing about the path.
        if self.tp.t_rxtshift == 1 {
            self.cc_remember();
            self.cc_reduce(|algorithm, ccv| algorithm.timeout(ccv));
            self.tp.t_cc.snd_ssthresh -= self.tp.t_cc.snd_ssthresh % mss;
        }
        self.tp.t_cc.snd_cwnd = mss;
        self.tp.t_cc.t_bytes_acked = 0;
        self.tp.t_flags -= Tf::RECOVERY;
        self.cc_cong_signal(Congestion::Timeout);
    }

    /// Segments may have grown. A window of less than one would hold every full segment back.
    pub(super) fn cc_fit_segment(&mut self) {
        self.tp.t_cc.snd_cwnd = self.tp.t_cc.snd_cwnd.max(self.tp.tcp_maxseg());
    }

    /// Keeps what [`cc_undo`](Self::cc_undo) would put back.
    pub(super) fn cc_remember(&mut self) {
        let tp = &mut *self.tp;
        tp.t_cc.prev = Prev {
            snd_cwnd: tp.t_cc.snd_cwnd,
            snd_ssthresh: tp.t_cc.snd_ssthresh,
            snd_recover: tp.snd_recover,
            was_fastrecovery: tp.is(Tf::FASTRECOVERY),
            was_congrecovery: tp.is(Tf::CONGRECOVERY),
        };
    }

    /// What follows every reduction: a peer that does ECN is told of it, and so is the trace.
    fn cc_cong_signal(&mut self, signal: Congestion) {
        if self.tp.is(Tf::ECN_PERMIT) {
            self.tp.t_flags |= Tf::ECN_SND_CWR;
        }
        self.trace(TraceKind::Congestion(signal));
    }

    /// `CC_RTO_ERR`: the reduction was a mistake, so all is put back as it was.
    pub(super) fn cc_undo(&mut self, why: Congestion) {
        let prev = self.tp.t_cc.prev;
        let tp = &mut *self.tp;
        tp.t_cc.snd_cwnd = prev.snd_cwnd.max(tp.t_cc.snd_cwnd);
        tp.t_cc.snd_ssthresh = prev.snd_ssthresh;
        tp.snd_recover = prev.snd_recover;
        tp.t_flags.set(Tf::FASTRECOVERY, prev.was_fastrecovery);
        tp.t_flags.set(Tf::CONGRECOVERY, prev.was_congrecovery);
        self.tell_cc(&|algorithm, ccv| algorithm.undo(ccv));
        self.trace(TraceKind::Congestion(why));
    }

    /// Suggests the window for this moment of a recovery.
    pub(super) fn cc_recovery_window(&mut self, window: u32) {
        self.tell_cc(&|algorithm, ccv| algorithm.recovery_window(ccv, window));
    }

    pub(super) fn cc_post_recovery(&mut self) {
        self.tp.t_flags -= Tf::RECOVERY;
        self.tp.t_cc.t_bytes_acked = 0;
        self.tell_cc(&|algorithm, ccv| algorithm.post_recovery(ccv));
        self.trace(TraceKind::Congestion(Congestion::Recovered));
    }

    pub(super) fn cc_after_idle(&mut self) {
        let before = self.tp.t_cc.snd_cwnd;
        self.tell_cc(&|algorithm, ccv| algorithm.after_idle(ccv));
        if self.tp.t_cc.snd_cwnd < before {
            self.trace(TraceKind::Congestion(Congestion::IdleRestart));
        }
    }
}
