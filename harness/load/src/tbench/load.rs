//! tbench's load: the sizes of its requests and replies, from a file or generated.

use std::fmt;

use super::MAX_MESSAGE;

/// One request and its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Op {
    /// Bytes in the request of clients 0 to 9.
    pub request: u32,
    /// Bytes in the reply.
    pub reply: u32,
    /// Bytes of file data, which are all that tbench's MB/s counts.
    pub counted: u32,
    /// How often its paths name the client.
    mentions: u32,
}

impl Op {
    const fn control(request: u32, reply: u32) -> Self {
        Self { request, reply, counted: 0, mentions: 0 }
    }

    const fn write(size: u32) -> Self {
        Self { counted: size, ..Self::control(59 + size, 55) }
    }

    const fn read(size: u32) -> Self {
        Self { counted: size, ..Self::control(59, 59 + size) }
    }

    /// Paths travel as UTF-16 with a terminator.
    fn with_path(mut self, path: &str) -> Self {
        self.request += 2 * (path.len().min(MAX_MESSAGE) as u32 + 1);
        self.mentions += path.matches("client1").count() as u32;
        self
    }

    /// Each client works in a folder named after it, so a longer number makes longer paths.
    pub(super) fn request_of(&self, client: usize) -> usize {
        let more_digits = client.max(1).ilog10() as usize;
        MAX_MESSAGE.min(self.request as usize + 2 * more_digits * self.mentions as usize)
    }
}

/// A list of operations, never empty.
#[derive(Clone, PartialEq, Eq)]
pub struct Load(Vec<Op>);

/// How often each operation comes in a thousand of the generated load.
const MIX: [(usize, Op); 14] = [
    (38, Op::read(60 * 1024)),
    (30, Op::write(64 * 1024)),
    (4, Op::read(16 * 1024)),
    (20, Op::read(8 * 1024)),
    (190, Op::read(4096)),
    (30, Op::write(4096)),
    (8, Op::read(2048)),
    (20, Op::read(400)),
    (20, Op::write(50)),
    (175, Op::control(150, 87)),
    (175, Op::control(47, 39)),
    (160, Op::control(130, 71)),
    (70, Op::control(59, 71)),
    (60, Op::control(130, 489)),
];

impl Load {
    /// The most bytes that [`parse`](Self::parse) takes. dbench's own file has 26 million.
    pub const MAX_FILE_LEN: usize = 128 << 20;

    /// A thousand operations with the statistics of dbench's `client.txt`.
    pub fn generated() -> Self {
        let sorted: Vec<Op> =
            MIX.iter().flat_map(|&(count, op)| std::iter::repeat_n(op, count)).collect();
        // A stride near the golden section spreads each kind evenly, so that any part of the load
        // is like the whole.
        Self((0..sorted.len()).map(|index| sorted[index * 617 % sorted.len()]).collect())
    }

    /// Reads a load file in dbench's format. `#` starts a comment.
    ///
    /// # Errors
    /// Names the first bad line; or the file is too large, or causes no traffic.
    pub fn parse(text: &str) -> Result<Self, LoadError> {
        if text.len() > Self::MAX_FILE_LEN {
            let limit = Self::MAX_FILE_LEN;
            return Err(LoadError(format!("too large: the limit is {limit} bytes")));
        }
        let mut ops = Vec::new();
        for (line, number) in text.lines().flat_map(|line| line.split('\r')).zip(1u64..) {
            let op = parse_line(line.trim_start_matches('\u{feff}'));
            ops.extend(op.map_err(|cause| LoadError(format!("line {number}: {cause}")))?);
        }
        if ops.is_empty() {
            return Err(LoadError("no operation in it causes any traffic".into()));
        }
        Ok(Self(ops))
    }

    /// The operations, in order.
    pub fn ops(&self) -> &[Op] {
        &self.0
    }
}

impl fmt::Debug for Load {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Load({} operations)", self.0.len())
    }
}

/// What is wrong with a load file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadError(String);

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for LoadError {}

fn parse_line(line: &str) -> Result<Option<Op>, String> {
    let mut words = Words(line);
    // A line may start with the time at which it was recorded.
    let Some(name) = words.find(|word| word.parse::<f64>().is_err()) else {
        return Ok(None);
    };
    let op = match name {
        "Deltree" | "Sleep" => return Ok(None),
        "NTCreateX" => Op::control(74, 87).with_path(words.path(name)?),
        "Close" => Op::control(47, 39),
        "Unlink" | "Mkdir" | "Rmdir" => Op::control(43, 39).with_path(words.path(name)?),
        "Rename" => Op::control(47, 39).with_path(words.path(name)?).with_path(words.path(name)?),
        "WriteX" => Op::write(words.number(2, "WriteX needs a handle, an offset and a size")?),
        "ReadX" => {
            Op::read(words.number(3, "ReadX needs a handle, an offset, a size and a result")?)
        }
        "QUERY_PATH_INFORMATION" => Op::control(55, 71).with_path(words.path(name)?),
        "QUERY_FILE_INFORMATION" | "QUERY_FS_INFORMATION" => Op::control(59, 71),
        "SET_FILE_INFORMATION" => Op::control(71, 47),
        "FIND_FIRST" => {
            let path = words.path(name)?;
            let count = words.number(2, "FIND_FIRST needs a level, a maximum and a count")?;
            Op::control(59, 39 + 90 * count).with_path(path)
        }
        "LockX" | "UnlockX" => Op::control(51, 39),
        "Flush" => Op::control(41, 39),
        _ => return Err(format!("unknown operation {:?}", excerpt(name))),
    };
    if op.request.max(op.reply) as usize > MAX_MESSAGE {
        return Err(too_large());
    }
    Ok(Some(op))
}

