//! The link floor: interfaces, their output queues, Ethernet, and the table of neighbours.
//! FreeBSD: `net/if.c`. Stevens, chapters 3 to 5.
//!
//! It knows no routes and sends nothing of its own. What has to be done about a frame or a silent
//! neighbour, it returns to its caller as a value.

mod changes;
mod config;
mod ether;
mod held;
mod ifnets;
mod llatbl;
mod lle_lists;
mod packet;
mod watchdog;

use alloc::collections::VecDeque;
use core::net::{IpAddr, Ipv4Addr};

pub(crate) use changes::Changes;
pub use changes::{Change, ChangeCursor};
pub use config::InterfaceConfig;
pub(crate) use ether::Payload;
pub use held::HeldPacket;
pub(crate) use held::HeldPayloads;
pub(crate) use ifnets::Ifnets;
pub(crate) use llatbl::{Held, LlTable, Overdue, Request, Resolution};
pub use llatbl::{Neighbour, NeighbourState};
pub(crate) use packet::Wire;
pub use packet::{Offload, Packet};
use sys::errno::Errno;
use sys::time::Instant;

use crate::linked;
use crate::net::Net;
use crate::time::Millis;
use crate::wire::arp::EtherArp;
use crate::wire::ether::EtherAddr;
use crate::wire::{Outgoing, is_v6};
use crate::{Completion, Interface};

/// What waits in an interface's queue.
enum Frame {
    Ip(Outgoing),
    /// An ARP message, and the station or group that it goes to.
    Arp(EtherArp, EtherAddr),
}

/// What routers can tell an IPv6 host about its link (RFC 4861, section 6.3.2).
pub(crate) struct LinkParams {
    pub linkmtu: u32,
    /// How long a neighbour that has answered is believed to be there.
    pub reachable: Millis,
    /// The time between solicitations.
    pub retrans: Millis,
}

impl Default for LinkParams {
    fn default() -> Self {
        Self { linkmtu: u32::MAX, reachable: Millis::from_secs(30), retrans: Millis::from_secs(1) }
    }
}

/// Until when multicast routers that know only an older version are taken to be on the link.
#[derive(Default)]
pub(crate) struct Querier {
    pub igmp_v1_until: Instant,
    pub igmp_v2_until: Instant,
    pub mld_v1_until: Instant,
}

/// A packet's place in an interface's queue: how many will have left once it has.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ticket(u32);

pub(crate) struct Ifnet {
    /// The handle that names it. See [`Ifnets`] for what a removed interface has here.
    handle: Interface,
    /// While this is false, nothing is sent or received.
    is_up: bool,
    config: InterfaceConfig,
    params6: LinkParams,
    pub querier: Querier,
    /// The IPv4 address that we have probed for, until we take it or another host claims it.
    pub probed: Option<Ipv4Addr>,
    if_snd: VecDeque<Frame>,
    /// The length at which sockets must wait to send new data. Other packets, such as ACKs, are
    /// taken until the queue is twice as long.
    ifq_maxlen: usize,
    /// The length at which new data waits just now: see [`open_turn`](Self::open_turn).
    busy_len: usize,
    /// The last packet to leave made no room for new data.
    was_busy: bool,
    /// When the device last took a packet, or was first offered one.
    moved: Instant,
    /// Counts the packets that the device has taken.
    departures: u32,
}

impl Ifnet {
    /// An interface whose queue is busy at `maxlen`, with memory set aside for `upfront` packets.
    fn new(handle: Interface, config: InterfaceConfig, maxlen: u32, upfront: usize) -> Self {
        Self {
            handle,
            is_up: true,
            config,
            params6: LinkParams::default(),
            querier: Querier::default(),
            probed: None,
            if_snd: VecDeque::with_capacity(upfront),
            ifq_maxlen: maxlen as usize,
            busy_len: maxlen as usize,
            was_busy: false,
            moved: Instant::ZERO,
            departures: 0,
        }
    }

    #[inline]
    pub fn config(&self) -> &InterfaceConfig {
        &self.config
    }

    #[inline]
    pub fn is_ethernet(&self) -> bool {
        self.config.ethernet.is_some()
    }

    #[inline]
    pub fn is_up(&self) -> bool {
        self.is_up || !linked::links_go_down()
    }

    #[inline(always)]
    pub fn set_up(&mut self, is_up: bool) {
        if !is_up {
            linked::note_link_down();
        }
        self.is_up = is_up;
    }

    pub fn params6(&self) -> &LinkParams {
        &self.params6
    }

    pub fn params6_mut(&mut self) -> &mut LinkParams {
        &mut self.params6
    }

    /// The largest packet for `dst`. A router can lower it for IPv6.
    #[inline]
    pub fn mtu(&self, dst: IpAddr) -> u32 {
        if is_v6(dst) { self.config.mtu.min(self.params6.linkmtu) } else { self.config.mtu }
    }

