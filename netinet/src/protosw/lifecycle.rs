//! Making and freeing sockets, and the epilogue: what is done each time that a protocol has
//! finished working on one. FreeBSD: `soalloc`, `sofree`, and what follows dropping the inpcb's lock.
//!
//! A socket is *parked* while it waits for room in an interface's queue. It is an *orphan* once its
//! program has closed it, for as long as the protocol still has to talk to the peer.

use kern::socket::{SoState, Socket as So};
use sys::errno::Errno;

use super::{Inet, Pcb, Sock};
use crate::in_pcb::{Inpcb, Leaving, Owner};
use crate::{Interface, Socket, TcpState};

/// Whether a protocol has left anything to be done besides wake-ups.
#[inline(always)]
fn is_unsettled(sock: &Sock) -> bool {
    let may_lack_mbufs = sock.so.is(SoState::NOBUFS | SoState::RCVCLOSED);
    sock.inp.changed || sock.inp.park.is_some() || may_lack_mbufs
}

/// Whether [`Inet::sounlock`] has anything to do. After most reads and writes it has not.
#[inline(always)]
pub(super) fn needs_epilogue(sock: &Sock) -> bool {
    !sock.so.so_wakeups.is_empty() || is_unsettled(sock)
}

impl Inet {
    /// Makes a socket, if need be in the place of the oldest that lingers in `TIME_WAIT`.
    pub(super) fn soalloc(
        &mut self,
        owner: Owner,
        so: So,
        inp: Inpcb,
        pcb: Pcb,
    ) -> Result<Socket, Errno> {
        while self.socks.len() >= self.net.sysctl.maxsockets() as usize {
            if !self.evict(Leaving::TimeWait) {
                return Err(Errno::ENOBUFS);
            }
        }
        Ok(self.socks.insert(owner, so, inp, pcb))
    }

    /// The epilogue. A protocol only notes in the socket what should happen, such as a wake-up,
    /// and this makes it happen. It may free the socket.
    #[inline]
    pub(super) fn sounlock(&mut self, slot: u32) {
        if is_unsettled(&self.socks[slot]) {
            self.settle(slot);
        } else {
            self.post_wakeups(slot);
        }
    }

    #[cfg_attr(target_pointer_width = "64", inline)]
    #[cfg_attr(not(target_pointer_width = "64"), inline(never))]
    fn post_wakeups(&mut self, slot: u32) {
        let sock = &self.socks[slot];
        if !sock.so.so_wakeups.is_empty() && sock.owner == Owner::Program {
            self.socks.queue_event(slot);
        }
    }

    /// The epilogue, with the parts that are seldom needed.
    #[inline(never)]
    fn settle(&mut self, slot: u32) {
        self.sowait_mbufs(slot);
        self.post_wakeups(slot);
        let sock = &mut self.socks[slot];
        let park = sock.inp.park.take();
        let changed = core::mem::take(&mut sock.inp.changed);
        if park.is_some() {
            self.socks.set_parked(slot, park);
        }
        if changed {
            self.requeue(slot);
        }
    }

    /// Follows a change of state. A finished connection leaves the hashes, and is freed unless
    /// somebody still has it. One in `TIME_WAIT`, or an orphan, joins the queue that limits those.
    /// An orphan whose reset waits for the device is as good as over, and counts as in `TIME_WAIT`.
    fn requeue(&mut self, slot: u32) {
        let sock = &self.socks[slot];
        let is_orphan = sock.owner == Owner::Nobody;
        if sock.pcb.tcp().is_some_and(|tp| tp.owes_reset()) {
            self.socks.in_pcbremhash(slot);
            if is_orphan {
                self.socks.set_leaving(slot, Some(Leaving::TimeWait));
            }
        } else if sock.inp.dropped {
            self.socks.set_leaving(slot, None);
            self.socks.in_pcbremhash(slot);
            self.socks.set_parked(slot, None);
            if is_orphan {
                self.sofree(slot);
            }
        } else if sock.pcb.tcp().is_some_and(|tp| tp.t_state == TcpState::TimeWait) {
            self.start_leaving(slot, Leaving::TimeWait, self.net.sysctl.maxtcptw());
        } else if is_orphan {
            self.start_leaving(slot, Leaving::Orphan, self.net.sysctl.maxorphans());
        }
    }

    /// Puts a socket on `queue`, and ends the oldest there if that makes more than `limit`.
    fn start_leaving(&mut self, slot: u32, queue: Leaving, limit: u32) {
        if self.socks.set_leaving(slot, Some(queue)) {
            while self.socks.leaving(queue).len() > limit {
                self.evict(queue);
            }
        }
    }

    /// Ends the connection that has been on `queue` longest, and says whether there was one.
    fn evict(&mut self, queue: Leaving) -> bool {
        let Some(slot) = self.socks.leaving(queue).first() else { return false };
        match queue {
            Leaving::TimeWait => count!(self.net.stats.tcp.tcps_tw_overflow),
            Leaving::Orphan => count!(self.net.stats.tcp.tcps_orphandrops),
        }
        (self.so_proto(slot).pr_abort)(self, slot);
        true
    }

    /// Takes a socket from its program, or from its listener. The protocol may keep it a while.
    pub(super) fn sorele(&mut self, slot: u32) {
        self.socks.cancel_event(slot);
        let sock = &mut self.socks[slot];
        sock.owner = Owner::Nobody;
        sock.so.sorflush(&mut self.net.pool);
        sock.so.so_state -= SoState::NOBUFS;
        self.net.wheel.callout_drain(&mut sock.so_callout);
        self.requeue(slot);
    }

    fn sofree(&mut self, slot: u32) {
        debug_assert!(self.socks[slot].owner == Owner::Nobody, "somebody still has it");
        let so = &self.socks[slot].so;
        debug_assert!(so.so_snd.sbavail() == 0 && so.so_rcv.sbavail() == 0, "mbufs would leak");
        debug_assert!(so.sol_comp.is_empty(), "connections would be left with no listener");
        self.socks.remove(slot);
    }

    /// Gives the room in an interface's queue to the sockets that wait for it, in turn.
    pub fn unpark(&mut self, ifp: Interface) {
        self.net.ifnet_mut(ifp).open_turn();
        // A socket that lacks mbufs parks again at once, however much room there is. Counting the
        // turns first keeps that from looping for ever.
        for _ in 0..self.socks.parked(ifp).len() {
            let Some(slot) = self.socks.parked(ifp).first() else { break };
            if self.net.ifnet(ifp).is_busy() {
                break;
            }
            self.socks.set_parked(slot, None);
            (self.so_proto(slot).pr_resume)(self, slot);
        }
        self.net.ifnet_mut(ifp).close_turn();
    }
}
