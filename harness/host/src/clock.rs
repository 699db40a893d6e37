//! The two things that a [`Stack`](bsdnet::Stack) cannot get for itself: time and a secret.

use std::io;

use bsdnet::Instant;

/// The machine's monotonic clock, counted from when this was made.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    origin: std::time::Instant,
}

impl Clock {
    /// A clock that reads zero now.
    pub fn new() -> Self {
        Self { origin: std::time::Instant::now() }
    }

    /// The time, as the stack takes it.
    #[inline]
    pub fn now(&self) -> Instant {
        self.at(std::time::Instant::now())
    }

    #[inline]
    pub(crate) fn at(&self, moment: std::time::Instant) -> Instant {
        Instant::ZERO + moment.saturating_duration_since(self.origin)
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self::new()
    }
}

/// A seed for [`Stack::new`](bsdnet::Stack::new), from the operating system's generator.
///
/// # Errors
/// If the system has no source of randomness.
pub fn random_seed() -> io::Result<u128> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| io::Error::other(format!("cannot get a random seed: {error}")))?;
    Ok(u128::from_ne_bytes(bytes))
}
