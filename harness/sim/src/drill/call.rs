//! System calls as a script writes them, such as `recv(4, ..., 1024, MSG_PEEK) = 31`.

use std::fmt;

use bsdnet::{Errno, Family, MsgFlags, Shutdown};

use super::failure::{Result, Unsupported, fail, quote};
use super::sockopt::{Setting, Value};
use super::source::{Cursor, lookup};

/// The most bytes that one call may read or write.
const MAX_BUFFER: i64 = 16 << 20;

pub(super) const O_RDWR: i64 = 0x02;
pub(super) const O_NONBLOCK: i64 = 0x04;

/// FreeBSD's values of the names that may stand for a number.
const CONSTANTS: &[(&str, i64)] = &[
    ("O_RDWR", O_RDWR),
    ("O_NONBLOCK", O_NONBLOCK),
    ("SHUT_RD", 0),
    ("SHUT_WR", 1),
    ("SHUT_RDWR", 2),
    ("IPTOS_LOWDELAY", 0x10),
    ("IPTOS_THROUGHPUT", 0x08),
    ("IPTOS_RELIABILITY", 0x04),
    ("IPTOS_DSCP_EF", 0xb8),
    ("IP6PO_MINMTU_DISABLE", 0),
    ("IP6PO_MINMTU_ALL", 1),
];

const MSG_FLAGS: &[(&str, MsgFlags)] = &[
    ("MSG_OOB", MsgFlags::OOB),
    ("MSG_PEEK", MsgFlags::PEEK),
    ("MSG_WAITALL", MsgFlags::WAITALL),
    ("MSG_DONTWAIT", MsgFlags::DONTWAIT),
    ("MSG_MORETOCOME", MsgFlags::MORETOCOME),
    ("MSG_NOSIGNAL", MsgFlags::empty()),
];

/// A descriptor's number, which is only a label.
pub(super) type Fd = i64;

pub(super) struct Syscall {
    pub name: String,
    pub call: Call,
    pub expected: Outcome,
}

pub(super) enum Call {
    /// With the family, if the script names one.
    Socket(Option<Family>),
    On(Fd, Operation),
}

pub(super) enum Operation {
    Bind,
    Listen(u32),
    Accept,
    Connect,
    Send(usize, MsgFlags),
    Recv(usize, MsgFlags),
    Shutdown(Shutdown),
    Close,
    GetFlags,
    SetFlags(i64),
    AtMark(i64),
    BytesToRead(i64),
    GetOption(Setting),
    SetOption(Setting),
}

/// What a call returns: a number, or -1 and the name of an error.
#[derive(Clone, PartialEq)]
pub(super) enum Outcome {
    Value(i64),
    Error(String),
}

impl Outcome {
    pub(super) fn error(name: &str) -> Self {
        Self::Error(if name == "EAGAIN" { "EWOULDBLOCK" } else { name }.into())
    }
}

impl From<Errno> for Outcome {
    fn from(errno: Errno) -> Self {
        Self::Error(format!("{errno:?}"))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(value) => write!(f, "{value}"),
            Self::Error(name) => write!(f, "-1 {name}"),
        }
    }
}

