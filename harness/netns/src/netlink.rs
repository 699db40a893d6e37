//! As much of rtnetlink(7) as sends a request and reads its acknowledgement.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::check;

const HEADER_LEN: usize = size_of::<libc::nlmsghdr>();

/// The body of a message: a fixed part, then attributes.
#[derive(Default)]
pub struct Request(Vec<u8>);

impl Request {
    pub fn new(fields: &[&[u8]]) -> Self {
        Self(fields.concat())
    }

    pub fn attr(mut self, kind: u16, value: &[u8]) -> Self {
        self.0.extend((4 + value.len() as u16).to_ne_bytes());
        self.0.extend(kind.to_ne_bytes());
        self.0.extend(value);
        self.0.resize(self.0.len().next_multiple_of(4), 0);
        self
    }

    pub fn text(self, kind: u16, value: &str) -> Self {
        self.attr(kind, &[value.as_bytes(), &[0]].concat())
    }

    pub fn nest(self, kind: u16, inner: Self) -> Self {
        self.attr(kind, &inner.0)
    }
}

/// A socket that speaks for the namespace it was opened in, whichever thread uses it.
#[derive(Debug)]
pub struct Netlink(Mutex<File>);

impl Netlink {
    pub fn open() -> io::Result<Self> {
        let kind = libc::SOCK_RAW | libc::SOCK_CLOEXEC;
        // SAFETY: the call takes no pointer.
        let fd = check(unsafe { libc::socket(libc::AF_NETLINK, kind, libc::NETLINK_ROUTE) })?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(Self(Mutex::new(unsafe { File::from_raw_fd(fd) })))
    }

    fn socket(&self) -> MutexGuard<'_, File> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn call(&self, kind: u16, flags: libc::c_int, body: Request) -> io::Result<()> {
        let len = (HEADER_LEN + body.0.len()) as u32;
        let flags = (flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16;
        let header: [&[u8]; _] =
            [&len.to_ne_bytes(), &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]];
        let mut socket = self.socket();
        socket.write_all(&[header.concat(), body.0].concat())?;

        // The rest of the answer only quotes the request, and a short read discards it.
        let mut answer = [0; HEADER_LEN + 4];
        socket.read_exact(&mut answer)?;
        let [.., a, b, c, d] = answer;
        match i32::from_ne_bytes([a, b, c, d]) {
            0 => Ok(()),
            code => Err(io::Error::from_raw_os_error(-code)),
        }
    }

    /// One of the ioctls of netdevice(7), which any socket takes.
    ///
    /// # Safety
    /// `request` must hold what `command` expects, and any pointer in it must be valid.
    pub unsafe fn ioctl(
        &self,
        command: libc::c_ulong,
        request: &mut libc::ifreq,
    ) -> io::Result<()> {
        // SAFETY: the caller's promise.
        check(unsafe { libc::ioctl(self.socket().as_raw_fd(), command as _, &raw mut *request) })
            .map(drop)
    }
}
