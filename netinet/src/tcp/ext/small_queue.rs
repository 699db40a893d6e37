//! Counting a connection's packets that have not left the device, as Linux's small queues do.
//!
//! [Autocorking](super::autocork) and [TSO autosizing](super::tso_autosize) hold data back by that
//! count, and a packet's completion then calls `tcp_output`. With neither, nothing is counted.

use super::tso_autosize::Goals;
use crate::linked;
use crate::tcp::Tcp;
use crate::wire::tcp::Th;
use crate::{Completion, Limit};

/// The most data that Linux puts in one burst.
pub(super) const TSO_MAX: u32 = 65535;

/// Roughly the memory that Linux charges for a packet with `len` bytes of data.
pub(super) fn truesize(len: u32) -> u32 {
    2300 + len.saturating_sub(1400)
}

#[derive(Default)]
pub(crate) struct SmallQueue {
    /// An index into `Sysctls::AUTOCORK_NAMES`.
    pub autocork: u8,
    /// `tcp_output` is running because the program wrote.
    pub(super) is_writing: bool,
    /// The next completion should run `tcp_output`.
    is_throttled: bool,
    /// The memory of this connection's packets that have not left the device.
    pub(super) charged: u32,
    pub(super) goals: Goals,
}

impl SmallQueue {
    /// A charged packet never reached the queue, or is long overdue, so no completion can be counted on.
    pub fn forget(&mut self) {
        self.charged = 0;
    }
}

impl Tcp<'_> {
    /// Why `len` new bytes should wait for earlier ones to leave the device, if they should.
    #[inline]
    pub(in crate::tcp) fn small_queue_holds(&mut self, len: u32, flags: Th) -> Option<Limit> {
        if !linked::extensions() || self.tp.t_devq.charged == 0 {
            return None;
        }
        let ext = self.net.tcp.ext();
        let limit = if ext.tso_autosize.is_some_and(|hooks| (hooks.has_its_share)(self, len)) {
            count!(self.stat().tcps_sndparked);
            Limit::DeviceQueue
        } else if !flags.contains(Th::FIN) && ext.autocork.is_some_and(|corks| corks(self, len)) {
            count!(self.stat().tcps_autocork);
            Limit::Cork
        } else {
            return None;
        };
        self.tp.t_devq.is_throttled = true;
        Some(limit)
    }

    /// Runs `tcp_output` for a write, which both extensions treat apart from other output.
    #[inline]
    pub(in crate::tcp) fn output_after_write(&mut self) {
        self.tso_autosize_write();
        self.tp.t_devq.is_writing = true;
        self.send_all();
        self.tp.t_devq.is_writing = false;
    }

    /// Charges a packet to the connection, if either extension is on.
    #[inline]
    pub(in crate::tcp) fn charge(&mut self, len: u32) -> Option<Completion> {
        let is_on = self.tp.t_devq.autocork != 0 || self.net.sysctl.tso_autosize() != 0;
        if len == 0 || !is_on || !linked::extensions() {
            return None;
        }
        self.tp.t_devq.charged = self.tp.t_devq.charged.saturating_add(truesize(len));
        Some(Completion { socket: self.handle, charge: truesize(len) })
    }

    /// A packet with this `charge` has left the device.
    pub(in crate::tcp) fn tcp_complete(&mut self, charge: u32) {
        assert!(linked::extensions(), "only they charge a packet");
        let devq = &mut self.tp.t_devq;
        devq.charged = devq.charged.saturating_sub(charge);
        if core::mem::take(&mut devq.is_throttled) {
            self.tcp_output();
        }
    }
}
