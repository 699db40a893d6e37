//! The Address Resolution Protocol (RFC 826). FreeBSD: `netinet/if_ether.c`. Stevens, chapter 21.

use core::net::{IpAddr, Ipv4Addr};

use sys::mbuf::Chain;

use super::ether::{ETHER_BROADCAST, ETHERTYPE_IP, EtherAddr, ether_addr, is_unicast};
use super::llatbl::LlState;
use super::{Outgoing, Transport};
use crate::Interface;
use crate::ip::{IpHeader, be16, be32};
use crate::net::Net;

/// How every message starts: Ethernet, IPv4, and the lengths of their addresses.
const ARP_ETHER_IP: [u8; 6] = [0, 1, (ETHERTYPE_IP >> 8) as u8, ETHERTYPE_IP as u8, 6, 4];
const ARPOP_REQUEST: u16 = 1;
const ARPOP_REPLY: u16 = 2;

impl Net {
    pub(super) fn arp_input(&mut self, ifp: Interface, body: &[u8]) {
        self.stats.link.arps_received += 1;
        let Some(arp) = body.first_chunk::<28>().filter(|arp| arp.starts_with(&ARP_ETHER_IP))
        else {
            return self.stats.link.arps_bad += 1;
        };
        let (op, sha) = (be16(arp, 6), ether_addr(arp, 8));
        let (spa, tpa) = (Ipv4Addr::from_bits(be32(arp, 14)), Ipv4Addr::from_bits(be32(arp, 24)));
        let is_known_op = op == ARPOP_REQUEST || op == ARPOP_REPLY;
        if !is_known_op || !is_unicast(sha) || self.routes.is_group(spa.into()) {
            return self.stats.link.arps_bad += 1;
        }
        self.stats.link.arps_rxreplies += u64::from(op == ARPOP_REPLY);
        self.stats.link.arps_rxrequests += u64::from(op == ARPOP_REQUEST);

        let is_ours = |addr| self.routes.has_address(ifp, IpAddr::V4(addr));
        let (is_clash, asks_us) = (is_ours(spa), op == ARPOP_REQUEST && is_ours(tpa));
        if is_clash {
            self.stats.link.arps_dupips += 1;
        } else if !spa.is_unspecified() {
            // Whoever asks for us is about to need an answer. Others only update what we have.
            let known = self.lla_lookup(ifp, spa.into());
            if let Some(index) =
                known.or_else(|| asks_us.then(|| self.lla_create(ifp, spa.into()))?)
            {
                self.lla_update(index, sha, LlState::Reachable);
            }
        }
        if asks_us {
            self.stats.link.arps_txreplies += 1;
            self.arp_output(ifp, sha, ARPOP_REPLY, tpa, spa);
        }
    }

    /// Asks who has `tpa`: everyone, or only the station that had it.
    pub(super) fn arprequest(
        &mut self,
        ifp: Interface,
        spa: Ipv4Addr,
        tpa: Ipv4Addr,
        to: Option<EtherAddr>,
    ) {
        self.stats.link.arps_txrequests += 1;
        self.arp_output(ifp, to.unwrap_or(ETHER_BROADCAST), ARPOP_REQUEST, spa, tpa);
    }

    fn arp_output(
        &mut self,
        ifp: Interface,
        dhost: EtherAddr,
        op: u16,
        spa: Ipv4Addr,
        tpa: Ipv4Addr,
    ) {
        let mut arp = [0; 28];
        arp[..6].copy_from_slice(&ARP_ETHER_IP);
        arp[6..8].copy_from_slice(&op.to_be_bytes());
        arp[8..14].copy_from_slice(&self.lladdr(ifp));
        arp[14..18].copy_from_slice(&spa.octets());
        if op == ARPOP_REPLY {
            arp[18..24].copy_from_slice(&dhost);
        }
        arp[24..].copy_from_slice(&tpa.octets());
        let ip = IpHeader { src: spa.into(), dst: tpa.into(), proto: 0, tos: 0, ttl: 0 };
        let m = Outgoing::new(ip, Transport::from_iter(arp), Chain::default());
        // A failure has been counted, and is no different from a loss.
        let _ = self.if_output(ifp, Outgoing { ether_dhost: dhost, is_arp: true, ..m });
    }
}
