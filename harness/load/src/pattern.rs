//! The payload of every workload: chargen's endless text (RFC 864), in which a byte's value
//! follows from its offset.

use std::io;
use std::sync::LazyLock;

use crate::net::invalid;

/// The largest single read, write or message.
pub const MAX_LEN: usize = 1 << 20;

const LINE: usize = 74;
const PRINTABLE: usize = 95;
const PERIOD: usize = LINE * PRINTABLE;

static TEXT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let byte = |offset: usize| match offset % LINE {
        72 => b'\r',
        73 => b'\n',
        column => b' ' + ((offset / LINE + column) % PRINTABLE) as u8,
    };
    (0..PERIOD + MAX_LEN).map(byte).collect()
});

/// `len` bytes of the text from `offset` on.
///
/// # Panics
/// If `len` is over [`MAX_LEN`].
#[inline]
pub fn at(offset: u64, len: usize) -> &'static [u8] {
    &TEXT[(offset % PERIOD as u64) as usize..][..len]
}

/// A writer's place in the text.
#[derive(Debug, Default)]
pub struct Source(u64);

impl Source {
    /// The next `len` bytes, at most [`MAX_LEN`].
    #[inline]
    pub fn take(&mut self, len: usize) -> &'static [u8] {
        self.0 += len as u64;
        at(self.0 - len as u64, len)
    }
}

/// A reader's place in the text.
///
/// Comparing every byte would cost as much as the copy that is being measured. So it compares all
/// of the first megabyte and of every sixteenth read, and both ends of the other reads. A lost or
/// repeated run of bytes shifts all that follows, and shows at once.
#[derive(Debug, Default)]
pub struct Checker {
    offset: u64,
    reads: u64,
}

impl Checker {
    const EDGE: usize = 64;

    /// Checks the next bytes of the stream.
    #[inline]
    pub fn check(&mut self, data: &[u8]) -> io::Result<()> {
        self.check_against(data, at(self.offset, data.len()))
    }

    #[inline]
    pub(crate) fn check_against(&mut self, data: &[u8], expected: &[u8]) -> io::Result<()> {
        let whole = self.offset < 1 << 20 || self.reads.is_multiple_of(16);
        let intact = match data.len().checked_sub(Self::EDGE) {
            Some(tail) if !whole => {
                data[..Self::EDGE] == expected[..Self::EDGE] && data[tail..] == expected[tail..]
            }
            _ => data == expected,
        };
        if !intact {
            let good = data.iter().zip(expected).take_while(|(a, b)| a == b).count();
            return Err(invalid(format!("wrong payload at byte {}", self.offset + good as u64)));
        }
        self.offset += data.len() as u64;
        self.reads += 1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_starts_one_character_later() {
        assert_eq!(at(0, 3), b" !\"");
        assert_eq!(at(71, 6), b"g\r\n!\"#");
    }

    #[test]
    fn a_changed_byte_is_found() {
        let mut data = at(0, 5000).to_vec();
        data[2500] ^= 1;
        let error = Checker::default().check(&data).unwrap_err();
        assert_eq!(error.to_string(), "wrong payload at byte 2500");
    }

    #[test]
    fn a_lost_segment_is_found_in_a_read_that_is_only_sampled() {
        let (mut source, mut checker) = (Source::default(), Checker::default());
        checker.check(source.take(MAX_LEN)).unwrap();
        let mut data = source.take(20_000).to_vec();
        data.drain(5000..6448);
        assert!(checker.check(&data).is_err());
    }
}
