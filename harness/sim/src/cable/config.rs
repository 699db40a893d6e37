//! What a link is like.

use std::time::Duration;

use crate::error::Error;
use crate::packet::ETHER_HDR_LEN;

/// A link's properties, each of which holds in both directions.
///
/// The default is a faultless gigabit wire with no delay and an MTU of 1500.
///
/// ```
/// use std::time::Duration;
/// use bsdnet_sim::{LinkConfig, Queue};
///
/// let dsl = LinkConfig::default()
///     .rate(16_000_000)
///     .delay(Duration::from_millis(12))
///     .queue(Queue::DropTail { limit: 64 })
///     .loss(0.001);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct LinkConfig {
    pub(crate) rate: u64,
    pub(crate) overhead: u32,
    pub(crate) delay: Duration,
    pub(crate) jitter: Duration,
    pub(crate) queue: Queue,
    pub(crate) up: bool,
    pub(crate) loss: f64,
    pub(crate) reorder: (f64, Duration),
    pub(crate) duplicate: f64,
    pub(crate) corrupt: f64,
    pub(crate) mtu: u32,
    pub(crate) path_mtu: u32,
    pub(crate) black_hole: bool,
    /// The cost of a turn, and the most frames in one.
    pub(crate) half_duplex: Option<(Duration, u32)>,
    pub(crate) rx_interrupt: Option<Moderation>,
    pub(crate) tx_interrupt: Option<Moderation>,
    pub(crate) ethernet: bool,
    pub(crate) checksum_offload: bool,
}

/// Where packets wait for a busy link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Queue {
    /// In the sender's own interface queue, as when its own device is the bottleneck. The stack
    /// sees it fill up, and nothing is lost.
    Device,
    /// In a router, which drops what does not fit.
    DropTail {
        /// The most packets that wait.
        limit: usize,
    },
    /// In a router that also marks ECN-capable packets when the queue is long.
    Ecn {
        /// The most packets that wait.
        limit: usize,
        /// A packet that finds this many waiting is marked.
        threshold: usize,
    },
    /// In a router with random early detection (Floyd and Jacobson, 1993), which drops packets at
    /// random as the average queue grows. Like the next two, it marks an ECN-capable packet instead.
    Red {
        /// The most packets that wait.
        limit: usize,
        /// Below an average of this many packets it drops none.
        min: usize,
        /// From this average on it drops all.
        max: usize,
        /// The base chance of a drop just below `max`, in percent: the paper's `max_p`.
        percent: u8,
    },
    /// In a router with CoDel (RFC 8289), which drops packets when they have long had to wait.
    CoDel {
        /// The most packets that wait.
        limit: usize,
        /// The wait that it accepts.
        target: Duration,
        /// How long the wait may stay above `target`: about the longest round trip.
        interval: Duration,
    },
    /// In a router with FQ-CoDel (RFC 8290). Flows are hashed to 1024 queues that take turns, each
    /// with a CoDel of its own.
    FqCoDel {
        /// The most packets that wait, in all.
        limit: usize,
        /// As for `CoDel`.
        target: Duration,
        /// As for `CoDel`.
        interval: Duration,
    },
}

const CODEL_TARGET: Duration = Duration::from_millis(5);
const CODEL_INTERVAL: Duration = Duration::from_millis(100);

impl Queue {
    /// RED with `max` at a quarter of `limit`, `min` at a third of that, and a chance of 2%.
    pub fn red(limit: usize) -> Self {
        let max = (limit / 4).max(2);
        Self::Red { limit, min: (max / 3).max(1), max, percent: 2 }
    }

    /// CoDel with the RFC's target of 5 ms and interval of 100 ms.
    ///
    /// ```
    /// use bsdnet_sim::{LinkConfig, Queue};
    ///
    /// let uplink = LinkConfig::default().rate(10_000_000).queue(Queue::codel(1000));
    /// ```
    pub const fn codel(limit: usize) -> Self {
        Self::CoDel { limit, target: CODEL_TARGET, interval: CODEL_INTERVAL }
    }

    /// FQ-CoDel with the same target and interval.
    pub const fn fq_codel(limit: usize) -> Self {
        Self::FqCoDel { limit, target: CODEL_TARGET, interval: CODEL_INTERVAL }
    }

    /// What is wrong with its values, if anything.
    fn fault(self) -> Option<&'static str> {
        match self {
            Self::Red { limit, min, max, .. } if min >= max || max > limit => {
                Some("RED's min must be below its max, and that at most the queue's limit")
            }
            Self::Red { percent: 0 | 101.., .. } => Some("RED's chance must be from 1% to 100%"),
            Self::CoDel { target, interval, .. } | Self::FqCoDel { target, interval, .. }
                if target.is_zero() || target > interval =>
            {
                Some("CoDel's target must be above zero, and at most its interval")
            }
            Self::FqCoDel { limit: 0, .. } => Some("FQ-CoDel needs room for a packet"),
            _ => None,
        }
    }
}

/// How a device puts off an interrupt, so as to report several packets in one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moderation {
    pub(crate) delay: Duration,
    pub(crate) restart: bool,
    pub(crate) packets: usize,
}

impl Moderation {
    /// Interrupt `delay` after the first packet that is not yet reported.
    pub const fn after_first(delay: Duration) -> Self {
        Self { delay, restart: false, packets: usize::MAX }
    }

    /// Interrupt `delay` after the latest packet: each one restarts the timer.
    pub const fn after_last(delay: Duration) -> Self {
        Self { restart: true, ..Self::after_first(delay) }
    }

    /// Also interrupt as soon as there are this many packets to report.
    #[must_use]
    pub const fn or_packets(self, packets: usize) -> Self {
        Self { packets, ..self }
    }
}

