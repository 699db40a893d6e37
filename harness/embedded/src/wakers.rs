//! The tasks that wait for sockets.

use alloc::vec::Vec;
use core::task::Waker;

use bsdnet::{Ready, Socket};

/// Sockets that can be waited for without allocating: more than the `embedded` preset has.
const UPFRONT: usize = 16;

/// What a task waits for.
#[derive(Clone, Copy)]
pub(crate) enum Interest {
    Read,
    Write,
}

pub(crate) struct Wakers {
    /// By [`Socket::index`], and then by [`Interest`].
    first: Vec<[Option<Waker>; 2]>,
    /// Further tasks that wait for the same thing, as several may for a listener.
    others: Vec<(Socket, Waker)>,
}

impl Wakers {
    pub fn new() -> Self {
        Self { first: Vec::with_capacity(UPFRONT), others: Vec::with_capacity(UPFRONT / 2) }
    }

    /// Without the memory to remember `waker`, it is woken now, so its task polls.
    pub fn register(&mut self, so: Socket, interest: Interest, waker: &Waker) {
        let missing = (so.index() + 1).saturating_sub(self.first.len());
        if self.first.try_reserve(missing).is_err() {
            return waker.wake_by_ref();
        }
        self.first.resize(self.first.len() + missing, [None, None]);
        let first = self.first[so.index()][interest as usize].get_or_insert_with(|| waker.clone());
        if first.will_wake(waker) || self.others.iter().any(|(s, w)| *s == so && w.will_wake(waker))
        {
            return;
        }
        match self.others.try_reserve(1) {
            Ok(()) => self.others.push((so, waker.clone())),
            Err(_) => waker.wake_by_ref(),
        }
    }

    pub fn wake(&mut self, so: Socket, ready: Ready) {
        let firsts = self.first.get_mut(so.index()).into_iter().flatten();
        for (first, wanted) in firsts.zip([Ready::READABLE, Ready::WRITABLE]) {
            if let Some(waker) = first.take_if(|_| ready.intersects(wanted | Ready::CLOSED)) {
                waker.wake();
            }
        }
        while let Some(index) = self.others.iter().position(|(other, _)| *other == so) {
            self.others.swap_remove(index).1.wake();
        }
    }
}
