//! What the socket layer asks of TCP. FreeBSD: `tcp_usrreq.c`. Stevens, chapter 30.

use kern::protosw::{Protosw, SbWhich};
use kern::socket::{SoOptions, SoState, Socket as So};
use sys::errno::Errno;
use sys::mbuf::Pool;
use sys::socket::{MsgFlags, Shutdown};

use super::Tcp;
use super::var::Tf;
use crate::trace::{TcpTimer, TraceKind};
use crate::{Limit, TcpState};

impl Tcp<'_> {
    pub(crate) fn tcp_usr_listen(&mut self) {
        if self.tp.t_state == TcpState::Closed {
            self.tcp_state_change(TcpState::Listen);
        }
    }

    /// Sends a SYN. The socket has all its endpoints.
    pub(crate) fn tcp_connect(&mut self) {
        self.stat().tcps_connattempt += 1;
        self.so.soisconnecting();
        let (tp, net) = (&mut *self.tp, &mut *self.net);
        tp.tcp_sendseqinit(net.tcp_new_isn(&self.inp.inc));
        tp.ts_offset = net.tcp_new_ts_offset(&self.inp.inc);
        tp.request_r_scale = net.sysctl.request_r_scale();
        (tp.t_rcvtime, tp.t_limit_since) = (net.now, net.now);
        self.tcp_state_change(TcpState::SynSent);
        self.tcp_timer_activate(TcpTimer::Keep, self.tp.keepinit(&self.net.sysctl));
        self.tcp_output();
    }

    pub(crate) fn tcp_usr_shutdown(&mut self, how: Shutdown) {
        if how != Shutdown::Read {
            self.tcp_usrclosed();
        } else if self.tp.t_state == TcpState::FinWait2 {
            self.tcp_start_finwait2();
        }
        self.tcp_output();
    }

    /// The program has closed the socket: FreeBSD's `tcp_disconnect`.
    pub(crate) fn tcp_usr_close(&mut self) {
        if self.inp.dropped || self.tp.t_state == TcpState::TimeWait || self.tp.is(Tf::CLOSED) {
            return;
        }
        self.tp.t_flags |= Tf::CLOSED;
        if !self.tp.t_state.have_established() {
            self.tcp_close();
        } else if self.so.has(SoOptions::LINGER) && self.so.so_linger == 0 {
            self.tcp_drop(None);
        } else {
            self.so.soisdisconnecting();
            self.so.so_rcv.sbflush(&mut self.net.pool);
            self.tcp_usrclosed();
            self.tcp_output();
        }
    }

    /// Ends the connection at once.
    pub(crate) fn tcp_usr_abort(&mut self) {
        match self.tp.t_state {
            TcpState::Closed => {}
            TcpState::TimeWait => self.tcp_close(),
            _ => self.tcp_drop(Some(Errno::ECONNABORTED)),
        }
    }

    /// Moves to the state in which `tcp_output` sends a FIN after the data.
    fn tcp_usrclosed(&mut self) {
        match self.tp.t_state {
            TcpState::SynSent | TcpState::SynReceived => self.tp.t_flags |= Tf::NEEDFIN,
            TcpState::Established => self.tcp_state_change(TcpState::FinWait1),
            TcpState::CloseWait => self.tcp_state_change(TcpState::LastAck),
            TcpState::FinWait2 if self.so.is(SoState::CANTRCVMORE) => {
                return self.tcp_start_finwait2();
            }
            _ => return,
        }
        self.tp.t_acktime.get_or_insert(self.net.now);
    }
}

impl Protosw for Tcp<'_> {
    #[inline]
    fn socket(&mut self) -> (&mut So, &mut Pool) {
        (self.so, &mut self.net.pool)
    }

    #[inline]
    fn pru_send(&mut self, len: u32, flags: MsgFlags) {
        self.trace(TraceKind::Write(len as usize));
        self.tp.t_acktime.get_or_insert(self.net.now);
        if flags.contains(MsgFlags::OOB) {
            // As in every BSD, the pointer is one past the urgent byte.
            self.tp.snd_up = self.tp.snd_una + self.so.so_snd.sbavail();
            self.tp.t_flags |= Tf::FORCEDATA;
        } else if flags.contains(MsgFlags::MORETOCOME) {
            self.tp.t_flags |= Tf::MORETOCOME;
        }
        self.output_after_write();
        self.tp.t_flags -= Tf::FORCEDATA | Tf::MORETOCOME;
    }

    #[inline]
    fn pru_taken(&mut self, len: u32) {
        self.trace(TraceKind::Read(len as usize));
    }

    /// This forces nothing: `tcp_output` decides whether the room is worth a window update.
    #[inline]
    fn pru_rcvd(&mut self) {
        self.trace(TraceKind::Rcvd);
        if self.tp.t_state.have_established() {
            self.tcp_output();
        }
    }

    #[inline]
    fn wants_rcvd_before_sleep(&self) -> bool {
        self.net.sysctl.rcvd_before_sleep() != 0
    }

    fn pru_rcvoob(&mut self, peek: bool) -> Result<u8, Errno> {
        let is_announced = self.so.so_oobmark > 0 || self.so.is(SoState::RCVATMARK);
        if !is_announced || self.so.has(SoOptions::OOBINLINE) || self.tp.is(Tf::OOB_HADDATA) {
            return Err(Errno::EINVAL);
        }
        if !self.tp.is(Tf::OOB_HAVEDATA) {
            return Err(Errno::EWOULDBLOCK);
        }
        if !peek {
            self.tp.t_flags ^= Tf::OOB_HAVEDATA | Tf::OOB_HADDATA;
        }
        Ok(self.tp.t_iobc)
    }

    #[inline]
    fn pru_sbwait(&mut self, which: SbWhich) {
        if which == SbWhich::Snd {
            if self.tp.t_limit == Limit::NoData {
                self.set_limit(self.writer_limit());
            }
            return self.trace(TraceKind::WriteBlocked);
        }
        // A reader with nothing to read is not about to reply, so the ACK has nothing to wait for.
        if self.tp.is(Tf::ACK_BEFORE_SLEEP) && self.tp.t_timers.is_active(TcpTimer::Delack) {
            self.tp.t_flags |= Tf::ACKNOW;
            self.tcp_output();
        }
        self.trace(TraceKind::ReadBlocked);
    }
}
