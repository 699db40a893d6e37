//! When a client stops, and what it counted until then.

use std::time::Duration;

use hdrhistogram::Histogram;

/// When a client stops: at whichever limit comes first after the warm-up.
#[derive(Clone, Copy, Debug)]
pub struct Until {
    /// Work done in this time is not counted.
    pub warmup: Duration,
    /// The time to measure for.
    pub time: Duration,
    /// Exchanges, connections, reads or writes.
    pub ops: u64,
    /// Payload bytes.
    pub bytes: u64,
}

impl Until {
    /// No limit and no warm-up.
    pub const EVER: Self =
        Self { warmup: Duration::ZERO, time: Duration::MAX, ops: u64::MAX, bytes: u64::MAX };

    /// Stops after `time`.
    pub const fn time(time: Duration) -> Self {
        Self { time, ..Self::EVER }
    }

    /// Stops after `ops` operations.
    pub const fn ops(ops: u64) -> Self {
        Self { ops, ..Self::EVER }
    }

    /// Stops after `bytes` of payload.
    pub const fn bytes(bytes: u64) -> Self {
        Self { bytes, ..Self::EVER }
    }
}

/// What one or more clients got done.
#[derive(Clone, Debug)]
pub struct Tally {
    /// Operations after the warm-up.
    pub ops: u64,
    /// Their payload. For tbench, the file data that they carried.
    pub bytes: u64,
    /// The time that they took.
    pub elapsed: Duration,
    /// Operations and bytes with the warm-up included, to set against the CPU time of a run.
    pub gross: (u64, u64),
    nanos: Histogram<u64>,
}

impl Default for Tally {
    fn default() -> Self {
        let nanos = Histogram::new(2).expect("two digits is a valid precision");
        Self { ops: 0, bytes: 0, elapsed: Duration::ZERO, gross: (0, 0), nanos }
    }
}

impl Tally {
    /// Adds the work of a client that ran at the same time.
    pub fn merge(&mut self, other: &Self) {
        self.ops += other.ops;
        self.bytes += other.bytes;
        self.elapsed = self.elapsed.max(other.elapsed);
        self.gross = (self.gross.0 + other.gross.0, self.gross.1 + other.gross.1);
        self.nanos.add(&other.nanos).expect("the histogram grows as needed");
    }

    /// Payload bytes a second.
    pub fn bytes_per_second(&self) -> f64 {
        self.per_second(self.bytes)
    }

    /// Operations a second.
    pub fn ops_per_second(&self) -> f64 {
        self.per_second(self.ops)
    }

    /// The time within which `quantile` (0 to 1) of the operations ended, to about 1%.
    pub fn latency(&self, quantile: f64) -> Duration {
        Duration::from_nanos(self.nanos.value_at_quantile(quantile))
    }

    fn per_second(&self, count: u64) -> f64 {
        if count == 0 { 0.0 } else { count as f64 / self.elapsed.as_secs_f64() }
    }
}

/// Counts a client's operations and tells it when to stop.
#[derive(Debug)]
pub struct Meter {
    until: Until,
    warm: bool,
    /// When the warm-up began or, once warm, ended.
    start: Duration,
    last: Duration,
    tally: Tally,
}

impl Meter {
    /// Starts counting at `now`.
    pub fn new(until: Until, now: Duration) -> Self {
        Self { until, warm: until.warmup.is_zero(), start: now, last: now, tally: Tally::default() }
    }

    /// Whether to start another operation.
    #[inline]
    pub fn running(&self) -> bool {
        let (tally, until) = (&self.tally, &self.until);
        tally.elapsed < until.time && tally.ops < until.ops && tally.bytes < until.bytes
    }

    /// `size`, or as much of it as the limit on bytes still allows.
    pub fn clamp(&self, size: usize) -> usize {
        (self.until.bytes - self.tally.bytes).min(size as u64) as usize
    }

    /// Counts an operation that began when the last one ended.
    #[inline]
    pub fn record(&mut self, now: Duration, bytes: usize) {
        let tally = &mut self.tally;
        tally.gross = (tally.gross.0 + 1, tally.gross.1 + bytes as u64);
        if self.warm {
            tally.ops += 1;
            tally.bytes += bytes as u64;
            tally.elapsed = now - self.start;
            let nanos = (now - self.last).as_nanos() as u64;
            tally.nanos.record(nanos).expect("the histogram grows as needed");
        } else if now - self.start >= self.until.warmup {
            (self.warm, self.start) = (true, now);
        }
        self.last = now;
    }

    /// Leaves the time up to `now` out of the next operation's latency.
    pub fn resume(&mut self, now: Duration) {
        self.last = now;
    }

    /// Ends the run at `now`.
    pub fn finish(mut self, now: Duration) -> Tally {
        self.tally.elapsed = now - self.start;
        self.tally
    }
}

#[test]
fn the_warm_up_is_not_counted() {
    let ms = Duration::from_millis;
    let mut meter = Meter::new(Until { warmup: ms(20), ..Until::time(ms(100)) }, ms(1000));
    let mut now = ms(1000);
    while meter.running() {
        now += ms(10);
        meter.record(now, 500);
    }
    let tally = meter.finish(now);
    assert_eq!((tally.ops, tally.elapsed, tally.gross), (10, ms(100), (12, 6000)));
    assert_eq!(tally.bytes_per_second(), 50_000.0);
    assert!(tally.latency(0.5).abs_diff(ms(10)) < ms(10) / 100);
}
