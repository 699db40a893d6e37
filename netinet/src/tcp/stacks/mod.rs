//! The switch of TCP stacks. FreeBSD: `struct tcp_function_block` and `netinet/tcp_stacks/`.
//!
//! A *stack*, in this sense, answers two questions: what has been lost, and what should be sent
//! next. One `tcp_do_segment` and one `tcp_output` serve them all, and ask through the hooks of
//! [`TcpFunctions`]. A hook sends nothing itself: it returns a [`Decision`].
//!
//! While all goes well the answers are plain (nothing, and the next byte), so the base stack is not
//! asked and has no state. That comes from a zone at the first sign of a loss, and goes back
//! afterwards. RACK has state whenever data is in flight. An idle connection has none under either.

mod freebsd;
mod prr;
mod rack;

use alloc::boxed::Box;

pub(crate) use freebsd::{FreeBsd, SackHole};
use rack::PathMemory;
pub(crate) use rack::Rack;

use super::Tcp;
use super::cc::RateSample;
use super::segment::Seg;
use super::var::{Tcpcb, Tf};
use crate::Sysctls;
use crate::compact::MaybeInstant;
use crate::linked;
use crate::net::Net;
use crate::time::Micros;
use crate::trace::{SendReason, TcpTimer};
use crate::wire::seq::{SackBlk, Seq};

/// A stack, with its state for one connection.
pub(crate) trait TcpFunctions: Send + Sync {
    /// Whether it records every segment that is sent. It then measures round trips and delivery
    /// rates itself, and has its own tail-loss probe.
    fn tfb_maps_every_send() -> bool
    where
        Self: Sized,
    {
        false
    }

    /// Takes now the memory that it would otherwise allocate later.
    fn tfb_preallocate(&mut self, _sysctl: &Sysctls) {}

