//! Random values, spread so that the small and the extreme are common.

use std::ops::RangeInclusive;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Dice(fastrand::Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub fn fork(&mut self) -> Self {
        Self(self.0.fork())
    }

    pub fn percent(&mut self, chance: u32) -> bool {
        self.0.u32(..100) < chance
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    pub fn even(&mut self, range: RangeInclusive<u32>) -> u32 {
        self.0.u32(range)
    }

    /// Each order of magnitude is as likely as any other, and so is each end of the range.
    pub fn wide(&mut self, range: RangeInclusive<u32>) -> u32 {
        let (low, high) = range.into_inner();
        let bits = |number: u32| u32::BITS - number.leading_zeros();
        let value = match self.even(bits(low)..=bits(high) + 1) {
            0 => 0,
            bits @ 1..=32 => self.even(1 << (bits - 1)..=u32::MAX >> (32 - bits)),
            _ => high,
        };
        value.clamp(low, high)
    }

    pub fn micros(&mut self, range: RangeInclusive<u32>) -> Duration {
        Duration::from_micros(self.wide(range).into())
    }

    /// Zero half of the time, and otherwise a chance of up to `percent`.
    pub fn mishap(&mut self, percent: u32) -> f64 {
        if self.percent(50) { f64::from(self.even(1..=percent)) / 100.0 } else { 0.0 }
    }

    /// A 32-bit counter that is at most `distance` short of wrapping, or of changing its sign.
    pub fn near_wrap(&mut self, distance: u32) -> u32 {
        self.pick(&[0, 1_u32 << 31]).wrapping_sub(self.wide(0..=distance))
    }
}
