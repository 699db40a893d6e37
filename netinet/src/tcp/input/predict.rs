//! Header prediction: the two segments that make up a one-way transfer, and the one that makes up a
//! conversation. Stevens, section 28.4.

use crate::tcp::Tcp;
use crate::tcp::segment::Seg;
use crate::tcp::stacks::AckNews;
use crate::tcp::var::Tf;
use crate::wire::seq::tstmp_lt;
use crate::wire::tcp::Th;
use crate::{SHORTCUTS, TcpState};

impl Tcp<'_> {
    /// Deals with a segment that is just what was expected, and says whether it was one.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn header_prediction(&mut self, seg: &mut Seg<'_>) -> bool {
        let tp = &*self.tp;
        let th = &seg.th;
        let is_routine = tp.t_state == TcpState::Established
            && th.seq == tp.rcv_nxt
            && th.flags & (Th::SYN | Th::FIN | Th::RST | Th::URG | Th::ACK) == Th::ACK
            && tp.snd_nxt == tp.snd_max
            && (seg.tiwin != 0 && seg.tiwin == tp.snd_wnd)
            && tp.t_segq.is_empty()
            && seg.to.sacks.is_empty()
            && seg.to.ts.is_none_or(|ts| !tstmp_lt(ts.val, tp.ts_recent));
        if !is_routine {
            return false;
        }

        if seg.tlen() == 0 {
            self.predict_ack(seg)
        } else if seg.tlen() > self.so.so_rcv.sbspace() {
            false
        } else if th.ack == tp.snd_una {
            self.predict_data(seg);
            true
        } else {
            SHORTCUTS && self.predict_reply(seg)
        }
    }

    /// We are the sender, and this may acknowledge some of our data.
    #[inline]
    fn predict_ack(&mut self, seg: &mut Seg<'_>) -> bool {
        let tp = &*self.tp;
        let acks_more = seg.th.ack.is_in(tp.snd_una + 1, tp.snd_max + 1);
        if !acks_more || tp.is(Tf::RECOVERY) || tp.t_fb.flight().holes > 0 {
            return false;
        }
        count!(self.stat().tcps_predack);
        self.take_predicted_ack(seg);
        true
    }

    /// Takes an ACK of new data, which brings the same window as the last one.
    #[cfg_attr(target_pointer_width = "64", inline(never))]
    fn take_predicted_ack(&mut self, seg: &mut Seg<'_>) {
        self.record_timestamp(seg);
        let news = self.tcp_stack_sack(seg);
        self.free_acked(seg, &news);
        self.tcp_stack_ack(seg, &news);
        self.tcp_tlp_ack(seg, true);
        self.tp.snd_wl1 = seg.th.seq;
        self.tp.snd_wl2 = seg.th.ack;
    }

    /// We are the receiver, and this is the next data.
    #[inline]
    fn predict_data(&mut self, seg: &Seg<'_>) {
        count!(self.stat().tcps_preddat);
        self.record_timestamp(seg);
        self.tcp_autorcvbuf(seg.tlen());
        self.in_order_input(seg);
        // Left alone for 2 GiB, these two would come to compare as being ahead of us.
        self.tp.snd_wl1 = seg.th.seq;
        self.tp.rcv_up = self.tp.rcv_up.max(self.tp.rcv_nxt);
    }

    /// This is the next data, and it may acknowledge all of ours, as a request or a reply does.
    ///
    /// FreeBSD takes the long way with such a segment, so this does just what the long way would.
    /// It stands aside while the trace is on, which then shows every step.
    #[inline(always)]
    fn predict_reply(&mut self, seg: &mut Seg<'_>) -> bool {
        let tp = &mut *self.tp;
        let th = seg.th;
        // The base stack has state only while something is amiss.
        let is_plain = !tp.is(Tf::RECOVERY | Tf::TLP_SENT)
            && tp.t_rxtshift == 0
            && (!tp.t_fb.is_attached() || tp.t_fb.maps_every_send());
        let has_newer_window = th.seq.gt(tp.snd_wl1);
        if th.ack != tp.snd_max || !is_plain || !has_newer_window || self.net.trace.is_on() {
            return false;
        }
        tp.rcv_wnd = self.so.so_rcv.sbspace().max(tp.rcv_adv.since(tp.rcv_nxt));
        tp.rcv_up = tp.rcv_up.max(tp.rcv_nxt);
        if tp.t_fb.is_attached() {
            self.take_predicted_ack(seg);
        } else {
            // The same, less the stack. Then the compiler knows that it has no more news than this.
            let news = AckNews::in_order(tp, th.ack);
            (tp.snd_wl1, tp.snd_wl2) = (th.seq, th.ack);
            self.record_timestamp(seg);
            self.free_acked(seg, &news);
            self.tcp_tlp_ack(seg, true);
        }
        self.tcp_autorcvbuf_lossy(seg.tlen());
        self.in_order_input(seg);
        true
    }
}
