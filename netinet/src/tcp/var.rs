//! The TCP control block. FreeBSD: `tcp_var.h` and `tcp_fsm.h`. Stevens, sections 24.5 and 24.6.

use bitflags::bitflags;
use sys::queue::Tailq;
use sys::socket::Family;
use sys::time::Instant;

use super::cc::Cc;
use super::ext::device_queue::DeviceQueue;
use super::header::{TCP_MAX_WINSHIFT, TCP_MAXWIN, Th};
use super::hostcache::HostCache;
use super::input::Prr;
use super::options::TCPOLEN_TSTAMP_APPA;
use super::reass::{ReassQueue, Run};
use super::respond::ChallengeLimit;
use super::sack::SackReport;
use super::scoreboard::{SackHole, Scoreboard};
use super::seq::Seq;
use super::timer::Timers;
use crate::info::LimitTimes;
use crate::net::Net;
use crate::trace::SendReason;
use crate::zone::Zone;
use crate::{INET6, Limit, Sysctls, TcpState};

/// The largest window that can be expressed, which stands for "no limit".
pub(crate) const TCP_MAXCWND: u32 = TCP_MAXWIN << TCP_MAX_WINSHIFT;

bitflags! {
    /// `TF_*` and `TF2_*`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Tf: u64 {
        /// Acknowledge before returning.
        const ACKNOW = 1 << 0;
        /// Acknowledge, but the timer may do it.
        const DELACK = 1 << 1;
        const NODELAY = 1 << 2;
        const NOOPT = 1 << 3;
        const SENTFIN = 1 << 4;
        const REQ_SCALE = 1 << 5;
        const RCVD_SCALE = 1 << 6;
        const REQ_TSTMP = 1 << 7;
        const RCVD_TSTMP = 1 << 8;
        const SACK_PERMIT = 1 << 9;
        /// Our SYN crossed the peer's, and is not yet acknowledged.
        const NEEDSYN = 1 << 10;
        /// The program shut down during the handshake.
        const NEEDFIN = 1 << 11;
        const NOPUSH = 1 << 12;
        /// What the first timeout saved can still be restored.
        const PREVVALID = 1 << 13;
        /// The program is about to write more.
        const MORETOCOME = 1 << 14;
        /// The connection was idle when a series of such writes began.
        const LASTIDLE = 1 << 15;
        /// The last window that we advertised was zero.
        const RXWIN0SENT = 1 << 16;
        const FASTRECOVERY = 1 << 17;
        const CONGRECOVERY = 1 << 18;
        const RECOVERY = Self::FASTRECOVERY.bits() | Self::CONGRECOVERY.bits();
        /// Send a byte even into a closed window.
        const FORCEDATA = 1 << 19;
        /// The program has closed the socket.
        const CLOSED = 1 << 20;
        /// A SYN or a SYN-ACK had to be repeated.
        const SYNLOST = 1 << 21;
        /// So much has been acknowledged that `iss` no longer bounds an old ACK.
        const NO_ISS_CHECK = 1 << 22;
        const ECN_PERMIT = 1 << 23;
        const ECN_SND_CWR = 1 << 24;
        const ECN_SND_ECE = 1 << 25;
        /// The last data sent was a full segment.
        const PLPMTU_MAXSEGSNT = 1 << 26;
        /// `TCPOOB_HAVEDATA`: `t_iobc` is the urgent byte.
        const OOB_HAVEDATA = 1 << 27;
        /// `TCPOOB_HADDATA`: the program has read it.
        const OOB_HADDATA = 1 << 28;
        /// The urgent byte has been announced, and is to be taken out of the stream.
        const OOB_EXPECTED = 1 << 29;
        /// A window probe is unanswered.
        const PROBED = 1 << 30;
        /// The ACK that is due is due because the timer expired.
        const DELACK_EXPIRED = 1 << 31;
        /// `TCP_ACK_BEFORE_SLEEP`.
        const ACK_BEFORE_SLEEP = 1 << 32;
        /// `TCP_HOLD_SYN`.
        const HOLD_SYN = 1 << 33;
        /// A tail-loss probe is unanswered.
        const TLP_SENT = 1 << 34;
    }
}

