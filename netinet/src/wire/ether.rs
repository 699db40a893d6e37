//! Ethernet's addresses and header. FreeBSD: `net/ethernet.h`. Stevens, section 4.3.

use core::net::IpAddr;

use super::Headers;
use crate::INET6;

pub(crate) type EtherAddr = [u8; 6];

pub(crate) const ETHER_BROADCAST: EtherAddr = [0xff; 6];
pub(crate) const ETHER_HDR_LEN: usize = 14;

pub(crate) const ETHERTYPE_IP: u16 = 0x0800;
pub(crate) const ETHERTYPE_ARP: u16 = 0x0806;
pub(crate) const ETHERTYPE_IPV6: u16 = 0x86dd;

/// Whether `addr` can name a single device, and is not a broadcast or multicast address.
pub(crate) fn is_unicast(addr: EtherAddr) -> bool {
    addr[0] & 1 == 0 && addr != [0; 6]
}

pub(crate) fn ether_addr(bytes: &[u8], at: usize) -> EtherAddr {
    core::array::from_fn(|i| bytes[at + i])
}

/// Where packets for a broadcast or multicast address go (RFC 1112, 6.4; RFC 2464, 7).
pub(crate) fn ether_map_group(group: IpAddr) -> EtherAddr {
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

#[cfg_attr(target_pointer_width = "64", inline(always))]
pub(crate) fn write_header(out: &mut Headers, dhost: EtherAddr, shost: EtherAddr, ether_type: u16) {
    for field in [&dhost[..], &shost, &ether_type.to_be_bytes()] {
        // `Headers` has room for the longest header of each layer.
        let _ = out.try_extend_from_slice(field);
    }
}
