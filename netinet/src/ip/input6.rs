//! IPv6 input (RFC 8200). FreeBSD: `netinet6/ip6_input.c`.

use core::net::{IpAddr, Ipv6Addr};

use sys::mbuf::Data;

use super::{IPPROTO_FRAGMENT, IPPROTO_HOPOPTS, IpHeader, Received, be16, be32};
use crate::link::Fragment;
use crate::{Checksum, Interface, Stack};

const IPPROTO_ROUTING: u8 = 43;
const IPPROTO_NONE: u8 = 59;
const IPPROTO_DSTOPTS: u8 = 60;

/// The most extension headers in one packet: FreeBSD's `hdrnestlimit`.
const HDRNESTLIMIT: usize = 15;

/// Reads the fixed header.
pub(super) fn ip6_header(fixed: &[u8; 40]) -> IpHeader {
    let addr = |at: usize| {
        IpAddr::V6(Ipv6Addr::from(core::array::from_fn::<u8, 16, _>(|i| fixed[at + i])))
    };
    let tos = (be16(fixed, 0) >> 4) as u8;
    IpHeader { src: addr(8), dst: addr(24), proto: fixed[6], tos, ttl: fixed[7] }
}

impl Stack {
    pub(super) fn ip6_input(&mut self, ifp: Interface, packet: Data<'_>, checksum: Checksum) {
        let stat = &mut self.net.stats.ip6;
        stat.ips_total += 1;
        let bytes = packet.contiguous();
        let Some(fixed) = bytes.first_chunk() else { return stat.ips_toosmall += 1 };
        let (ip, len) = (ip6_header(fixed), 40 + u32::from(be16(fixed, 4)));
        if packet.len() < len {
            return stat.ips_tooshort += 1;
        }
        // A mapped address on the wire could pass for an IPv4 peer's.
        let is_mapped = |addr: IpAddr| addr.to_canonical() != addr;
        if is_mapped(ip.src) || is_mapped(ip.dst) {
            return stat.ips_badaddr += 1;
        }
        let payload = packet.take(len).skip(40);
        let Some(cast) = self.ip_accept(ifp, &ip, payload) else { return };
        self.ip6_extensions(
            Received { ip, ifp, cast, checksum, raw_header: fixed, payload },
            bytes,
        );
    }

    /// Steps over extension headers and delivers what follows. `packet` is the packet as it
    /// arrived, or empty if it has been reassembled.
    pub(super) fn ip6_extensions<'a>(&mut self, mut rx: Received<'a>, packet: &'a [u8]) {
        for nest in 0..=HDRNESTLIMIT {
            let bytes = rx.payload.contiguous();
            let stated = bytes.get(1).and_then(|&units| bytes.get(..8 + 8 * usize::from(units)));
            let header = match rx.ip.proto {
                IPPROTO_HOPOPTS => stated.filter(|header| nest == 0 && can_skip(&header[2..])),
                IPPROTO_DSTOPTS => stated.filter(|header| can_skip(&header[2..])),
                // We are no router, so no segments may be left.
                IPPROTO_ROUTING => stated.filter(|header| header[3] == 0),
                IPPROTO_FRAGMENT => bytes.get(..8).filter(|_| !packet.is_empty()),
                IPPROTO_NONE => return,
                _ => return self.ip_deliver(&rx),
            };
            let Some(header) = header else { break };
            let kind = core::mem::replace(&mut rx.ip.proto, header[0]);
            rx.payload = rx.payload.skip(header.len() as u32);
            rx.raw_header = packet.get(..rx.raw_header.len() + header.len()).unwrap_or_default();
            if kind == IPPROTO_FRAGMENT {
                let (offset, more) = (be16(header, 2) & !7, header[3] & 1 != 0);
                // A fragment that is the whole datagram is taken as it is (RFC 6946).
                if offset != 0 || more {
                    return self.ip_reass(&rx, Fragment { id: be32(header, 4), offset, more });
                }
            }
        }
        self.net.stats.ip6.ips_badoptions += 1;
    }
}

/// Whether the options are well formed, and all of a type that says to skip it if unknown.
fn can_skip(mut options: &[u8]) -> bool {
    const PAD1: u8 = 0;
    loop {
        options = match *options {
            [] => return true,
            [PAD1, ..] => &options[1..],
            [kind, len, ref rest @ ..] if kind >> 6 == 0 && usize::from(len) <= rest.len() => {
                &rest[len.into()..]
            }
            _ => return false,
        };
    }
}
