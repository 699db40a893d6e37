//! Checking a segment and finding whom it is for. FreeBSD: `tcp_input` in `tcp_input.c`. Stevens,
//! section 28.2.

use sys::mbuf::Data;
use sys::socket::Protocol;

use crate::TcpState;
use crate::in_pcb::IpOptions;
use crate::ip::Received;
use crate::linked::rare_modules;
use crate::protosw::Inet;
use crate::route::Cast;
use crate::tcp::Tcp;
use crate::tcp::ext::envelope::Screened;
use crate::tcp::segment::Seg;
use crate::tcp::syncache::Expanded;
use crate::trace::{DropReason, TraceKind};
use crate::wire::Endpoints;
use crate::wire::tcp::{HEADER_LEN, TcpHdr, Th};
use crate::wire::tcp_options::TcpOpt;

impl Inet {
    /// Takes a segment from IP. On the loopback interface its data comes `apart` from its header.
    /// One that came inside a datagram has the `udp_port` that it came from, and any other 0.
    pub(in crate::tcp) fn tcp_input(
        &mut self,
        rx: &Received<'_>,
        apart: Option<Data<'_>>,
        udp_port: u16,
    ) {
        let stat = &mut self.net.stats.tcp;
        count!(stat.tcps_rcvtotal);
        let bytes = rx.payload.contiguous();
        let Some(fixed) = bytes.first_chunk() else {
            count!(stat.tcps_rcvshort);
            return;
        };
        let th = TcpHdr::parse(fixed);
        let inc = Endpoints::of_received(&rx.ip, fixed);
        if !rx.verify(rx.payload, &self.net.pool) {
            return self.tcp_dropped(&inc, DropReason::BadChecksum);
        }
        let off = usize::from(fixed[12] >> 4) * 4;
        let Some(options) = bytes.get(HEADER_LEN as usize..off) else {
            count!(stat.tcps_rcvbadoff);
            return;
        };
        // TCP is between two hosts. A reset to or from many could start a storm.
        if rx.cast == Cast::Group || !inc.is_connected() || inc.lport == 0 {
            count!(self.net.stats.ip_of(inc.laddr).ips_badaddr);
            return;
        }

        let to = TcpOpt::tcp_dooptions(options, th.has(Th::SYN));
        let mut seg = Seg::new(th, to, apart.unwrap_or(rx.payload.skip(off as u32)), rx.ip.tos);
        if rare_modules() {
            seg.header = &bytes[..off];
            seg.envelope.udp_port = udp_port;
        }
        if apart.is_some() || !self.tcp_lro_rx(&inc, rx.cast, &seg) {
            self.tcp_findpcb(&inc, rx.cast, &mut seg);
        }
        // By now the last segment of a handshake has made its connection.
        if th.has(Th::ACK) {
            self.tcp_learn_flow(rx, &inc);
        }
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(in crate::tcp) fn tcp_findpcb(&mut self, inc: &Endpoints, cast: Cast, seg: &mut Seg<'_>) {
        let mut options = IpOptions::default();
        while let Some(slot) = self.find_sock(Protocol::Tcp, inc, cast == Cast::Foreign) {
            if !(self.socks()[slot].inp.options.envelope.is_plain() && seg.envelope.is_plain()) {
                match self.tcp_screen(slot, inc, cast, seg) {
                    Screened::Pass => {}
                    Screened::Done => return,
                    Screened::Recycled => continue,
                }
            }
            match self.socks()[slot].pcb.tcp().map(|tp| tp.t_state) {
                None | Some(TcpState::Closed) => {
                    options = self.socks()[slot].inp.options;
                    break;
                }
                Some(TcpState::Listen) => return self.tcp_listen_input(slot, inc, seg),
                Some(TcpState::TimeWait) => {
                    // A new connection may replace this one, and then it is the listener's.
                    let recycled = self.with_tcp(slot, |tcp| tcp.received(seg).tcp_twcheck(seg));
                    if recycled != Some(true) {
                        return;
                    }
                }
                Some(_) => return self.tcp_deliver(slot, seg),
            }
        }

        self.trace_received(inc, seg);
        self.tcp_dropped(inc, DropReason::NoSocket);
        if cast == Cast::Unicast && self.closed_port_answers(inc, seg) {
            self.net.tcp_dropwithreset(inc, options, seg, None);
        }
    }

    /// Whether a segment that is for no connection draws a reset.
    #[inline]
    pub(in crate::tcp) fn closed_port_answers(&self, inc: &Endpoints, seg: &Seg<'_>) -> bool {
        let blackhole = self.net.sysctl.blackhole();
        let is_silent = blackhole > 1 || (blackhole == 1 && seg.th.has(Th::SYN));
        !is_silent || self.net.routes.in_localip(inc.faddr)
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn tcp_deliver(&mut self, slot: u32, seg: &mut Seg<'_>) {
        self.with_tcp(slot, |tcp| tcp.received(seg).tcp_do_segment(seg));
    }

    /// A listener keeps no state itself: the syncache does, until a handshake is complete.
    fn tcp_listen_input(&mut self, listener: u32, inc: &Endpoints, seg: &mut Seg<'_>) {
        let flags = seg.th.flags & (Th::RST | Th::ACK | Th::SYN);
        if flags == Th::ACK {
            let expanded = self.syncache_expand(listener, inc, seg);
            let (why, reset) = match expanded {
                Expanded::Socket(slot) => {
                    debug_assert!(
                        self.socks()[slot]
                            .pcb
                            .tcp()
                            .is_some_and(|tp| tp.t_state == TcpState::SynReceived)
                    );
                    return self.tcp_deliver(slot, seg);
                }
                Expanded::Ignore(why) => (why, false),
                Expanded::Refuse(why) => (why, self.net.sysctl.blackhole() != 3),
            };
            self.trace_received(inc, seg);
            self.tcp_dropped(inc, why);
            if reset {
                self.net.tcp_dropwithreset(inc, self.socks()[listener].inp.options, seg, None);
            }
            return;
        }

        self.trace_received(inc, seg);
        let is_synfin = seg.th.has(Th::FIN) && self.net.sysctl.drop_synfin() != 0;
        if flags.contains(Th::RST) {
            self.syncache_chkrst(inc, seg);
        } else if flags != Th::SYN || is_synfin || inc.local() == inc.peer() {
            self.tcp_dropped(inc, DropReason::BadSyn);
        } else if self.net.tcp_signature_is_unwanted(seg) {
            self.tcp_dropped(inc, DropReason::BadSignature);
        } else {
            debug_assert!(!seg.th.has(Th::RST | Th::ACK));
            self.syncache_add(listener, inc, seg);
        }
    }

    pub(in crate::tcp) fn trace_received(&mut self, inc: &Endpoints, seg: &Seg<'_>) {
        self.net.trace(inc, || TraceKind::Received(seg.th.describe(&seg.to.sacks, seg.tlen(), 0)));
    }

    pub(in crate::tcp) fn tcp_dropped(&mut self, inc: &Endpoints, why: DropReason) {
        count!(*self.net.stats.tcp.counter(why));
        self.net.trace(inc, || TraceKind::Dropped(why));
    }
}

impl Tcp<'_> {
    #[inline]
    fn received(&mut self, seg: &Seg<'_>) -> &mut Self {
        if self.net.trace.is_on() {
            self.record_received(seg);
        }
        self
    }

    #[cold]
    fn record_received(&mut self, seg: &Seg<'_>) {
        let segment = seg.th.describe(&seg.to.sacks, seg.tlen(), self.tp.snd_scale);
        self.record(TraceKind::Received(segment));
    }
}
