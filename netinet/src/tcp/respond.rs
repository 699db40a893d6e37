//! Segments that are sent without `tcp_output`: resets, challenges and keepalive probes. FreeBSD:
//! `tcp_respond` and `tcp_dropwithreset`. Stevens, sections 26.9 and 29.11.

use sys::mbuf::Chain;
use sys::time::Instant;

use super::Tcp;
use super::segment::Seg;
use super::var::Tf;
use crate::in_pcb::IpOptions;
use crate::ip::Reply;
use crate::linked::rare_modules;
use crate::net::Net;
use crate::time::Millis;
use crate::trace::{SendReason, TcpTimer, TraceKind};
use crate::wire::Endpoints;
use crate::wire::IPPROTO_TCP;
use crate::wire::seq::Seq;
use crate::wire::tcp::{TcpHdr, Th};
use crate::wire::tcp_options::{Cookie, TcpOpt, Timestamp};

/// A connection's allowance of challenge ACKs (RFC 5961, section 7).
#[derive(Clone, Copy, Default)]
#[repr(Rust, packed(4))] // Otherwise a quarter of it is padding.
pub(crate) struct ChallengeLimit {
    epoch_end: Instant,
    count: u16,
}

impl ChallengeLimit {
    pub fn tcp_challenge_ack_check(&mut self, net: &mut Net) -> bool {
        // Challenges use up the allowance for resets too. Otherwise an attacker could count the
        // resets that come back, and learn whether a forged segment had hit a connection.
        net.badport_bandlim(Reply::Reset);
        let limit = net.sysctl.ack_war_cnt();
        let window = net.sysctl.ack_war_timewindow();
        if limit == 0 || window == Millis::ZERO {
            return true;
        }
        let epoch_end = self.epoch_end;
        if net.now >= epoch_end {
            *self = Self { epoch_end: net.after(window), count: 0 };
        }
        let allowed = u32::from(self.count) < limit;
        self.count += u16::from(allowed);
        allowed
    }
}

impl Net {
    /// Sends one segment with no data.
    pub(super) fn tcp_respond(
        &mut self,
        inc: &Endpoints,
        ip: IpOptions,
        th: TcpHdr,
        to: &mut TcpOpt,
        cookie: Option<Cookie>,
        reason: SendReason,
    ) {
        let transport = match (cookie.is_some() || ip.envelope.is_signed) && rare_modules() {
            true => to.tcp_addoptions_extended(ip.envelope.is_signed, cookie),
            false => to.tcp_addoptions(),
        };
        let mut m =
            th.packet(ip.header(self, inc, IPPROTO_TCP), inc, transport, Chain::default(), reason);
        m.dont_fragment = self.sysctl.path_mtu_discovery() != 0;
        let stat = &mut self.stats.tcp;
        count!(stat.tcps_sndtotal);
        if th.has(Th::RST | Th::SYN) {
            count!(stat.tcps_sndctrl);
        } else {
            count!(stat.tcps_sndacks);
        }
        // A failure has been counted, and is no different from a loss.
        let _ = self.tcp_ip_output(m, ip.envelope, self.route_from(inc.laddr, inc.faddr));
        // The other kinds are traced by the caller, which has a tcpcb to show with them.
        if matches!(reason, SendReason::Syn | SendReason::Reset) {
            self.trace(inc, || TraceKind::Sent(th.describe(&to.sacks, 0, 0), reason));
        }
    }

    /// Refuses a segment with a reset that its sender will believe (RFC 9293, section 3.10.7.1).
    pub(super) fn tcp_dropwithreset(
        &mut self,
        inc: &Endpoints,
        ip: IpOptions,
        seg: &Seg<'_>,
        ts: Option<Timestamp>,
    ) {
        if seg.th.has(Th::RST) || !self.badport_bandlim(Reply::Reset) {
            return;
        }
        let th = match seg.th.has(Th::ACK) {
            true => TcpHdr { seq: seg.th.ack, flags: Th::RST, ..TcpHdr::default() },
            false => TcpHdr { ack: seg.end(), flags: Th::RST | Th::ACK, ..TcpHdr::default() },
        };
        let mut to = TcpOpt { ts, ..TcpOpt::default() };
        self.tcp_respond(inc, ip.answering(seg.envelope), th, &mut to, None, SendReason::Reset);
    }
}

impl Tcp<'_> {
    pub(super) fn tcp_dropwithreset(&mut self, seg: &Seg<'_>) {
        let ts = self.options(Th::RST).ts.filter(|_| !self.inp.dropped);
        self.net.tcp_dropwithreset(&self.inp.inc, self.inp.options, seg, ts);
    }

    /// Tells the peer that we have given the connection up.
    pub(super) fn tcp_send_reset(&mut self) {
        let seq = self.tp.snd_nxt;
        let ack = self.tp.rcv_nxt;
        let th = TcpHdr { seq, ack, flags: Th::RST | Th::ACK, ..TcpHdr::default() };
        let mut to = TcpOpt { ts: self.options(th.flags).ts, ..TcpOpt::default() };
        self.net.tcp_respond(&self.inp.inc, self.inp.options, th, &mut to, None, SendReason::Reset);
    }

    /// Sends a bare ACK numbered `seq`.
    pub(super) fn tcp_respond_ack(&mut self, seq: Seq, reason: SendReason) {
        self.tcp_respond_window(seq, self.receiver_sws(), reason);
    }

    /// The same, with `window` rounded up to what the header can say.
    pub(super) fn tcp_respond_window(&mut self, seq: Seq, window: u32, reason: SendReason) {
        if self.lacks_room() {
            // An ordinary ACK says as much, and that timer knows how to wait for the device.
            return self.tcp_timer_activate(TcpTimer::Delack, Millis(1));
        }
        let tp = &mut *self.tp;
        // In a simultaneous open the peer applies our scale before we do.
        let is_scaled = tp.t_flags.contains(Tf::REQ_SCALE | Tf::RCVD_SCALE);
        let scale = if is_scaled { tp.request_r_scale } else { 0 };
        let window = window.next_multiple_of(1 << scale);
        let th =
            TcpHdr { seq, ack: tp.rcv_nxt, flags: Th::ACK, win: (window >> scale) as u16, urp: 0 };
        tp.last_ack_sent = tp.rcv_nxt;
        tp.rcv_adv = tp.rcv_adv.max(tp.rcv_nxt + window);
        let mut to = TcpOpt { ts: self.options(th.flags).ts, ..TcpOpt::default() };
        self.net.tcp_respond(&self.inp.inc, self.inp.options, th, &mut to, None, reason);
        self.trace(TraceKind::Sent(th.describe(&to.sacks, 0, scale), reason));
    }

    pub(super) fn tcp_send_challenge_ack(&mut self) {
        if self.tp.t_challenge.tcp_challenge_ack_check(self.net) {
            self.tcp_respond_ack(self.tp.snd_nxt, SendReason::ChallengeAck);
        }
    }

    /// A segment just left of the peer's window obliges it to answer.
    pub(super) fn tcp_send_keepalive(&mut self) {
        if self.tp.is(Tf::ACKNOW) && !self.lacks_room() {
            // An ACK has waited for the device, and goes first. If it is the one that ends the
            // handshake, a probe would draw a reset.
            return self.tcp_output();
        }
        count!(self.stat().tcps_keepprobe);
        self.tp.t_probes = self.tp.t_probes.saturating_add(1);
        self.tcp_respond_ack(self.tp.snd_una - 1, SendReason::Keepalive);
    }
}
