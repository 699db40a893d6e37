//! Whether a segment is worth sending, and the window that it advertises: Nagle's rule, and
//! avoiding the silly window syndrome at both ends (RFC 9293, section 3.8.6.2). Stevens, 26.3.

use kern::socket::SoState;
use sys::mbuf::Purpose;

use super::{Plan, Source};
use crate::Limit;
use crate::tcp::Tcp;
use crate::tcp::var::Tf;
use crate::trace::SendReason;
use crate::wire::tcp::{TCP_MAXWIN, Th};

/// The bits of `net.inet.tcp.silly_window`, whose word `both` stands for the two.
const SILLY_SENDER: u32 = 1;
const SILLY_RECEIVER: u32 = 2;

impl Tcp<'_> {
    /// Why `plan` should be sent, or what holds it back. Data that is not worth a segment of its
    /// own still rides on one that is sent for another reason.
    #[inline]
    pub(super) fn whether(&mut self, plan: &mut Plan, idle: bool) -> Result<SendReason, Limit> {
        if let Some(limit) = self.device_holds(plan) {
            plan.withdraw(limit);
        }
        let verdict = match plan.source {
            Source::Again(reason) => Ok(reason),
            Source::Next if plan.len == 0 => Err(plan.limit),
            Source::Next => self.sender_sws(plan, idle),
        };
        let held = match verdict {
            Ok(reason) if self.pace(plan) => return Ok(reason),
            Ok(_) => Limit::Pacing,
            Err(limit) => limit,
        };

        let tp = &*self.tp;
        let flags = plan.flags;
        if flags.contains(Th::SYN) && (tp.is(Tf::ACKNOW) || !tp.is(Tf::NEEDSYN)) {
            Ok(SendReason::Syn)
        } else if flags.contains(Th::FIN) && (!tp.is(Tf::SENTFIN) || tp.snd_nxt == tp.snd_una) {
            Ok(SendReason::Fin)
        } else if tp.is(Tf::ACKNOW) {
            Ok(tp.ack_reason())
        } else if self.should_update_window() {
            Ok(SendReason::WindowUpdate)
        } else if tp.is(Tf::FORCEDATA) && tp.snd_up.gt(tp.snd_nxt) {
            Ok(SendReason::Urgent)
        } else {
            Err(held)
        }
    }

    /// Cuts `plan` down to one burst, and says whether that is due.
    #[inline]
    fn pace(&mut self, plan: &mut Plan) -> bool {
        // What a timer or a stack asks for just once would be forgotten if it had to wait.
        let is_one_off = plan.source != Source::Next && !plan.sendalot;
        if is_one_off || self.allowance.is_some() || self.tp.is(Tf::FORCEDATA) {
            return true;
        }
        let allowed = self.pacer_allows();
        if allowed == 0 {
            plan.withdraw(Limit::Pacing);
        } else if allowed < plan.len {
            plan.len = allowed;
            plan.flags -= Th::FIN;
            plan.sendalot = true;
        }
        allowed > 0
    }

    /// Whether one end's avoidance of silly windows is off. Departure: FreeBSD has no such switch.
    /// It is here to show what the avoidance is for.
    #[inline]
    fn is_silly(&self, end: u32) -> bool {
        self.net.sysctl.silly_window() & end != 0
    }

    /// Whether data is worth a segment of its own.
    #[inline]
    fn sender_sws(&self, plan: &Plan, idle: bool) -> Result<SendReason, Limit> {
        let tp = &*self.tp;
        let is_old = plan.seq.lt(tp.snd_max);
        if is_old && !tp.is(Tf::FORCEDATA) {
            return Ok(SendReason::Retransmit);
        }
        if plan.len >= tp.tcp_maxseg() {
            return Ok(SendReason::FullSegment);
        }
        let tail = match plan.limit {
            Limit::NoData => self.nagle(idle),
            // Almost any full window leaves less than a segment over. That is a silly window only
            // if little is in flight; otherwise the window is simply too small for the path.
            Limit::PeerWindow if tp.outstanding() < tp.tcp_maxseg() => Err(Limit::SillyWindow),
            limit => Err(limit),
        };
        match tail {
            Err(_) if tp.is(Tf::FORCEDATA) => Ok(SendReason::Forced),
            // A peer with a tiny buffer would never have room for a full segment.
            Err(_) if tp.max_sndwnd > 0 && plan.len >= tp.max_sndwnd / 2 => {
                Ok(SendReason::HalfWindow)
            }
            Err(_) if plan.limit == Limit::PeerWindow && self.is_silly(SILLY_SENDER) => {
                Ok(SendReason::SillyWindow)
            }
            tail => tail,
        }
    }

    /// Whether a short segment that empties the buffer may go: one at a time, unless the program
    /// says otherwise (RFC 896).
    #[inline]
    pub(super) fn nagle(&self, idle: bool) -> Result<SendReason, Limit> {
        // A writer that has run out of memory cannot fill the segment up.
        if self.tp.is(Tf::MORETOCOME | Tf::NOPUSH) && !self.so.is(SoState::NOBUFS) {
            Err(Limit::Cork)
        } else if idle {
            Ok(SendReason::Idle)
        } else if self.tp.is(Tf::NODELAY) {
            Ok(SendReason::NoDelay)
        } else {
            Err(Limit::Nagle)
        }
    }

    /// The room in the receive buffer, as far as the window field can say it; and its size.
    #[inline]
    fn recwin(&self) -> (u32, u32) {
        let space = self.so.so_rcv.sbspace().min(TCP_MAXWIN << self.tp.rcv_scale);
        if space <= self.net.pool.plenty() {
            (space, self.so.so_rcv.hiwat())
        } else {
            self.rationed_recwin(space)
        }
    }

    /// The same when the pool may not be able to fill the buffer, which makes that smaller.
    #[cold]
    fn rationed_recwin(&self, space: u32) -> (u32, u32) {
        let sb = &self.so.so_rcv;
        let pool = &self.net.pool;
        // A sender would not use less than a segment. An empty buffer offers one even if it can
        // keep only a part of it, or the connection would stand still.
        let least = self.tp.t_maxseg.max(1 << self.tp.rcv_scale);
        let room = match pool.room(sb.chain()) {
            _ if !pool.can_grow(sb.chain(), Purpose::Receive) => 0,
            room if room >= least => room,
            _ if sb.sbavail() == 0 => least,
            _ => 0,
        };
        if room < space { (room, sb.sbavail() + room) } else { (space, sb.hiwat()) }
    }

    /// Whether the window has opened enough to spend a segment on saying so.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn should_update_window(&self) -> bool {
        let tp = &*self.tp;
        if tp.is(Tf::DELACK) && !self.is_silly(SILLY_RECEIVER) {
            // The ACK that is owed will say it.
            return false;
        }
        let (recwin, hiwat) = self.recwin();
        let oldwin = tp.rcv_adv.since(tp.rcv_nxt);
        let can_use_it = tp.t_state.have_established() && !tp.t_state.have_rcvd_fin();
        // Departure: less than one unit of the scale is news too, if the window was closed.
        let scale = if oldwin == 0 { 0 } else { tp.rcv_scale };
        recwin >> scale > oldwin >> scale
            && can_use_it
            && (self.is_silly(SILLY_RECEIVER) || self.is_update_due(oldwin, recwin, hiwat))
    }

    /// Whether a window that has opened from `oldwin` to `recwin`, of `hiwat`, is worth an update.
    fn is_update_due(&self, oldwin: u32, recwin: u32, hiwat: u32) -> bool {
        let tp = &*self.tp;
        let adv = recwin - oldwin;
        // With a large buffer that has room, the next ACK of data will be soon enough.
        let is_pressing = adv >= hiwat / 4
            || recwin <= hiwat / 8
            || hiwat <= 8 * tp.t_maxseg
            || adv >= TCP_MAXWIN << tp.rcv_scale;
        // A rationed window may never open further than to the segment that the peer waits to send.
        let is_rationed = hiwat < self.so.so_rcv.hiwat();
        let unblocks = is_rationed && oldwin < tp.t_maxseg && recwin >= tp.t_maxseg;
        let is_due = (adv >= 2 * tp.t_maxseg && is_pressing) || 2 * adv >= hiwat || unblocks;
        is_due && !self.first_window_will_do()
    }

    /// The window to advertise, in bytes: zero rather than less than a segment, but with its
    /// right edge never further left than before.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(in crate::tcp) fn receiver_sws(&self) -> u32 {
        let tp = &*self.tp;
        let sb = &self.so.so_rcv;
        let (mut recwin, hiwat) = self.recwin();
        let is_small = recwin < hiwat / 4 && recwin < tp.t_maxseg;
        if (is_small && !self.is_silly(SILLY_RECEIVER)) || tp.is(Tf::NEEDWIN0) {
            recwin = 0;
        }
        recwin = recwin.max(tp.rcv_adv.since(tp.rcv_nxt));
        // A scaled window is a whole number of units, and rounding it down would move the edge
        // back. So it is rounded up. Departure: a peer that sent less than a unit at a time could
        // then push the edge on for ever, so once the buffer is far past full we do round down.
        let unit = 1 << tp.rcv_scale;
        let is_overfull = sb.sbavail() / 2 > sb.hiwat() + TCP_MAXWIN;
        if is_overfull { recwin & !(unit - 1) } else { (recwin + unit - 1) & !(unit - 1) }
    }
}