/// An argument, before the call gives it a meaning.
pub(super) enum Arg<'a> {
    /// `...`: a buffer or an address that the runner supplies.
    Supplied,
    /// Numbers and names, joined by `|`.
    Scalar(Vec<Term<'a>>),
    /// `[n]`: a pointer to an int.
    Pointer(Box<Arg<'a>>),
    /// `{name=value, ...}`.
    Struct(Vec<(&'a str, Arg<'a>)>),
    Text(&'a str),
}

pub(super) enum Term<'a> {
    Number(i64),
    Name(&'a str),
}

impl<'a> Arg<'a> {
    fn parse(source: &mut Cursor<'a>) -> Result<Self> {
        if source.eat("[") {
            let inner = Self::parse_flat(source)?;
            source.expect("]").map(|()| Self::Pointer(inner.into()))
        } else if source.eat("{") {
            let field = |source: &mut Cursor<'a>| {
                let name = source.expect_word("the name of a field")?;
                source.expect("=")?;
                Ok((name, Self::parse_flat(source)?))
            };
            source.list("}", field).map(Self::Struct)
        } else {
            Self::parse_flat(source)
        }
    }

    fn parse_flat(source: &mut Cursor<'a>) -> Result<Self> {
        if source.eat("...") {
            return Ok(Self::Supplied);
        }
        if source.eat("\"") {
            return source.until("\"").map(Self::Text);
        }
        let mut terms = Vec::new();
        while terms.is_empty() || source.eat("|") {
            terms.push(match source.word() {
                Some(name) => Term::Name(name),
                None => Term::Number(source.number("an argument")?),
            });
        }
        Ok(Self::Scalar(terms))
    }

    /// The name, if it is a single one.
    pub(super) fn name(&self) -> Option<&'a str> {
        match self {
            Self::Scalar(terms) if let [Term::Name(name)] = terms[..] => Some(name),
            _ => None,
        }
    }

    pub(super) fn int(&self) -> Result<i64> {
        let Self::Scalar(terms) = self else { fail!("an argument should be a number") };
        terms.iter().try_fold(0, |all, term| Ok(all | term.value()?))
    }

    fn pointee(&self) -> Result<i64> {
        let Self::Pointer(inner) = self else { fail!("an argument should be of the form [n]") };
        inner.int()
    }

    fn buffer_len(&self) -> Result<usize> {
        match self.int()? {
            len @ 0..=MAX_BUFFER => Ok(len as usize),
            len => fail!("a buffer of {len} bytes is not within the limit of {MAX_BUFFER}"),
        }
    }

    fn msg_flags(&self) -> Result<MsgFlags> {
        let Self::Scalar(terms) = self else { fail!("the flags should be 0 or MSG_ names") };
        let flag = |term: &Term<'_>| match *term {
            Term::Number(0) => Ok(MsgFlags::empty()),
            Term::Number(_) => fail!("the flags should be 0 or MSG_ names"),
            Term::Name("MSG_FASTOPEN") => Err(Unsupported::FastOpen.into()),
            Term::Name(name) => lookup(MSG_FLAGS, name, "flag"),
        };
        terms.iter().map(flag).collect()
    }
}

impl Term<'_> {
    fn value(&self) -> Result<i64> {
        let name = match *self {
            Self::Number(number) => return Ok(number),
            Self::Name(name) => name,
        };
        let digit = |byte: u8| i64::from(byte - b'0');
        match name.strip_prefix("IPTOS_DSCP_").map(str::as_bytes) {
            Some(&[b'C', b'S', class @ b'0'..=b'7']) => Ok(digit(class) << 5),
            Some(&[b'A', b'F', class @ b'1'..=b'4', drop @ b'1'..=b'3']) => {
                Ok(digit(class) << 5 | digit(drop) << 3)
            }
            _ => lookup(CONSTANTS, name, "constant"),
        }
    }
}

impl Syscall {
    pub(super) fn parse(source: &mut Cursor<'_>) -> Result<Self> {
        let name = source.expect_word("a segment, a call, a `command` or a %{ snippet }%")?;
        source.expect("(")?;
        let call = Call::new(name, &source.list(")", Arg::parse)?)?;
        source.expect("=")?;
        let expected = match source.number("the call's result")? {
            -1 => Outcome::error(source.expect_word("the name of an error after -1")?),
            value => Outcome::Value(value),
        };
        // A remark, such as the error's text.
        if source.eat("(") {
            source.take_while(|c| c != ')' && c != '\n');
            source.expect(")")?;
        }
        Ok(Self { name: name.into(), call, expected })
    }
}

/// Each call's arguments, for the message about wrong ones.
const SYNOPSES: &[(&str, &str)] = &[
    ("socket", "..., SOCK_STREAM, IPPROTO_TCP"),
    ("bind", "fd, ..., ..."),
    ("listen", "fd, backlog"),
    ("accept", "fd, ..., ..."),
    ("connect", "fd, ..., ..."),
    ("read", "fd, ..., length"),
    ("write", "fd, ..., length"),
    ("recv", "fd, ..., length, flags"),
    ("send", "fd, ..., length, flags"),
    ("recvfrom", "fd, ..., length, flags, ..., ..."),
    ("shutdown", "fd, SHUT_RD or SHUT_WR or SHUT_RDWR"),
    ("close", "fd"),
    ("fcntl", "fd, F_GETFL) or (fd, F_SETFL, flags"),
    ("ioctl", "fd, SIOCATMARK or FIONREAD, [n]"),
    ("getsockopt", "fd, level, name, value, [length]"),
    ("setsockopt", "fd, level, name, value, length"),
];

