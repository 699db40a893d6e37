//! A cap on buffer autosizing, from the length of the path.
//!
//! Between two ends on one machine the processor is the limit, so a buffer is always full and
//! FreeBSD's rules grow it to the maximum. That gains nothing, and pushes the data out of the cache.

use crate::Sysctls;
use crate::tcp::var::Tcpcb;

impl Tcpcb {
    /// Whether the path could hold more than `hiwat` bytes, at the fastest rate that is expected.
    #[inline]
    pub fn could_fill(&self, hiwat: u32, sysctl: &Sysctls) -> bool {
        // Gigabits a second are bits a nanosecond.
        let bits = u64::from(sysctl.autosize_maxrate()) * u64::from(self.t_rttlow);
        bits == 0 || bits / 8 > hiwat.into()
    }
}
