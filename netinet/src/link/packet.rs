//! Turning the oldest frame of a queue into bytes, and lending those to the device. FreeBSD: what
//! a driver's `if_transmit` does.

use alloc::vec::Vec;
use core::fmt;
use core::net::IpAddr::{V4, V6};

use sys::mbuf::{Chain, Data, Pool};
use sys::socket::Family;

use super::{Frame, Ifnet, InterfaceConfig};
use crate::linked;
use crate::net::Net;
use crate::trace::SendReason;
use crate::wire::ether::{self, ETHERTYPE_ARP, ETHERTYPE_IP, ETHERTYPE_IPV6, EtherAddr};
use crate::wire::outgoing::{cksum, pseudo};
use crate::wire::tcp::{TCP_CSUM_OFFSET, USUAL_HEADER_LEN, split_header};
use crate::wire::{
    Headers, IPPROTO_ICMPV6, IPPROTO_TCP, IpHeader, Outgoing, include_router_alert, is_v6, put_u16,
};
use crate::{Completion, INET6, Interface, SHORTCUTS};

/// The packet that a device has been lent: its headers, and how much data goes with them.
#[derive(Clone, Default)]
pub(crate) struct Wire {
    /// The interface whose queue still has the data.
    lent: Option<Interface>,
    headers: Headers,
    /// Bytes at the front of the queue's oldest packet that go with these headers.
    len: u32,
    offload: Option<Offload>,
}

impl Wire {
    /// The interface whose packet is on loan.
    #[inline]
    pub fn lender(&self) -> Option<Interface> {
        self.lent
    }

    /// Writes the headers of an interface's oldest frame, if it has one. Gives its [`Completion`],
    /// unless the driver will report when it has left: without such a report, a packet counts as
    /// gone as soon as it is lent.
    #[inline]
    pub fn prepare(&mut self, net: &mut Net, ifp: Interface) -> Option<Option<Completion>> {
        let Ifnet { if_snd, config, .. } = net.ifnets.get_mut(ifp)?;
        let completion = match if_snd.front_mut()? {
            Frame::Ip(m) => {
                self.frame(m, config, &net.pool);
                m.completion.take_if(|_| self.len == m.data.len() && !config.late_completion)
            }
            Frame::Arp(arp, dhost) => {
                *self = Self::default();
                ether::write_header(&mut self.headers, *dhost, arp.sha, ETHERTYPE_ARP);
                // This cannot fail: the buffer has room for far longer headers.
                let _ = self.headers.try_extend_from_slice(&arp.to_bytes());
                None
            }
        };
        self.lent = Some(ifp);
        Some(completion)
    }

    /// Writes the headers for `m`, or for its first segment if the device cannot take it whole.
    /// In that case `m`'s own header moves on to the next segment.
    #[inline]
    pub fn frame(&mut self, m: &mut Outgoing, device: &InterfaceConfig, pool: &Pool) {
        // The code is the same either way. But where the compiler knows each header's length, it
        // can write and sum them in a few wide steps.
        let is_usual = SHORTCUTS
            && m.transport.len() == USUAL_HEADER_LEN
            && m.csum_offset == Some(TCP_CSUM_OFFSET)
            && m.fragment.is_none();
        let between = |src, dst| IpHeader { src, dst, proto: IPPROTO_TCP, ..m.ip };
        match (is_usual, m.ip.src, m.ip.dst, device.ethernet) {
            (true, V4(src), V4(dst), None) => {
                self.write::<true>(m, between(V4(src), V4(dst)), None, device, pool);
            }
            (true, V4(src), V4(dst), Some(shost)) => {
                self.write::<true>(m, between(V4(src), V4(dst)), Some(shost), device, pool);
            }
            (true, V6(src), V6(dst), shost) if INET6 => {
                self.write::<true>(m, between(V6(src), V6(dst)), shost, device, pool);
            }
            _ => self.write_any(m, device, pool),
        }
    }

