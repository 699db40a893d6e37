//! Congestion control (RFC 5681): what all algorithms share, and the hooks that each fills in.
//! FreeBSD: `netinet/cc/`, and the `cc_*` wrappers in `tcp_input.c`.

mod cubic;
mod hystart;
mod newreno;

use cubic::Cubic;
pub(super) use cubic::Curve;
use newreno::NewReno;

use super::Tcp;
use super::ext::stretch_acks::StretchCubic;
use super::header::{Seg, TCP_MAXWIN};
use super::input::Prr;
use super::seq::Seq;
use super::var::Tf;
use crate::Sysctls;
use crate::trace::{Congestion, TraceKind};

/// What an algorithm sees of its connection. It changes only `cwnd` and `ssthresh`.
pub(crate) struct CcVar<'a> {
    pub cwnd: u32,
    pub ssthresh: u32,
    /// The data in a full segment.
    pub mss: u32,
    /// The bytes in the network.
    pub pipe: u32,
    pub snd_wnd: u32,
    /// The milliseconds on the clock, and in the smoothed round trip.
    pub ticks: u32,
    pub srtt: u32,
    pub rttupdated: u8,
    pub sysctl: &'a Sysctls,
}

/// An ACK of new data outside recovery.
pub(crate) struct Ack {
    pub bytes: u32,
    /// The ACKs that it was coalesced from.
    pub nsegs: u16,
    pub th_ack: Seq,
    pub snd_max: Seq,
    /// `CCF_CWND_LIMITED`: the peer's window is not the smaller one.
    pub cwnd_limited: bool,
    /// `CCF_ABC_SENTAWND`: it completes a window's worth of acknowledged bytes.
    pub sent_a_window: bool,
    /// We are going over the data again after a timeout.
    pub after_timeout: bool,
}

