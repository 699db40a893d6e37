//! The buffers of one write. FreeBSD: the `iovec`s of a `struct uio`.

use core::ops::Deref;

use sys::mbuf::{Chain, External, Pool};

/// A list of buffers of any type.
pub trait Buffers {
    /// The bytes of the one at `index`, which is in the list.
    fn buffer(&self, index: usize) -> &[u8];

    /// Appends the `len` bytes at `start` to `chain` without copying them, if this is a buffer that
    /// the program has handed over. Says whether it did.
    fn attach(&self, _pool: &mut Pool, _chain: &mut Chain, _start: usize, _len: u32) -> bool {
        false
    }
}

/// The bytes from `offset` on in a buffer that the program hands over.
pub struct HandedOver<'a> {
    /// The whole buffer.
    pub bytes: &'a [u8],
    /// At most its length.
    pub offset: usize,
    /// Makes a reference to the buffer that the stack can keep.
    pub keep: &'a dyn Fn() -> External,
}

impl Buffers for HandedOver<'_> {
    fn buffer(&self, _: usize) -> &[u8] {
        &self.bytes[self.offset..]
    }

    fn attach(&self, pool: &mut Pool, chain: &mut Chain, start: usize, len: u32) -> bool {
        pool.m_extadd(chain, (self.keep)(), self.offset + start, len)
    }
}

impl<B: Deref<Target = [u8]>> Buffers for &[B] {
    fn buffer(&self, index: usize) -> &[u8] {
        &self[index]
    }
}

/// Buffers that count as one. Their type is hidden, so that they can pass the protocol switch.
#[derive(Clone, Copy)]
pub struct Iovec<'a> {
    buffers: &'a dyn Buffers,
    count: usize,
    len: usize,
}

impl<'a> Iovec<'a> {
    /// Borrows `buffers`.
    #[inline]
    pub fn new<B: Deref<Target = [u8]>>(buffers: &'a &'a [B]) -> Self {
        let len = buffers.iter().map(|buffer| buffer.len()).fold(0, usize::saturating_add);
        Self { buffers, count: buffers.len(), len }
    }

    /// Borrows one `buffer` that need not be copied.
    pub fn handed_over(buffer: &'a HandedOver<'a>) -> Self {
        Self { buffers: buffer, count: 1, len: buffer.buffer(0).len() }
    }

    /// See [`Buffers::attach`].
    #[inline]
    pub fn attach(self, pool: &mut Pool, chain: &mut Chain, start: usize, len: u32) -> bool {
        self.buffers.attach(pool, chain, start, len)
    }

    /// The bytes in all of them.
    #[inline]
    pub fn total(&self) -> usize {
        self.len
    }

    /// Each in turn.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.count).map(move |index| self.buffers.buffer(index))
    }
}