    #[inline(never)]
    fn write_any(&mut self, m: &mut Outgoing, device: &InterfaceConfig, pool: &Pool) {
        self.write::<false>(m, m.ip, device.ethernet, device, pool);
    }

    /// `ip` and `ethernet` are those of `m` and `device`, as far as the caller has narrowed them.
    #[inline(always)]
    fn write<const IS_USUAL: bool>(
        &mut self,
        m: &mut Outgoing,
        ip: IpHeader,
        ethernet: Option<EtherAddr>,
        device: &InterfaceConfig,
        pool: &Pool,
    ) {
        let (fragment, csum_offset, transport_len) = match IS_USUAL {
            true => (None, Some(TCP_CSUM_OFFSET), USUAL_HEADER_LEN),
            false => (m.fragment, m.csum_offset, m.transport.len()),
        };
        let cut = m.tso_segsz.filter(|_| !device.tso && linked::tso());
        let data = Data::from(&m.data).take(cut.map_or(u32::MAX, u32::from));
        self.len = data.len();

        self.headers.clear();
        if let Some(shost) = ethernet {
            let ether_type = if is_v6(ip.dst) { ETHERTYPE_IPV6 } else { ETHERTYPE_IP };
            ether::write_header(&mut self.headers, m.ether_dhost, shost, ether_type);
        }
        let payload_len = transport_len as u32 + data.len();
        ip.write(&mut self.headers, payload_len, m.dont_fragment, fragment);
        let csum_start = self.headers.len();
        // The capacity covers the longest header of each layer.
        let _ = self.headers.try_extend_from_slice(&m.transport[..transport_len]);
        let transport = &mut self.headers[csum_start..];
        if cut.is_some() && data.len() < m.data.len() {
            split_header(transport, &mut m.transport, data.len());
        }

        self.offload = None;
        let Some(offset) = csum_offset else {
            if linked::multicast() && m.has_router_alert {
                include_router_alert(&mut self.headers[csum_start - 20..]);
            }
            return;
        };
        let sum = if device.checksum_offload && ip.proto != IPPROTO_ICMPV6 {
            self.offload = Some(Offload {
                csum_start: csum_start as u16,
                csum_offset: offset.into(),
                segment_size: m.tso_segsz.filter(|_| device.tso),
                family: Family::of(ip.dst),
            });
            pseudo(&ip, transport, data).partial()
        } else {
            cksum(&ip, transport, data, pool)
        };
        put_u16(transport, offset.into(), sum);
    }

    /// Lends the packet that has been prepared.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn lend<'a>(&'a self, net: &'a mut Net, ifp: Interface) -> Option<Packet<'a>> {
        let pool = &net.pool;
        Some(match net.ifnets.at_mut(ifp).if_snd.front_mut()? {
            Frame::Ip(m) => self.packet(m, pool),
            Frame::Arp(..) => self.with_data(Data::from(&[][..]), pool, None),
        })
    }

    /// These headers, followed by `data`.
    #[inline]
    pub(super) fn with_data<'a>(
        &'a self,
        data: Data<'a>,
        pool: &'a Pool,
        reason: Option<SendReason>,
    ) -> Packet<'a> {
        Packet { wire: self, data, pool, reason, completion: None }
    }

    /// Takes from `m` the data that goes with these headers, so that reclaiming frees none.
    pub(super) fn take_data(&mut self, m: &mut Outgoing, pool: &mut Pool) -> Chain {
        pool.m_split(&mut m.data, core::mem::take(&mut self.len))
    }

    /// The packet whose headers [`frame`](Self::frame) wrote.
    #[inline]
    pub fn packet<'a>(&'a self, m: &'a mut Outgoing, pool: &'a Pool) -> Packet<'a> {
        let is_last_segment = self.len == m.data.len();
        Packet {
            wire: self,
            data: Data::from(&m.data).take(self.len),
            pool,
            reason: m.reason,
            completion: m.completion.take_if(|_| is_last_segment),
        }
    }

    /// Frees what was lent. Gives the interface, if that has made room in its queue.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn reclaim(&mut self, net: &mut Net) -> Option<Interface> {
        let ifp = self.lent.take()?;
        let Ifnet { if_snd, moved, departures, .. } = net.ifnets.at_mut(ifp);
        *moved = net.now;
        if let Frame::Ip(m) = if_snd.front_mut()? {
            net.pool.m_adj(&mut m.data, self.len);
            if !m.data.is_empty() {
                // More segments of the burst are to come.
                return None;
            }
        }
        if_snd.pop_front();
        *departures = departures.wrapping_add(1);
        Some(ifp)
    }

    /// Whether an interface's queue has anything besides what is on loan.
    #[inline]
    pub fn has_more(&self, ifnet: &Ifnet, ifp: Interface) -> bool {
        let is_spent = |frame: &Frame| match frame {
            Frame::Ip(m) => self.len == m.data.len(),
            Frame::Arp(..) => true,
        };
        let spent = self.lent == Some(ifp) && ifnet.if_snd.front().is_some_and(is_spent);
        ifnet.if_snd.len() > usize::from(spent)
    }
}

