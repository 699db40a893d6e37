//! A connection's share of the device queue: waiting for room, and Linux's autocorking, TSO
//! autosizing and small queues.
//!
//! Departure: on a full queue FreeBSD takes `ENOBUFS` and cuts the congestion window. For a library
//! a full queue is routine, so the connection is parked until a packet leaves.

use crate::tcp::Tcp;
use crate::tcp::header::Th;
use crate::tcp::seq::Seq;
use crate::{Completion, Limit, Stack};

const AUTOCORK_STOCK: u8 = 1;
const AUTOSIZE_OLD: u32 = 1;
const TSO_MAX: u32 = 65535;
/// The memory of the smallest possible packet, to Linux.
const MIN_TRUESIZE: u32 = 600;

/// Roughly the memory that Linux charges for a packet with `len` bytes of data.
fn truesize(len: u32) -> u32 {
    2300 + len.saturating_sub(1400)
}

#[derive(Default)]
pub(crate) struct DeviceQueue {
    /// An index into `Sysctls::AUTOCORK_NAMES`.
    pub autocork: u8,
    /// `tcp_output` is running because the program wrote.
    is_writing: bool,
    /// The next completion should run `tcp_output`.
    is_throttled: bool,
    /// The memory of this connection's packets that have not left the device.
    charged: u32,
    /// In the old form of autosizing: the burst size that was chosen when the data up to
    /// `goal_until` was written, and the one chosen at the latest write.
    goal: u16,
    next_goal: u16,
    goal_until: Seq,
}

impl DeviceQueue {
    /// Whether a completion is coming that will run `tcp_output`.
    pub fn is_waiting(&self) -> bool {
        self.is_throttled && self.charged > 0
    }

    /// A charged packet never reached the queue, so no completion can be counted on.
    pub fn forget(&mut self) {
        self.charged = 0;
    }
}

impl Tcp<'_> {
    /// Why `len` bytes have to wait for the device, if they do. Only new data ever does.
    #[inline]
    pub(in crate::tcp) fn device_holds(
        &mut self,
        len: u32,
        is_new: bool,
        flags: Th,
    ) -> Option<Limit> {
        if !is_new {
            return None;
        }
        if self.inp.route.is_some_and(|nh| self.net.ifnet(nh.ifp).is_busy()) {
            self.park();
            return Some(Limit::DeviceQueue);
        }
        if self.tp.t_devq.charged == 0 {
            return None;
        }
        let limit = if self.exceeds_small_queue(len) {
            self.stat().tcps_sndparked += 1;
            Limit::DeviceQueue
        } else if !flags.contains(Th::FIN) && self.should_autocork(len) {
            self.stat().tcps_autocork += 1;
            Limit::Cork
        } else {
            return None;
        };
        self.tp.t_devq.is_throttled = true;
        Some(limit)
    }

    pub(in crate::tcp) fn park(&mut self) {
        self.stat().tcps_sndparked += 1;
        self.inp.park = self.inp.route.map(|nh| nh.ifp);
    }

    /// Whether the device is sure to call `tcp_output` again.
    #[inline]
    pub(in crate::tcp) fn waits_for_device(&self) -> bool {
        let queue_will_drain =
            self.inp.park.is_some_and(|ifp| !self.net.ifnet(ifp).if_snd.is_empty());
        queue_will_drain || self.tp.t_devq.is_waiting()
    }

    /// A completion is coming anyway, and a short tail may be longer by then. The stock rule
    /// waits only if what is queued outweighs the tail, so a body never waits for its header.
    fn should_autocork(&self, len: u32) -> bool {
        let (tp, devq) = (&*self.tp, &self.tp.t_devq);
        let size_goal = if self.net.sysctl.tso() != 0 { TSO_MAX / tp.tcp_maxseg() } else { 1 }
            * tp.tcp_maxseg();
        let is_tail = len < size_goal && tp.outstanding() + len == self.so.so_snd.sbavail();
        let outweighs = if devq.autocork == AUTOCORK_STOCK { truesize(len) } else { MIN_TRUESIZE };
        devq.autocork != 0
            && devq.is_writing
            && is_tail
            && tp.outstanding() > 0
            && devq.charged >= outweighs
    }

    /// What we could send in a millisecond at twice the present rate.
    fn bytes_per_ms(&self) -> u32 {
        let per_ms =
            2 * u64::from(self.tp.snd_cwnd) * 1_000_000 / u64::from(self.tp.t_srtt_fine.max(1));
        u32::try_from(per_ms).unwrap_or(u32::MAX)
    }

    /// `limit_output_bytes` was a floor under a millisecond's worth, and became a ceiling over it.
    fn exceeds_small_queue(&self, len: u32) -> bool {
        let sysctl = &self.net.sysctl;
        let limit = match sysctl.tso_autosize() {
            0 => return false,
            AUTOSIZE_OLD => self.bytes_per_ms().max(sysctl.limit_output_bytes()),
            _ => self
                .bytes_per_ms()
                .max(2 * truesize(len.min(self.burst(1))))
                .min(sysctl.limit_output_bytes()),
        };
        self.tp.t_devq.charged > limit
    }

    /// A `divisor`th of a millisecond's worth, and at least two segments.
    fn burst(&self, divisor: u32) -> u32 {
        (self.bytes_per_ms() / divisor).max(2 * self.tp.tcp_maxseg()).min(TSO_MAX)
    }

    /// The most data for one burst from `seq`, where a packet could take `max`.
    #[inline]
    pub(in crate::tcp) fn tso_autosize(&mut self, seq: Seq, max: u32) -> u32 {
        match self.net.sysctl.tso_autosize() {
            0 => max,
            AUTOSIZE_OLD => {
                let (end, devq) = (self.tp.snd_una + self.so.so_snd.sbavail(), &mut self.tp.t_devq);
                if !devq.goal_until.is_in(seq + 1, end + 1) {
                    (devq.goal, devq.goal_until) = (devq.next_goal, end);
                }
                max.min(devq.goal.into())
            }
            _ => max.min(self.burst(1)),
        }
    }

    /// Runs `tcp_output` for a write. The old form of autosizing chose the burst size now.
    #[inline]
    pub(in crate::tcp) fn output_after_write(&mut self) {
        if self.net.sysctl.tso_autosize() == AUTOSIZE_OLD {
            self.tp.t_devq.next_goal = self.burst(2) as u16;
        }
        self.tp.t_devq.is_writing = true;
        self.tcp_output();
        self.tp.t_devq.is_writing = false;
    }

    /// Charges a packet to the connection, if any rule here would look.
    #[inline]
    pub(in crate::tcp) fn charge(&mut self, len: u32) -> Option<Completion> {
        if len == 0 || (self.tp.t_devq.autocork == 0 && self.net.sysctl.tso_autosize() == 0) {
            return None;
        }
        self.tp.t_devq.charged = self.tp.t_devq.charged.saturating_add(truesize(len));
        Some(Completion { socket: self.handle, charge: truesize(len) })
    }
}

impl Stack {
    pub(crate) fn tcp_complete(&mut self, Completion { socket, charge }: Completion) {
        if self.socks.get(socket).is_none() {
            return;
        }
        self.with_tcp(socket.slot, |tcp| {
            tcp.tp.t_devq.charged = tcp.tp.t_devq.charged.saturating_sub(charge);
            if core::mem::take(&mut tcp.tp.t_devq.is_throttled) {
                tcp.tcp_output();
            }
        });
    }
}
