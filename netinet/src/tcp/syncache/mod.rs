//! Half-open connections. FreeBSD: `tcp_syncache.c`.
//!
//! Anyone can send a SYN from any address, so it gets only a small entry in a table of fixed size.
//! The socket is made when the third segment proves that the peer hears us.

mod expand;

use alloc::vec;
use alloc::vec::Vec;

pub(super) use expand::Expanded;
use kern::callout::Callout;
use slab::Slab;
use sys::queue::{Links, Tailq};
use sys::time::Instant;

use super::ext::ecn::tcp_ecn_syn_asks;
use super::respond::ChallengeLimit;
use super::rtt::{backed_off, tcpt_rangeset};
use super::syncookie::SYNCOOKIE_LIFETIME;
use super::var::Tf;
use crate::Sysctls;
use crate::in_pcb::IpOptions;
use crate::linked::rare_modules;
use crate::net::{Net, Timer};
use crate::protosw::Inet;
use crate::tcp::segment::Seg;
use crate::time::Millis;
use crate::trace::{DropReason, SendReason, TraceKind};
use crate::wire::Endpoints;
use crate::wire::seq::Seq;
use crate::wire::tcp::{TCP_MAXWIN, TcpHdr, Th};
use crate::wire::tcp_options::{TcpOpt, Timestamp};

/// The most doublings of the time for which an overflow leaves only cookies: to 16 minutes.
const MAX_PAUSE_BACKOFF: u32 = 6;

/// When a SYN-ACK is tried again that the interface's queue had no room for. An entry is no socket,
/// and cannot wait in line.
const NO_ROOM_RETRY: Millis = Millis(100);

/// What the peer's SYN and our SYN-ACK said.
#[derive(Clone, Copy)]
pub(super) struct Handshake {
    pub inc: Endpoints,
    pub ip: IpOptions,
    pub irs: Seq,
    pub iss: Seq,
    pub wnd: u32,
    pub peer_mss: u16,
    /// The peer's shift and ours.
    pub wscale: Option<(u8, u8)>,
    /// The timestamp to echo, if they are in use.
    pub tsreflect: Option<u32>,
    pub sack: bool,
    pub ecn: bool,
    pub noopt: bool,
    /// The first SYN-ACK is to give the peer a Fast Open cookie.
    pub gives_cookie: bool,
    /// The times that the SYN-ACK has been sent.
    pub rxmits: u8,
    /// When it last was.
    pub sent: Option<Instant>,
    pub challenge: ChallengeLimit,
}

pub(super) struct Entry {
    pub sc: Handshake,
    bucket: u32,
    callout: Callout,
    /// ICMP has said once already that the peer cannot be reached.
    unreach: bool,
    /// The SYN is held for the program of the listener in this slot to decide on.
    pub held_by: Option<u32>,
}

#[derive(Clone, Copy, Default)]
struct Bucket {
    entries: Tailq,
    /// Until when cookies are looked at, because an entry was evicted or never made.
    cookies_until: Instant,
}

pub(crate) struct Syncache {
    pub(super) entries: Slab<Entry>,
    links: Links,
    buckets: Vec<Bucket>,
    /// Until when no entries are made, and how many times in a row that has been so.
    paused_until: Instant,
    pause_backoff: u32,
}

impl Syncache {
    pub fn new(sysctl: &Sysctls) -> Self {
        let upfront = sysctl.upfront(sysctl.syncache_limit());
        Self {
            entries: Slab::with_capacity(upfront),
            links: Links::with_capacity(upfront),
            buckets: vec![Bucket::default(); sysctl.syncache_hashsize() as usize],
            paused_until: Instant::ZERO,
            pause_backoff: 0,
        }
    }

    pub fn endpoints(&self) -> impl ExactSizeIterator<Item = &Endpoints> {
        self.entries.iter().map(|(_, entry)| &entry.sc.inc)
    }

    /// A connection's bucket, and its entry if it has one.
    pub(super) fn syncache_lookup(&self, net: &Net, inc: &Endpoints) -> (usize, Option<u32>) {
        let bucket = net.table_key.hash(inc, 2) as usize % self.buckets.len();
        let mut entries = self.buckets[bucket].entries.iter(&self.links);
        (bucket, entries.find(|&index| self.entries[index as usize].sc.inc == *inc))
    }

