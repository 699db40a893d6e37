//! What can be done to a chain of mbufs.
//!
//! The larger operations are inlined only on 64-bit targets: elsewhere flash matters more.

use super::{Chain, Data, Mbuf, NIL, Pool, Purpose, Source};
use crate::SHORTCUTS;

/// A remembered place in a chain, so that sending from a long one does not walk it each time.
/// FreeBSD: `sb_sndptr`.
#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    mbuf: u32,
    /// Where that mbuf starts in the chain.
    offset: u32,
}

impl Default for Cursor {
    fn default() -> Self {
        Self { mbuf: NIL, offset: 0 }
    }
}

impl Cursor {
    /// Follows the removal of `count` bytes from the front of the chain.
    #[inline]
    pub fn dropped(&mut self, count: u32) {
        *self = match self.offset.checked_sub(count) {
            Some(offset) => Self { offset, ..*self },
            None => Self::default(),
        };
    }
}

impl Pool {
    /// Appends as much of `data` as there is memory for, and says how much that was. Large
    /// pieces that are in clusters already are shared; the rest is copied.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn m_append(&mut self, chain: &mut Chain, data: Data<'_>, purpose: Purpose) -> u32 {
        match data.source {
            Source::Loan { cluster } if self.share(chain, cluster, data.start, data.len) => {
                data.len
            }
            Source::Chain { first } => self.append_chain(chain, first, data, purpose),
            _ if self.m_devget_small(chain, data.bytes) => data.len,
            _ => self.append_bytes(chain, data.bytes, purpose),
        }
    }

    #[inline]
    fn append_bytes(&mut self, chain: &mut Chain, bytes: &[u8], purpose: Purpose) -> u32 {
        let mut rest = bytes;
        while !rest.is_empty() {
            let Some((cluster, at, len)) = self.extend(chain, rest.len() as u32, purpose) else {
                break;
            };
            let (piece, after) = rest.split_at(len);
            self.clusters[cluster].bytes[at..at + len].copy_from_slice(piece);
            rest = after;
        }
        (bytes.len() - rest.len()) as u32
    }

    /// Appends all of `parts`, or nothing.
    pub fn m_append_all(&mut self, chain: &mut Chain, parts: &[Data<'_>], why: Purpose) -> bool {
        let before = chain.len;
        let whole = parts.iter().all(|&part| self.m_append(chain, part, why) == part.len);
        if !whole {
            self.m_truncate(chain, before);
        }
        whole
    }

    #[cfg_attr(target_pointer_width = "64", inline(never))]
    fn append_chain(&mut self, to: &mut Chain, first: u32, data: Data<'_>, why: Purpose) -> u32 {
        let (mut index, mut skip) = self.seek(first, data.start);
        let mut left = data.len;
        while left > 0 {
            let Mbuf { m_next, cluster, m_off, m_len } = self.mbufs[index as usize];
            let at = m_off + skip;
            let len = left.min(m_len - skip);
            let moved = match self.share(to, cluster, at, len) {
                true => len,
                false => self.copy_piece(to, cluster, at, len, why),
            };
            if moved == 0 {
                break;
            }
            left -= moved;
            (index, skip) = if moved == len { (m_next, 0) } else { (index, skip + moved) };
        }
        data.len - left
    }

    /// Copies the start of `len` bytes at `at` in cluster `from` to the end of `chain`.
    fn copy_piece(&mut self, chain: &mut Chain, from: u32, at: u32, len: u32, why: Purpose) -> u32 {
        let Some((to, to_at, len)) = self.extend(chain, len, why) else { return 0 };
        match self.clusters.get_disjoint_mut([from as usize, to]) {
            Ok([source, to]) => {
                let bytes = source.view(&self.externals, from, at, len as u32).unwrap_or_default();
                to.bytes[to_at..][..len].copy_from_slice(bytes);
            }
            Err(_) => self.clusters[to].bytes.copy_within(at as usize..at as usize + len, to_at),
        }
        len as u32
    }

    /// Appends a view of a cluster, unless that would pin much more memory than it saves copying.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn share(&mut self, chain: &mut Chain, cluster: u32, at: u32, len: u32) -> bool {
        if self.is_fixed() {
            return false;
        }
        let size = self.clusters[cluster as usize].size;
        // Each view wastes the rest of its cluster, and of the one before it. Copies waste nothing,
        // so they take over while a chain pins more than about twice its length.
        let is_worthwhile =
            len >= 256 && len >= size / 5 && chain.pinned / 2 <= chain.len.saturating_add(2 * size);
        is_worthwhile && self.is_roomy() && self.m_get(chain, cluster, at, len).is_some()
    }

    /// Lengthens `chain` by up to `len` unwritten bytes: their cluster, offset and number.
    #[inline]
    fn extend(
        &mut self,
        chain: &mut Chain,
        len: u32,
        purpose: Purpose,
    ) -> Option<(usize, usize, usize)> {
        if !self.has_trailing_space(chain) {
            // A long chain is likely to go on growing, so it gets a large cluster even for a
            // small write.
            let expected = len.max((chain.len / 2).min(16384));
            self.m_getcl(chain, expected, purpose)?;
        }
        let mbuf = &mut self.mbufs[chain.last as usize];
        let cluster = &mut self.clusters[mbuf.cluster as usize];
        let at = cluster.filled;
        let len = len.min(cluster.size - cluster.filled);
        cluster.filled += len;
        mbuf.m_len += len;
        chain.len += len;
        Some((mbuf.cluster as usize, at as usize, len as usize))
    }

    #[inline]
    fn has_trailing_space(&self, chain: &Chain) -> bool {
        self.mbufs.get(chain.last as usize).is_some_and(|mbuf| {
            let cluster = &self.clusters[mbuf.cluster as usize];
            mbuf.m_off + mbuf.m_len == cluster.filled && cluster.filled < cluster.size
        })
    }

    /// Joins `tail` to the end of `chain`.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn m_cat(&mut self, chain: &mut Chain, tail: Chain) {
        if tail.first == NIL {
            return;
        }
        debug_assert!(self.mbufs[tail.last as usize].m_next == NIL, "the tail is part of a chain");
        match chain.last {
            NIL => chain.first = tail.first,
            last => self.mbufs[last as usize].m_next = tail.first,
        }
        chain.last = tail.last;
        chain.len += tail.len;
        chain.pinned = chain.pinned.saturating_add(tail.pinned);
    }

    /// The mbuf that holds the byte `offset` bytes after the start of `index`, and its place there.
    #[inline]
    fn seek(&self, mut index: u32, mut offset: u32) -> (u32, u32) {
        while let Some(mbuf) = self.mbufs.get(index as usize).filter(|m| offset >= m.m_len) {
            index = mbuf.m_next;
            offset -= mbuf.m_len;
        }
        (index, offset)
    }

    /// A second chain that shares up to `len` bytes from `offset` on; `None` if mbufs run out.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn m_copym(
        &mut self,
        chain: &Chain,
        at: &mut Cursor,
        offset: u32,
        len: u32,
    ) -> Option<Chain> {
        debug_assert!(offset <= chain.len, "the offset is beyond the chain");
        if SHORTCUTS
            && let Some(&Mbuf { cluster, m_off, m_len, .. }) = self.mbufs.get(chain.first as usize)
            && len > 0
            && len <= m_len.saturating_sub(offset)
        {
            // All of it lies in the first mbuf, as a short message does.
            let mut copy = Chain::default();
            return self.m_get(&mut copy, cluster, m_off + offset, len).map(|()| copy);
        }
        self.copy_mbufs(chain, at, offset, len)
    }

    fn copy_mbufs(
        &mut self,
        chain: &Chain,
        at: &mut Cursor,
        offset: u32,
        len: u32,
    ) -> Option<Chain> {
        if at.mbuf == NIL || offset < at.offset {
            *at = Cursor { mbuf: chain.first, offset: 0 };
        }
        let (mut index, mut skip) = self.seek(at.mbuf, offset - at.offset);
        *at = Cursor { mbuf: index, offset: offset - skip };
        let mut copy = Chain::default();
        while index != NIL && copy.len < len {
            let Mbuf { m_next, cluster, m_off, m_len } = self.mbufs[index as usize];
            let piece = (m_len - skip).min(len - copy.len);
            if self.m_get(&mut copy, cluster, m_off + skip, piece).is_none() {
                self.m_freem(&mut copy);
                return None;
            }
            index = m_next;
            skip = 0;
        }
        Some(copy)
    }

    /// The bytes of `data`, piece by piece.
    #[inline]
    pub fn slices<'a>(&'a self, data: Data<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let ((mut index, mut skip), mut left) = match data.source {
            Source::Chain { first } => (self.seek(first, data.start), data.len),
            _ => ((NIL, 0), 0),
        };
        let mut contiguous = Some(data.bytes).filter(|bytes| !bytes.is_empty());
        core::iter::from_fn(move || {
            if left == 0 {
                return contiguous.take();
            }
            let mbuf = self.mbufs.get(index as usize)?;
            let at = mbuf.m_off + skip;
            let len = left.min(mbuf.m_len - skip);
            index = mbuf.m_next;
            skip = 0;
            left -= len;
            self.bytes(mbuf.cluster, at, len)
        })
    }

    /// The bytes of `data`, if they lie together, as those of a short message nearly always do.
    /// That saves walking a chain. A small target does without, to save the code instead.
    #[inline(always)]
    pub fn one_piece<'a>(&'a self, data: Data<'a>) -> Option<&'a [u8]> {
        if !SHORTCUTS {
            return None;
        }
        let Source::Chain { first } = data.source else { return Some(data.bytes) };
        // The chain of a bare ACK has no mbuf.
        let Some(mbuf) = self.mbufs.get(first as usize) else { return Some(&[]) };
        if data.start + data.len > mbuf.m_len {
            return None;
        }
        let at = (mbuf.m_off + data.start) as usize;
        self.clusters[mbuf.cluster as usize].bytes.get(at..at + data.len as usize)
    }

    /// Shows `data` to `visit`, piece by piece.
    #[inline]
    pub fn m_apply(&self, data: Data<'_>, mut visit: impl FnMut(&[u8])) {
        let Source::Chain { first } = data.source else { return visit(data.bytes) };
        let mut index = first;
        let mut skip = data.start;
        let mut left = data.len;
        while left > 0 {
            let mbuf = &self.mbufs[index as usize];
            if skip < mbuf.m_len {
                let len = left.min(mbuf.m_len - skip);
                let piece = self.bytes(mbuf.cluster, mbuf.m_off + skip, len);
                debug_assert!(piece.is_some(), "its cluster is on loan");
                visit(piece.unwrap_or_default());
                left -= len;
            }
            index = mbuf.m_next;
            skip = skip.saturating_sub(mbuf.m_len);
        }
    }

    /// Copies out as much of `data` as fits, and says how much that was.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn m_copydata(&self, data: Data<'_>, buf: &mut [u8]) -> usize {
        match self.one_piece(data) {
            Some(bytes) if bytes.len() <= buf.len() => {
                buf[..bytes.len()].copy_from_slice(bytes);
                bytes.len()
            }
            _ => self.copy_pieces(data, buf),
        }
    }

    fn copy_pieces(&self, data: Data<'_>, buf: &mut [u8]) -> usize {
        let mut copied = 0;
        self.m_apply(data.take(u32::try_from(buf.len()).unwrap_or(u32::MAX)), |piece| {
            buf[copied..copied + piece.len()].copy_from_slice(piece);
            copied += piece.len();
        });
        copied
    }

    /// Removes up to `count` bytes from the front.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn m_adj(&mut self, chain: &mut Chain, count: u32) {
        if count >= chain.len {
            self.m_freem(chain);
        } else {
            self.trim_front(chain, count);
        }
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn trim_front(&mut self, chain: &mut Chain, count: u32) {
        let mut left = count;
        chain.len -= count;
        loop {
            let mbuf = &mut self.mbufs[chain.first as usize];
            if left < mbuf.m_len {
                mbuf.m_off += left;
                mbuf.m_len -= left;
                return;
            }
            left -= mbuf.m_len;
            chain.pinned = chain.pinned.saturating_sub(self.clusters[mbuf.cluster as usize].size);
            chain.first = self.m_free(chain.first);
        }
    }

    /// Takes the first `len` bytes off `chain`, as a chain of their own. That needs the one mbuf
    /// that [`reserve_mbuf`](Self::reserve_mbuf) has promised.
    pub fn m_split(&mut self, chain: &mut Chain, len: u32) -> Chain {
        if len >= chain.len {
            return core::mem::take(chain);
        }
        let mut front = Chain::default();
        while front.len < len {
            let Mbuf { cluster, m_off, m_len, .. } = self.mbufs[chain.first as usize];
            let piece = m_len.min(len - front.len);
            if self.m_get(&mut front, cluster, m_off, piece).is_none() {
                debug_assert!(false, "no mbuf was reserved");
                break;
            }
            // Unless this was the last piece, that frees an mbuf for the next.
            self.trim_front(chain, piece);
        }
        front
    }

    /// Keeps only the first `len` bytes.
    pub fn m_truncate(&mut self, chain: &mut Chain, len: u32) {
        let mut index = core::mem::take(chain).first;
        while let Some(mbuf) = self.mbufs.get_mut(index as usize) {
            let next = core::mem::replace(&mut mbuf.m_next, NIL);
            mbuf.m_len = mbuf.m_len.min(len - chain.len);
            match *mbuf {
                Mbuf { m_len: 0, .. } => _ = self.m_free(index),
                Mbuf { m_len: len, cluster, .. } => {
                    let pinned = self.clusters[cluster as usize].size;
                    self.m_cat(chain, Chain { first: index, last: index, len, pinned });
                }
            }
            index = next;
        }
    }

    /// Frees the whole chain, leaving it empty.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn m_freem(&mut self, chain: &mut Chain) {
        let mut index = core::mem::take(chain).first;
        while index != NIL {
            index = self.m_free(index);
        }
    }

    /// The number of mbufs in `chain`, to check that none has leaked.
    pub fn m_count(&self, chain: &Chain) -> usize {
        let mbuf = |index: u32| self.mbufs.get(index as usize);
        core::iter::successors(mbuf(chain.first), |last| mbuf(last.m_next)).count()
    }
}