    /// It is given a connection, which may have data in flight or be in recovery.
    fn tfb_init(&mut self, tcp: &mut Tcp<'_>);

    /// An ACK has arrived, and `snd_una` has not moved yet. Adds to `news` what the ACK shows.
    /// Clearing `news.acked` leaves `snd_una` where it is.
    fn tfb_sack(&mut self, tcp: &mut Tcp<'_>, seg: &Seg<'_>, news: &mut AckNews);

    /// `snd_una` has moved, and congestion control has heard the `news`.
    fn tfb_ack(&mut self, tcp: &mut Tcp<'_>, seg: &Seg<'_>, news: &AckNews) -> Decision;

    /// Where the next segment's data should come from.
    fn tfb_next(&mut self, tcp: &mut Tcp<'_>) -> Next;

    /// `range` has been sent, and `snd_max` has not moved yet.
    fn tfb_sent(&mut self, tcp: &mut Tcp<'_>, range: SackBlk, reason: SendReason);

    /// A timer has expired, or something else has happened that is no ACK.
    fn tfb_signal(&mut self, tcp: &mut Tcp<'_>, signal: Signal) -> Decision;

    /// Whether it knows nothing that is worth keeping.
    fn tfb_is_idle(&self, tp: &Tcpcb) -> bool;

    /// It gives the connection up, for good or to another stack, and becomes as new.
    fn tfb_fini(&mut self, net: &mut Net);
}

/// What one ACK has told us.
#[derive(Clone, Copy, Default)]
pub(crate) struct AckNews {
    /// Bytes that it acknowledges in order.
    pub acked: u32,
    /// Bytes that it is the first to SACK.
    pub sacked: u32,
    /// Bytes that it is the first to report in any way.
    pub delivered: u32,
    /// It shows a hole that was not known.
    pub new_loss: bool,
    /// What the stack wants sent for it before `snd_una` moves.
    pub send_first: Decision,

    // The rest comes only from a stack that maps every send.
    /// Bytes that it has shown to be lost.
    pub lost: u32,
    /// The round trip of the latest segment that it reports, if that was sent only once.
    pub rtt: Option<Micros>,
    pub rate: Option<RateSample>,
    /// It reports a segment that was sent after the present round trip began.
    pub ends_round: bool,
    /// What was in flight at the last timeout is not yet all acknowledged.
    pub after_timeout: bool,
}

impl AckNews {
    /// What the number `ack` says by itself. If that is anything, a run of duplicates is over.
    #[inline(always)]
    pub(super) fn in_order(tp: &mut Tcpcb, ack: Seq) -> Self {
        let acked = ack.since(tp.snd_una);
        if acked > 0 {
            tp.t_fb.t_dupacks = 0;
        }
        Self { acked, delivered: acked, ..Self::default() }
    }
}

/// What a stack wants done after a hook.
#[derive(Clone, Copy, Default)]
#[must_use]
pub(crate) enum Decision {
    #[default]
    Nothing,
    /// More may be sent, once the rest of the segment has been dealt with.
    NeedOutput,
    /// A retransmission should not wait even for that.
    SendNow,
    /// The same, with this many bytes allowed in flight, whatever the congestion window is.
    SendWithin(u32),
    /// The same, going back to this byte for the once.
    ResendFrom(Seq, u32),
    /// Limited transmit (RFC 3042): new data, with this many bytes allowed in flight.
    LimitedTransmit(u32),
}

/// Where the next segment's data comes from.
pub(crate) enum Next {
    /// From `snd_nxt`, as far as the windows allow with `in_flight` bytes in the network, and for
    /// at most `max_len` bytes. A stack that counts more as SACKed than is outstanding has less
    /// than nothing in flight.
    InOrder { in_flight: i32, max_len: u32 },
    /// These bytes again. The stack has minded the windows itself, and may have `more` to send.
    Again { range: SackBlk, reason: SendReason, more: bool },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signal {
    /// The retransmission timer has expired, and everything is about to be sent again.
    Timeout,
    /// That timeout has proved to be a mistake.
    SpuriousTimeout,
    /// A timer that the stack has set has expired.
    Timer(TcpTimer),
    /// Everything will be sent again, though nothing was congested: it was too large for the path,
    /// or the peer has taken its window back.
    Discarded,
    /// The window has been cut for a congestion mark.
    Ecn,
    /// A tail-loss probe has shown that the known holes are losses.
    HolesAreLost,
    /// A tail-loss probe has no new data to send, and needs the last segment again.
    ResendTail,
}

/// What a stack knows of the bytes from `snd_una` to `snd_max`, in the form that all of TCP reads.
#[derive(Clone, Copy, Default)]
pub(crate) struct Flight {
    /// Bytes that the peer has, out of order.
    pub sacked: u32,
    /// Bytes that count as lost.
    pub lost: u32,
    /// Bytes of which a second copy is in the network.
    pub resent: u32,
    /// The gaps below the highest byte SACKed.
    pub holes: u32,
    /// One past that byte, while there are holes.
    pub snd_fack: Seq,
}

/// A connection's stack.
#[derive(Default)]
pub(crate) struct FunctionBlock {
    /// Its place in the switch.
    stack: u8,
    maps_every_send: bool,
    /// What RACK has learned of the path, and keeps while it has no other state.
    path: PathMemory,
    /// Segments that limited transmit has sent.
    snd_limited: u8,
    /// Duplicate ACKs in a row.
    t_dupacks: u32,
    flight: Flight,
    /// The base stack's PRR, which carries over from one recovery to the next.
    sackhint: freebsd::SackHint,
    state: Option<Box<dyn TcpFunctions>>,
}

impl FunctionBlock {
    pub fn new(net: &Net, stack: u8) -> Self {
        Self { stack, maps_every_send: net.tcp.modules.stacks.is_eager(stack), ..Self::default() }
    }

    /// For a connection that a listener accepts.
    pub fn inherit(&self) -> Self {
        Self { stack: self.stack, maps_every_send: self.maps_every_send, ..Self::default() }
    }

    pub fn stack(&self) -> u8 {
        self.stack
    }

    /// See [`TcpFunctions::tfb_maps_every_send`].
    #[inline]
    pub fn maps_every_send(&self) -> bool {
        linked::send_maps() && self.maps_every_send
    }

    pub fn reo_wnd_mult(&self) -> u8 {
        self.path.reo_wnd_mult()
    }

    #[inline]
    pub fn flight(&self) -> &Flight {
        const UNKNOWN: Flight =
            Flight { sacked: 0, lost: 0, resent: 0, holes: 0, snd_fack: Seq(0) };
        if linked::sack() { &self.flight } else { &UNKNOWN }
    }

    pub fn dupacks(&self) -> u32 {
        self.t_dupacks
    }

    /// Whether the stack has state, and so is being asked.
    #[inline]
    pub fn is_attached(&self) -> bool {
        self.state.is_some()
    }
}

impl Tcpcb {
    /// RFC 6675's `pipe`: the bytes that are thought to be in the network.
    #[inline]
    pub(super) fn tcp_compute_pipe(&self) -> u32 {
        let flight = self.t_fb.flight();
        (self.outstanding() + flight.resent).saturating_sub(flight.sacked + flight.lost)
    }
}

impl Tcp<'_> {
    /// Runs one of the stack's hooks. Its state leaves the tcpcb meanwhile, so it can borrow both.
    #[inline]
    fn with_stack<R>(&mut self, hook: impl FnOnce(&mut dyn TcpFunctions, &mut Self) -> R) -> R {
        let mut state = self.take_stack();
        let result = hook(&mut *state, self);
        self.put_stack(state);
        result
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(never))]
    fn take_stack(&mut self) -> Box<dyn TcpFunctions> {
        self.tp.t_fb.state.take().unwrap_or_else(|| self.new_stack())
    }

    #[cfg_attr(target_pointer_width = "64", inline(never))]
    fn new_stack(&mut self) -> Box<dyn TcpFunctions> {
        let mut state = self.net.tcp.modules.stacks.zone(self.tp.t_fb.stack).alloc();
        state.tfb_init(self);
        state
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(never))]
    fn put_stack(&mut self, state: Box<dyn TcpFunctions>) {
        debug_assert!(self.tp.t_fb.state.is_none(), "a hook has called another");
        self.tp.t_fb.state = Some(state);
    }

    /// Gives the stack's state back to its zone.
    pub(super) fn tcp_stack_detach(&mut self) {
        let fb = &mut self.tp.t_fb;
        if let Some(mut state) = fb.state.take() {
            state.tfb_fini(self.net);
            fb.flight = Flight::default();
            self.net.tcp.modules.stacks.zone(fb.stack).free(state);
        }
    }

    /// Gives the connection to another stack, at any moment of its life.
    ///
    /// What the old one knew of losses is forgotten. The next SACKs tell the new one, and the
    /// retransmission timer stands behind both.
    pub(super) fn tcp_stack_handoff(&mut self, stack: u8) {
        if stack == self.tp.t_fb.stack {
            return;
        }
        self.tcp_stack_detach();
        self.tcp_timer_stop(TcpTimer::Probe);
        self.tcp_timer_stop(TcpTimer::Reorder);
        self.net.tcp.modules.stacks.prepare(stack, &self.net.sysctl);
        self.tp.t_fb = FunctionBlock::new(self.net, stack);
        self.tp.t_rtttime = MaybeInstant::NONE;
        if self.tp.outstanding() > 0 && self.tp.t_cc.is_attached() {
            self.with_stack(|_, _| {});
        }
    }

    /// Reads an ACK, before anything is done about it.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn tcp_stack_sack(&mut self, seg: &Seg<'_>) -> AckNews {
        let tp = &mut *self.tp;
        let mut news = AckNews::in_order(tp, seg.th.ack);
        let may_be_duplicate = news.acked == 0 && seg.tlen() == 0 && seg.tiwin == tp.snd_wnd;
        let is_amiss = may_be_duplicate || !seg.to.sacks.is_empty() || tp.is(Tf::RECOVERY);
        if is_amiss || tp.t_fb.is_attached() {
            self.with_stack(|stack, tcp| stack.tfb_sack(tcp, seg, &mut news));
            self.carry_out(news.send_first);
        }
        news
    }

    /// Lets the stack act on an ACK that [`tcp_stack_sack`](Self::tcp_stack_sack) has read.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn tcp_stack_ack(&mut self, seg: &mut Seg<'_>, news: &AckNews) {
        if !self.tp.t_fb.is_attached() {
            return;
        }
        let decision = self.with_stack(|stack, tcp| stack.tfb_ack(tcp, seg, news));
        seg.needoutput |= matches!(decision, Decision::NeedOutput);
        self.carry_out(decision);
        if self.tp.t_fb.state.as_ref().is_some_and(|stack| stack.tfb_is_idle(self.tp)) {
            self.tcp_stack_detach();
        }
    }