/// The options that a listener passes on. Zero stands for the sysctl, and times are milliseconds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tunables {
    pub keepinit: u32,
    pub keepidle: u32,
    pub keepintvl: u32,
    pub keepcnt: u32,
    pub maxunacktime: u32,
    pub delack_segs: u16,
    pub delacktime: u16,
}

/// What the first timeout saves, in case it proves spurious.
#[derive(Clone, Copy, Default)]
pub(crate) struct Prev {
    pub snd_cwnd: u32,
    pub snd_ssthresh: u32,
    pub snd_recover: Seq,
    pub was_fastrecovery: bool,
    pub was_congrecovery: bool,
    /// An ACK that echoes a tick before this one, or without timestamps arrives before it, was
    /// not caused by the retransmission.
    pub t_badrxtwin: u32,
}

#[derive(Default)]
pub(crate) struct Tcpcb {
    pub t_state: TcpState,
    pub t_flags: Tf,
    /// The largest segment, with the room that options take.
    pub t_maxseg: u32,

    //     snd_una          snd_nxt        snd_max          snd_una + snd_wnd
    // acked  |  sent, unacked  |  to resend  |  may be sent     |  must wait
    pub iss: Seq,
    pub snd_una: Seq,
    pub snd_nxt: Seq,
    pub snd_max: Seq,
    /// One past the last urgent byte.
    pub snd_up: Seq,
    pub snd_wnd: u32,
    /// The sequence and ACK numbers of the segment that `snd_wnd` came from.
    pub snd_wl1: Seq,
    pub snd_wl2: Seq,
    /// The largest window that the peer has offered.
    pub max_sndwnd: u32,
    pub snd_scale: u8,

    //   last_ack_sent      rcv_nxt         rcv_adv
    // acked  |  ACK is owed   |  advertised   |
    pub irs: Seq,
    pub last_ack_sent: Seq,
    pub rcv_nxt: Seq,
    pub rcv_adv: Seq,
    pub rcv_up: Seq,
    pub rcv_wnd: u32,
    pub rcv_scale: u8,
    pub request_r_scale: u8,
    /// The urgent byte.
    pub t_iobc: u8,
    /// Segments whose ACK is being delayed.
    pub t_delacked: u16,
    pub t_segq: ReassQueue,
    pub sackblks: SackReport,
    /// When the receive buffer's current measurement began, and the bytes since.
    pub rfbuf_ts: Option<u32>,
    pub rfbuf_cnt: u32,

    pub snd_cwnd: u32,
    pub snd_ssthresh: u32,
    /// Recovery ends when this is acknowledged.
    pub snd_recover: Seq,
    /// Bytes acknowledged toward the next growth in congestion avoidance (RFC 3465).
    pub t_bytes_acked: u32,
    pub t_dupacks: u32,
    /// Segments that limited transmit has sent.
    pub snd_limited: u8,
    pub t_cc: Cc,
    pub scoreboard: Scoreboard,
    pub prr: Prr,
    pub prev: Prev,
    /// One segment to send again from here, whatever the congestion window says.
    pub t_resend: Option<(Seq, SendReason)>,
    /// `snd_max` when the last tail-loss probe repeated a segment, until its fate is known.
    pub t_tlp_high: Option<Seq>,

