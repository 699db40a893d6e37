//! The round-trip estimator and the retransmission timeout (RFC 6298). FreeBSD: `tcp_xmit_timer`.
//! Stevens, sections 25.7 to 25.10.

use core::time::Duration;

use super::Tcp;
use super::segment::Seg;
use super::stacks::{AckNews, Signal};
use super::var::{Tcpcb, Tf};
use crate::Sysctls;
use crate::compact::MaybeInstant;
use crate::time::{Millis, Nanos};
use crate::trace::Congestion;

/// The multiple of the timeout after each number of timeouts, and their sum.
const TCP_BACKOFF: [u16; 13] = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 512, 512, 512];
pub(super) const TCP_TOTBACKOFF: u32 = 2559;

/// After more timeouts than this the path has probably changed, and the estimate starts afresh.
const TCP_RTT_INVALIDATE: u8 = 3;
/// A longer sample is a forged timestamp or a suspended machine.
const MAX_RTT: Millis = Millis(1 << 20);

/// `TCPT_RANGESET`: a timer's value with the slop added, within its limits.
#[inline]
pub(super) fn tcpt_rangeset(sysctl: &Sysctls, value: Millis, min: Millis, max: Millis) -> Millis {
    (value + sysctl.rexmit_slop()).max(min).min(max)
}

/// A timeout, after it has expired so many `times` in a row.
pub(super) fn backed_off(timeout: Millis, times: u8) -> Millis {
    timeout * TCP_BACKOFF[usize::from(times)].into()
}

/// The smoothed round trip and its mean deviation.
///
/// Both are kept in fractions of a millisecond, so that a small error can still move them. Those
/// units stay inside this type.
#[derive(Clone, Copy, Default)]
pub(crate) struct RttEstimate {
    /// In 32nds of a millisecond; 0 before the first sample.
    t_srtt: u32,
    /// In 16ths of a millisecond.
    t_rttvar: u32,
}

impl RttEstimate {
    /// With no sample, this deviation makes the usual formula give `timeout`.
    pub fn unmeasured(timeout: Millis) -> Self {
        Self { t_srtt: 0, t_rttvar: timeout.0 * 4 }
    }

    /// From one sample: that round trip, give or take half of it.
    fn of(rtt: Millis) -> Self {
        Self { t_srtt: 32 * rtt.0, t_rttvar: 8 * rtt.0 }
    }

    /// Moves the mean by an eighth of its error, and the deviation by a quarter of its own.
    #[inline]
    fn update(&mut self, rtt: Millis) {
        let delta = 4 * (rtt.0 as i32 - 1) - (self.t_srtt / 8) as i32;
        self.t_srtt = (self.t_srtt as i32 + delta).max(1) as u32;
        self.t_rttvar = (self.t_rttvar - self.t_rttvar / 4 + delta.unsigned_abs()).max(1);
    }

    /// Combines two estimates, part by part.
    pub fn combine(self, other: Self, how: impl Fn(u32, u32) -> u32) -> Self {
        Self {
            t_srtt: how(self.t_srtt, other.t_srtt),
            t_rttvar: how(self.t_rttvar, other.t_rttvar),
        }
    }

    #[inline]
    pub fn is_measured(self) -> bool {
        self.t_srtt != 0
    }

    #[inline]
    pub fn srtt(self) -> Millis {
        Millis(self.t_srtt / 32)
    }

    /// The round trip and four deviations: long enough for nearly any ACK.
    #[inline]
    fn timeout(self) -> Millis {
        Millis((self.t_srtt / 8 + self.t_rttvar) / 4)
    }

    /// Four round trips and eight deviations, which is where the persist timer starts, and a
    /// timeout that comes from the host cache.
    pub fn cautious_timeout(self) -> Millis {
        Millis((self.t_srtt / 4 + self.t_rttvar) / 2)
    }

    /// The mean and the deviation, with their fractions.
    pub fn as_durations(self) -> (Duration, Duration) {
        let micros = |value: u32, parts| Duration::from_micros(u64::from(value) * 1000 / parts);
        (micros(self.t_srtt, 32), micros(self.t_rttvar, 16))
    }
}

/// What one ACK has measured.
#[derive(Clone, Copy, Default)]
pub(super) struct RttSample {
    /// By its timestamp, or else by the timed segment.
    pub coarse: Option<Millis>,
    /// By the one segment that is timed in each round trip, if it acknowledges that.
    pub timed: Option<Nanos>,
}

impl Tcpcb {
    /// `TCP_REXMTVAL`: the timeout before slop and backoff.
    #[inline]
    pub(super) fn tcp_rexmtval(&self, sysctl: &Sysctls) -> Millis {
        self.t_rtt.timeout().max(sysctl.rexmit_min())
    }

