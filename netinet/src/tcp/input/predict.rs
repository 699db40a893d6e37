//! Header prediction: the two segments that make up a one-way transfer. Stevens, section 28.4.

use crate::TcpState;
use crate::tcp::Tcp;
use crate::tcp::header::{Seg, Th};
use crate::tcp::seq::tstmp_lt;
use crate::tcp::var::Tf;

impl Tcp<'_> {
    /// Deals with a segment that is just what was expected, and says whether it was one.
    #[inline]
    pub(super) fn header_prediction(&mut self, seg: &mut Seg<'_>) -> bool {
        let (tp, th) = (&*self.tp, &seg.th);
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
            let acks_more = th.ack.is_in(tp.snd_una + 1, tp.snd_max + 1);
            if !acks_more || tp.is(Tf::RECOVERY) || !tp.scoreboard.is_empty() {
                return false;
            }
            // We are the sender, and this acknowledges some of our data.
            self.stat().tcps_predack += 1;
            self.record_timestamp(seg);
            self.tp.t_dupacks = 0;
            self.free_acked(seg);
            self.tcp_tlp_ack(seg, true);
            (self.tp.snd_wl1, self.tp.snd_wl2) = (seg.th.seq, seg.th.ack);
            seg.needoutput = true;
        } else {
            if th.ack != tp.snd_una || seg.tlen() > self.so.so_rcv.sbspace() {
                return false;
            }
            // We are the receiver, and this is the next data.
            self.stat().tcps_preddat += 1;
            self.record_timestamp(seg);
            self.tcp_autorcvbuf(seg.tlen());
            self.in_order_input(seg);
            // These only have to keep up, or they would fall a wrap behind.
            self.tp.snd_wl1 = seg.th.seq;
            self.tp.rcv_up = self.tp.rcv_up.max(self.tp.rcv_nxt);
        }
        true
    }

    /// Grows the receive buffer by half if 3/8 of it arrived within half a round trip, which keeps
    /// it ahead of a sender in slow start.
    #[inline]
    fn tcp_autorcvbuf(&mut self, tlen: u32) {
        let (tp, sb, sysctl) = (&mut *self.tp, &mut self.so.so_rcv, &self.net.sysctl);
        let elapsed = tp.rfbuf_ts.map_or(0, |start| self.net.ticks.wrapping_sub(start));
        if !(sb.autosize
            && sysctl.recvbuf_auto() != 0
            && tp.t_srtt != 0
            && elapsed > tp.t_srtt / 64)
        {
            tp.rfbuf_cnt = tp.rfbuf_cnt.saturating_add(tlen);
            return;
        }
        let is_the_limit = tp.rfbuf_cnt > sb.hiwat() / 8 * 3 && tp.could_fill(sb.hiwat(), sysctl);
        if is_the_limit && sb.hiwat() < sysctl.recvbuf_max() {
            let size = (sb.hiwat() + sb.hiwat() / 2).min(sysctl.recvbuf_max());
            sb.autosize = sb.sbreserve(size, self.net.sb_limits());
        }
        // The next segment that we send starts the next measurement.
        (tp.rfbuf_ts, tp.rfbuf_cnt) = (None, 0);
    }
}
