//! Ethernet framing. FreeBSD: `net/if_ethersubr.c`. Stevens, chapter 4.

use core::net::IpAddr;

use sys::errno::Errno;
use sys::mbuf::Data;

use super::{Headers, Outgoing};
use crate::ip::be16;
use crate::net::Net;
use crate::route::NextHop;
use crate::{Checksum, INET6, Interface, Stack};

pub(crate) type EtherAddr = [u8; 6];

pub(super) const ETHER_BROADCAST: EtherAddr = [0xff; 6];
const ETHER_HDR_LEN: usize = 14;

pub(super) const ETHERTYPE_IP: u16 = 0x0800;
const ETHERTYPE_ARP: u16 = 0x0806;
const ETHERTYPE_IPV6: u16 = 0x86dd;

/// Whether `addr` can be one station's.
pub(crate) fn is_unicast(addr: EtherAddr) -> bool {
    addr[0] & 1 == 0 && addr != [0; 6]
}

pub(super) fn ether_addr(bytes: &[u8], at: usize) -> EtherAddr {
    core::array::from_fn(|i| bytes[at + i])
}

/// Where packets for a broadcast or multicast address go (RFC 1112, 6.4; RFC 2464, 7).
pub(super) fn ether_map_group(group: IpAddr) -> EtherAddr {
    match group {
        IpAddr::V4(addr) if addr.is_multicast() => {
            let [_, b, c, d] = addr.octets();
            [0x01, 0x00, 0x5e, b & 0x7f, c, d]
        }
        IpAddr::V6(addr) if INET6 => {
            let [.., a, b, c, d] = addr.octets();
            [0x33, 0x33, a, b, c, d]
        }
        _ => ETHER_BROADCAST,
    }
}

pub(super) fn write_header(out: &mut Headers, m: &Outgoing, shost: EtherAddr) {
    let ether_type = match m.ip.dst {
        _ if m.is_arp => ETHERTYPE_ARP,
        IpAddr::V6(_) if INET6 => ETHERTYPE_IPV6,
        _ => ETHERTYPE_IP,
    };
    for field in [&m.ether_dhost[..], &shost, &ether_type.to_be_bytes()] {
        // `Headers` has room for the longest header of each layer.
        let _ = out.try_extend_from_slice(field);
    }
}

impl Stack {
    /// Takes a frame from a device whose address is `ours`.
    pub(crate) fn ether_input(
        &mut self,
        ifp: Interface,
        ours: EtherAddr,
        frame: Data<'_>,
        checksum: Checksum,
    ) {
        let Some((header, body)) = frame.contiguous().split_first_chunk::<ETHER_HDR_LEN>() else {
            return self.net.stats.link.ether_tooshort += 1;
        };
        // Not every device filters, and some links echo a multicast to its sender.
        let (dhost, shost) = (ether_addr(header, 0), ether_addr(header, 6));
        if shost == ours || (dhost != ours && !self.net.is_member(ifp, dhost)) {
            return self.net.stats.link.ether_notours += 1;
        }
        match (be16(header, 12), body.first().map(|byte| byte >> 4)) {
            (ETHERTYPE_IP, Some(4)) | (ETHERTYPE_IPV6, Some(6)) => {
                self.ip_input(ifp, frame.skip(ETHER_HDR_LEN as u32), checksum);
            }
            (ETHERTYPE_ARP, _) => self.net.arp_input(ifp, body),
            _ => self.net.stats.link.ether_noproto += 1,
        }
    }
}

impl Net {
    /// Whether we listen to the group address `dhost`.
    fn is_member(&self, ifp: Interface, dhost: EtherAddr) -> bool {
        match dhost {
            ETHER_BROADCAST | [0x01, 0x00, 0x5e, 0, 0, 1] => true,
            [0x33, 0x33, 0, 0, 0, 1] => INET6,
            _ => INET6 && self.in6_groups(ifp).any(|group| ether_map_group(group.into()) == dhost),
        }
    }

    /// The hardware address of an Ethernet interface.
    pub(super) fn lladdr(&self, ifp: Interface) -> EtherAddr {
        self.ifnet(ifp).config.ethernet.unwrap_or_default()
    }

    /// Queues `m` for its next hop, or holds it until that has said where it is.
    pub(super) fn ether_output(&mut self, nh: NextHop, m: Outgoing) -> Result<(), Errno> {
        let next = nh.gateway.unwrap_or(m.ip.dst);
        let ether_dhost = match self.routes.is_group(next) {
            true => ether_map_group(next),
            false => match self.lla_resolve(nh.ifp, next) {
                Some(lladdr) => lladdr,
                None => return self.lla_hold(nh.ifp, next, m),
            },
        };
        self.if_output(nh.ifp, Outgoing { ether_dhost, ..m })
    }
}