/// `struct cc_algo`.
pub(crate) trait CcAlgo {
    fn ack_received(&mut self, ccv: &mut CcVar<'_>, ack: &Ack);

    /// The threshold to fall back to after a loss or a congestion mark.
    fn cong_signal(&mut self, ccv: &CcVar<'_>) -> u32;

    /// The threshold to fall back to after the first timeout.
    fn timeout(&mut self, ccv: &CcVar<'_>) -> u32;

    /// That timeout was spurious.
    fn undo(&mut self) {}

    /// The window is about to be cut after an idle period.
    fn after_idle(&mut self, _ccv: &CcVar<'_>) {}
}

/// The algorithms, in the order of [`Sysctls::CC_NAMES`].
#[derive(Default)]
pub(crate) enum Cc {
    #[default]
    NewReno,
    Cubic(Cubic),
    Stretch(StretchCubic),
}

impl Cc {
    pub fn new(index: usize) -> Self {
        match index {
            0 => Self::NewReno,
            1 => Self::Cubic(Cubic::default()),
            _ => Self::Stretch(StretchCubic::new(index == 3)),
        }
    }

    pub fn index(&self) -> usize {
        match self {
            Self::NewReno => 0,
            Self::Cubic(_) => 1,
            Self::Stretch(cubic) => 2 + usize::from(cubic.counts_segments),
        }
    }

    #[inline]
    pub fn rttsample(&mut self, rtt: u32) {
        if let Self::Cubic(cubic) = self {
            cubic.hystart.rttsample(rtt);
        }
    }
}

/// The initial window, which is also the one to restart from.
fn tcp_compute_initwnd(sysctl: &Sysctls, mss: u32) -> u32 {
    match (sysctl.initcwnd_segments(), sysctl.rfc3390()) {
        (0, 0) if mss > 2190 => 2 * mss,
        (0, 0) if mss > 1095 => 3 * mss,
        (0, 0) => 4 * mss,
        (0, _) => (4 * mss).min((2 * mss).max(4380)),
        (segments, _) => (segments * mss).min((2 * mss).max(segments * 1460)),
    }
}

impl Tcp<'_> {
    /// Runs one of the algorithm's hooks.
    #[inline]
    fn with_cc<R>(&mut self, hook: impl FnOnce(&mut dyn CcAlgo, &mut CcVar<'_>) -> R) -> R {
        let tp = &mut *self.tp;
        let mut ccv = CcVar {
            cwnd: tp.snd_cwnd,
            ssthresh: tp.snd_ssthresh,
            mss: tp.tcp_maxseg(),
            pipe: tp.tcp_compute_pipe(),
            snd_wnd: tp.snd_wnd,
            ticks: self.net.ticks,
            srtt: tp.t_srtt / 32,
            rttupdated: tp.t_rttupdated,
            sysctl: &self.net.sysctl,
        };
        let result = match &mut tp.t_cc {
            Cc::NewReno => hook(&mut NewReno, &mut ccv),
            Cc::Cubic(cubic) => hook(cubic, &mut ccv),
            Cc::Stretch(cubic) => hook(cubic, &mut ccv),
        };
        // Growth stops at the largest window that the peer could ever offer.
        tp.snd_cwnd = ccv.cwnd.min(tp.snd_cwnd.max(TCP_MAXWIN << tp.snd_scale)).max(ccv.mss);
        tp.snd_ssthresh = ccv.ssthresh;
        result
    }

    /// Starts a connection from what the host cache knows of the path.
    pub(super) fn cc_conn_init(&mut self) {
        self.tcp_hc_apply();
        let mss = self.tp.tcp_maxseg();
        // A lost SYN is already a sign of congestion.
        self.tp.snd_cwnd =
            if self.tp.is(Tf::SYNLOST) { mss } else { tcp_compute_initwnd(&self.net.sysctl, mss) };
    }

    #[inline]
    pub(super) fn cc_ack_received(&mut self, seg: &Seg<'_>, bytes: u32) {
        let tp = &mut *self.tp;
        if tp.is(Tf::RECOVERY) {
            return;
        }
        let is_avoiding = tp.snd_cwnd > tp.snd_ssthresh;
        tp.t_bytes_acked = if is_avoiding { tp.t_bytes_acked.saturating_add(bytes) } else { 0 };
        let sent_a_window = tp.t_bytes_acked >= tp.snd_cwnd;
        tp.t_bytes_acked -= if sent_a_window { tp.snd_cwnd } else { 0 };
        let ack = Ack {
            bytes,
            nsegs: seg.nsegs,
            th_ack: seg.th.ack,
            snd_max: tp.snd_max,
            cwnd_limited: tp.snd_cwnd <= tp.snd_wnd,
            sent_a_window,
            after_timeout: tp.snd_nxt != tp.snd_max,
        };
        let ssthresh = tp.snd_ssthresh;
        self.with_cc(|cc, ccv| cc.ack_received(ccv, &ack));
        self.stat().tcps_hystart_exits += u64::from(self.tp.snd_ssthresh != ssthresh);
    }

    pub(super) fn cc_cong_signal(&mut self, signal: Congestion) {
        let mss = self.tp.tcp_maxseg();
        match signal {
            Congestion::DupAcks | Congestion::Ecn => {
                // A loss in a window that ECN has already cut for is no further news.
                if signal == Congestion::Ecn || !self.tp.is(Tf::CONGRECOVERY) {
                    self.tp.snd_ssthresh = self.with_cc(|cc, ccv| cc.cong_signal(ccv)).max(2 * mss);
                }
                let tp = &mut *self.tp;
                tp.prr = Prr { recover_fs: tp.outstanding(), ..Prr::default() };
                if signal == Congestion::Ecn {
                    // Only the ACK of the segment that carries CWR can end this.
                    (tp.snd_recover, tp.snd_cwnd) = (tp.snd_max + 1, tp.snd_ssthresh);
                    tp.t_flags |= Tf::CONGRECOVERY;
                    self.stat().tcps_ecn_rcwnd += 1;
                } else {
                    (tp.snd_recover, tp.t_tlp_high) = (tp.snd_max, None);
                    tp.t_flags |= Tf::RECOVERY;
                }
            }
            Congestion::Timeout => {
                if self.tp.t_rxtshift == 1 {
                    self.tp.snd_ssthresh =
                        (self.with_cc(|cc, ccv| cc.timeout(ccv)) / mss).max(2) * mss;
                }
                let tp = &mut *self.tp;
                (tp.snd_cwnd, tp.t_dupacks, tp.t_bytes_acked) = (mss, 0, 0);
                tp.t_flags -= Tf::RECOVERY;
            }
            _ => self.cc_undo_timeout(),
        }
        if self.tp.is(Tf::ECN_PERMIT) && signal != Congestion::SpuriousTimeout {
            self.tp.t_flags |= Tf::ECN_SND_CWR;
        }
        self.trace(TraceKind::Congestion(signal));
    }

    fn cc_undo_timeout(&mut self) {
        self.stat().tcps_sndrexmitbad += 1;
        let (prev, tp) = (self.tp.prev, &mut *self.tp);
        (tp.snd_cwnd, tp.snd_ssthresh, tp.snd_recover) =
            (prev.snd_cwnd, prev.snd_ssthresh, prev.snd_recover);
        tp.t_flags.set(Tf::FASTRECOVERY, prev.was_fastrecovery);
        tp.t_flags.set(Tf::CONGRECOVERY, prev.was_congrecovery);
        tp.t_flags -= Tf::PREVVALID;
        (tp.snd_nxt, tp.t_rxtshift) = (tp.snd_max, 0);
        self.with_cc(|cc, _| cc.undo());
    }

    pub(super) fn cc_post_recovery(&mut self) {
        let tp = &mut *self.tp;
        tp.t_flags -= Tf::RECOVERY;
        (tp.snd_cwnd, tp.t_bytes_acked) = (tp.snd_ssthresh, 0);
        self.trace(TraceKind::Congestion(Congestion::Recovered));
    }

    /// Goes back to slow start, but remembers most of what the window had reached (RFC 2861).
    pub(super) fn cc_after_idle(&mut self) {
        let restart = tcp_compute_initwnd(&self.net.sysctl, self.tp.tcp_maxseg());
        if self.tp.snd_cwnd > restart {
            self.with_cc(|cc, ccv| cc.after_idle(ccv));
            let tp = &mut *self.tp;
            (tp.snd_ssthresh, tp.snd_cwnd) =
                (tp.snd_ssthresh.max(tp.snd_cwnd - tp.snd_cwnd / 4), restart);
            self.trace(TraceKind::Congestion(Congestion::IdleRestart));
        }
    }
}
