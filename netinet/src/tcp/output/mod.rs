//! Whether to send, and what. FreeBSD: `tcp_output.c`. Stevens, chapter 26.

mod device;
mod length;
mod rules;
mod send;

use sys::time::Instant;

use super::Tcp;
use super::var::Tf;
use crate::trace::{SendReason, TcpTimer, TraceKind};
use crate::wire::seq::Seq;
use crate::wire::tcp::Th;
use crate::{Limit, SHORTCUTS, TcpState};

/// Where a segment's data comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// `snd_nxt`: new data, or the data after a timeout.
    Next,
    /// A retransmission that the stack has chosen.
    Again(SendReason),
}

/// The segment that could be sent next.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    source: Source,
    pub seq: Seq,
    /// Where its data starts in the send buffer.
    pub off: u32,
    pub len: u32,
    pub flags: Th,
    /// What keeps `len` from being larger.
    pub limit: Limit,
    /// Something other than `limit` has cut it short, so another segment may follow.
    pub sendalot: bool,
}

impl Plan {
    /// Takes the data out of it, because `limit` makes that wait. An ACK may still have to go.
    #[inline]
    fn withdraw(&mut self, limit: Limit) {
        self.source = Source::Next;
        self.len = 0;
        self.flags -= Th::FIN;
        self.limit = limit;
        self.sendalot = false;
    }
}

impl Tcp<'_> {
    /// Sends whatever should be sent now. It is always safe to call.
    #[inline(never)]
    pub(super) fn tcp_output(&mut self) {
        if self.has_nothing_to_say() {
            self.note_limit(Limit::NoData);
        } else {
            self.send_all();
        }
    }

    /// [`tcp_output`](Self::tcp_output), with `window` bytes allowed in flight. The congestion
    /// window stays as it is.
    pub(super) fn tcp_output_within(&mut self, window: u32) {
        self.allowance = Some(window);
        self.tcp_output();
        self.allowance = None;
    }

    /// Lets `segments` more be in flight, this once, and says how many new bytes that sent.
    pub(super) fn tcp_output_extra(&mut self, segments: u32) -> u32 {
        let tp = &*self.tp;
        let window = match tp.snd_nxt == tp.snd_max && tp.t_rxtshift == 0 {
            // SACKed bytes have left the network, and are not counted against a window.
            true => tp.outstanding().saturating_sub(tp.t_fb.flight().sacked),
            // After a timeout much less than is outstanding may be in flight.
            false => tp.t_cc.cwnd(),
        };
        let snd_max = tp.snd_max;
        self.tcp_output_within(window + segments * tp.tcp_maxseg());
        self.tp.snd_max.since(snd_max)
    }

    /// The bytes that congestion control allows in flight during this call.
    #[inline]
    pub(super) fn send_window(&self) -> u32 {
        self.allowance.unwrap_or(self.tp.t_cc.cwnd())
    }

    /// Sends segments until something holds the next one back. It is `tcp_output`, for a caller that
    /// knows that there is data.
    #[inline(never)]
    pub(super) fn send_all(&mut self) {
        if self.tp.t_state <= TcpState::Listen {
            return;
        }
        self.tcp_check_route();
        let idle = self.is_idle();
        let limit = loop {
            // How much do the windows allow? Is that worth a segment, or is there another reason?
            let mut plan = self.how_much();
            let reason = match self.whether(&mut plan, idle) {
                Ok(reason) => reason,
                Err(limit) => break limit,
            };
            if !self.send(&mut plan, reason, idle) {
                break Limit::DeviceQueue;
            }
            if !plan.sendalot {
                break plan.limit;
            }
        };
        if idle && limit == Limit::Pacing {
            // The rest of this write goes in later calls, and Nagle's rule must not hold its tail.
            self.tp.t_flags |= Tf::LASTIDLE;
        }
        self.hold(limit);
        self.note_limit(limit);
    }

    /// The usual case after a read, or the last ACK of a write, which the loop need not go into.
    #[inline(always)]
    fn has_nothing_to_say(&self) -> bool {
        SHORTCUTS
            && self.tp.t_state == TcpState::Established
            && self.so.so_snd.sbavail() == 0
            && !self.tp.is(Tf::ACKNOW)
            && !self.should_update_window()
            && !self.has_rested()
    }

    /// Whether a whole timeout has passed since a segment arrived, or since new data was sent.
    #[inline]
    fn has_rested(&self) -> bool {
        let tp = &*self.tp;
        let last_active = tp.t_sndtime.get().unwrap_or(Instant::MAX).min(tp.t_rcvtime);
        self.net.now.as_nanos().saturating_sub(last_active.as_nanos())
            >= u64::from(tp.t_rxtcur.0) * 1_000_000
    }

    /// Whether nothing is in flight, for Nagle's rule. It is judged once for a whole call, so one
    /// write to an idle connection sends its short tail too.
    #[inline]
    fn is_idle(&mut self) -> bool {
        let tp = &*self.tp;
        let idle = tp.is(Tf::LASTIDLE) || tp.snd_max == tp.snd_una;
        if idle && self.has_rested() && tp.t_state.have_established() && self.allowance.is_none() {
            // No ACKs are left to pace a whole window (RFC 5681, section 4.1).
            self.cc_after_idle();
        }
        let more_to_come = self.tp.is(Tf::MORETOCOME);
        self.tp.t_flags.set(Tf::LASTIDLE, idle && more_to_come);
        idle && !more_to_come
    }

    /// Makes sure that something will call `tcp_output` again, if there is anything left to do.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn hold(&mut self, limit: Limit) {
        let timers = &self.tp.t_timers;
        if !timers.is_active(TcpTimer::Rexmt) && !timers.is_active(TcpTimer::Persist) {
            if self.tp.outstanding() > 0 {
                self.tcp_start_rexmt();
            } else if self.has_unsent() && limit != Limit::Pacing {
                // Window updates can be lost, so we shall have to ask. And a device can die.
                self.tp.t_rxtshift = 0;
                self.tcp_setpersist();
            }
        }
    }

    /// Records why no more was sent.
    #[inline(always)]
    fn note_limit(&mut self, limit: Limit) {
        let writer_waits = limit == Limit::NoData && self.so.so_snd.wait;
        let limit = if writer_waits { self.writer_limit() } else { limit };
        self.set_limit(limit);
        self.trace(TraceKind::Held(limit));
    }

    /// With nothing in flight: whether data or a FIN has yet to be sent.
    #[inline]
    fn has_unsent(&self) -> bool {
        let state = self.tp.t_state;
        let owes_fin = matches!(state, TcpState::FinWait1 | TcpState::Closing | TcpState::LastAck);
        owes_fin || (self.so.so_snd.sbavail() > 0 && state.have_established())
    }

    /// What is to blame when all is sent and the writer waits. A larger buffer helps only if the
    /// peer's window would take more.
    pub(super) fn writer_limit(&self) -> Limit {
        if self.tp.snd_wnd > self.tp.outstanding() { Limit::SendBuffer } else { Limit::PeerWindow }
    }

    /// Notes what holds the sender back, and adds up the time under what did before.
    #[inline]
    pub(super) fn set_limit(&mut self, limit: Limit) {
        let tp = &mut *self.tp;
        let now = self.net.now;
        if limit != tp.t_limit {
            tp.t_limited.stop(tp.t_limit, now);
            tp.t_limit = limit;
            tp.t_limited.start(limit, now);
        }
    }
}
