//! Doubly linked queues of table indices. FreeBSD: `TAILQ` in `sys/queue.h`.
//!
//! The links live beside the table, not in its entries, so any entry can leave its queue in
//! constant time with no pointers and no allocation.

use alloc::collections::TryReserveError;
use alloc::vec::Vec;

const END: u32 = u32::MAX;
const UNLINKED: Link = Link { prev: END - 1, next: END };

#[derive(Clone, Copy, PartialEq)]
struct Link {
    prev: u32,
    next: u32,
}

/// One link for each entry of a table. An entry is on at most one of the queues that share these.
#[derive(Default)]
pub struct Links(Vec<Link>);

impl Links {
    /// Links for `entries` entries, to begin with.
    pub fn with_capacity(entries: usize) -> Self {
        Self(Vec::with_capacity(entries))
    }

    /// Makes room for the links of so many more `entries`.
    ///
    /// # Errors
    /// If there is no memory.
    pub fn try_reserve(&mut self, entries: usize) -> Result<(), TryReserveError> {
        self.0.try_reserve_exact(entries)
    }

    /// Makes room for the links of so many `entries` in all.
    pub fn reserve(&mut self, entries: usize) {
        self.0.reserve_exact(entries.saturating_sub(self.0.len()));
    }

    /// Whether `index` is on a queue.
    #[inline]
    pub fn is_linked(&self, index: u32) -> bool {
        self.0.get(index as usize).is_some_and(|link| *link != UNLINKED)
    }

    /// The entry behind `index` on its queue.
    #[inline]
    pub fn next(&self, index: u32) -> Option<u32> {
        Some(self.0[index as usize].next).filter(|&next| next != END)
    }
}

/// The head of a queue.
#[derive(Clone, Copy, Debug)]
pub struct Tailq {
    first: u32,
    last: u32,
    len: u32,
}

impl Default for Tailq {
    fn default() -> Self {
        Self { first: END, last: END, len: 0 }
    }
}

impl Tailq {
    /// The number of entries.
    #[inline]
    pub fn len(&self) -> u32 {
        self.len
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The oldest entry.
    #[inline]
    pub fn first(&self) -> Option<u32> {
        Some(self.first).filter(|&first| first != END)
    }

    /// The newest entry.
    #[inline]
    pub fn last(&self) -> Option<u32> {
        Some(self.last).filter(|&last| last != END)
    }

    /// The entries, oldest first.
    pub fn iter<'a>(&self, links: &'a Links) -> impl Iterator<Item = u32> + use<'a> {
        core::iter::successors(self.first(), |&index| links.next(index))
    }

    /// Appends `index`, which must be on no queue.
    #[cfg_attr(target_pointer_width = "64", inline)]
    #[cfg_attr(not(target_pointer_width = "64"), inline(never))]
    pub fn push(&mut self, links: &mut Links, index: u32) {
        debug_assert!(!links.is_linked(index), "it is on a queue already");
        while links.0.len() <= index as usize {
            links.0.push(UNLINKED);
        }
        links.0[index as usize] = Link { prev: self.last, next: END };
        match self.last {
            END => self.first = index,
            last => links.0[last as usize].next = index,
        }
        self.last = index;
        self.len += 1;
    }

    /// Removes `index`, which must be on this queue or on none.
    #[cfg_attr(target_pointer_width = "64", inline)]
    #[cfg_attr(not(target_pointer_width = "64"), inline(never))]
    pub fn remove(&mut self, links: &mut Links, index: u32) {
        if !links.is_linked(index) {
            return;
        }
        let Link { prev, next } = core::mem::replace(&mut links.0[index as usize], UNLINKED);
        debug_assert!(prev != END || self.first == index, "it is first on another queue");
        debug_assert!(next != END || self.last == index, "it is last on another queue");
        match prev {
            END => self.first = next,
            _ => links.0[prev as usize].next = next,
        }
        match next {
            END => self.last = prev,
            _ => links.0[next as usize].prev = prev,
        }
        self.len -= 1;
    }

    /// Removes the oldest entry.
    #[inline]
    pub fn pop(&mut self, links: &mut Links) -> Option<u32> {
        let first = self.first()?;
        self.remove(links, first);
        Some(first)
    }
}