fn too_large() -> String {
    format!("its message is too large: the limit is {MAX_MESSAGE} bytes")
}

fn excerpt(word: &str) -> String {
    word.chars().take(40).collect()
}

/// The rest of a line. A quoted word may hold blanks and `#`.
struct Words<'a>(&'a str);

impl<'a> Iterator for Words<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let rest = self.0.trim_start();
        let word;
        (word, self.0) = match rest.chars().next()? {
            '#' => return None,
            quote @ ('"' | '\'') => rest[1..].split_once(quote).unwrap_or((&rest[1..], "")),
            _ => rest.split_once(char::is_whitespace).unwrap_or((rest, "")),
        };
        Some(word)
    }
}

impl<'a> Words<'a> {
    fn path(&mut self, name: &str) -> Result<&'a str, String> {
        self.next().ok_or_else(|| format!("{name} lacks a path"))
    }

    /// The number that follows `skip` other words.
    fn number(&mut self, skip: usize, missing: &str) -> Result<u32, String> {
        let word = self.nth(skip).ok_or(missing)?;
        let number = match word.strip_prefix("0x") {
            Some(hex) => u64::from_str_radix(hex, 16),
            None => word.parse(),
        };
        match number.map_err(|_| format!("expected a number, found {:?}", excerpt(word)))? {
            number if number <= MAX_MESSAGE as u64 => Ok(number as u32),
            _ => Err(too_large()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "Deltree \"\\a\" OK\nNTCreateX \"\\client1\\a b\" 0x1 0x2 7 OK\n\
        WriteX 7 0 4096 4096 OK\nReadX 7 0 4096 100 OK\nRename \"\\a\" \"\\bc\" OK\n\
        FIND_FIRST \"\\*\" 260 1366 2 OK\nClose 7 OK\n";

    #[test]
    fn each_line_becomes_the_sizes_that_tbench_sends() {
        let load = Load::parse(CLEAN).unwrap();
        let sizes: Vec<_> =
            load.ops().iter().map(|op| (op.request, op.reply, op.counted)).collect();
        let expected = [
            (100, 87, 0),
            (4155, 55, 4096),
            (59, 159, 100),
            (61, 39, 0),
            (65, 219, 0),
            (47, 39, 0),
        ];
        assert_eq!(sizes, expected);
        assert_eq!([0, 9, 10].map(|client| load.ops()[0].request_of(client)), [100, 100, 102]);
    }

    #[test]
    fn a_file_as_people_save_it_gives_the_same_load() {
        let messy = CLEAN.replace(" OK\n", "\tOK  # note\r\n\r\n  0.25 ").replace("7 0", "7\t 0");
        assert_eq!(Load::parse(&format!("\u{feff}# a load\r\n{messy}")), Load::parse(CLEAN));
    }

    #[test]
    fn a_bad_line_is_named() {
        for (text, message) in [
            ("Close 1\nOpen 2", "line 2: unknown operation \"Open\""),
            ("WriteX 1 0 lots", "line 1: expected a number, found \"lots\""),
            ("WriteX 1 0", "line 1: WriteX needs a handle, an offset and a size"),
            ("Rename \"a\"", "line 1: Rename lacks a path"),
            ("ReadX 1 0 9 69990", "line 1: its message is too large: the limit is 69999 bytes"),
            ("Sleep 5\n", "no operation in it causes any traffic"),
        ] {
            assert_eq!(Load::parse(text).unwrap_err().to_string(), message);
        }
    }

    #[test]
    fn the_generated_load_has_the_statistics_of_the_stock_one() {
        let load = Load::generated();
        let sum = |value: &dyn Fn(&Op) -> u32| f64::from(load.ops().iter().map(value).sum::<u32>());
        let (count, bytes) = (sum(&|_| 1), sum(&|op| op.counted));
        let large = |op: &Op| u32::from(op.counted >= 32 * 1024);
        for (ours, stock) in [
            (bytes / count, 5428.0),
            (sum(&|op| u32::from(op.request.max(op.reply) <= 1448)) / count, 0.68),
            (sum(&large) / count, 0.068),
            (sum(&|op| large(op) * op.counted) / bytes, 0.78),
            (sum(&|op| large(op) * op.counted) / sum(&large), 65536.0),
        ] {
            assert!((ours / stock - 1.0).abs() < 0.1, "{ours} against {stock}");
        }
    }
}
