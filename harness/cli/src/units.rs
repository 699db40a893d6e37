//! Quantities in everyday units: `100mbit`, `20ms`, `1%`, `64k`. Every option reads them here.

use std::ops::RangeInclusive;
use std::time::Duration;

/// The longest time that an option takes.
const DAY: Duration = Duration::from_secs(24 * 3600);

const MAX_RATE: u64 = 10_000_000_000_000;

/// A number, which may have an exponent, and its unit.
fn split(text: &str) -> Option<(f64, &str)> {
    let text = text.trim();
    let end =
        text.find(|c: char| !c.is_ascii_digit() && !".eE+-".contains(c)).unwrap_or(text.len());
    let number: f64 = text[..end].parse().ok()?;
    number.is_sign_positive().then(|| (number, text[end..].trim_start()))
}

/// The quantity in the unit whose scale is 1. Zero needs no unit. `scale` is given lower case.
fn scaled(text: &str, scale: impl Fn(&str) -> Option<f64>) -> Option<f64> {
    let (number, unit) = split(text)?;
    let is_bare_zero = number == 0.0 && unit.is_empty();
    if is_bare_zero { Some(0.0) } else { Some(number * scale(&unit.to_lowercase())?) }
}

/// What a prefix in lower case multiplies by: `k` by `thousand`, and `ki` always by 1024.
fn multiple(prefix: &str, thousand: f64) -> Option<f64> {
    let (letter, base) = prefix.strip_suffix('i').map_or((prefix, thousand), |rest| (rest, 1024.0));
    let power = ["", "k", "m", "g", "t"].iter().position(|&known| known == letter)?;
    (prefix != "i").then(|| base.powi(power as i32))
}

/// `unit` without the first of `endings` that it has.
fn strip<'a>(unit: &'a str, endings: &[&str]) -> Option<&'a str> {
    endings.iter().find_map(|ending| unit.strip_suffix(ending))
}

/// Bits a second, which is also what a bare number is, as in tc and iperf3. `B` is a byte.
pub fn rate(text: &str) -> Result<u64, String> {
    let written = split(text).map_or("", |(_, unit)| unit);
    if written.ends_with("BPS") {
        note!("bsdnet: {text} is taken as bits a second; for bytes, write, say, 100MB/s");
        return rate(&text.to_lowercase());
    }
    // Hardly any link is this slow, so megabits were probably meant.
    if text.parse().is_ok_and(|bits: u16| (1..=10_000).contains(&bits)) {
        note!("bsdnet: a rate of {text} is bits a second; for megabits, write {text}mbit");
    }
    let scale = |unit: &str| {
        let amount = strip(unit, &["/sec", "/s", "ps"]).unwrap_or(unit);
        let (prefix, bits) = match (strip(amount, &["bytes", "byte"]), amount.strip_suffix('b')) {
            (Some(prefix), _) => (prefix, 8.0),
            (_, Some(prefix)) if written.contains('B') => (prefix, 8.0),
            _ => (strip(amount, &["bits", "bit", "b"]).unwrap_or(amount), 1.0),
        };
        Some(bits * multiple(prefix, 1000.0)?)
    };
    match scaled(text, scale).ok_or("expected a rate such as 56kbit, 100Mb/s or 12MB/s")? {
        rate if (1.0..=MAX_RATE as f64).contains(&rate) => Ok(rate.round() as u64),
        _ => Err("a rate is from 1bit to 10000gbit".into()),
    }
}

/// A time of any length. It needs its unit: a bare 20 is microseconds to tc, and milliseconds to
/// dummynet.
pub fn in_seconds(text: &str) -> Option<f64> {
    scaled(text, |unit| match unit {
        "ns" | "nsec" | "nsecs" | "nanosecond" | "nanoseconds" => Some(1e-9),
        "us" | "µs" | "μs" | "usec" | "usecs" | "microsecond" | "microseconds" => Some(1e-6),
        "ms" | "msec" | "msecs" | "millisecond" | "milliseconds" => Some(1e-3),
        "s" | "sec" | "secs" | "second" | "seconds" => Some(1.0),
        "min" | "mins" | "minute" | "minutes" => Some(60.0),
        "h" | "hr" | "hour" | "hours" => Some(3600.0),
        _ => None,
    })
}

pub fn time(text: &str) -> Result<Duration, String> {
    let seconds =
        in_seconds(text).ok_or("expected a time with its unit, such as 50us, 20ms or 1.5s")?;
    let time = Duration::try_from_secs_f64(seconds).ok().filter(|&time| time <= DAY);
    time.ok_or_else(|| "a time is at most 24h".into())
}

/// A time above zero, which is in seconds if it has no unit.
pub fn seconds(text: &str) -> Result<Duration, String> {
    let bare = split(text).is_some_and(|(_, unit)| unit.is_empty());
    let time = if bare { time(&format!("{text}s")) } else { time(text) }?;
    if time.is_zero() { Err("the time must be above zero".into()) } else { Ok(time) }
}

/// A chance from 0 to 1. The sign is required, since `0.5` could mean two things.
pub fn percent(text: &str) -> Result<f64, String> {
    let percent = scaled(text, |unit| (unit == "%").then_some(1.0)).filter(|&p| p <= 100.0);
    Ok(percent.ok_or("expected a percentage from 0% to 100%, such as 0.5%")? / 100.0)
}

