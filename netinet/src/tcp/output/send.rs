//! Building a segment, and recording that it has gone. Stevens, sections 26.5 and 26.7.

use kern::socket::SoState;
use sys::errno::Errno;
use sys::mbuf::Chain;

use super::{Plan, Source};
use crate::tcp::Tcp;
use crate::tcp::var::Tf;
use crate::trace::{SendReason, TcpTimer, TraceKind};
use crate::wire::seq::{SackBlk, Seq};
use crate::wire::tcp::{HEADER_LEN, TCP_MAXWIN, TcpHdr, Th};
use crate::wire::tcp_options::{TcpOpt, Timestamp, find_cookie};
use crate::wire::{IP_MAXPACKET, IPPROTO_TCP, Transport, header_len, is_v6};
use crate::{Interface, Limit, SHORTCUTS};

impl Tcp<'_> {
    /// Sends `plan`, or as much of it as one packet takes. It fails only for lack of queue space
    /// or of mbufs, and then the connection is parked until a packet leaves.
    #[inline(always)]
    pub(super) fn send(&mut self, plan: &mut Plan, reason: SendReason, idle: bool) -> bool {
        if !SHORTCUTS {
            return self.send_any(plan, reason, idle);
        }
        // Both ways run the same code. But where the compiler knows the flags and the options, it
        // leaves out what they rule out, and knows where each byte of the header goes.
        let tp = &*self.tp;
        let is_usual = plan.flags == Th::ACK
            && plan.source == Source::Next
            && tp.t_flags & (Tf::RCVD_TSTMP | Tf::NOOPT) == Tf::RCVD_TSTMP
            && tp.sackblks.is_empty()
            && !self.is_extended(Th::ACK);
        if is_usual {
            let transport =
                TcpOpt { ts: Some(self.timestamp()), ..TcpOpt::default() }.tcp_addoptions();
            return self.send_with(plan, transport, &[], reason, idle);
        }
        core::hint::cold_path();
        // Lending the original would make the usual path keep it in memory too.
        let mut copy = *plan;
        let is_sent = self.send_any(&mut copy, reason, idle);
        *plan = copy;
        is_sent
    }

    /// [`send`](Self::send), with whatever flags and options.
    #[cfg_attr(target_pointer_width = "64", inline(never))]
    fn send_any(&mut self, plan: &mut Plan, mut reason: SendReason, idle: bool) -> bool {
        let mut to = self.options(plan.flags);
        let transport = match self.is_extended(plan.flags) {
            true => self.extended_options(&mut to, plan, &mut reason),
            false => to.tcp_addoptions(),
        };
        self.send_with(plan, transport, &to.sacks, reason, idle)
    }

    /// `transport` is a blank header with its options, among which are `sacks`.
    #[inline(always)]
    fn send_with(
        &mut self,
        plan: &mut Plan,
        transport: Transport,
        sacks: &[SackBlk],
        reason: SendReason,
        idle: bool,
    ) -> bool {
        debug_assert!(transport.len() as u32 - HEADER_LEN < self.tp.t_maxseg, "no room for data");
        let segsz = self.tp.t_maxseg - (transport.len() as u32 - HEADER_LEN);
        if plan.len > segsz {
            self.fit(plan, segsz, idle);
        }
        let Some(data) = self.copy_data(plan) else {
            self.park();
            return false;
        };

        debug_assert_eq!(data.len(), plan.len, "the plan goes beyond the send buffer");
        debug_assert!(
            !plan.flags.contains(Th::SYN) || plan.len == 0 || self.tp.is(Tf::FASTOPEN),
            "a SYN carries data only by Fast Open"
        );

        let mut ip = self.inp.options.header(self.net, &self.inp.inc, IPPROTO_TCP);
        let recwin = self.receiver_sws();
        let mut th = self.header(plan, recwin);
        ip.tos |= self.tcp_ecn_output(&mut th.flags, plan.len > 0 && plan.seq == self.tp.snd_max);

        let mut m = th.packet(ip, &self.inp.inc, transport, data, reason);
        m.tso_segsz = (plan.len > segsz).then_some(segsz as u16);
        debug_assert!(m.tso_segsz.is_none() || !th.has(Th::SYN | Th::URG), "these cannot be cut");
        m.dont_fragment = self.does_pmtud();
        m.completion = self.charge(plan.len);
        if let Err(error) = self.net.tcp_ip_output(m, self.inp.options.envelope, self.inp.route) {
            // It is as good as lost, and the timers will deal with that.
            if error != Errno::ENOBUFS {
                self.tp.t_softerror = Some(error);
            }
            self.tp.t_devq.forget();
        }

        // The peer had to see the window close. If memory has come free since, an update follows.
        plan.sendalot |= self.tp.is(Tf::NEEDWIN0);
        self.count_sent(plan, reason);
        self.advance_send_sequence(plan, &th, reason);
        self.note_acknowledged(&th, recwin);
        if self.net.trace.is_on() {
            self.record(TraceKind::Sent(th.describe(sacks, plan.len, self.tp.rcv_scale), reason));
        }
        true
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(in crate::tcp) fn options(&mut self, flags: Th) -> TcpOpt {
        let mut to = TcpOpt::default();
        let is_syn = flags.contains(Th::SYN);
        if self.tp.is(Tf::NOOPT) {
            return to;
        }
        let tp = &*self.tp;
        if tp.is(Tf::RCVD_TSTMP) || (is_syn && tp.is(Tf::REQ_TSTMP)) {
            to.ts = Some(self.timestamp());
        }
        if is_syn {
            to.mss = Some(self.net.tcp_mssopt(&self.inp.inc, self.inp.options));
            to.wscale = tp.is(Tf::REQ_SCALE).then_some(tp.request_r_scale);
            to.sack_permitted = tp.is(Tf::SACK_PERMIT);
        } else if !tp.sackblks.is_empty() {
            to.sacks = tp.sackblks.blocks(&tp.t_segq);
        }
        to
    }

    #[inline(always)]
    fn timestamp(&self) -> Timestamp {
        Timestamp { val: self.net.ticks.0.wrapping_add(self.tp.ts_offset), ecr: self.tp.ts_recent }
    }

    /// The header for a segment that may have a signature or a Fast Open cookie.
    #[cold]
    fn extended_options(
        &self,
        to: &mut TcpOpt,
        plan: &mut Plan,
        reason: &mut SendReason,
    ) -> Transport {
        let is_syn = plan.flags.contains(Th::SYN);
        let cookie = self.fastopen().filter(|_| is_syn).and_then(|hooks| (hooks.cookie)(self));
        let transport = to.tcp_addoptions_extended(self.inp.options.envelope.is_signed, cookie);
        if is_syn {
            *reason = SendReason::Syn;
            // Beside a signature the cookie may not fit, and without it the data would be dropped.
            if find_cookie(&transport).is_none() {
                plan.len = 0;
            }
        }
        transport
    }

    /// Cuts more than one segment's worth down to what one packet takes.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn fit(&mut self, plan: &mut Plan, segsz: u32, idle: bool) {
        let mut len = plan.len.min(self.tso_limit(plan, segsz));
        if len > segsz {
            // A device that does TSO takes the short end of the data along with the rest, as in
            // FreeBSD. Our stand-in for one sends just what separate segments would have.
            let has_tso = self.inp.route.is_some_and(|nh| self.net.ifnet(nh.ifp).config().tso);
            let is_end = len == plan.len && plan.limit == Limit::NoData;
            if !(is_end && (has_tso || plan.flags.contains(Th::FIN) || self.nagle(idle).is_ok())) {
                // Each needs a full segment's data to be worth sending, even if SACK blocks then
                // leave room for less.
                let worthwhile = plan.len.saturating_sub(self.tp.tcp_maxseg()) + segsz;
                len = len.min(worthwhile);
                len -= len % segsz;
            }
            if !has_tso {
                self.tcp_sndbuf_autoscale_burst(self.unsent(), len, segsz);
            }
        }
        if len < plan.len {
            (plan.len, plan.sendalot) = (len, plan.source == Source::Next || plan.sendalot);
            plan.flags -= Th::FIN;
        }
    }

    /// The most data for one packet. All segments of a burst get the same header, so what must
    /// differ between them, or be said only once, rules a burst out.
    #[inline]
    fn tso_limit(&mut self, plan: &Plan, segsz: u32) -> u32 {
        let tp = &*self.tp;
        // A stack that asks for one segment again gets one, even if options leave less room in it.
        let is_run = plan.source == Source::Next || plan.len > tp.tcp_maxseg();
        let is_plain = is_run && tp.snd_up.leq(plan.seq) && !tp.sackblks.has_duplicate();
        // Without Don't Fragment each segment needs an IP identifier of its own.
        let can_cut =
            self.does_pmtud() || self.inp.route.is_some_and(|nh| nh.ifp == Interface::LOOPBACK);
        if self.net.sysctl.tso() == 0 || !is_plain || !can_cut || self.is_extended(plan.flags) {
            return segsz;
        }
        let headers = header_len(self.inp.inc.faddr) + HEADER_LEN + (tp.t_maxseg - segsz);
        self.tso_autosize(plan.seq, self.tsomax().saturating_sub(headers)).max(segsz)
    }

    /// The longest packet that may be left to the device, or to our stand-in for one, to cut.
    fn tsomax(&self) -> u32 {
        let device = self.inp.route.map(|nh| self.net.ifnet(nh.ifp).config());
        let ours = if is_v6(self.inp.inc.faddr) { IP_MAXPACKET } else { self.net.sysctl.tso_max() };
        device.filter(|device| device.tso).map_or(IP_MAXPACKET, |device| device.tso_max.min(ours))
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn copy_data(&mut self, plan: &Plan) -> Option<Chain> {
        if (self.lacks_room() || (plan.len > 0 && self.hogs_mbufs())) && !self.gives_up_on_device()
        {
            return None;
        }
        match plan.len {
            0 => Some(Chain::default()),
            len => self.so.so_snd.sbcopy(&mut self.net.pool, plan.off, len),
        }
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn header(&self, plan: &Plan, recwin: u32) -> TcpHdr {
        let tp = &*self.tp;
        let mut flags = plan.flags;
        let seq = if plan.len > 0 || flags.contains(Th::SYN) || plan.source != Source::Next {
            plan.seq
        } else if flags.contains(Th::FIN) {
            tp.snd_una + self.so.so_snd.sbavail()
        } else {
            self.empty_segment_seq()
        };
        let is_last = plan.len > 0 && plan.off + plan.len == self.so.so_snd.sbavail();
        if is_last && !flags.contains(Th::SYN) {
            flags |= Th::PUSH;
        }
        let urp = u16::try_from(tp.snd_up.since(seq)).unwrap_or(0);
        flags.set(Th::URG, urp != 0 && !flags.contains(Th::SYN));
        let win = match flags.contains(Th::SYN) {
            true => self.so.so_rcv.sbspace().min(TCP_MAXWIN),
            false => recwin >> tp.rcv_scale,
        };
        TcpHdr {
            seq,
            ack: tp.rcv_nxt,
            flags,
            win: win as u16,
            urp: if flags.contains(Th::URG) { urp } else { 0 },
        }
    }

    /// The number for a segment that takes none. It must be in the peer's window, which `snd_nxt`
    /// is not while we retransmit, and `snd_max` is not after a window probe.
    #[inline]
    fn empty_segment_seq(&self) -> Seq {
        let tp = &*self.tp;
        if tp.t_timers.is_active(TcpTimer::Persist) {
            tp.snd_nxt
        } else if self.so.so_snd.sbavail() > tp.snd_wnd {
            // Urgent data, or a window that shrank, can also leave `snd_max` beyond the edge.
            tp.snd_max.min(tp.snd_una + tp.snd_wnd)
        } else {
            tp.snd_max
        }
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn count_sent(&mut self, plan: &Plan, reason: SendReason) {
        let stat = &mut self.net.stats.tcp;
        let tp = &mut *self.tp;
        let len = u64::from(plan.len);
        count!(stat.tcps_sndtotal);
        count!(stat.tcps_sack_send_blocks, !tp.sackblks.is_empty());
        match reason {
            SendReason::Syn | SendReason::Fin if len == 0 => count!(stat.tcps_sndctrl),
            SendReason::WindowUpdate if len == 0 => count!(stat.tcps_sndwinup),
            SendReason::Urgent if len == 0 => count!(stat.tcps_sndurg),
            _ if len == 0 => count!(stat.tcps_sndacks),
            _ if len == 1 && tp.is(Tf::FORCEDATA) => count!(stat.tcps_sndprobe),
            _ if plan.seq.lt(tp.snd_max) => {
                tp.t_sndrexmitpack = tp.t_sndrexmitpack.wrapping_add(1);
                count!(stat.tcps_sndrexmitpack);
                count!(stat.tcps_sndrexmitbyte, len);
                count!(stat.tcps_sack_rexmits, reason == SendReason::SackHole);
            }
            _ => {
                count!(stat.tcps_sndpack);
                count!(stat.tcps_sndbyte, len);
            }
        }
    }

    /// Moves past what was sent, times it, and makes sure that it will be sent again if need be.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn advance_send_sequence(&mut self, plan: &Plan, th: &TcpHdr, reason: SendReason) {
        let end = th.seq + plan.len + u32::from(th.has(Th::SYN | Th::FIN));
        if end == th.seq {
            return;
        }
        let is_new = end.gt(self.tp.snd_max);
        self.pacer_charge(plan.len);
        self.cc_data_sent(plan.len, !is_new);
        self.tcp_stack_sent(SackBlk::new(th.seq, plan.len), reason);

        let tp = &mut *self.tp;
        let now = self.net.now;
        if th.has(Th::FIN) {
            tp.t_flags |= Tf::SENTFIN;
        }
        if plan.len > 0 {
            tp.t_flags.set(Tf::PLPMTU_MAXSEGSNT, plan.len >= tp.tcp_maxseg());
        }
        if tp.is(Tf::FORCEDATA) && tp.t_timers.is_active(TcpTimer::Persist) {
            // A probe will most likely be refused, so `snd_nxt` stays to send its byte again.
            tp.snd_max = tp.snd_max.max(end);
            return;
        }

        if plan.source == Source::Next {
            tp.snd_nxt = end;
        }
        if is_new {
            if tp.snd_una == tp.snd_max {
                tp.t_acktime.set(now);
            }
            // RACK times data itself, but the handshake is in no send map.
            if tp.t_rtttime.get().is_none() && (!tp.t_fb.maps_every_send() || th.has(Th::SYN)) {
                tp.t_rtttime.set(now);
                tp.t_rtseq = tp.snd_max;
                tp.t_cc.start_rate_sample(plan.limit == Limit::NoData && !plan.sendalot);
            }
            tp.snd_max = end;
            tp.t_sndtime.set(now);
        }
        if !tp.t_timers.is_active(TcpTimer::Rexmt) {
            self.tcp_stop_persist();
            self.tcp_start_rexmt();
        }
        if is_new {
            self.tcp_tlp_schedule();
        }
    }

    /// Every segment is an ACK, and a window update.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn note_acknowledged(&mut self, th: &TcpHdr, recwin: u32) {
        // A SYN offers all the room there is, however little the data of a Fast Open has left.
        let recwin = if th.has(Th::SYN) { recwin.max(th.win.into()) } else { recwin };
        let tp = &mut *self.tp;
        tp.rcv_adv = tp.rcv_adv.max(tp.rcv_nxt + recwin);
        tp.last_ack_sent = tp.rcv_nxt;
        tp.t_delacked = 0;
        tp.t_flags -= Tf::ACKNOW | Tf::DELACK | Tf::DELACK_EXPIRED | Tf::NEEDWIN0;
        if recwin < tp.t_maxseg || self.so.is(SoState::RCVCLOSED) {
            tp.t_flags.set(Tf::RXWIN0SENT, th.win == 0);
            tp.t_sndzerowin = tp.t_sndzerowin.wrapping_add((th.win == 0).into());
            // A peer does not use a rationed window that is less than a segment.
            self.so.sorcvclosed(th.win == 0 || recwin < tp.t_maxseg.min(self.so.so_rcv.sbspace()));
        }
        tp.sackblks.tcp_clean_dsack_blocks();
        tp.rfbuf_ts.set_if_none(self.net.ticks);
        self.tcp_timer_stop(TcpTimer::Delack);
    }
}
