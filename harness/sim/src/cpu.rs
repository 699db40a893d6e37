//! The scheduler. Each host has one CPU, and a process keeps it until it blocks.
//!
//! Work is paid for afterwards: a call takes effect at once and leaves the CPU busy, and the next
//! call, or the next process, waits for that. So a call that is cancelled has lost nothing.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use bsdnet::Instant;
use slab::Slab;

use crate::agenda::{Action, Agenda};

pub(crate) type Program = Pin<Box<dyn Future<Output = ()>>>;

/// The CPU of futures that belong to no host. Socket calls cost nothing there.
pub(crate) const OUTSIDE: usize = 0;

#[derive(Default)]
struct Cpu {
    run_queue: VecDeque<usize>,
    busy_until: Instant,
    /// It is in `Scheduler::ready`, or the agenda will put it there.
    scheduled: bool,
    per_call: Duration,
    per_kib: Duration,
}

struct Process {
    /// Taken out while it runs. The future of `Sim::run` is never here: its caller holds it.
    program: Option<Program>,
    waker: Waker,
    cpu: usize,
    queued: bool,
}

/// Processes that were woken. It has a lock only because a `Waker` must be `Sync`.
#[derive(Default)]
struct Woken(Mutex<Vec<usize>>);

impl Woken {
    fn lock(&self) -> MutexGuard<'_, Vec<usize>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct ProcessWaker(usize, Arc<Woken>);

impl Wake for ProcessWaker {
    fn wake(self: Arc<Self>) {
        self.1.lock().push(self.0);
    }
}

/// A process that has been given its CPU.
pub(crate) struct Turn {
    pub pid: usize,
    pub program: Option<Program>,
    pub waker: Waker,
}

pub(crate) struct Scheduler {
    cpus: Vec<Cpu>,
    processes: Slab<Process>,
    woken: Arc<Woken>,
    ready: VecDeque<usize>,
    current: Option<usize>,
}

impl Scheduler {
    pub fn new() -> Self {
        Self {
            cpus: vec![Cpu::default()],
            processes: Slab::new(),
            woken: Arc::default(),
            ready: VecDeque::new(),
            current: None,
        }
    }

    pub fn add_cpu(&mut self) -> usize {
        self.cpus.push(Cpu::default());
        self.cpus.len() - 1
    }

    pub fn set_costs(&mut self, cpu: usize, per_call: Duration, per_kib: Duration) {
        (self.cpus[cpu].per_call, self.cpus[cpu].per_kib) = (per_call, per_kib);
    }

    pub fn spawn(&mut self, cpu: usize, program: Option<Program>) -> usize {
        let pid = self.processes.vacant_key();
        let waker = Waker::from(Arc::new(ProcessWaker(pid, self.woken.clone())));
        self.woken.lock().push(pid);
        self.processes.insert(Process { program, waker, cpu, queued: false })
    }

    /// The next process that can run at `now`.
    pub fn next_turn(&mut self, now: Instant, agenda: &mut Agenda) -> Option<Turn> {
        self.queue_woken();
        while let Some(&index) = self.ready.front() {
            let cpu = &mut self.cpus[index];
            if cpu.run_queue.is_empty() {
                cpu.scheduled = false;
            } else if cpu.busy_until > now {
                agenda.push(cpu.busy_until, Action::CpuFree(index));
            } else if let Some(pid) = cpu.run_queue.pop_front() {
                self.ready.rotate_left(1);
                self.current = Some(pid);
                let process = &mut self.processes[pid];
                process.queued = false;
                let (program, waker) = (process.program.take(), process.waker.clone());
                return Some(Turn { pid, program, waker });
            }
            self.ready.pop_front();
        }
        None
    }

    fn queue_woken(&mut self) {
        for pid in self.woken.lock().drain(..) {
            // A waker can outlive its process. At worst it wakes the next holder of the number.
            let Some(process) = self.processes.get_mut(pid).filter(|p| !p.queued) else { continue };
            process.queued = true;
            let cpu = &mut self.cpus[process.cpu];
            cpu.run_queue.push_back(pid);
            if !std::mem::replace(&mut cpu.scheduled, true) {
                self.ready.push_back(process.cpu);
            }
        }
    }

    /// Ends a turn in which the process blocked.
    pub fn suspend(&mut self, turn: Turn) {
        self.current = None;
        self.processes[turn.pid].program = turn.program;
    }

    pub fn exit(&mut self, pid: usize) {
        self.current = None;
        let process = self.processes.remove(pid);
        if process.queued {
            self.cpus[process.cpu].run_queue.retain(|&other| other != pid);
        }
    }

    pub fn cpu_free(&mut self, cpu: usize) {
        self.ready.push_back(cpu);
    }

    /// Ready once the running process has paid for its work. Until then it stays first in line.
    pub fn poll_cpu(&mut self, now: Instant, waker: &Waker) -> Poll<()> {
        let Some(pid) = self.current else { return Poll::Ready(()) };
        let process = &mut self.processes[pid];
        let cpu = &mut self.cpus[process.cpu];
        if cpu.busy_until <= now {
            return Poll::Ready(());
        }
        if !std::mem::replace(&mut process.queued, true) {
            cpu.run_queue.push_front(pid);
        }
        // A combinator with wakers of its own polls only what has been woken.
        if !waker.will_wake(&process.waker) {
            waker.wake_by_ref();
        }
        Poll::Pending
    }

    /// Charges the running process for `calls` socket calls that copied `bytes`.
    pub fn charge_calls(&mut self, now: Instant, calls: u32, bytes: usize) {
        if let Some(cpu) = self.current_cpu() {
            let copying = cpu.per_kib.as_nanos().saturating_mul(bytes as u128) / 1024;
            let copying = Duration::from_nanos(copying.try_into().unwrap_or(u64::MAX));
            cpu.busy_until = cpu.busy_until.max(now) + cpu.per_call.saturating_mul(calls) + copying;
        }
    }

    pub fn charge(&mut self, now: Instant, work: Duration) {
        if let Some(cpu) = self.current_cpu() {
            cpu.busy_until = cpu.busy_until.max(now) + work;
        }
    }

    fn current_cpu(&mut self) -> Option<&mut Cpu> {
        Some(&mut self.cpus[self.processes[self.current?].cpu])
    }

    /// Takes every program, for the caller to drop once it has released the world.
    pub fn take_programs(&mut self) -> Vec<Program> {
        self.processes.iter_mut().filter_map(|(_, process)| process.program.take()).collect()
    }
}
