//! The TCP header. FreeBSD: `netinet/tcp.h`. Stevens, section 24.4.

use bitflags::bitflags;
use sys::mbuf::Chain;

use super::seq::{SackBlk, Seq};
use super::{Endpoints, IpHeader, Outgoing, Transport, be16, be32, put_u16, put_u32};
use crate::trace::{Segment, SendReason};

/// The length of a header with no options.
pub(crate) const HEADER_LEN: u32 = 20;
/// The length of one with a timestamp, as nearly every segment has.
pub(crate) const USUAL_HEADER_LEN: usize = 32;
const FLAGS_OFFSET: usize = 13;
pub(crate) const TCP_CSUM_OFFSET: u8 = 16;

/// The largest value of the window field.
pub(crate) const TCP_MAXWIN: u32 = 65535;
pub(crate) const TCP_MAX_WINSHIFT: u8 = 14;

bitflags! {
    /// `TH_*`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Th: u8 {
        const FIN = 0x01;
        const SYN = 0x02;
        const RST = 0x04;
        const PUSH = 0x08;
        const ACK = 0x10;
        const URG = 0x20;
        const ECE = 0x40;
        const CWR = 0x80;
    }
}

/// The fields of a header that are not its ports, length or checksum.
#[derive(Clone, Copy, Default)]
pub(crate) struct TcpHdr {
    pub seq: Seq,
    pub ack: Seq,
    pub flags: Th,
    pub win: u16,
    pub urp: u16,
}

impl TcpHdr {
    #[inline]
    pub fn parse(bytes: &[u8; HEADER_LEN as usize]) -> Self {
        Self {
            seq: Seq(be32(bytes, 4)),
            ack: Seq(be32(bytes, 8)),
            flags: Th::from_bits_retain(bytes[FLAGS_OFFSET]),
            win: be16(bytes, 14),
            urp: be16(bytes, 18),
        }
    }

    /// Whether any of `flags` is set.
    #[inline]
    pub fn has(&self, flags: Th) -> bool {
        self.flags.intersects(flags)
    }

    /// A packet with this header. `transport` is what `tcp_addoptions` made.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn packet(
        &self,
        ip: IpHeader,
        inc: &Endpoints,
        mut transport: Transport,
        data: Chain,
        reason: SendReason,
    ) -> Outgoing {
        let words = (transport.len() / 4) as u8;
        let bytes = &mut transport[..];
        assert!(bytes.len() >= HEADER_LEN as usize);
        put_u16(bytes, 0, inc.lport);
        put_u16(bytes, 2, inc.fport);
        put_u32(bytes, 4, self.seq.0);
        put_u32(bytes, 8, self.ack.0);
        bytes[12] = words << 4;
        bytes[FLAGS_OFFSET] = self.flags.bits();
        put_u16(bytes, 14, self.win);
        put_u16(bytes, 18, self.urp);
        let csum_offset = Some(TCP_CSUM_OFFSET);
        let reason = Some(reason);
        Outgoing { csum_offset, reason, ..Outgoing::new(ip, transport, data) }
    }

    /// The segment as the trace shows it.
    pub fn describe(self, sacks: &[SackBlk], len: u32, scale: u8) -> Segment {
        let scale = if self.has(Th::SYN) { 0 } else { scale };
        Segment {
            seq: self.seq.0,
            ack: self.ack.0,
            len,
            flags: self.flags.bits().into(),
            window: u32::from(self.win) << scale,
            sack: core::array::from_fn(|i| sacks.get(i).map(|blk| (blk.start.0, blk.end.0))),
        }
    }
}

/// Turns two copies of a burst's header into those of its `first` segment, which has `len` bytes,
/// and of the `rest`. CWR belongs at the start of a burst, and PSH and FIN at its end.
#[inline]
pub(crate) fn split_header(first: &mut [u8], rest: &mut [u8], len: u32) {
    first[FLAGS_OFFSET] &= !(Th::PUSH | Th::FIN).bits();
    rest[FLAGS_OFFSET] &= !Th::CWR.bits();
    let seq = Seq(be32(rest, 4)) + len;
    put_u32(rest, 4, seq.0);
}

/// Sets FIN in the `header` of `len` bytes of data, if the header `fin` says nothing else.
pub(crate) fn absorb_fin(header: &mut [u8], len: u32, fin: &[u8]) -> bool {
    let is_next = Seq(be32(header, 4)) + len == Seq(be32(fin, 4))
        && header[FLAGS_OFFSET] & !Th::PUSH.bits() | Th::FIN.bits() == fin[FLAGS_OFFSET]
        && (0..header.len())
            .all(|at| matches!(at, 4..8 | FLAGS_OFFSET) || fin.get(at) == header.get(at));
    if is_next {
        header[FLAGS_OFFSET] |= Th::FIN.bits();
    }
    is_next
}
