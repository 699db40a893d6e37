//! One direction of a connection over time, thinned so that it never outgrows a plot.

use bsdnet::trace::{SendReason, TraceKind};

use crate::scene::{ACK, Cast, RST, Step, Vars};
use crate::units::Nanos;
use crate::{Cause, Role};

/// About one sample for each pixel across a plot.
const MAX_SAMPLES: usize = 600;

/// The lowest and highest of some sequence numbers.
pub(crate) type Extent = Option<(i64, i64)>;

pub(crate) fn union(a: Extent, b: Extent) -> Extent {
    a.zip(b).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))).or(a).or(b)
}

/// All that happened in one slice of time.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sample {
    pub(crate) at: Nanos,
    pub(crate) sent: Extent,
    pub(crate) resent: Extent,
    pub(crate) sacked: Extent,
    /// The last acknowledgement number, and the right edge of its window.
    pub(crate) acked: Option<(i64, i64)>,
    pub(crate) vars: Option<Vars>,
}

impl Sample {
    fn absorb(&mut self, later: &Self) {
        self.sent = union(self.sent, later.sent);
        self.resent = union(self.resent, later.resent);
        self.sacked = union(self.sacked, later.sacked);
        self.acked = later.acked.or(self.acked);
        self.vars = later.vars.or(self.vars);
    }
}

/// One stall, or several neighbours with one cause.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shade {
    pub(crate) start: Nanos,
    pub(crate) end: Nanos,
    pub(crate) cause: Cause,
    /// How much of the span was spent stalled.
    pub(crate) lost: Nanos,
}

/// A connection's stalls in order of time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shades(pub(crate) Vec<Shade>);

impl Shades {
    pub(crate) fn push(&mut self, shade: Shade) {
        self.0.push(shade);
        if self.0.len() > MAX_SAMPLES {
            // Few enough slices that even every cause in each leaves room for more.
            let width = (shade.end - self.0[0].start) / (MAX_SAMPLES as u64 / 20) + 1;
            self.0.sort_by_key(|shade| (shade.start / width, shade.cause));
            self.0.dedup_by(|later, kept| {
                let same = (later.start / width, later.cause) == (kept.start / width, kept.cause);
                if same {
                    (kept.end, kept.lost) = (kept.end.max(later.end), kept.lost + later.lost);
                }
                same
            });
            self.0.sort_by_key(|shade| shade.start);
        }
    }
}

/// The data that one end sent, and the ACKs that it got.
#[derive(Clone, Debug)]
pub(crate) struct Series {
    pub(crate) sender: Role,
    pub(crate) samples: Vec<Sample>,
    /// One past the highest byte sent.
    pub(crate) high: i64,
    slice: Nanos,
}

impl Series {
    pub(crate) fn new(sender: Role) -> Self {
        Self { sender, samples: Vec::new(), high: 0, slice: 1 }
    }

    pub(crate) fn add(&mut self, step: &Step, cast: &Cast) {
        let ours = step.role == self.sender;
        // The sender's view if there is one, and otherwise the receiver's.
        if !ours && cast.traced(self.sender) {
            return;
        }
        let mut sample =
            Sample { at: step.at, vars: step.vars.filter(|_| ours), ..Sample::default() };
        match step.segment() {
            Some((segment, from)) if from == self.sender && segment.len > 0 => {
                let end = step.seq + i64::from(segment.len);
                let again = matches!(
                    step.kind,
                    TraceKind::Sent(_, SendReason::Retransmit | SendReason::SackHole)
                );
                let again = again || end <= self.high;
                *(if again { &mut sample.resent } else { &mut sample.sent }) =
                    Some((step.seq, end));
                self.high = self.high.max(end);
            }
            Some((segment, from)) if from != self.sender && segment.flags & (ACK | RST) == ACK => {
                sample.acked = Some((step.ack, step.ack + i64::from(segment.window)));
                sample.sacked = step.sacks().map(Some).fold(None, union);
            }
            _ if sample.vars.is_none() => return,
            _ => {}
        }
        self.push(sample);
    }

    fn push(&mut self, sample: Sample) {
        match self.samples.last_mut() {
            Some(last) if last.at / self.slice == sample.at / self.slice => last.absorb(&sample),
            _ => self.samples.push(sample),
        }
        while self.samples.len() > MAX_SAMPLES {
            self.slice *= 2;
            self.samples.dedup_by(|later, kept| {
                let same = later.at / self.slice == kept.at / self.slice;
                if same {
                    kept.absorb(later);
                }
                same
            });
        }
    }
}

/// What the plots of a whole connection are drawn from.
#[derive(Clone, Debug)]
pub(crate) struct Timeline {
    /// Indexed by the sender's [`Role`].
    pub(crate) series: [Series; 2],
    pub(crate) shades: Shades,
}

impl Timeline {
    pub(crate) fn new() -> Self {
        Self { series: Role::BOTH.map(Series::new), shades: Shades::default() }
    }

    /// The end that sent more.
    pub(crate) fn busier(&self) -> Role {
        if self.series[0].high >= self.series[1].high { Role::Client } else { Role::Server }
    }

    pub(crate) fn bytes(&self) -> i64 {
        self.series[0].high + self.series[1].high
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_samples_are_thinned_and_lose_no_byte() {
        let mut series = Series::new(Role::Client);
        for n in 0..1_000_000 {
            let sent = Some((n * 1448, (n + 1) * 1448));
            series.push(Sample { at: n as u64 * 12_000, sent, ..Sample::default() });
        }
        assert!((MAX_SAMPLES / 2..=MAX_SAMPLES).contains(&series.samples.len()));
        let drawn: i64 = series.samples.iter().flat_map(|s| s.sent).map(|(a, b)| b - a).sum();
        assert_eq!(drawn, 1448 * 1_000_000);
    }

    #[test]
    fn many_stalls_are_merged_and_lose_no_time() {
        let mut shades = Shades::default();
        for n in 0..100_000 {
            let cause = [Cause::Nagle, Cause::Timeout][n as usize % 2];
            shades.push(Shade { start: n * 100, end: n * 100 + 40, cause, lost: 40 });
        }
        assert!(shades.0.len() <= MAX_SAMPLES);
        let nagle = shades.0.iter().filter(|shade| shade.cause == Cause::Nagle);
        assert_eq!(nagle.map(|shade| shade.lost).sum::<u64>(), 50_000 * 40);
    }
}