    pub fn set_mtu(&mut self, mtu: u32) -> Result<(), Errno> {
        InterfaceConfig { mtu, ..self.config }.check()?;
        self.config.mtu = mtu;
        Ok(())
    }

    /// Whether no packet is queued.
    #[inline]
    pub fn is_drained(&self) -> bool {
        self.if_snd.is_empty()
    }

    /// How many packets are queued.
    #[inline]
    pub fn queued(&self) -> usize {
        self.if_snd.len()
    }

    /// The place of the packet that was queued last.
    pub fn last_ticket(&self) -> Ticket {
        Ticket(self.departures.wrapping_add(self.if_snd.len() as u32))
    }

    /// Whether the packet with this `ticket` has yet to leave.
    pub fn is_waiting(&self, ticket: Ticket) -> bool {
        (1..=self.if_snd.len() as u32).contains(&ticket.0.wrapping_sub(self.departures))
    }

    /// Whether new data should wait.
    #[cfg_attr(target_pointer_width = "64", inline)]
    #[cfg_attr(not(target_pointer_width = "64"), inline(never))]
    pub fn is_busy(&self) -> bool {
        self.if_snd.len() >= self.busy_len
    }

    /// A packet has left, and sockets are waiting. ACKs and probes do not wait while there is room,
    /// and enough of them would keep the queue busy for ever. So until
    /// [`close_turn`](Self::close_turn), every second place that comes free is open to new data.
    pub fn open_turn(&mut self) {
        self.was_busy = self.is_busy() && !self.was_busy;
        if self.is_busy() && !self.was_busy && self.room() > 0 {
            self.busy_len = self.if_snd.len() + 1;
        }
    }

    pub fn close_turn(&mut self) {
        self.busy_len = self.ifq_maxlen;
    }

    /// How many more packets the queue takes.
    #[cfg_attr(target_pointer_width = "64", inline)]
    #[cfg_attr(not(target_pointer_width = "64"), inline(never))]
    pub fn room(&self) -> usize {
        (2 * self.ifq_maxlen).saturating_sub(self.if_snd.len())
    }

    #[cfg_attr(target_pointer_width = "64", inline)]
    #[cfg_attr(not(target_pointer_width = "64"), inline(never))]
    fn if_enqueue(&mut self, now: Instant, frame: Frame) {
        if self.if_snd.is_empty() {
            self.moved = now;
        }
        self.if_snd.push_back(frame);
    }

    /// Takes the oldest packet of an interface that carries nothing but IP.
    #[inline]
    pub fn if_dequeue(&mut self) -> Option<Outgoing> {
        match self.if_snd.pop_front()? {
            Frame::Ip(m) => Some(m),
            Frame::Arp(..) => None,
        }
    }

    /// Offers the two oldest packets to `absorb`, which may fold the second, if that has no data,
    /// into the first. If it says that it has, the second is removed.
    #[inline]
    pub fn merge_oldest(&mut self, absorb: impl FnOnce(&mut Outgoing, &Outgoing) -> bool) {
        let mut frames = self.if_snd.iter_mut();
        if let (Some(Frame::Ip(first)), Some(Frame::Ip(second))) = (frames.next(), frames.next())
            && absorb(first, second)
        {
            debug_assert!(second.data.is_empty());
            self.if_snd.swap_remove_front(1);
        }
    }
}

impl Net {
    /// Queues a packet for the device, or frees it.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn if_output(&mut self, ifp: Interface, mut m: Outgoing) -> Result<(), Errno> {
        let now = self.now;
        let ifnet = self.ifnet_mut(ifp);
        if ifnet.room() == 0 || !ifnet.is_up() {
            let error = if ifnet.is_up() { Errno::ENOBUFS } else { Errno::ENETDOWN };
            count!(self.stats.ip_of(m.ip.dst).ips_odropped);
            self.pool.m_freem(&mut m.data);
            return Err(error);
        }
        ifnet.if_enqueue(now, Frame::Ip(m));
        Ok(())
    }

    /// Drops what is queued for a device, up to and including the next packet whose socket waits
    /// to hear of it. FreeBSD: `if_qflush`.
    pub fn if_qflush(&mut self, ifp: Interface) -> Option<Completion> {
        loop {
            let ifnet = self.ifnet_mut(ifp);
            let frame = ifnet.if_snd.pop_front()?;
            ifnet.departures = ifnet.departures.wrapping_add(1);
            if let Frame::Ip(mut m) = frame {
                count!(self.stats.ip_of(m.ip.dst).ips_odropped);
                self.pool.m_freem(&mut m.data);
                if m.completion.is_some() {
                    return m.completion;
                }
            }
        }
    }
}
