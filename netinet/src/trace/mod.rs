//! What TCP did and why, as typed events. FreeBSD's nearest relative is its black-box log.
//!
//! ```
//! use bsdnet::trace::{SendReason, TraceKind};
//! use bsdnet::{Family, Instant, Protocol, Stack, Sysctls};
//!
//! let mut stack = Stack::new(Sysctls::default(), 1);
//! stack.set_trace(true);
//! let so = stack.socket(Family::Inet, Protocol::Tcp)?;
//! stack.connect(Instant::ZERO, so, "127.0.0.1:9".parse()?)?;
//!
//! let mut events = std::iter::from_fn(|| stack.next_trace());
//! assert!(events.any(|event| matches!(event.kind, TraceKind::Sent(_, SendReason::Reset))));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod event;

use alloc::collections::VecDeque;

pub use event::{
    AckDecision, Congestion, DropReason, Segment, SendReason, TcpTimer, Trace, TraceKind,
};

/// Events beyond this many, if nobody takes them, push out the oldest.
const CAPACITY: usize = 65536;

/// Events that the program has not taken yet.
#[derive(Default)]
pub(crate) struct TraceLog {
    pub enabled: bool,
    pub lost: u64,
    events: VecDeque<Trace>,
}

impl TraceLog {
    #[inline]
    pub fn is_on(&self) -> bool {
        cfg!(feature = "trace") && self.enabled
    }

    pub fn push(&mut self, event: Trace) {
        if self.events.len() == CAPACITY {
            self.events.pop_front();
            self.lost += 1;
        }
        self.events.push_back(event);
    }

    pub fn pop(&mut self) -> Option<Trace> {
        self.events.pop_front()
    }
}