impl Call {
    fn new(name: &str, args: &[Arg<'_>]) -> Result<Self> {
        let call = match (name, args) {
            // On a stream socket, an address is of use only for sending data with the SYN.
            ("sendto", _) => return Err(Unsupported::FastOpen.into()),
            ("socket", [domain, kind, protocol]) => Self::socket(domain, kind, protocol),
            (_, [fd, rest @ ..]) => match Operation::new(name, rest)? {
                Some(operation) => Some(Self::On(fd.int()?, operation)),
                None => None,
            },
            _ => None,
        };
        match call {
            Some(call) => Ok(call),
            None => fail!("{} takes ({})", quote(name), lookup(SYNOPSES, name, "call")?),
        }
    }

    fn socket(domain: &Arg<'_>, kind: &Arg<'_>, protocol: &Arg<'_>) -> Option<Self> {
        let family = match (domain, domain.name()) {
            (Arg::Supplied, _) => None,
            (_, Some("AF_INET" | "PF_INET")) => Some(Family::Inet),
            (_, Some("AF_INET6" | "PF_INET6")) => Some(Family::Inet6),
            _ => return None,
        };
        let is_tcp = protocol.name() == Some("IPPROTO_TCP") || protocol.int() == Ok(0);
        (kind.name() == Some("SOCK_STREAM") && is_tcp).then_some(Self::Socket(family))
    }
}

impl Operation {
    /// From the arguments after the descriptor; `None` if they have the wrong shape.
    fn new(name: &str, args: &[Arg<'_>]) -> Result<Option<Self>> {
        use Arg::Supplied;
        let command = args.first().and_then(Arg::name);
        Ok(Some(match (name, args) {
            ("bind", [Supplied, Supplied]) => Self::Bind,
            ("accept", [Supplied, Supplied]) => Self::Accept,
            ("connect", [Supplied, Supplied]) => Self::Connect,
            // A negative backlog asks for the largest.
            ("listen", [backlog]) => Self::Listen(backlog.int()?.try_into().unwrap_or(u32::MAX)),
            ("read", [Supplied, len]) => Self::Recv(len.buffer_len()?, MsgFlags::empty()),
            ("write", [Supplied, len]) => Self::Send(len.buffer_len()?, MsgFlags::empty()),
            ("recv", [Supplied, len, flags])
            | ("recvfrom", [Supplied, len, flags, Supplied, Supplied]) => {
                Self::Recv(len.buffer_len()?, flags.msg_flags()?)
            }
            ("send", [Supplied, len, flags]) => Self::Send(len.buffer_len()?, flags.msg_flags()?),
            ("shutdown", [how]) => Self::Shutdown(match how.int()? {
                0 => Shutdown::Read,
                1 => Shutdown::Write,
                2 => Shutdown::Both,
                _ => return Ok(None),
            }),
            ("close", []) => Self::Close,
            ("fcntl", [_]) if command == Some("F_GETFL") => Self::GetFlags,
            ("fcntl", [_, flags]) if command == Some("F_SETFL") => Self::SetFlags(flags.int()?),
            ("ioctl", [_, n]) if command == Some("SIOCATMARK") => Self::AtMark(n.pointee()?),
            ("ioctl", [_, n]) if command == Some("FIONREAD") => Self::BytesToRead(n.pointee()?),
            ("getsockopt", [level, option, value, len @ Arg::Pointer(_)]) => {
                let setting = Setting::new(level, option, value, len.pointee()?)?;
                if matches!(setting.value, Value::Int(_)) && setting.len != 4 {
                    fail!("the option is an int, whose length is [4]");
                }
                Self::GetOption(setting)
            }
            ("setsockopt", [level, option, value, len]) => {
                Self::SetOption(Setting::new(level, option, value, len.int()?)?)
            }
            _ => return Ok(None),
        }))
    }
}