    /// Under a flood entries only push each other out, so for a while none is made.
    fn syncache_pause(&mut self, net: &Net) {
        if net.sysctl.syncookies() == 0 || net.now < self.paused_until {
            return;
        }
        let is_recurring =
            net.millis_since(self.paused_until) < SYNCOOKIE_LIFETIME * (1 << self.pause_backoff);
        let recurs = is_recurring && self.paused_until != Instant::ZERO;
        self.pause_backoff =
            if recurs { (self.pause_backoff + 1).min(MAX_PAUSE_BACKOFF) } else { 0 };
        self.paused_until = net.after(SYNCOOKIE_LIFETIME * (1 << self.pause_backoff));
    }
}

impl Net {
    /// Sends the SYN-ACK, or without `Th::SYN` a challenge ACK.
    pub(super) fn syncache_respond(&mut self, sc: &Handshake, flags: Th) {
        let val = self.ticks.0.wrapping_add(self.tcp_new_ts_offset(&sc.inc));
        let mut to =
            TcpOpt { ts: sc.tsreflect.map(|ecr| Timestamp { val, ecr }), ..TcpOpt::default() };
        let win = sc.wnd.min(TCP_MAXWIN) as u16;
        let mut th = TcpHdr { seq: sc.iss, ack: sc.irs + 1, flags, win, urp: 0 };
        if !flags.contains(Th::SYN) {
            th.seq += 1;
            th.win = (sc.wnd >> sc.rcv_scale()) as u16;
            self.tcp_respond(&sc.inc, sc.ip, th, &mut to, None, SendReason::ChallengeAck);
            return self.trace(&sc.inc, || {
                TraceKind::Sent(th.describe(&to.sacks, 0, sc.rcv_scale()), SendReason::ChallengeAck)
            });
        }
        th.flags.set(Th::ECE, sc.ecn);
        to.mss = (!sc.noopt).then(|| self.tcp_mssopt(&sc.inc, sc.ip));
        (to.wscale, to.sack_permitted) = (sc.wscale.map(|(_, ours)| ours), sc.sack);
        let fastopen = self.tcp.ext().fastopen().filter(|_| sc.gives_cookie);
        let cookie = fastopen.map(|hooks| (hooks.make_cookie)(self, &sc.inc));
        self.tcp_respond(&sc.inc, sc.ip, th, &mut to, cookie, SendReason::Syn);
    }
}

impl Inet {
    /// What we would answer to a SYN with these options, but for our sequence number.
    pub(super) fn syncache_offer(
        &self,
        listener: u32,
        inc: &Endpoints,
        irs: Seq,
        to: &TcpOpt,
    ) -> Handshake {
        let lso = &self.socks()[listener];
        let sysctl = &self.net.sysctl;
        let noopt = lso.pcb.tcp().is_some_and(|tp| tp.is(Tf::NOOPT));
        let wscale = to.wscale.filter(|_| !noopt && sysctl.wants_wscale());
        Handshake {
            inc: *inc,
            ip: lso.inp.options,
            irs,
            iss: Seq(0),
            wnd: lso.so.so_rcv.hiwat().min(TCP_MAXWIN),
            peer_mss: to.mss.unwrap_or(0),
            wscale: wscale.map(|theirs| (theirs, sysctl.request_r_scale())),
            tsreflect: to.ts.map(|ts| ts.val).filter(|_| !noopt && sysctl.wants_timestamps()),
            sack: to.sack_permitted && !noopt && sysctl.sack_enable() != 0,
            ecn: false,
            noopt,
            gives_cookie: false,
            rxmits: 0,
            sent: None,
            challenge: ChallengeLimit::default(),
        }
    }

