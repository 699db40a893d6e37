//! The round-trip estimator and the retransmission timeout (RFC 6298). FreeBSD: `tcp_xmit_timer`.
//! Stevens, sections 25.7 to 25.10.

use super::Tcp;
use super::header::Seg;
use super::seq::tstmp_lt;
use super::var::{Tcpcb, Tf};
use crate::net::Net;
use crate::trace::Congestion;
use crate::{Instant, Sysctls};

/// The multiple of the timeout after each number of timeouts, and their sum.
pub(super) const TCP_BACKOFF: [u16; 13] = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 512, 512, 512];
pub(super) const TCP_TOTBACKOFF: u32 = 2559;

/// After more timeouts than this the path has probably changed, and the estimate starts afresh.
const TCP_RTT_INVALIDATE: u8 = 3;
/// A longer sample, in ticks, is a forged timestamp or a suspended machine.
const MAX_RTT: u32 = 1 << 20;

/// `TCPT_RANGESET`: a timer's value with the slop added, within its limits.
#[inline]
pub(super) fn tcpt_rangeset(sysctl: &Sysctls, value: u32, min: u32, max: u32) -> u32 {
    value.saturating_add(sysctl.rexmit_slop()).max(min).min(max)
}

impl Tcpcb {
    /// `TCP_REXMTVAL`: the smoothed round trip and four deviations.
    #[inline]
    pub fn tcp_rexmtval(&self, sysctl: &Sysctls) -> u32 {
        ((self.t_srtt / 8 + self.t_rttvar) / 4).max(sysctl.rexmit_min())
    }
}

impl Net {
    /// The nanoseconds since `earlier`: at least one, and at most four seconds' worth.
    #[inline]
    pub(super) fn nanos_since(&self, earlier: Instant) -> u32 {
        (self.now.as_nanos() - earlier.as_nanos()).clamp(1, u32::MAX.into()) as u32
    }
}

impl Tcp<'_> {
    /// Measures the round trip by an ACK's timestamp, or else by the one segment being timed.
    #[inline]
    pub(super) fn sample_rtt(&mut self, seg: &Seg<'_>) {
        let tp = &mut *self.tp;
        let timed = tp.t_rtttime.take_if(|_| seg.th.ack.gt(tp.t_rtseq));
        if let Some(sent) = timed {
            let nanos = self.net.nanos_since(sent);
            tp.t_rttlow = if tp.t_rttlow == 0 { nanos } else { nanos.min(tp.t_rttlow) };
            let smoothed = tp.t_srtt_fine - tp.t_srtt_fine / 8 + nanos / 8;
            tp.t_srtt_fine = if tp.t_srtt_fine == 0 { nanos } else { smoothed }.max(1);
        }
        let rtt = match (seg.tsecr, timed) {
            (Some(tick), _) => self.net.ticks.wrapping_sub(tick).saturating_add(1),
            (None, Some(sent)) => self.net.millis_since(sent).max(1),
            (None, None) => return,
        };
        self.tcp_xmit_timer(rtt.min(MAX_RTT));
    }

    #[inline]
    fn tcp_xmit_timer(&mut self, rtt: u32) {
        self.stat().tcps_rttupdated += 1;
        let (tp, sysctl) = (&mut *self.tp, &self.net.sysctl);
        tp.t_rttupdated = tp.t_rttupdated.saturating_add(1);
        if tp.t_srtt != 0 && tp.t_rxtshift <= TCP_RTT_INVALIDATE {
            // In fixed point, the mean moves by an eighth of the error and the deviation by a quarter.
            let delta = 4 * (rtt as i32 - 1) - (tp.t_srtt / 8) as i32;
            tp.t_srtt = tp.t_srtt.saturating_add_signed(delta).max(1);
            tp.t_rttvar = (tp.t_rttvar - tp.t_rttvar / 4 + delta.unsigned_abs()).max(1);
        } else {
            (tp.t_srtt, tp.t_rttvar) = (32 * rtt, 8 * rtt);
        }
        let least = sysctl.rexmit_min().max(rtt + 2);
        tp.t_rxtcur = tcpt_rangeset(sysctl, tp.tcp_rexmtval(sysctl), least, sysctl.rexmit_max());
        // The path works, whatever timeouts and ICMP errors said.
        (tp.t_rxtshift, tp.t_softerror) = (0, None);
        tp.t_cc.rttsample(rtt);
    }

    /// Sets the timeout for the number of timeouts that there have been.
    pub(super) fn tcp_backoff(&mut self) {
        let (tp, sysctl) = (&mut *self.tp, &self.net.sysctl);
        let base = match tp.t_state.have_established() {
            true => tp.tcp_rexmtval(sysctl),
            false => sysctl.rexmit_initial(),
        };
        let value = base.saturating_mul(TCP_BACKOFF[usize::from(tp.t_rxtshift)].into());
        tp.t_rxtcur = tcpt_rangeset(sysctl, value, sysctl.rexmit_min(), sysctl.rexmit_max());
    }

    /// An ACK too early to be of the retransmission shows that nothing was lost (RFC 3522).
    #[inline]
    pub(super) fn undo_spurious_timeout(&mut self, seg: &Seg<'_>) {
        let tp = &*self.tp;
        if tp.t_rxtshift != 1 || !tp.is(Tf::PREVVALID) {
            return;
        }
        let tick = if tp.is(Tf::RCVD_TSTMP) { seg.tsecr } else { Some(self.net.ticks) };
        if tick.is_some_and(|tick| tstmp_lt(tick, tp.prev.t_badrxtwin)) {
            self.cc_cong_signal(Congestion::SpuriousTimeout);
        }
    }
}