    pub t_timers: Timers,
    /// The smoothed round trip in ticks times 32; 0 before the first sample.
    pub t_srtt: u32,
    /// Its mean deviation in ticks times 16.
    pub t_rttvar: u32,
    /// The smoothed round trip in nanoseconds, for rules that ticks are too coarse for.
    pub t_srtt_fine: u32,
    /// The shortest round trip in nanoseconds; 0 before the first sample.
    pub t_rttlow: u32,
    /// The retransmission timeout in ticks.
    pub t_rxtcur: u32,
    /// Timeouts in a row.
    pub t_rxtshift: u8,
    /// How many of those came before the latest ACK of new data.
    pub t_rxtforgiven: u8,
    pub t_rttupdated: u8,
    /// When the segment at `t_rtseq` was sent, if one is being timed.
    pub t_rtttime: Option<Instant>,
    pub t_rtseq: Seq,
    /// When a segment last arrived.
    pub t_rcvtime: Instant,
    /// When new data was last sent.
    pub t_sndtime: Option<Instant>,
    /// Since when data has waited for an ACK.
    pub t_acktime: Option<Instant>,
    /// The timestamp to echo; 0 if there is none.
    pub ts_recent: u32,
    pub ts_recent_age: Instant,
    pub ts_offset: u32,

    pub t_tunables: Tunables,
    pub t_softerror: Option<sys::errno::Errno>,
    pub t_challenge: ChallengeLimit,
    /// `t_maxseg` before a black hole was suspected.
    pub t_pmtud_saved_maxseg: Option<u16>,
    /// The value of `t_rxtshift` at which that suspicion is given up.
    pub t_blackhole_exit: u8,
    pub t_devq: DeviceQueue,
    /// A listener's held SYNs that the program has not been told of.
    pub t_held_syns: Tailq,

    pub t_sndrexmitpack: u32,
    pub t_rcvoopack: u32,
    pub t_sndzerowin: u32,
    pub t_limit: Limit,
    pub t_limit_since: Instant,
    pub t_limited: LimitTimes,
}

impl Tcpcb {
    /// A closed control block, with the sysctls' settings or with those of `listener`.
    pub fn tcp_newtcpcb(net: &Net, family: Family, listener: Option<&Self>) -> Self {
        let sysctl = &net.sysctl;
        let mut tp = Self {
            t_maxseg: mssdflt(sysctl, family),
            snd_cwnd: TCP_MAXCWND,
            snd_ssthresh: TCP_MAXCWND,
            // With no sample, this deviation makes the usual formula give the initial timeout.
            t_rttvar: sysctl.rexmit_initial() * 4,
            t_rxtcur: sysctl.rexmit_initial(),
            t_rcvtime: net.now,
            t_limit_since: net.now,
            ..Self::default()
        };
        if let Some(listener) = listener {
            let nodelay = if sysctl.inherit_nodelay() != 0 { Tf::NODELAY } else { Tf::empty() };
            tp.t_flags =
                listener.t_flags & (nodelay | Tf::NOPUSH | Tf::NOOPT | Tf::ACK_BEFORE_SLEEP);
            tp.t_tunables = listener.t_tunables;
            tp.t_cc = Cc::new(listener.t_cc.index());
            tp.t_devq.autocork = listener.t_devq.autocork;
        } else {
            tp.t_flags.set(Tf::REQ_SCALE, sysctl.wants_wscale());
            tp.t_flags.set(Tf::REQ_TSTMP, sysctl.wants_timestamps());
            tp.t_flags.set(Tf::SACK_PERMIT, sysctl.sack_enable() != 0);
            tp.t_flags.set(Tf::ACK_BEFORE_SLEEP, sysctl.ack_before_sleep() != 0);
            tp.t_cc = Cc::new(sysctl.cc_algorithm() as usize);
            tp.t_devq.autocork = sysctl.autocork() as u8;
        }
        tp
    }

    /// Whether any of `flags` is set.
    #[inline]
    pub fn is(&self, flags: Tf) -> bool {
        self.t_flags.intersects(flags)
    }

    /// The data in a full segment: `tcp_fixed_maxseg`.
    #[inline]
    pub fn tcp_maxseg(&self) -> u32 {
        self.t_maxseg - if self.is(Tf::RCVD_TSTMP) { TCPOLEN_TSTAMP_APPA } else { 0 }
    }