    /// Answers a SYN. Its data is not kept or acknowledged, unless it comes by Fast Open.
    pub(super) fn syncache_add(&mut self, listener: u32, inc: &Endpoints, seg: &Seg<'_>) {
        let (bucket, found) = self.syncache.syncache_lookup(&self.net, inc);
        let ecn = tcp_ecn_syn_asks(&self.net.sysctl, seg.th.flags);
        if let Some(index) = found {
            count!(self.net.stats.tcp.tcps_sc_dupsyn);
            let Entry { sc, held_by, .. } = &mut self.syncache.entries[index as usize];
            sc.tsreflect = sc.tsreflect.and(seg.to.ts.map(|ts| ts.val));
            sc.ecn = sc.ecn && ecn;
            sc.rxmits = 0;
            if held_by.is_none() {
                self.syncache_transmit(index);
            }
            return;
        }

        self.net.remember_route(inc.faddr);
        let offer = self.syncache_offer(listener, inc, seg.th.seq, &seg.to);
        let mut sc = Handshake { ecn, ip: offer.ip.answering(seg.envelope), ..offer };
        let flags = self.socks()[listener].pcb.tcp().map_or(Tf::empty(), |tp| tp.t_flags);
        let holds = flags.contains(Tf::HOLD_SYN);
        if flags.contains(Tf::FASTOPEN)
            && !holds
            && let Some(hooks) = self.net.tcp.ext().fastopen()
            && (hooks.accept)(self, listener, &mut sc, seg)
        {
            return;
        }
        let is_paused =
            self.net.sysctl.syncookies() != 0 && self.net.now < self.syncache.paused_until;
        if (is_paused || self.net.sysctl.syncookies_only() != 0) && !holds {
            // A cookie has no room to remember ECN.
            sc.iss = self.net.syncookie_generate(&sc);
            sc.ecn = false;
            self.syncache.buckets[bucket].cookies_until = self.net.after(SYNCOOKIE_LIFETIME * 2);
            count!(self.net.stats.tcp.tcps_sc_sendcookie);
            return self.net.syncache_respond(&sc, Th::SYN | Th::ACK);
        }
        // The number is a cookie all the same, so that the handshake survives an eviction.
        sc.iss = match (self.net.tcp.forced_isn, self.net.sysctl.syncookies()) {
            (None, 1) => self.net.syncookie_generate(&sc),
            _ => self.net.tcp_new_isn(inc),
        };
        let index = self.syncache_insert(bucket, sc);
        match self.net.tcp.ext().hold_syn {
            Some(hooks) if holds => (hooks.hold)(self, listener, index),
            _ => self.syncache_transmit(index),
        }
    }

    fn syncache_insert(&mut self, bucket: usize, sc: Handshake) -> u32 {
        let entries = self.syncache.buckets[bucket].entries;
        if let Some(oldest) =
            entries.first().filter(|_| entries.len() >= self.net.sysctl.syncache_bucketlimit())
        {
            count!(self.net.stats.tcp.tcps_sc_bucketoverflow);
            self.syncache_drop(oldest);
            self.syncache.buckets[bucket].cookies_until = self.net.after(SYNCOOKIE_LIFETIME);
            self.syncache.syncache_pause(&self.net);
        }
        count!(self.net.stats.tcp.tcps_sc_added);
        let entry = Entry {
            sc,
            bucket: bucket as u32,
            callout: Callout::default(),
            unreach: false,
            held_by: None,
        };
        let index = self.syncache.entries.insert(entry) as u32;
        self.syncache.buckets[bucket].entries.push(&mut self.syncache.links, index);
        index
    }

    pub(super) fn syncache_drop(&mut self, index: u32) -> Handshake {
        if let Some(hooks) = self.net.tcp.ext().hold_syn {
            (hooks.release)(self, index);
        }
        let mut entry = self.syncache.entries.remove(index as usize);
        self.syncache.buckets[entry.bucket as usize]
            .entries
            .remove(&mut self.syncache.links, index);
        self.net.wheel.callout_drain(&mut entry.callout);
        entry.sc
    }

    /// Resets a handshake. Its client may have had our SYN-ACK, and believe that it is connected.
    pub fn syncache_abort(&mut self, inc: &Endpoints) -> Option<()> {
        let index = self.syncache.syncache_lookup(&self.net, inc).1?;
        let sc = self.syncache_drop(index);
        let flags = Th::RST | Th::ACK;
        let th = TcpHdr { seq: sc.iss + 1, ack: sc.irs + 1, flags, ..TcpHdr::default() };
        self.net.tcp_respond(inc, sc.ip, th, &mut TcpOpt::default(), None, SendReason::Reset);
        Some(())
    }

