//! Letting a FIN ride on data that is still in the interface queue.
//!
//! Output is eager, so a write and then a close make two segments. But a driver seldom runs between
//! the two calls, and to a TUN device each packet is a system call.

use super::Extensions;
use crate::Interface;
use crate::link::Ifnet;
use crate::net::Net;
use crate::trace::SendReason;
use crate::wire::tcp::absorb_fin;
use crate::wire::{IPPROTO_TCP, Outgoing};

pub(crate) fn register(ext: &mut Extensions) {
    ext.merge_fin = Some(merge_oldest);
}

fn merge_oldest(ifnet: &mut Ifnet) {
    ifnet.merge_oldest(take_fin);
}

/// Moves the FIN to `m` from the packet after it, if that says nothing else.
fn take_fin(m: &mut Outgoing, fin: &Outgoing) -> bool {
    // Only TCP's packets have a reason, and one with Don't Fragment is a whole segment.
    let is_pair = fin.reason == Some(SendReason::Fin)
        && fin.data.is_empty()
        && m.reason.is_some()
        && m.dont_fragment
        && (m.ip.proto, fin.ip.proto) == (IPPROTO_TCP, IPPROTO_TCP)
        && (m.ip.src, m.ip.dst) == (fin.ip.src, fin.ip.dst);
    is_pair && absorb_fin(&mut m.transport, m.data.len(), &fin.transport)
}

impl Net {
    /// Looks at an interface's queue just before the device takes a packet from it.
    #[inline]
    pub fn tcp_merge_fin(&mut self, ifp: Interface) {
        if self.sysctl.merge_fin() != 0
            && let Some(ifnet) = self.ifnets.get_mut(ifp).filter(|ifnet| ifnet.queued() > 1)
            && let Some(merge) = self.tcp.ext().merge_fin
        {
            merge(ifnet);
        }
    }
}
