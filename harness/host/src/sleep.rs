//! Sleeping until a descriptor is ready, a time has passed or another thread rings.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Wake;
use std::time::Duration;

use crate::error::check;

/// A descriptor that any thread can make readable.
#[derive(Debug)]
pub(crate) struct Bell {
    rung: AtomicBool,
    clapper: UnixStream,
    ear: UnixStream,
}

impl Bell {
    pub fn new() -> io::Result<Arc<Self>> {
        let (clapper, ear) = UnixStream::pair()?;
        clapper.set_nonblocking(true)?;
        ear.set_nonblocking(true)?;
        Ok(Arc::new(Self { rung: AtomicBool::new(false), clapper, ear }))
    }

    pub fn ring(&self) {
        if !self.rung.swap(true, Ordering::SeqCst) {
            // It can only fail by being full, and then it is readable already.
            let _ = (&self.clapper).write(&[0]);
        }
    }

    pub fn is_rung(&self) -> bool {
        self.rung.load(Ordering::SeqCst)
    }

    /// A ring during this call may be absorbed, so look for its cause afterwards.
    pub fn silence(&self) {
        if (&self.ear).read(&mut [0; 8]).is_ok() {
            self.rung.store(false, Ordering::SeqCst);
        }
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ear.as_fd()
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.ring();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.ring();
    }
}

/// What to sleep for. It borrows nothing, so that a lock can be released around the sleep.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sleep {
    pub device: RawFd,
    pub wants_room: bool,
    pub timeout: Option<Duration>,
}

/// Why a sleep ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Woken {
    /// The device is ready, or has failed.
    Device,
    /// The bell rang, or a signal was handled.
    Interrupted,
    TimedOut,
}

impl Sleep {
    pub fn run(self, bell: &Bell) -> io::Result<Woken> {
        let room = if self.wants_room { libc::POLLOUT } else { 0 };
        let mut fds = [
            libc::pollfd { fd: self.device, events: libc::POLLIN | room, revents: 0 },
            libc::pollfd { fd: bell.as_fd().as_raw_fd(), events: libc::POLLIN, revents: 0 },
        ];
        match poll(&mut fds, self.timeout) {
            Ok(0) => return Ok(Woken::TimedOut),
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
        if fds[1].revents != 0 {
            bell.silence();
        }
        Ok(if fds[0].revents != 0 { Woken::Device } else { Woken::Interrupted })
    }
}

#[cfg(any(target_os = "linux", target_os = "android", target_os = "freebsd"))]
fn poll(fds: &mut [libc::pollfd], timeout: Option<Duration>) -> io::Result<libc::c_int> {
    use std::ptr;

    let timeout = timeout.map(|span| libc::timespec {
        tv_sec: span.as_secs().min(i32::MAX as u64) as _,
        tv_nsec: span.subsec_nanos() as _,
    });
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: `fds` is valid for its length, and the other pointers are valid or null.
    check(unsafe { libc::ppoll(fds.as_mut_ptr(), fds.len() as _, timeout, ptr::null()) })
}

/// Without `ppoll`, timeouts are rounded up to a millisecond.
#[cfg(not(any(target_os = "linux", target_os = "android", target_os = "freebsd")))]
fn poll(fds: &mut [libc::pollfd], timeout: Option<Duration>) -> io::Result<libc::c_int> {
    let millis = |span: Duration| span.as_nanos().div_ceil(1_000_000).min(i32::MAX as u128) as i32;
    // SAFETY: `fds` is valid for its length.
    check(unsafe { libc::poll(fds.as_mut_ptr(), fds.len() as _, timeout.map_or(-1, millis)) })
}

/// Guesses whether a packet is waiting already.
///
/// If one is, a read gets it in one system call; if not, that read is wasted, and it was better to
/// sleep first. So read first while that works, and try it ever more rarely while it does not.
#[derive(Debug, Default)]
pub(crate) struct Forecast {
    /// Turns left that go straight to sleep.
    skip: u8,
    /// What `skip` becomes at the next miss.
    penalty: u8,
}

impl Forecast {
    const MAX_PENALTY: u8 = 31;

    pub fn expects_packet(&mut self) -> bool {
        let expects = self.skip == 0;
        self.skip = self.skip.saturating_sub(1);
        expects
    }

    pub fn learn(&mut self, found: bool) {
        if found {
            self.penalty = 0;
        } else {
            self.skip = self.penalty;
            self.penalty = (self.penalty * 2 + 1).min(Self::MAX_PENALTY);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Forecast;

    fn reads_in(turns: usize, forecast: &mut Forecast, found: impl Fn(usize) -> bool) -> usize {
        (0..turns)
            .filter(|&turn| {
                forecast.expects_packet().then(|| forecast.learn(found(turn))).is_some()
            })
            .count()
    }

    #[test]
    fn reads_that_find_nothing_become_rare_and_resume_when_packets_wait() {
        let mut forecast = Forecast::default();
        assert!(reads_in(1000, &mut forecast, |_| false) < 40);
        assert!(reads_in(1000, &mut forecast, |_| true) > 960);
    }

    #[test]
    fn the_end_of_a_burst_does_not_change_the_guess() {
        assert_eq!(reads_in(1000, &mut Forecast::default(), |turn| turn % 4 != 0), 1000);
    }
}