    /// Takes a round trip that was measured on the caller's fine clock.
    #[inline]
    pub(super) fn note_fine_rtt(&mut self, rtt: Nanos) {
        if self.t_rttlow == Nanos::ZERO || rtt < self.t_rttlow {
            self.t_rttlow = rtt;
        }
        self.t_srtt_fine = match self.t_srtt_fine.0 {
            0 => rtt,
            old => Nanos((old - old / 8 + rtt.0 / 8).max(1)),
        };
    }
}

impl Tcp<'_> {
    /// Takes the round trip from a stack that times every segment, or else from an ACK's
    /// timestamp, or else from the one segment being timed.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn sample_rtt(&mut self, seg: &Seg<'_>, news: &AckNews) -> RttSample {
        let tp = &mut *self.tp;
        let net = &*self.net;
        let sent = tp.t_rtttime.get().filter(|_| seg.th.ack.gt(tp.t_rtseq));
        let timed = sent.map(|sent| net.nanos_since(sent));
        if let Some(rtt) = timed {
            tp.t_rtttime = MaybeInstant::NONE;
            tp.note_fine_rtt(rtt);
        }
        // The clock may have been about to tick, so no sample is less than one tick.
        let rtt = match (news.rtt, seg.tsecr, sent) {
            (Some(rtt), ..) => Millis(rtt.0 / 1000 + 1),
            (None, Some(tick), _) => net.ticks.since(tick) + Millis(1),
            (None, None, Some(sent)) => net.millis_since(sent).max(Millis(1)),
            (None, None, None) => return RttSample::default(),
        };
        let rtt = rtt.min(MAX_RTT);
        self.tcp_xmit_timer(rtt);
        RttSample { coarse: Some(rtt), timed }
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn tcp_xmit_timer(&mut self, rtt: Millis) {
        count!(self.stat().tcps_rttupdated);
        let tp = &mut *self.tp;
        let sysctl = &self.net.sysctl;
        tp.t_rttupdated = tp.t_rttupdated.saturating_add(1);
        if tp.t_rtt.is_measured() && tp.t_rxtshift <= TCP_RTT_INVALIDATE {
            tp.t_rtt.update(rtt);
        } else {
            tp.t_rtt = RttEstimate::of(rtt);
        }
        let least = sysctl.rexmit_min().max(rtt + Millis(2));
        tp.t_rxtcur = tcpt_rangeset(sysctl, tp.tcp_rexmtval(sysctl), least, sysctl.rexmit_max());
        // The path works, whatever timeouts and ICMP errors said.
        tp.t_rxtshift = 0;
        tp.t_softerror = None;
    }

    /// Sets the timeout for the number of timeouts that there have been.
    pub(super) fn tcp_backoff(&mut self) {
        let tp = &mut *self.tp;
        let sysctl = &self.net.sysctl;
        let base = match tp.t_state.have_established() {
            true => tp.tcp_rexmtval(sysctl),
            false => sysctl.rexmit_initial(),
        };
        let value = backed_off(base, tp.t_rxtshift);
        tp.t_rxtcur = tcpt_rangeset(sysctl, value, sysctl.rexmit_min(), sysctl.rexmit_max());
    }

    /// Notes when the retransmission after a timeout goes out, to judge the next ACK by.
    pub(super) fn note_timeout(&mut self) {
        let tp = &mut *self.tp;
        // Without timestamps, all we know is that no ACK can come back in half a round trip.
        let too_soon = if tp.is(Tf::RCVD_TSTMP) { Millis::ZERO } else { tp.t_rtt.srtt() / 2 };
        tp.t_badrxtwin = self.net.ticks + too_soon;
    }

    /// An ACK too early to be of the retransmission shows that nothing was lost (RFC 3522).
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn undo_spurious_timeout(&mut self, seg: &Seg<'_>) {
        let tp = &*self.tp;
        if !tp.can_undo_timeout() {
            return;
        }
        let tick = if tp.is(Tf::RCVD_TSTMP) { seg.tsecr } else { Some(self.net.ticks) };
        if tick.is_some_and(|tick| tick.is_before(tp.t_badrxtwin)) {
            count!(self.stat().tcps_sndrexmitbad);
            self.tp.t_flags -= Tf::PREVVALID;
            self.tp.snd_nxt = self.tp.snd_max;
            self.tp.t_rxtshift = 0;
            self.cc_undo(Congestion::SpuriousTimeout);
            self.tcp_stack_signal(Signal::SpuriousTimeout);
        }
    }
}
