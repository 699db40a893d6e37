//! The Internet checksum (RFC 1071). FreeBSD: `in_cksum.c`. Stevens, section 8.7.

use core::net::IpAddr;

/// A one's-complement sum under way.
///
/// Such a sum comes out the same in either byte order, so words are added as the machine loads
/// them, and only the result is swapped.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cksum {
    sum: u64,
    /// An odd number of bytes has been added, so the next byte is the second of a word.
    odd: bool,
}

impl Cksum {
    /// The sum of the pseudo-header that TCP, UDP and ICMPv6 cover.
    #[inline]
    pub fn in_pseudo(src: IpAddr, dst: IpAddr, proto: u8, len: u32) -> Self {
        let address = |addr| match addr {
            IpAddr::V4(addr) => u64::from(u32::from_ne_bytes(addr.octets())),
            IpAddr::V6(addr) if crate::INET6 => sum_words(&addr.octets()),
            IpAddr::V6(_) => 0,
        };
        let rest = u64::from(len.to_be()) + u64::from(u16::from(proto).to_be());
        Self { sum: address(src) + address(dst) + rest, odd: false }
    }

    #[inline]
    pub fn add(self, bytes: &[u8]) -> Self {
        let sum = sum_words(bytes);
        let sum = if self.odd { fold(sum).swap_bytes().into() } else { sum };
        Self { sum: self.sum + sum, odd: self.odd ^ (bytes.len() % 2 == 1) }
    }

    /// The sum so far, which a device that offloads checksums expects in the header.
    #[inline]
    pub fn partial(self) -> u16 {
        u16::from_be(fold(self.sum))
    }

    /// The value for the header. Over a packet that already has the right one, it is zero.
    #[inline]
    pub fn finish(self) -> u16 {
        !self.partial()
    }
}

#[inline]
pub(crate) fn in_cksum(bytes: &[u8]) -> u16 {
    Cksum::default().add(bytes).finish()
}

#[inline]
fn fold(sum: u64) -> u16 {
    let sum = (sum.wrapping_add(sum.rotate_left(32)) >> 32) as u32;
    (sum.wrapping_add(sum.rotate_left(16)) >> 16) as u16
}

/// A number that folds to the sum of the 16-bit words in `bytes`, which must be under 4 GiB.
#[inline]
fn sum_words(bytes: &[u8]) -> u64 {
    let mut sum = 0;
    let mut rest = bytes;
    if cfg!(target_pointer_width = "64") && bytes.len() >= 128 {
        let (blocks, tail) = bytes.as_chunks();
        sum = blocks.chunks(1024).map(sum_blocks).sum();
        rest = tail;
    }
    let (words, tail) = rest.as_chunks();
    sum += words.iter().map(|&word| u64::from(u32::from_ne_bytes(word))).sum::<u64>();
    match *tail {
        [a] => sum + u64::from(u16::from_ne_bytes([a, 0])),
        [a, b] => sum + u64::from(u16::from_ne_bytes([a, b])),
        [a, b, c] => sum + u64::from(u32::from_ne_bytes([a, b, c, 0])),
        _ => sum,
    }
}

/// Sums at most 2048 blocks, in a form that compilers turn into three vector operations a load.
///
/// One set of lanes adds whole 32-bit words and is allowed to wrap; the other adds their upper
/// halves exactly. The sum of the lower halves is then the difference.
fn sum_blocks(blocks: &[[u8; 64]]) -> u64 {
    let (mut whole, mut upper) = ([0_u32; 16], [0_u32; 16]);
    for block in blocks {
        for (lane, &word) in block.as_chunks().0.iter().enumerate() {
            let word = u32::from_ne_bytes(word);
            whole[lane] = whole[lane].wrapping_add(word);
            upper[lane] = upper[lane].wrapping_add(word >> 16);
        }
    }
    let whole = whole.into_iter().fold(0, u32::wrapping_add);
    let upper = upper.into_iter().fold(0, u32::wrapping_add);
    u64::from(upper) + u64::from(whole.wrapping_sub(upper << 16))
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::*;

    fn by_the_rfc(bytes: &[u8]) -> u16 {
        let word = |pair: &[u8]| u32::from(pair[0]) << 8 | u32::from(*pair.get(1).unwrap_or(&0));
        let add = |sum: u32, word: u32| (sum + word) % 0x10000 + (sum + word) / 0x10000;
        !(bytes.chunks(2).map(word).fold(0, add) as u16)
    }

    quickcheck::quickcheck! {
        fn any_split_of_any_length_gives_the_sum_of_rfc_1071(pieces: Vec<(Vec<u8>, u8)>) -> bool {
            let pieces: Vec<Vec<u8>> =
                pieces.iter().map(|(bytes, times)| bytes.repeat(usize::from(times % 16))).collect();
            let sum = pieces.iter().fold(Cksum::default(), |sum, piece| sum.add(piece));
            sum.finish() == by_the_rfc(&pieces.concat())
        }
    }

    #[test]
    fn the_largest_words_do_not_overflow_the_lanes() {
        for len in [65535, 65536, 200_001] {
            let mut bytes = alloc::vec![0xff; len];
            bytes[7] = 0x12;
            assert_eq!(in_cksum(&bytes), by_the_rfc(&bytes));
        }
    }
}