impl Default for LinkConfig {
    fn default() -> Self {
        Self {
            rate: 1_000_000_000,
            overhead: 0,
            delay: Duration::ZERO,
            jitter: Duration::ZERO,
            queue: Queue::Device,
            up: true,
            loss: 0.0,
            reorder: (0.0, Duration::ZERO),
            duplicate: 0.0,
            corrupt: 0.0,
            mtu: 1500,
            path_mtu: MAX_MTU,
            black_hole: false,
            half_duplex: None,
            rx_interrupt: None,
            tx_interrupt: None,
            ethernet: false,
            checksum_offload: false,
        }
    }
}

const MAX_MTU: u32 = 65535;

impl LinkConfig {
    /// Bits a second. With `u64::MAX`, sending takes no time.
    pub fn rate(self, bits_per_second: u64) -> Self {
        Self { rate: bits_per_second, ..self }
    }

    /// Bytes of framing that each packet costs on the wire: 38 for IP over Ethernet.
    pub fn overhead(self, bytes: u32) -> Self {
        Self { overhead: bytes, ..self }
    }

    /// The time that a bit takes to cross, one way.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// A further delay, drawn evenly from zero to `most`. Packets keep their order.
    pub fn jitter(self, most: Duration) -> Self {
        Self { jitter: most, ..self }
    }

    /// Where packets wait; by default, [`Queue::Device`].
    pub fn queue(self, queue: Queue) -> Self {
        Self { queue, ..self }
    }

    /// While a link is not up it loses every packet, and the hosts are not told.
    pub fn up(self, up: bool) -> Self {
        Self { up, ..self }
    }

    /// The chance, from 0 to 1, that a packet is lost.
    pub fn loss(self, chance: f64) -> Self {
        Self { loss: chance, ..self }
    }

    /// The chance that a packet is held back for up to `most`, while others overtake it.
    pub fn reorder(self, chance: f64, most: Duration) -> Self {
        Self { reorder: (chance, most), ..self }
    }

    /// The chance that a packet arrives twice.
    pub fn duplicate(self, chance: f64) -> Self {
        Self { duplicate: chance, ..self }
    }

    /// The chance that one bit of an IP packet is flipped.
    pub fn corrupt(self, chance: f64) -> Self {
        Self { corrupt: chance, ..self }
    }

    /// The MTU of the hosts' interfaces, from 68 to 65535.
    pub fn mtu(self, bytes: u32) -> Self {
        Self { mtu: bytes, ..self }
    }

    /// The MTU of a router along the way. It fragments a larger packet if it may, and otherwise
    /// drops it and tells the sender by ICMP.
    pub fn path_mtu(self, bytes: u32) -> Self {
        Self { path_mtu: bytes, ..self }
    }

    /// Whether that router keeps silent about the packets that it drops.
    pub fn black_hole(self, silent: bool) -> Self {
        Self { black_hole: silent, ..self }
    }

    /// Makes the link a shared medium, like Wi-Fi. The ends take turns; each turn costs `turn`
    /// and carries up to `frames` packets, which arrive together.
    pub fn half_duplex(self, turn: Duration, frames: u32) -> Self {
        Self { half_duplex: Some((turn, frames)), ..self }
    }

    /// Has the devices hand over received packets in batches, which the stack can coalesce.
    pub fn rx_interrupt(self, moderation: Moderation) -> Self {
        Self { rx_interrupt: Some(moderation), ..self }
    }

    /// Has the devices report transmit completion by interrupt, after a packet's last bit has
    /// left. Otherwise a packet is complete when its first bit leaves.
    pub fn tx_interrupt(self, moderation: Moderation) -> Self {
        Self { tx_interrupt: Some(moderation), ..self }
    }

    /// Whether the link carries Ethernet frames, with ARP and neighbour discovery, or bare IP.
    /// On Ethernet an IPv6 address is usable only after duplicate address detection: let the
    /// simulation run for two seconds first.
    pub fn ethernet(self, on: bool) -> Self {
        Self { ethernet: on, ..self }
    }

    /// Whether the devices take care of TCP's and UDP's checksums, which makes a run faster.
    pub fn checksum_offload(self, on: bool) -> Self {
        Self { checksum_offload: on, ..self }
    }

    /// What is decided when the interfaces are made, or is common to both directions.
    pub(crate) fn hardware(&self) -> [bool; 4] {
        let (late, shared) = (self.tx_interrupt.is_some(), self.half_duplex.is_some());
        [self.ethernet, self.checksum_offload, late, shared]
    }

    /// The bytes of a full packet, with its Ethernet header if it has one.
    pub(crate) fn frame_len(&self) -> usize {
        self.mtu as usize + if self.ethernet { ETHER_HDR_LEN } else { 0 }
    }

    /// Checks the values, as [`Sim::add_link`](crate::Sim::add_link) does.
    ///
    /// # Errors
    /// Names the first that is out of range.
    #[doc(hidden)]
    pub fn validate(&self) -> Result<(), Error> {
        let chances = [self.loss, self.reorder.0, self.duplicate, self.corrupt];
        let why = if self.rate == 0 {
            "the rate must be at least one bit a second"
        } else if !chances.iter().all(|chance| (0.0..=1.0).contains(chance)) {
            "a chance must be from 0 to 1"
        } else if ![self.mtu, self.path_mtu].iter().all(|mtu| (68..=MAX_MTU).contains(mtu)) {
            "an MTU must be from 68 to 65535"
        } else if matches!(self.half_duplex, Some((_, 0))) {
            "a turn must carry at least one frame"
        } else if let Some(fault) = self.queue.fault() {
            fault
        } else {
            return Ok(());
        };
        Err(Error::Link(why))
    }
}
