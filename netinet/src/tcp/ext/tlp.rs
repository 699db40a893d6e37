//! The tail-loss probe (RFC 8985, section 7).
//!
//! When the last segments of a flight are lost, nothing follows that could draw duplicate ACKs.
//! After two quiet round trips one more segment is sent, and its SACK starts recovery long before
//! the retransmission timer would. The RFC leaves holes that are already known to RACK's timer;
//! there is no RACK here, so the same silence stands in for that too.

use sys::time::Instant;

use crate::tcp::Tcp;
use crate::tcp::header::Seg;
use crate::tcp::scoreboard::SackNews;
use crate::tcp::var::Tf;
use crate::trace::{Congestion, SendReason, TcpTimer, TraceKind};

impl Tcp<'_> {
    /// Restarts the probe's timer, after new data has gone out or been delivered.
    #[inline]
    pub(in crate::tcp) fn tcp_tlp_schedule(&mut self) {
        let tp = &*self.tp;
        if self.net.sysctl.tlp() == 0 || !tp.is(Tf::SACK_PERMIT) || tp.is(Tf::TLP_SENT) {
            return;
        }
        if tp.outstanding() == 0 || tp.t_srtt_fine == 0 || !tp.t_state.have_established() {
            return self.tcp_timer_stop(TcpTimer::Probe);
        }
        // The ACK of a lone segment may be delayed. Otherwise allow only for a busy host.
        let is_lone = tp.outstanding() <= tp.t_maxseg;
        let grace = self.net.after(if is_lone { tp.delacktime(&self.net.sysctl) + 2 } else { 1 });
        let pto = grace.as_nanos().saturating_add(2 * u64::from(tp.t_srtt_fine));
        self.tcp_timer_set(TcpTimer::Probe, Instant::from_nanos(pto));
    }

    pub(in crate::tcp) fn tcp_timer_probe(&mut self) {
        let tp = &*self.tp;
        if !tp.t_timers.is_active(TcpTimer::Rexmt) || tp.t_rxtshift != 0 || tp.snd_nxt != tp.snd_max
        {
            return;
        }
        self.trace(TraceKind::Timer(TcpTimer::Probe));
        self.stat().tcps_tlpresends += 1;
        self.tp.t_flags |= Tf::TLP_SENT;
        if !self.tp.scoreboard.is_empty() {
            self.recover_now();
        } else if self.output_beyond_cwnd(1) == 0 {
            self.tcp_resend_tail(SendReason::TailLossProbe);
            self.tp.t_tlp_high = Some(self.tp.snd_max).filter(|_| !self.tp.is(Tf::RECOVERY));
            self.tp.t_rtttime = None;
            self.tcp_output();
        }
        // A closed window may have made that output start the persist timer instead.
        if self.tp.t_timers.is_active(TcpTimer::Rexmt) {
            self.tcp_start_rexmt();
        }
    }

    /// Takes every hole for lost, and starts to repair them.
    fn recover_now(&mut self) {
        let (snd_una, maxseg) = (self.tp.snd_una, self.tp.tcp_maxseg());
        self.tp.scoreboard.condemn(snd_una, maxseg);
        if self.tp.is(Tf::FASTRECOVERY) {
            self.tp.scoreboard.tcp_resend_sackholes();
            self.tp.snd_cwnd = self.tp.tcp_compute_pipe() + maxseg;
            self.tcp_output();
        } else {
            self.enter_recovery(SackNews::default());
        }
    }

    /// Learns from an ACK what became of the probe. Only one that `delivers` something allows
    /// another: each probe puts the retransmission timer off, so they could go on for ever.
    #[inline]
    pub(in crate::tcp) fn tcp_tlp_ack(&mut self, seg: &Seg<'_>, delivers: bool) {
        if self.net.sysctl.tlp() == 0 {
            return;
        }
        let was_probing = delivers && self.tp.is(Tf::TLP_SENT);
        if was_probing {
            self.tp.t_flags -= Tf::TLP_SENT;
        }
        let tp = &*self.tp;
        let probe_is_sacked = !tp.scoreboard.is_empty() && tp.scoreboard.snd_fack == tp.snd_max;
        if was_probing && probe_is_sacked && !tp.is(Tf::FASTRECOVERY) && tp.snd_nxt == tp.snd_max {
            self.recover_now();
        } else if let Some(high) = tp.t_tlp_high.filter(|&high| seg.th.ack.geq(high)) {
            if seg.to.sacks.first().is_some_and(|blk| blk.end.leq(seg.th.ack)) {
                // A D-SACK: both copies arrived, and nothing was lost.
                self.tp.t_tlp_high = None;
            } else if seg.th.ack.gt(high) && !tp.is(Tf::RECOVERY) {
                // The probe itself repaired a loss, which still calls for a reduction.
                self.cc_cong_signal(Congestion::DupAcks);
                self.cc_post_recovery();
            }
        }
        if delivers {
            self.tcp_tlp_schedule();
        }
    }
}