    #[inline]
    pub(super) fn tcp_stack_next(&mut self) -> Next {
        if self.tp.t_fb.is_attached() {
            return self.with_stack(|stack, tcp| stack.tfb_next(tcp));
        }
        Next::InOrder { in_flight: self.tp.snd_nxt.diff(self.tp.snd_una), max_len: u32::MAX }
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn tcp_stack_sent(&mut self, range: SackBlk, reason: SendReason) {
        // The handshake needs no stack: its timer sends the SYN again. What Fast Open sends before
        // the end of it, a stack takes over later, as it would from another stack.
        let needs_map = self.tp.t_fb.maps_every_send()
            && self.tp.t_cc.is_attached()
            && (self.tp.t_state.have_established() || self.fastopen().is_none());
        if self.tp.t_fb.is_attached() || needs_map {
            self.with_stack(|stack, tcp| stack.tfb_sent(tcp, range, reason));
        }
    }

    pub(super) fn tcp_stack_signal(&mut self, signal: Signal) {
        let decision = self.with_stack(|stack, tcp| stack.tfb_signal(tcp, signal));
        self.carry_out(decision);
    }

    fn carry_out(&mut self, decision: Decision) {
        match decision {
            Decision::Nothing | Decision::NeedOutput => {}
            Decision::SendNow => self.tcp_output(),
            Decision::SendWithin(window) => self.tcp_output_within(window),
            Decision::ResendFrom(seq, window) => {
                let snd_nxt = core::mem::replace(&mut self.tp.snd_nxt, seq);
                self.tcp_output_within(window);
                // If that has found the window closed, everything is to be sent again.
                if !self.tp.t_timers.is_active(TcpTimer::Persist) {
                    self.tp.snd_nxt = self.tp.snd_nxt.max(snd_nxt);
                }
            }
            Decision::LimitedTransmit(window) => {
                let snd_max = self.tp.snd_max;
                self.tcp_output_within(window);
                let sent = self.tp.snd_max.since(snd_max).div_ceil(self.tp.tcp_maxseg());
                let fb = &mut self.tp.t_fb;
                fb.snd_limited = (u32::from(fb.snd_limited) + sent).min(2) as u8;
            }
        }
    }
}
