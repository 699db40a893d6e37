//! TCP, written once for IPv4 and IPv6.
//!
//! To follow a byte, start at [`Tcp::tcp_output`] and [`Tcp::tcp_do_segment`]. Those two serve
//! every connection, and leave two questions open. What has been lost, and what should be sent
//! next, is for one of the [`stacks`] to say. How much may be in flight is for one of the
//! algorithms in [`cc`]. What a stack can be built without is in [`ext`].

pub(crate) mod cc;
mod ctlinput;
mod ctloutput;
pub(crate) mod ext;
mod globals;
mod input;
mod mss;
mod output;
mod reass;
mod respond;
mod rtt;
mod sack;
mod segment;
mod snapshot;
pub(crate) mod stacks;
mod subr;
mod syncache;
mod syncookie;
mod timer;
mod timewait;
mod usrreq;
mod var;

pub(crate) use ext::lro::Lro;
pub(crate) use globals::{TcpGlobals, TcpModules};
pub(crate) use input::Flows;
use kern::socket::Socket as So;
pub(crate) use syncache::Syncache;
pub(crate) use usrreq::TCP_PROTOSW;
pub(crate) use var::Tcpcb;

use crate::Socket;
use crate::in_pcb::Inpcb;
use crate::net::Net;
use crate::protosw::{Inet, Pcb};
use crate::trace::TraceKind;

/// One connection and the network around it, borrowed for one packet, timer or call.
///
/// Having one is what holding the inpcb's lock is in FreeBSD.
pub(crate) struct Tcp<'a> {
    handle: Socket,
    so: &'a mut So,
    inp: &'a mut Inpcb,
    tp: &'a mut Tcpcb,
    net: &'a mut Net,
    /// What may be in flight during one call of `tcp_output`, where loss recovery has a reason to
    /// allow other than the congestion window.
    allowance: Option<u32>,
}

impl Inet {
    /// [`with_sock`](Self::with_sock), for a socket of TCP's. For any other it gives `None`.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    #[cfg_attr(not(target_pointer_width = "64"), inline)]
    fn with_tcp<R>(&mut self, slot: u32, work: impl FnOnce(&mut Tcp<'_>) -> R) -> Option<R> {
        self.with_sock(slot, |sock, net| {
            let Pcb::Tcp(tp) = &mut sock.pcb else { return None };
            let handle = sock.handle;
            let so = &mut sock.so;
            let inp = &mut sock.inp;
            Some(work(&mut Tcp { handle, so, inp, tp, net, allowance: None }))
        })
    }
}

impl Tcp<'_> {
    #[inline]
    fn stat(&mut self) -> &mut crate::TcpStat {
        &mut self.net.stats.tcp
    }

    #[inline(always)]
    fn trace(&mut self, kind: TraceKind) {
        if self.net.trace.is_on() {
            self.record(kind);
        }
    }

    #[cold]
    fn record(&mut self, kind: TraceKind) {
        let info = self.tp.tcp_fill_info(self.so, self.net);
        self.net.record(&self.inp.inc, kind, Some(info));
    }
}
