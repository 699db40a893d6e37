//! Keyed hashes and random numbers, all from the caller's seed.

use core::hash::Hasher;
use core::net::IpAddr;

use siphasher::sip::SipHasher24;

use crate::SHORTCUTS;
use crate::wire::Endpoints;

/// What a hash is for. Hashes for one purpose reveal nothing about those for another.
#[derive(Clone, Copy)]
pub(crate) enum Domain {
    Random,
    Table,
    Isn,
    Timestamp,
    Cookie,
    FastOpen,
    Neighbours,
    HeldPackets,
    /// Hosts keep the addresses that come of this, so its number must never change.
    InterfaceId = 0x80,
}

#[derive(Clone, Copy)]
pub(crate) struct Key([u64; 2]);

impl Key {
    pub fn new(seed: u128) -> Self {
        Self([seed as u64, (seed >> 64) as u64])
    }

    /// SipHash-2-4 of a connection's addresses and ports, and of up to 56 bits of `extra`.
    pub fn hash(&self, domain: Domain, inc: &Endpoints, extra: u64) -> u64 {
        let mut hasher = SipHasher24::new_with_keys(self.0[0], self.0[1]);
        hasher.write_u64(extra << 8 | domain as u64);
        let ports = u32::from(inc.lport) << 16 | u32::from(inc.fport);
        if SHORTCUTS && let (IpAddr::V4(ours), IpAddr::V4(theirs)) = (inc.laddr, inc.faddr) {
            // The same bytes as below, but here the compiler knows how many they are.
            hasher.write_u32(ours.to_bits());
            hasher.write_u32(theirs.to_bits());
            hasher.write_u32(ports);
            return hasher.finish();
        }
        for addr in [&inc.laddr, &inc.faddr] {
            match addr {
                IpAddr::V4(addr) => hasher.write_u32(addr.to_bits()),
                IpAddr::V6(addr) if crate::INET6 => hasher.write(&addr.octets()),
                IpAddr::V6(_) => {}
            }
        }
        hasher.write_u32(ports);
        hasher.finish()
    }

    /// One of the secrets that a `domain` may want, by its `number`.
    pub fn derive(&self, domain: Domain, number: u64) -> u64 {
        self.hash(domain, &Endpoints::unbound(crate::Family::Inet), number)
    }
}

/// The key for tables of connections. Their hashes never leave the host, so a function that is much
/// cheaper than SipHash will do, as Jenkins's does for FreeBSD. Not knowing the key, a peer still
/// cannot choose ports that share a bucket.
/// A small target has SipHash linked anyway, and makes do with that.
#[derive(Clone)]
pub(crate) struct TableKey {
    #[cfg(target_pointer_width = "64")]
    seeds: (u64, foldhash::SharedSeed),
    #[cfg(not(target_pointer_width = "64"))]
    key: Key,
}

#[cfg(target_pointer_width = "64")]
impl TableKey {
    pub fn new(key: Key) -> Self {
        let [own, shared] = [0, 1].map(|number| key.derive(Domain::Table, number));
        Self { seeds: (own, foldhash::SharedSeed::from_u64(shared)) }
    }

    /// The hash of a connection's addresses and ports, and of `extra`.
    #[inline]
    pub fn hash(&self, inc: &Endpoints, extra: u8) -> u32 {
        let mut hasher = foldhash::quality::FoldHasher::with_seed(self.seeds.0, &self.seeds.1);
        let rest = u64::from(extra) << 32 | u64::from(inc.lport) << 16 | u64::from(inc.fport);
        match (&inc.laddr, &inc.faddr) {
            (IpAddr::V4(ours), IpAddr::V4(theirs)) => {
                hasher.write_u32(u32::from_ne_bytes(ours.octets()));
                hasher.write_u32(u32::from_ne_bytes(theirs.octets()));
            }
            (IpAddr::V6(ours), IpAddr::V6(theirs)) => {
                hasher.write_u128(u128::from_ne_bytes(ours.octets()));
                hasher.write_u128(u128::from_ne_bytes(theirs.octets()));
            }
            _ => debug_assert!(false, "a socket's addresses are of one family"),
        }
        hasher.write_u64(rest);
        hasher.finish() as u32
    }
}

#[cfg(not(target_pointer_width = "64"))]
impl TableKey {
    pub fn new(key: Key) -> Self {
        Self { key }
    }

    #[inline(always)]
    pub fn hash(&self, inc: &Endpoints, extra: u8) -> u32 {
        self.key.hash(Domain::Table, inc, extra.into()) as u32
    }
}

/// Unpredictable numbers: the keyed hash of a counter.
pub(crate) struct Random {
    key: Key,
    counter: u64,
}

impl Random {
    pub fn new(key: Key) -> Self {
        Self { key, counter: 0 }
    }

    pub fn next(&mut self) -> u32 {
        self.counter += 1;
        self.key.derive(Domain::Random, self.counter) as u32
    }
}