    /// Sends an entry's SYN-ACK, and starts the wait for the answer.
    pub(super) fn syncache_transmit(&mut self, index: u32) {
        let inc = &self.syncache.entries[index as usize].sc.inc;
        if let Some(nh) = self.net.route_from(inc.laddr, inc.faddr)
            && self.net.ifnet(nh.ifp).room() == 0
            && self.net.if_patience(nh.ifp) > Millis::ZERO
        {
            // What cannot be queued is not one of the peer's chances to answer.
            return self.syncache_timeout(index, NO_ROOM_RETRY);
        }
        let sc = &mut self.syncache.entries[index as usize].sc;
        let sysctl = &self.net.sysctl;
        let value = backed_off(sysctl.rexmit_initial(), sc.rxmits);
        let timeout = match sc.rxmits {
            0 => value,
            _ => tcpt_rangeset(sysctl, value, sysctl.rexmit_min(), sysctl.rexmit_max()),
        };
        sc.ecn &= u32::from(sc.rxmits) <= sysctl.ecn_maxretries();
        sc.rxmits += 1;
        sc.sent = Some(self.net.now);
        self.net.syncache_respond(sc, Th::SYN | Th::ACK);
        // The option may be why a SYN-ACK is lost, so it is sent only once.
        sc.gives_cookie = false;
        self.syncache_timeout(index, timeout);
    }

    pub(super) fn syncache_timeout(&mut self, index: u32, span: Millis) {
        let callout = &mut self.syncache.entries[index as usize].callout;
        let time = self.net.after(span);
        self.net.wheel.callout_reset(callout, time, Timer::Syncache(index));
    }

    pub(super) fn syncache_timer(&mut self, index: u32) {
        let entry = &self.syncache.entries[index as usize];
        if entry.held_by.is_some()
            || u32::from(entry.sc.rxmits) > self.net.sysctl.syncache_rexmtlimit()
        {
            count!(self.net.stats.tcp.tcps_sc_stale);
            self.syncache_drop(index);
        } else {
            count!(self.net.stats.tcp.tcps_sc_retransmitted);
            self.syncache_transmit(index);
        }
    }

    fn syncache_challenge(&mut self, index: u32) {
        let Entry { sc, held_by, .. } = &mut self.syncache.entries[index as usize];
        if held_by.is_none() && sc.challenge.tcp_challenge_ack_check(&mut self.net) {
            // Unlike a SYN's, this window is scaled. Rounding it up keeps the edge from retreating.
            sc.wnd = sc.wnd.next_multiple_of(1 << sc.rcv_scale());
            self.net.syncache_respond(sc, Th::ACK);
        }
    }

    /// A reset for a listener, under the same rules as for a connection.
    pub(super) fn syncache_chkrst(&mut self, inc: &Endpoints, seg: &Seg<'_>) {
        if let (_, Some(index)) = self.syncache.syncache_lookup(&self.net, inc)
            && self.syncache.entries[index as usize].sc.is_for(seg)
        {
            let sc = &self.syncache.entries[index as usize].sc;
            let in_window = seg.th.seq.is_in(sc.irs + 1, sc.irs + 1 + sc.wnd);
            if seg.th.seq == sc.irs + 1 || (in_window && self.net.sysctl.insecure_rst() != 0) {
                count!(self.net.stats.tcp.tcps_sc_reset);
                self.syncache_drop(index);
                return;
            }
            if in_window {
                self.syncache_challenge(index);
            }
        }
        self.tcp_dropped(inc, DropReason::BadReset);
    }

    /// An ICMP error about a SYN-ACK. One may be a passing outage, so it takes two, and late.
    pub(super) fn syncache_unreach(&mut self, inc: &Endpoints, seq: Seq, udp_port: u16) {
        let (_, Some(index)) = self.syncache.syncache_lookup(&self.net, inc) else { return };
        let entry = &mut self.syncache.entries[index as usize];
        if seq == entry.sc.iss
            && (udp_port == entry.sc.ip.envelope.udp_port || !rare_modules())
            && core::mem::replace(&mut entry.unreach, true)
            && entry.sc.rxmits > 3
        {
            count!(self.net.stats.tcp.tcps_sc_unreach);
            self.syncache_drop(index);
        }
    }
}

impl Handshake {
    /// Whether a segment has come in the same way as the SYN did.
    #[inline(always)]
    fn is_for(&self, seg: &Seg<'_>) -> bool {
        self.ip.envelope == seg.envelope || !rare_modules()
    }

    fn rcv_scale(&self) -> u8 {
        self.wscale.map_or(0, |(_, ours)| ours)
    }
}
