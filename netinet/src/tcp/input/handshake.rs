//! The end of an active or a simultaneous open. Stevens, sections 28.6 and 29.3.

use core::ops::ControlFlow::{Break, Continue};

use kern::socket::SoState;
use sys::errno::Errno;

use super::{Exit, Step};
use crate::tcp::Tcp;
use crate::tcp::segment::Seg;
use crate::tcp::stacks::AckNews;
use crate::tcp::var::Tf;
use crate::trace::{AckDecision, DropReason, TcpTimer};
use crate::wire::tcp::{TCP_MAXWIN, Th};
use crate::wire::tcp_options::TCPOLEN_TSTAMP_APPA;
use crate::{Limit, TcpState};

impl Tcp<'_> {
    /// Keeps what both SYNs offered.
    pub(super) fn adopt_syn_options(&mut self, seg: &Seg<'_>) {
        self.tcp_ecn_input_syn_sent(seg);
        self.adopt_scale(seg);
        let tp = &mut *self.tp;
        let allowed = !tp.is(Tf::NOOPT);
        match seg.to.ts.filter(|_| allowed && tp.is(Tf::REQ_TSTMP)) {
            Some(ts) => {
                tp.t_optlen += if tp.is(Tf::RCVD_TSTMP) { 0 } else { TCPOLEN_TSTAMP_APPA };
                tp.t_flags |= Tf::RCVD_TSTMP;
                tp.ts_recent = ts.val;
                tp.ts_recent_age = self.net.now;
            }
            None => tp.t_flags -= Tf::REQ_TSTMP,
        }
        if !(allowed && seg.to.sack_permitted) {
            tp.t_flags -= Tf::SACK_PERMIT;
        }
        tp.snd_wnd = seg.tiwin;
        match seg.to.mss {
            Some(offer) => self.tcp_mss(offer),
            None => self.tcp_mss_update(0),
        }
        if let Some(hooks) = self.fastopen() {
            (hooks.update_cache)(self, seg);
        }
    }

    fn adopt_scale(&mut self, seg: &Seg<'_>) {
        let tp = &mut *self.tp;
        // A SYN-ACK with a scale answers an earlier SYN, from before we left the options out.
        if seg.th.has(Th::ACK) && self.net.sysctl.rexmit_drop_options() != 0 && tp.t_rxtshift >= 3 {
            tp.t_flags.set(Tf::REQ_SCALE, self.net.sysctl.wants_wscale());
        }
        match seg.to.wscale.filter(|_| !tp.is(Tf::NOOPT) && tp.is(Tf::REQ_SCALE)) {
            Some(shift) => (tp.t_flags, tp.snd_scale) = (tp.t_flags | Tf::RCVD_SCALE, shift),
            None => tp.t_flags -= Tf::REQ_SCALE,
        }
    }

    /// A segment in `SYN_SENT`. If it has an ACK, that is known to be of our SYN.
    pub(super) fn syn_sent_input(&mut self, seg: &mut Seg<'_>) -> Step {
        if seg.th.flags.contains(Th::RST | Th::ACK) {
            self.tcp_drop(Some(Errno::ECONNREFUSED));
            return Break(Exit::Done);
        }
        if seg.th.has(Th::RST) || !seg.th.has(Th::SYN) {
            return Break(Exit::Drop(DropReason::BadFlags));
        }

        self.tp.tcp_rcvseqinit(seg.th.seq);
        seg.th.seq += 1;
        seg.th.flags -= Th::SYN;
        if seg.tlen() > self.tp.rcv_wnd {
            count!(self.stat().tcps_rcvpackafterwin);
            seg.data = seg.data.take(self.tp.rcv_wnd);
            seg.th.flags -= Th::FIN;
        }

        if !seg.th.has(Th::ACK) {
            // The SYNs crossed. Ours goes again, now with an ACK.
            self.tp.t_flags |= Tf::ACKNOW | Tf::NEEDSYN;
            self.tcp_timer_stop(TcpTimer::Rexmt);
            self.tcp_state_change(TcpState::SynReceived);
            return Continue(());
        }

        // With data on the SYN-ACK, the reply to that data may carry our ACK.
        if seg.tlen() > 0 && self.delay_ack(seg.tlen()) == AckDecision::Delay {
            self.tcp_timer_activate(TcpTimer::Delack, self.tp.delacktime(&self.net.sysctl));
        } else {
            self.tp.t_flags |= Tf::ACKNOW;
        }
        self.establish(seg);
        self.tp.rcv_adv += self.tp.rcv_wnd.min(TCP_MAXWIN << self.tp.rcv_scale);
        self.syn_is_acked(seg);
        Continue(())
    }

    /// Takes the ACK that ends the handshake. With Fast Open it may be of data as well.
    #[inline(always)]
    pub(super) fn syn_is_acked(&mut self, seg: &mut Seg<'_>) {
        if self.fastopen().is_some() && seg.th.ack != self.tp.snd_una {
            let news = self.tcp_stack_sack(seg);
            // One that starts a recovery may be put aside as a mere duplicate.
            if news.acked > 0 {
                self.free_acked(seg, &news);
            }
            self.tcp_stack_ack(seg, &news);
        } else {
            self.free_acked(seg, &AckNews::default());
        }
    }

    /// Our SYN is acknowledged, and we have the peer's.
    pub(super) fn establish(&mut self, seg: &mut Seg<'_>) {
        debug_assert!(matches!(self.tp.t_state, TcpState::SynSent | TcpState::SynReceived));
        debug_assert!(
            seg.th.ack == self.tp.iss + 1 || self.fastopen().is_some(),
            "only the SYN can have been acknowledged"
        );
        count!(self.stat().tcps_connects);
        if self.so.is(SoState::ISCONNECTING) {
            self.so.soisconnected();
        }
        if self.tp.is(Tf::NEEDSYN) && !self.tp.is(Tf::RCVD_SCALE) {
            // The SYNs crossed, so only the peer's SYN-ACK can say which of ours it has had.
            self.adopt_scale(seg);
        }
        let tp = &mut *self.tp;
        if tp.t_flags.contains(Tf::REQ_SCALE | Tf::RCVD_SCALE) {
            tp.rcv_scale = tp.request_r_scale;
        }
        // The SYN takes a sequence number, but is not data and must not grow the window.
        tp.snd_una += 1;
        tp.snd_wnd = seg.tiwin;
        tp.snd_wl1 = seg.th.seq - 1;
        let state = if tp.is(Tf::NEEDFIN) { TcpState::FinWait1 } else { TcpState::Established };
        tp.t_flags -= Tf::NEEDSYN | Tf::NEEDFIN;
        match self.fastopen() {
            Some(hooks) => (hooks.established)(self, seg),
            None => self.cc_conn_init(),
        }
        self.set_limit(Limit::NoData);
        self.tcp_state_change(state);
        self.tcp_timer_activate(TcpTimer::Keep, self.tp.keepidle(&self.net.sysctl));
        seg.needoutput = true;
    }
}