    /// Sequence numbers that have been sent and not acknowledged.
    #[inline]
    pub fn outstanding(&self) -> u32 {
        self.snd_max.since(self.snd_una)
    }

    pub fn tcp_sendseqinit(&mut self, iss: Seq) {
        (self.iss, self.snd_una, self.snd_nxt, self.snd_max) = (iss, iss, iss, iss);
        (self.snd_up, self.snd_recover) = (iss, iss);
    }

    pub fn tcp_rcvseqinit(&mut self, irs: Seq) {
        let next = irs + 1;
        (self.irs, self.snd_wl1) = (irs, irs);
        (self.rcv_nxt, self.rcv_adv, self.rcv_up, self.last_ack_sent) = (next, next, next, next);
    }
}

impl TcpState {
    /// `TCPS_HAVERCVDSYN`.
    pub(crate) fn have_rcvd_syn(self) -> bool {
        self >= Self::SynReceived
    }

    /// `TCPS_HAVEESTABLISHED`.
    pub(crate) fn have_established(self) -> bool {
        self >= Self::Established
    }

    /// `TCPS_HAVERCVDFIN`.
    pub(crate) fn have_rcvd_fin(self) -> bool {
        matches!(self, Self::CloseWait | Self::Closing | Self::LastAck | Self::TimeWait)
    }

    /// `tcp_outflags`: the flags of a segment sent in this state, once its data is out.
    pub(crate) fn outflags(self) -> Th {
        match self {
            Self::Closed => Th::RST | Th::ACK,
            Self::Listen => Th::empty(),
            Self::SynSent => Th::SYN,
            Self::SynReceived => Th::SYN | Th::ACK,
            Self::FinWait1 | Self::Closing | Self::LastAck => Th::FIN | Th::ACK,
            Self::Established | Self::CloseWait | Self::FinWait2 | Self::TimeWait => Th::ACK,
        }
    }
}

pub(crate) fn mssdflt(sysctl: &Sysctls, family: Family) -> u32 {
    if INET6 && family == Family::Inet6 { sysctl.v6mssdflt() } else { sysctl.mssdflt() }
}

impl Sysctls {
    pub(crate) fn wants_wscale(&self) -> bool {
        matches!(self.rfc1323(), 1 | 2)
    }

    pub(crate) fn wants_timestamps(&self) -> bool {
        matches!(self.rfc1323(), 1 | 3)
    }

    /// The least shift that lets a window grow as large as any buffer can.
    pub(crate) fn request_r_scale(&self) -> u8 {
        let fits = |shift: &u8| TCP_MAXWIN << shift >= self.maxsockbuf();
        (0..TCP_MAX_WINSHIFT).find(fits).unwrap_or(TCP_MAX_WINSHIFT)
    }
}

/// What all of a stack's TCP connections share.
pub(crate) struct TcpGlobals {
    pub hostcache: HostCache,
    pub reass_zone: Zone<Run>,
    pub sack_zone: Zone<SackHole>,
    /// The clock of initial sequence numbers, and when it was last read.
    pub isn_offset: u32,
    pub isn_last: Instant,
    pub forced_isn: Option<u32>,
    pub forced_ts_offset: Option<u32>,
}

impl TcpGlobals {
    pub fn new(sysctl: &Sysctls, isn_offset: u32) -> Self {
        let (reass_zone, sack_zone) = match sysctl.is_fixed() {
            true => (
                Zone::fixed(sysctl.reass_maxqueuelen(), sysctl.reass_maxsegments()),
                Zone::fixed(sysctl.sack_maxholes(), sysctl.sack_globalmaxholes()),
            ),
            false => (Zone::growing(), Zone::growing()),
        };
        Self {
            hostcache: HostCache::new(sysctl),
            reass_zone,
            sack_zone,
            isn_offset,
            isn_last: Instant::ZERO,
            forced_isn: None,
            forced_ts_offset: None,
        }
    }
}
