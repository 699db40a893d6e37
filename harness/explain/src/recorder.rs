//! Sorts a trace into connections.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::SocketAddr;
use std::path::Path;

use bsdnet::trace::{Trace, TraceKind};
use bsdnet::{Instant, Stack};

use crate::Explanation;
use crate::explanation::Coverage;
use crate::facts::Drops;
use crate::flow::Flow;
use crate::jsonl::TraceFile;
use crate::tally::Tally;

/// Connections followed at once. Beyond it, the quieter half is counted as ended.
const MAX_FLOWS: usize = 4096;

/// Connections for which plots are kept at once.
const MAX_PLOTTED: usize = 16;

/// Both addresses in order, after the host's index if they mean something only on that host.
type Key = (Option<usize>, SocketAddr, SocketAddr);

/// Takes the trace of one or several stacks, and finds the stalls in it as it goes.
///
/// Its memory is bounded, however long the run. Where both ends of a connection are traced, they
/// must share a clock, and a segment's sending must be recorded before its arrival. Where only one
/// is, the other's part is inferred from its segments.
///
/// ```
/// use bsdnet::{Family, Instant, MsgFlags, Protocol, Stack, Sysctls};
/// use bsdnet_explain::{Cause, Recorder};
///
/// let mut stack = Stack::new(Sysctls::default(), 1);
/// stack.set_trace(true);
/// let (mut now, address) = (Instant::ZERO, "127.0.0.1:80".parse()?);
/// let listener = stack.socket(Family::Inet, Protocol::Tcp)?;
/// stack.bind(listener, address)?;
/// stack.listen(listener, 1)?;
/// let client = stack.socket(Family::Inet, Protocol::Tcp)?;
/// stack.connect(now, client, address)?;
///
/// // Two small writes in a row: the second waits for an ACK that is being delayed.
/// stack.send(now, client, b"header", MsgFlags::empty())?;
/// stack.send(now, client, b"body", MsgFlags::empty())?;
/// now = Instant::from_millis(40);
/// stack.advance(now);
///
/// let mut recorder = Recorder::new();
/// recorder.drain("localhost", &mut stack);
/// let explanation = recorder.finish(now)?;
/// assert_eq!(explanation.stalls()[0].cause, Cause::Nagle);
/// println!("{explanation}");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default)]
pub struct Recorder {
    /// Each host's name, and the events that its stack could not keep.
    hosts: Vec<(String, u64)>,
    flows: HashMap<Key, Flow>,
    opened: u64,
    plotted: usize,
    tally: Tally,
    coverage: Coverage,
    file: Option<TraceFile>,
}

impl Recorder {
    /// A recorder that has seen nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also writes the events from now on to `path` as JSON Lines, until the file would exceed
    /// `limit` bytes. It appears in [`Recorder::finish`].
    ///
    /// # Errors
    /// If the file cannot be made. The message names it.
    pub fn write_trace(&mut self, path: impl AsRef<Path>, limit: u64) -> io::Result<()> {
        self.file = Some(TraceFile::create(path.as_ref(), limit)?);
        Ok(())
    }

    /// Records all the events that `stack` holds, as those of `host`.
    pub fn drain(&mut self, host: &str, stack: &mut Stack) {
        while let Some(trace) = stack.next_trace() {
            self.record(host, &trace);
        }
        if stack.trace_lost() > 0 {
            let index = self.host_index(host);
            self.hosts[index].1 = stack.trace_lost();
        }
    }

    /// Records one event of `host`.
    pub fn record(&mut self, host: &str, trace: &Trace) {
        if let Some(file) = &mut self.file {
            file.record(host, trace);
        }
        let at = trace.at.as_nanos();
        let (first, last) = self.coverage.span.get_or_insert((at, at));
        (*first, *last) = (at.min(*first), at.max(*last));
        if self.flows.len() >= MAX_FLOWS {
            self.make_room();
        }

        let scope = trace.local.ip().is_loopback().then(|| self.host_index(host));
        let key = (scope, trace.local.min(trace.peer), trace.local.max(trace.peer));
        let mut flow = match self.flows.entry(key) {
            Entry::Occupied(flow) => flow,
            Entry::Vacant(place) => {
                let plotted = self.plotted < MAX_PLOTTED;
                let Some(flow) = Flow::open(trace, self.opened, plotted, &mut self.tally) else {
                    self.tally.segments += u64::from(matches!(trace.kind, TraceKind::Sent(..)));
                    return;
                };
                self.opened += 1;
                self.plotted += usize::from(plotted);
                place.insert_entry(flow)
            }
        };
        flow.get_mut().record(host, trace, &mut self.tally);
        if flow.get().is_over() {
            let flow = flow.remove();
            self.retire(vec![flow], at);
        }
    }

