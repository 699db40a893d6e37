//! CUBIC (RFC 9438), in integers. FreeBSD: `cc_cubic.c`.

use super::hystart::HyStart;
use super::newreno::{avoidance_increase, halved, slow_start_increase};
use super::{Ack, CcAlgo, CcVar};

/// In 256ths: the cut after a loss, the curve's steepness, and the cut of its plateau.
const CUBIC_BETA: u64 = 179;
const CUBIC_C_FACTOR: u64 = 102;
const CUBIC_FC_FACTOR: u64 = 217;
/// The curve needs a round trip, and that is not trusted sooner.
const CUBIC_MIN_RTT_SAMPLES: u8 = 8;

fn scaled(bytes: u32, factor: u64) -> u32 {
    (u64::from(bytes) * factor / 256) as u32
}

/// `W(t) = C (t - K)³ + W_max`: fast back to where the last loss was, flat there, then probing.
#[derive(Clone, Copy, Default)]
pub(crate) struct Curve {
    /// The window before the last reduction; 0 if there has been none.
    pub w_max: u32,
    /// The tick at which this stretch of congestion avoidance began, and K in ticks.
    epoch: Option<(u32, u32)>,
}

impl Curve {
    pub fn end_epoch(&mut self) {
        self.epoch = None;
    }

    pub fn has_epoch(&self) -> bool {
        self.epoch.is_some()
    }

    /// Notes a reduction from `cwnd`. One that comes before the old plateau means that there is
    /// a new flow, which a lower plateau makes room for.
    pub fn reduce(&mut self, cwnd: u32) {
        self.w_max = if cwnd < self.w_max { scaled(cwnd, CUBIC_FC_FACTOR) } else { cwnd };
        self.epoch = None;
    }

    /// Where the window should be one round trip from now.
    pub fn target(&mut self, ccv: &CcVar<'_>) -> u32 {
        let (start, k) = *self.epoch.get_or_insert_with(|| {
            self.w_max = self.w_max.max(ccv.cwnd);
            let segments = u64::from((self.w_max - ccv.cwnd) / ccv.mss);
            (ccv.ticks, cube_root(segments * 256 * 1_000_000_000 / CUBIC_C_FACTOR))
        });
        let t = u64::from(ccv.ticks.wrapping_sub(start)) + u64::from(ccv.srtt);
        let cube = t.abs_diff(k.into()).min(1 << 20).pow(3) / 1_000_000;
        let offset = cube * u64::from(ccv.mss) / 1000 * CUBIC_C_FACTOR / 256;
        let offset = u32::try_from(offset).unwrap_or(u32::MAX);
        if t < k.into() {
            self.w_max.saturating_sub(offset)
        } else {
            self.w_max.saturating_add(offset)
        }
    }

    /// β times `bytes`.
    pub fn beta(bytes: u32) -> u32 {
        scaled(bytes, CUBIC_BETA)
    }
}

fn cube_root(value: u64) -> u32 {
    (0..21).rev().fold(0, |root: u32, bit| {
        let guess = root | 1 << bit;
        if u64::from(guess).pow(3) <= value { guess } else { root }
    })
}

#[derive(Default)]
pub(crate) struct Cubic {
    curve: Curve,
    /// The curve before the last timeout.
    saved: Curve,
    /// NewReno would be faster than the curve, so it is being followed.
    is_reno_friendly: bool,
    pub(super) hystart: HyStart,
}

impl CcAlgo for Cubic {
    #[inline]
    fn ack_received(&mut self, ccv: &mut CcVar<'_>, ack: &Ack) {
        if !ack.cwnd_limited {
            // The curve is about time spent probing, and this was not.
            return self.curve.end_epoch();
        }
        if ccv.cwnd <= ccv.ssthresh || ccv.rttupdated < CUBIC_MIN_RTT_SAMPLES {
            self.curve.end_epoch();
            let increase = slow_start_increase(ccv, ack);
            ccv.cwnd += if ccv.sysctl.cc_hystart() != 0 {
                self.hystart.slow_start(ccv, ack, increase)
            } else {
                increase
            };
            return;
        }
        let (w_est, w_cubic) = (ccv.cwnd + avoidance_increase(ccv, ack), self.curve.target(ccv));
        self.is_reno_friendly = w_cubic < w_est;
        ccv.cwnd = if self.is_reno_friendly {
            w_est
        } else {
            let ahead = (w_cubic - ccv.cwnd).min(ccv.cwnd / 2);
            ccv.cwnd + (u64::from(ahead) * u64::from(ccv.mss) / u64::from(ccv.cwnd)) as u32
        };
    }

    fn cong_signal(&mut self, ccv: &CcVar<'_>) -> u32 {
        self.hystart.finish();
        self.curve.reduce(ccv.cwnd);
        if self.is_reno_friendly { halved(ccv) } else { Curve::beta(ccv.pipe) }
    }

    fn timeout(&mut self, ccv: &CcVar<'_>) -> u32 {
        self.hystart.finish();
        self.saved = core::mem::take(&mut self.curve);
        Curve::beta(ccv.pipe.min(ccv.snd_wnd))
    }

    fn undo(&mut self) {
        self.curve = self.saved;
    }

    fn after_idle(&mut self, ccv: &CcVar<'_>) {
        self.hystart = HyStart::default();
        self.curve.w_max = self.curve.w_max.max(ccv.cwnd);
        self.curve.end_epoch();
    }
}
