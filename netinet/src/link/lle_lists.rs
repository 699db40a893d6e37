//! Finding a neighbour, and choosing one to forget, without a search. FreeBSD: the hash of
//! `struct lltable`.

use alloc::collections::TryReserveError;
use alloc::vec::Vec;
use core::net::IpAddr;

use sys::queue::{Links, Tailq};

use crate::linked::large_tables;
use crate::{INET6, Interface, SHORTCUTS};

/// The average length of a hash chain when the table is full.
const CHAIN_LEN: usize = 8;

/// The queues of entries. Each starts with the one that was used longest ago.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lru {
    Free,
    Incomplete,
    /// It has told us where it is, but we have never sent to it.
    Unused,
    Used,
    /// The program gave it, so it never makes room.
    Static,
}

/// The lists that the entries are on. It knows them only by their indices.
#[derive(Default)]
pub(super) struct Lists {
    /// A secret, so that nobody can choose addresses that share a chain.
    multiplier: u32,
    /// Empty if the stack lacks the module for large tables.
    chains: Vec<Tailq>,
    chain_links: Links,
    lru: [Tailq; 5],
    lru_links: Links,
}

impl Lists {
    /// Makes room for so many `entries` on the queues.
    pub fn try_reserve(&mut self, entries: usize) -> Result<(), TryReserveError> {
        self.lru_links.try_reserve(entries)
    }

    /// Gives the empty table a hash for `limit` entries, of which `upfront` need no more memory.
    pub fn make_hash(&mut self, limit: usize, upfront: usize, secret: u32) {
        self.multiplier = secret | 1;
        self.chains = alloc::vec![Tailq::default(); limit.div_ceil(CHAIN_LEN)];
        self.chain_links = Links::with_capacity(upfront);
    }

    #[inline(always)]
    pub fn has_hash(&self) -> bool {
        large_tables() && !self.chains.is_empty()
    }

    fn chain_of(&self, ifp: Interface, addr: IpAddr) -> usize {
        let mix =
            |hash: u32, word: u32| (hash.rotate_left(15) ^ word).wrapping_mul(self.multiplier);
        let hash = match addr {
            IpAddr::V4(addr) => mix(mix(0, addr.to_bits()), ifp.0.into()),
            IpAddr::V6(addr) if INET6 => {
                // A link-local address is also looked for when its interface is not known.
                let scope = if addr.is_unicast_link_local() { 0 } else { ifp.0 };
                addr.segments().into_iter().chain([scope]).map(u32::from).fold(0, mix)
            }
            IpAddr::V6(_) => 0,
        };
        // The top bits of a product are the ones that are well mixed.
        ((u64::from(hash) * self.chains.len() as u64) >> 32) as usize
    }

    /// The first of the table's `len` entries that `is_it`, which must be one for `addr`.
    pub fn find(
        &self,
        (ifp, addr): (Interface, IpAddr),
        len: usize,
        is_it: impl Fn(&usize) -> bool,
    ) -> Option<usize> {
        if !self.has_hash() {
            return (0..len).find(is_it);
        }
        let chain = self.chains[self.chain_of(ifp, addr)].iter(&self.chain_links);
        chain.map(|index| index as usize).find(is_it)
    }

    pub fn hash(&mut self, index: usize, ifp: Interface, addr: IpAddr) {
        if self.has_hash() {
            let chain = self.chain_of(ifp, addr);
            self.chains[chain].push(&mut self.chain_links, index as u32);
        }
    }

    pub fn unhash(&mut self, index: usize, ifp: Interface, addr: IpAddr) {
        if self.has_hash() {
            let chain = self.chain_of(ifp, addr);
            self.chains[chain].remove(&mut self.chain_links, index as u32);
        }
    }

    pub fn queue(&self, lru: Lru) -> &Tailq {
        &self.lru[lru as usize]
    }

    /// Moves an entry to the end of the queue `to`. `on` says which it is on, if any.
    #[cfg_attr(target_pointer_width = "64", inline)]
    pub fn requeue(&mut self, index: usize, on: &mut Lru, to: Lru) {
        if SHORTCUTS && self.queue(to).last() == Some(index as u32) {
            // The last packet went to the same neighbour.
            return;
        }
        self.lru[*on as usize].remove(&mut self.lru_links, index as u32);
        self.lru[to as usize].push(&mut self.lru_links, index as u32);
        *on = to;
    }

    /// The entry that makes room in a full table.
    ///
    /// Addresses that nobody has must not push out the neighbours that answer. So once half of the
    /// entries are incomplete, one of those goes; until then, one of the others.
    pub fn victim(&self) -> Option<u32> {
        let [_, incomplete, unused, used, _] = &self.lru;
        if incomplete.len() >= unused.len() + used.len() {
            incomplete.first()
        } else {
            unused.first().or(used.first())
        }
    }
}

#[cfg(test)]
mod tests {
    use core::net::{Ipv4Addr, Ipv6Addr};

    use super::*;

    #[test]
    fn a_full_table_has_short_chains() {
        const LIMIT: usize = 16384;
        let patterns: [fn(u32) -> (u16, IpAddr); 3] = [
            |n| (1, Ipv4Addr::from_bits(0x0a00_0000 + n).into()),
            |n| (n as u16, Ipv4Addr::new(10, 0, 0, 1).into()),
            |n| (1, Ipv6Addr::from_bits(0xfe80 << 112 | u128::from(n)).into()),
        ];
        crate::linked::note_large_tables();
        for pattern in &patterns[..if INET6 { 3 } else { 2 }] {
            let mut lists = Lists::default();
            lists.make_hash(LIMIT, 0, 0x5eed_cafe);
            for index in 0..LIMIT {
                let (ifp, addr) = pattern(index as u32);
                lists.hash(index, Interface(ifp, 0), addr);
            }
            assert_eq!(lists.chains.iter().map(Tailq::len).sum::<u32>(), LIMIT as u32);
            assert!(lists.chains.iter().all(|chain| chain.len() as usize <= 4 * CHAIN_LEN));
        }
    }
}
