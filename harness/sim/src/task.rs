//! Spawned processes, and sleeping.

use std::cell::RefCell;
use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use bsdnet::Instant;

use crate::cpu::Program;
use crate::world::Shared;

/// A spawned process. Await it for its result; dropping the handle lets the process run on.
pub struct Task<T>(Rc<RefCell<State<T>>>);

struct State<T> {
    result: Option<T>,
    finished: bool,
    killed: bool,
    process: Option<Waker>,
    parent: Option<Waker>,
}

impl<T: 'static> Task<T> {
    pub(crate) fn new(future: impl Future<Output = T> + 'static) -> (Self, Program) {
        let state =
            State { result: None, finished: false, killed: false, process: None, parent: None };
        let state = Rc::new(RefCell::new(state));
        let task = Self(state.clone());
        let program = async move {
            let mut future = pin!(future);
            let result = poll_fn(|cx| {
                if state.borrow().killed {
                    return Poll::Ready(None);
                }
                state.borrow_mut().process.get_or_insert_with(|| cx.waker().clone());
                future.as_mut().poll(cx).map(Some)
            })
            .await;
            let mut state = state.borrow_mut();
            (state.result, state.finished) = (result, true);
            if let Some(parent) = state.parent.take() {
                parent.wake();
            }
        };
        (task, Box::pin(program))
    }
}

impl<T> Task<T> {
    /// Whether the process has returned.
    pub fn is_finished(&self) -> bool {
        self.0.borrow().finished
    }

    /// Ends the process where it is waiting, which closes the sockets that it owns.
    pub fn kill(self) {
        let mut state = self.0.borrow_mut();
        state.killed = true;
        if let Some(process) = state.process.take() {
            process.wake();
        }
    }
}

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let mut state = self.0.borrow_mut();
        state.parent = Some(cx.waker().clone());
        state.result.take().map_or(Poll::Pending, Poll::Ready)
    }
}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").field("finished", &self.is_finished()).finish()
    }
}

/// Ready at a given time. Dropping it cancels the alarm, which then no longer moves the clock.
pub(crate) struct Sleep {
    world: Shared,
    key: (Instant, u64),
}

impl Sleep {
    pub fn until(world: &Shared, at: Instant) -> Self {
        let mut inner = world.borrow_mut();
        inner.sleeps += 1;
        Self { world: world.clone(), key: (at, inner.sleeps) }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut world = self.world.borrow_mut();
        if world.now >= self.key.0 {
            return Poll::Ready(());
        }
        world.alarms.insert(self.key, cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Ok(mut world) = self.world.try_borrow_mut() {
            world.alarms.remove(&self.key);
        }
    }
}