/// A size of any amount. `kB` is 1000 bytes; `k` and `KiB` are 1024.
pub fn in_bytes(text: &str) -> Option<f64> {
    scaled(text, |unit| match strip(unit, &["bytes", "byte", "b"]) {
        Some(prefix) => multiple(prefix, 1000.0),
        None => multiple(unit, 1024.0),
    })
}

/// A parser of sizes from 1 to `most` bytes.
pub fn bytes(most: u64) -> impl Fn(&str) -> Result<u64, String> + Clone {
    bytes_in(1..=most)
}

/// A parser of the sizes in `range`.
pub fn bytes_in<T>(range: RangeInclusive<T>) -> impl Fn(&str) -> Result<T, String> + Clone
where
    T: Copy + Into<u64> + TryFrom<u64>,
{
    let (least, most): (u64, u64) = ((*range.start()).into(), (*range.end()).into());
    move |text| {
        let size = in_bytes(text).ok_or("expected a size such as 1500, 64k or 2MB")?;
        let size = Some(size).filter(|size| (least as f64..=most as f64).contains(size));
        let size = size.and_then(|size| T::try_from(size.round() as u64).ok());
        size.ok_or_else(|| format!("the size must be from {least} to {most} bytes"))
    }
}

/// An amount of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    Packets(usize),
    Bytes(u64),
}

impl Depth {
    /// A size stands for the full packets that fit in it, and at least one.
    pub fn packets(self, mtu: u32) -> usize {
        match self {
            Self::Packets(packets) => packets,
            Self::Bytes(bytes) => (bytes / u64::from(mtu)).max(1) as usize,
        }
    }
}

/// A bare number is packets, and one with a unit is a size.
pub fn depth(text: &str) -> Result<Depth, String> {
    let count = strip(text, &["packets", "pkts", "p"]).unwrap_or(text);
    let has_unit = split(text).is_some_and(|(_, unit)| !unit.is_empty());
    let size = || bytes(1 << 36)(text).ok().filter(|_| has_unit).map(Depth::Bytes);
    let depth = count.trim().parse().ok().map(Depth::Packets).or_else(size);
    depth.ok_or_else(|| "expected a number of packets, or a size such as 64k".into())
}

/// A rate as [`rate`] reads it.
pub fn rate_option(rate: u64) -> String {
    in_largest_unit(rate.min(MAX_RATE), ["bit", "kbit", "mbit", "gbit"])
}

/// A time as [`time`] reads it.
pub fn time_option(time: Duration) -> String {
    in_largest_unit(time.min(DAY).as_nanos() as u64, ["ns", "us", "ms", "s"])
}

/// `units` go up by thousands.
fn in_largest_unit(value: u64, units: [&str; 4]) -> String {
    let power = (value.max(1).ilog10() / 3).min(3);
    format!("{}{}", value as f64 / 1000f64.powi(power as i32), units[power as usize])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_quantity_agree() {
        for text in ["100mbit", "100Mbit/s", "100 Mbps", "100MBPS", "0.1gbit", "100M", "100000kbit"]
        {
            assert_eq!(rate(text), Ok(100_000_000), "{text}");
        }
        for text in
            ["100Mb/s", "100MBit", "100 Mbits/sec", "100000000", "1e8", "12.5MBps", "12.5MB/s"]
        {
            assert_eq!(rate(text), Ok(100_000_000), "{text}");
        }
        for text in ["20ms", "0.02s", "20000us", "20000µs", " 20 ms ", "20msec", "0.02sec", "2e-2s"]
        {
            assert_eq!(time(text), Ok(Duration::from_millis(20)), "{text}");
        }
        assert_eq!(seconds("1.5"), seconds("1500ms"));
        assert_eq!([percent("0.5%"), percent("0")], [Ok(0.005), Ok(0.0)]);
        assert_eq!(["64k", "64KiB", "64kB"].map(bytes(1 << 20)), [65536, 65536, 64000].map(Ok));
    }

    #[test]
    fn a_capital_b_is_a_byte() {
        let rates = ["1Mbps", "1MBps", "1Mbyte/s", "1MiB/s"].map(rate);
        assert_eq!(rates, [1_000_000, 8_000_000, 8_000_000, 8 << 20].map(Ok));
    }

    #[test]
    fn a_queue_is_in_packets_unless_it_has_a_unit() {
        let packets = |text| depth(text).map(|depth| depth.packets(1500));
        assert_eq!(["64", "64p", "64k", "3000B", "1B"].map(packets), [64, 64, 43, 2, 1].map(Ok));
        assert!(["1.5", "20ms", "-1", ""].iter().all(|text| depth(text).is_err()));
    }

    #[test]
    fn a_printed_quantity_is_read_back() {
        for value in [1, 999, 1500, 20_000_000, 1_234_567_891, MAX_RATE] {
            assert_eq!(rate(&rate_option(value)), Ok(value));
            let span = Duration::from_nanos(value);
            assert_eq!(time(&time_option(span)), Ok(span));
        }
    }

    #[test]
    fn what_is_ambiguous_or_out_of_range_is_refused() {
        for text in ["", "100ms", "0mbit", "-1mbit", "1.2.3mbit", "nan", "1e999bit"] {
            assert!(rate(text).is_err(), "{text}");
        }
        for text in ["20", "-1ms", "25h", "ms", &format!("{}s", "9".repeat(400))] {
            assert!(time(text).is_err(), "{text}");
        }
        assert!(["0.5", "101%", "%"].iter().all(|text| percent(text).is_err()));
        assert!(["0", "2k", "1x"].into_iter().map(bytes(1500)).all(|size| size.is_err()));
        assert!(seconds("0").is_err());
    }
}