/// Work on a packet that is left to the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offload {
    /// The offset of the TCP or UDP header. The device sums from there to the end.
    pub csum_start: u16,
    /// The offset of the checksum in that header. It holds the sum of the pseudo-header, with the
    /// whole packet's length, as virtio-net expects.
    pub csum_offset: u16,
    /// If the device is to cut the packet up, the payload of each segment.
    pub segment_size: Option<u16>,
    /// The packet's IP version.
    pub family: Family,
}

/// A packet to put on the wire, lent by [`Stack::transmit`](crate::Stack::transmit).
///
/// Its payload still lies in the socket's buffer: hand the slices to `writev`, or copy them once.
pub struct Packet<'a> {
    wire: &'a Wire,
    data: Data<'a>,
    pool: &'a Pool,
    reason: Option<SendReason>,
    completion: Option<Completion>,
}

#[allow(clippy::len_without_is_empty, reason = "a packet always has a header")]
impl<'a> Packet<'a> {
    /// All its headers, from the link's to the transport's.
    #[inline]
    pub fn header(&self) -> &'a [u8] {
        &self.wire.headers
    }

    /// What follows the headers, in any number of pieces.
    #[inline]
    pub fn payload(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.pool.slices(self.data)
    }

    /// Its length in bytes, headers included.
    #[inline]
    pub fn len(&self) -> usize {
        self.header().len() + self.data.len() as usize
    }

    /// Copies as much of it as fits, and says how much that was.
    #[inline]
    pub fn copy_to(&self, buf: &mut [u8]) -> usize {
        let len = self.header().len().min(buf.len());
        let (header, payload) = buf.split_at_mut(len);
        header.copy_from_slice(&self.header()[..len]);
        len + self.pool.m_copydata(self.data, payload)
    }

    /// A copy of all of it.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.len());
        bytes.extend_from_slice(self.header());
        self.payload().for_each(|piece| bytes.extend_from_slice(piece));
        bytes
    }

    /// What the device has to finish. Always `None` on an interface without offloads.
    #[inline]
    pub fn offload(&self) -> Option<Offload> {
        self.wire.offload
    }

    /// Why TCP sent it; `None` for other protocols.
    pub fn reason(&self) -> Option<SendReason> {
        self.reason
    }

    /// On an interface with `late_completion`, what to give to
    /// [`Stack::complete`](crate::Stack::complete) when the packet has left or been lost. Only the
    /// packets of connections that use autocorking or TSO autosizing have one.
    pub fn take_completion(&mut self) -> Option<Completion> {
        self.completion.take()
    }
}

impl fmt::Debug for Packet<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut packet = f.debug_struct("Packet");
        packet.field("header", &self.header()).field("len", &self.len()).finish_non_exhaustive()
    }
}