    /// Notes that the queue on the way from `host` into the link numbered `link` now holds
    /// `packets`. That tells a queue from jitter, and the report plots the first four queues.
    #[doc(hidden)]
    pub fn record_queue(&mut self, host: &str, link: usize, now: Instant, packets: u32) {
        self.tally.overview.note_queue(host, link, now.as_nanos(), packets);
        entry(&mut self.tally.backlogs, host).note(now.as_nanos(), packets);
    }

    /// Notes that the path from `host` has dropped so many more packets: for lack of room in a
    /// queue, `early` as RED and CoDel do, and for any `other` reason. Without this a verdict cannot
    /// tell congestion from other loss. Zeros say that the path is watched.
    #[doc(hidden)]
    pub fn record_drops(&mut self, host: &str, overflowed: u64, early: u64, other: u64) {
        let more = Drops { overflowed, early, has_lost: [overflowed, early, other] != [0; 3] };
        entry(&mut self.tally.drops, host).add(more);
    }

    /// Forgets all that was found before `now`, such as a warm-up. What is known of the open
    /// connections and of their paths is kept, and the file of [`Recorder::write_trace`] goes on.
    #[doc(hidden)]
    pub fn restart(&mut self, now: Instant) {
        let now = now.as_nanos();
        self.tally.restart();
        self.coverage.span = self.coverage.span.map(|_| (now, now));
        self.flows.values_mut().for_each(|flow| flow.restart(now, &self.tally));
    }

    /// Ends the run at `now`, and explains it.
    ///
    /// # Errors
    /// If the file of [`Recorder::write_trace`] could not be written.
    pub fn finish(mut self, now: Instant) -> io::Result<Explanation> {
        let open = self.flows.drain().map(|(_, flow)| flow).collect();
        self.retire(open, now.as_nanos());
        self.tally.hear_the_paths();
        self.coverage.events_lost = self.hosts.iter().map(|(_, lost)| lost).sum();
        self.file.map_or(Ok(()), TraceFile::finish)?;
        Ok(Explanation::new(self.tally, self.coverage))
    }

    fn host_index(&mut self, host: &str) -> usize {
        self.hosts.iter().position(|(name, _)| name == host).unwrap_or_else(|| {
            self.hosts.push((host.to_owned(), 0));
            self.hosts.len() - 1
        })
    }

    fn make_room(&mut self) {
        let age = |flow: &Flow| (flow.last_event, flow.serial);
        let mut ages: Vec<_> = self.flows.values().map(age).collect();
        let (_, &mut median, _) = ages.select_nth_unstable(MAX_FLOWS / 2);
        let quiet = self.flows.extract_if(|_, flow| age(flow) < median);
        let quiet: Vec<_> = quiet.map(|(_, flow)| flow).collect();
        self.coverage.cut_short += quiet.len() as u64;
        self.retire(quiet, median.0);
    }

    fn retire(&mut self, mut flows: Vec<Flow>, now: u64) {
        // The map's order is random, and one trace must give one report.
        flows.sort_by_key(|flow| flow.serial);
        for flow in flows {
            self.plotted -= usize::from(flow.is_plotted());
            flow.retire(now, &mut self.tally);
        }
    }
}

/// Unlike the map's own `entry`, this does not copy the name for every packet.
fn entry<'a, T: Default>(map: &'a mut BTreeMap<String, T>, host: &str) -> &'a mut T {
    if !map.contains_key(host) {
        map.insert(host.to_owned(), T::default());
    }
    map.get_mut(host).expect("it has just been inserted")
}
