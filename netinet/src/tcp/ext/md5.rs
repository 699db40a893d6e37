//! MD5 signatures (RFC 2385), which keep forged segments out of a connection between two hosts
//! that share a key. FreeBSD: `netipsec/xform_tcp.c`.
//!
//! Keys belong to the stack, one for each direction between two addresses. `TCP_MD5SIG` makes a
//! socket use them.

use alloc::vec::Vec;
use core::net::IpAddr;

use arrayvec::ArrayVec;
use md5::{Digest, Md5};
use sys::errno::Errno;
use sys::mbuf::Data;

use super::Extensions;
use crate::linked::{note_rare_module, rare_modules};
use crate::net::Net;
use crate::tcp::Tcp;
use crate::tcp::segment::Seg;
use crate::wire::tcp::HEADER_LEN;
use crate::wire::tcp_options::{TCPOLEN_SIGNATURE_APPA, find_signature};
use crate::wire::{Endpoints, IPPROTO_TCP, Outgoing};
use crate::{LeftOut, TcpState};

/// `TCP_KEYLEN_MAX`.
const MAX_KEY_LEN: usize = 80;

pub(in crate::tcp) struct Hooks {
    pub setsockopt: fn(&mut Tcp<'_>, u32) -> Result<(), Errno>,
    pub sign: fn(&mut Net, &mut Outgoing) -> Result<(), Errno>,
    verify: fn(&mut Net, &Endpoints, &Seg<'_>) -> bool,
}

pub(crate) fn register(ext: &mut Extensions) {
    note_rare_module();
    ext.md5 = Some(&Hooks { setsockopt: |tcp, on| tcp.set_signed(on != 0), sign, verify });
}

/// The key for segments from `src` to `dst`. FreeBSD calls this a security association.
struct Association {
    src: IpAddr,
    dst: IpAddr,
    key: ArrayVec<u8, MAX_KEY_LEN>,
}

/// A stack's keys, in the order of their addresses. Only its program adds to them.
#[derive(Default)]
pub(in crate::tcp) struct Keys(Vec<Association>);

impl Keys {
    /// Where the key is, or else where it would go.
    fn position(&self, src: IpAddr, dst: IpAddr) -> Result<usize, usize> {
        self.0.binary_search_by_key(&(src, dst), |sa| (sa.src, sa.dst))
    }

    fn get(&self, src: IpAddr, dst: IpAddr) -> Option<&[u8]> {
        self.position(src, dst).ok().map(|index| &self.0[index].key[..])
    }
}

impl Net {
    /// Adds, replaces or removes the key for segments from `src` to `dst`.
    pub fn tcp_setkey(
        &mut self,
        src: IpAddr,
        dst: IpAddr,
        key: Option<&[u8]>,
    ) -> Result<(), Errno> {
        if self.tcp.ext().md5.is_none() {
            return Err(self.lacks(LeftOut("md5")));
        }
        if src.is_ipv4() != dst.is_ipv4() {
            return Err(Errno::EAFNOSUPPORT);
        }
        let keys = &mut self.tcp.md5_keys;
        let known = keys.position(src, dst);
        let Some(key) = key else {
            keys.0.remove(known.map_err(|_| Errno::ENOENT)?);
            return Ok(());
        };
        let key = ArrayVec::try_from(key).ok().filter(|key| !key.is_empty());
        let key = key.ok_or(Errno::EINVAL)?;
        match known {
            Ok(index) => keys.0[index].key = key,
            Err(index) => {
                keys.0.try_reserve(1).map_err(|_| Errno::ENOBUFS)?;
                keys.0.insert(index, Association { src, dst, key });
            }
        }
        Ok(())
    }

    /// Whether a socket with `TCP_MD5SIG` takes a segment. One that is rightly signed is marked so.
    pub(super) fn tcp_signature_admits(
        &mut self,
        inc: &Endpoints,
        state: TcpState,
        seg: &mut Seg<'_>,
    ) -> bool {
        if find_signature(seg.header).is_none() {
            // One listener can serve both the peers that have a key and those that have none.
            let has_key = self.tcp.md5_keys.get(inc.faddr, inc.laddr).is_some();
            return state <= TcpState::Listen && !has_key;
        }
        seg.envelope.is_signed =
            self.tcp.ext().md5.is_some_and(|hooks| (hooks.verify)(self, inc, seg));
        seg.envelope.is_signed
    }

    /// Whether a SYN is signed, although its listener does not have `TCP_MD5SIG`.
    pub(in crate::tcp) fn tcp_signature_is_unwanted(&self, seg: &Seg<'_>) -> bool {
        rare_modules()
            && self.tcp.ext().md5.is_some()
            && !seg.envelope.is_signed
            && find_signature(seg.header).is_some()
    }

    /// The digest of a segment whose TCP header is `header`, if there is a key for it.
    fn digest(&self, src: IpAddr, dst: IpAddr, header: &[u8], data: Data<'_>) -> Option<[u8; 16]> {
        let key = self.tcp.md5_keys.get(src, dst)?;
        let len = header.len() as u32 + data.len();
        let mut md5 = Md5::new();
        for addr in [src, dst] {
            match addr {
                IpAddr::V4(addr) => md5.update(addr.octets()),
                IpAddr::V6(addr) => md5.update(addr.octets()),
            }
        }
        // The rest of the pseudo-header. It is TCP's own, even inside UDP.
        if src.is_ipv4() {
            md5.update([0, IPPROTO_TCP]);
            md5.update((len as u16).to_be_bytes());
        } else {
            md5.update(len.to_be_bytes());
            md5.update([0, 0, 0, IPPROTO_TCP]);
        }
        // The header without its options, and with zero for its checksum.
        md5.update(&header[..16]);
        md5.update([0, 0]);
        md5.update(&header[18..HEADER_LEN as usize]);
        self.pool.slices(data).for_each(|piece| md5.update(piece));
        md5.update(key);
        Some(md5.finalize().into())
    }
}

impl Tcp<'_> {
    /// `TCP_MD5SIG`.
    fn set_signed(&mut self, on: bool) -> Result<(), Errno> {
        match (self.inp.options.envelope.is_signed, on) {
            (false, true) => self.tp.t_optlen += TCPOLEN_SIGNATURE_APPA,
            (true, false) => self.tp.t_optlen -= TCPOLEN_SIGNATURE_APPA,
            _ => {}
        }
        self.inp.options.envelope.is_signed = on;
        self.cc_fit_segment();
        Ok(())
    }

    /// Whether the connection has to sign its segments, and has no key to do it with.
    pub(in crate::tcp) fn lacks_key(&self) -> bool {
        let inc = &self.inp.inc;
        rare_modules()
            && self.inp.options.envelope.is_signed
            && self.net.tcp.md5_keys.get(inc.laddr, inc.faddr).is_none()
    }
}

/// Fills in the blank signature among a segment's options.
fn sign(net: &mut Net, m: &mut Outgoing) -> Result<(), Errno> {
    let digest = net.digest(m.ip.src, m.ip.dst, &m.transport, (&m.data).into());
    let (Some(digest), Some(place)) = (digest, find_signature(&m.transport)) else {
        count!(net.stats.tcp.tcps_sig_err_buildsig);
        return Err(Errno::EACCES);
    };
    m.transport[place].copy_from_slice(&digest);
    Ok(())
}

fn verify(net: &mut Net, inc: &Endpoints, seg: &Seg<'_>) -> bool {
    let digest = net.digest(inc.faddr, inc.laddr, seg.header, seg.data);
    let (Some(digest), Some(place)) = (digest, find_signature(seg.header)) else {
        count!(net.stats.tcp.tcps_sig_err_buildsig);
        return false;
    };
    // Every byte is compared, so that the time taken does not show how many were right.
    let difference = digest.iter().zip(&seg.header[place]).fold(0, |all, (a, b)| all | (a ^ b));
    count!(net.stats.tcp.tcps_sig_rcvgoodsig, difference == 0);
    difference == 0
}
