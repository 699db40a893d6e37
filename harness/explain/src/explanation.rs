//! The verdict on a run, as values, text and JSON.

use std::cmp::Reverse;
use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use bsdnet::Limit;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::hindsight::Hindsight;
use crate::tally::{Group, Kind, Portrait, Tally};
use crate::units::{MILLISECOND, Nanos, count, nanos, percent, ratio, time};
use crate::{Bottleneck, Cause, Ending, Role, Segments, Verdict, story, verdict, words};

/// Every connection waits for a round trip now and then. Such waits are stalls only when together
/// they take this share of the time.
const SIGNIFICANT_SHARE: f64 = 0.1;

/// A pause by a program or a device that is a stall however long the run.
const SIGNIFICANT_PAUSE: Nanos = 200 * MILLISECOND;

/// What the recorder saw, and what it missed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Coverage {
    /// The times of the first and last event.
    pub(crate) span: Option<(Nanos, Nanos)>,
    pub(crate) events_lost: u64,
    /// Connections that were dropped from view to make room for others.
    pub(crate) cut_short: u64,
}

/// All the stalls of a run that had the same sender, cause and ending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stall {
    /// The end that could not, or did not, send.
    pub sender: Role,
    /// What it was waiting for.
    pub cause: Cause,
    /// What ended the wait.
    pub ended_by: Ending,
    /// Part of this is inferred from the segments of an end that was not traced.
    pub inferred: bool,
    /// How many there were.
    pub count: u64,
    /// The time that they took together.
    pub total: Duration,
    /// The longest of them.
    pub longest: Duration,
}

impl Stall {
    pub(crate) fn kind(&self) -> Kind {
        Kind {
            cause: self.cause,
            ending: self.ended_by,
            sender: self.sender,
            inferred: self.inferred,
        }
    }
}

/// Why a run stalled and where its time went. [`Recorder`](crate::Recorder) makes one,
/// `Display` prints it in words, and `Serialize` gives the fields that `bsdnet(1)` lists.
///
/// ```
/// let explanation = bsdnet_explain::Recorder::new().finish(bsdnet::Instant::ZERO)?;
/// assert!(explanation.to_string().starts_with("No stalls"));
/// assert!(serde_json::to_string(&explanation)?.contains(r#""stalls":[]"#));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Explanation {
    verdict: Verdict,
    stalls: Vec<Stall>,
    tally: Tally,
    coverage: Coverage,
}

impl Explanation {
    pub(crate) fn new(tally: Tally, coverage: Coverage) -> Self {
        let significant = |kind: &Kind, group: &Group| {
            let round_trip = kind.ending == Ending::Ack && kind.cause != Cause::ZeroWindow;
            kind.ending.is_timer()
                || ratio(group.total, tally.lifetime) >= SIGNIFICANT_SHARE
                || !round_trip && group.longest >= SIGNIFICANT_PAUSE
        };
        let groups = tally.groups.iter().filter(|(kind, group)| significant(kind, group));
        let mut stalls: Vec<_> = groups
            .map(|(kind, group)| Stall {
                sender: kind.sender,
                cause: kind.cause,
                ended_by: kind.ending,
                inferred: kind.inferred,
                count: group.count,
                total: Duration::from_nanos(group.total),
                longest: Duration::from_nanos(group.longest),
            })
            .collect();
        stalls.sort_by_key(|stall| Reverse(stall.total));
        Self { verdict: verdict::weigh(&tally), stalls, tally, coverage }
    }

    /// What limited the run, whether or not it stalled.
    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }

    /// Replaces [`Verdict::options`], for a program that knows how the run was set up.
    #[doc(hidden)]
    pub fn set_options(&mut self, options: String) {
        self.verdict.options = options;
    }

    /// What held back the connections to one `server` for longest, and its share of their time.
    /// The first 128 servers are known.
    pub fn bottleneck_of(&self, server: SocketAddr) -> Option<(Bottleneck, f64)> {
        let held = self.tally.held_by_server.get(&server)?;
        let &(bottleneck, time, _) = verdict::rank(&self.tally, held).first()?;
        Some((bottleneck, ratio(time, held.total())))
    }

    /// The stalls, the most costly first. A healthy run has none.
    ///
    /// A wait that a timer had to end is always a stall. Other waits count from 5 ms, if they left
    /// the path idle for half a round trip, and are listed if together they take a tenth of
    /// [`Explanation::connection_time`] or if a program or device paused for 200 ms.
    pub fn stalls(&self) -> &[Stall] {
        &self.stalls
    }

    /// The segments of data that the traced ends in `role` sent.
    pub fn segments(&self, role: Role) -> Segments {
        self.tally.facts[role as usize].segments
    }

    /// The sum of the connections' lifetimes, without `TIME_WAIT`.
    pub fn connection_time(&self) -> Duration {
        Duration::from_nanos(self.tally.lifetime)
    }

    /// The time that the traced ends in `role` spent under `limit`. Over all limits it adds up to
    /// their lifetimes; a server's begins when the handshake is complete.
    pub fn time_limited_by(&self, role: Role, limit: Limit) -> Duration {
        let index = Limit::ALL.iter().position(|other| *other == limit);
        Duration::from_nanos(index.map_or(0, |index| self.tally.limits[role as usize][index]))
    }

    fn to_json(&self) -> Value {
        let limits = |role| -> serde_json::Map<_, _> {
            let seconds = |limit| self.time_limited_by(role, limit).as_secs_f64().into();
            Limit::ALL.iter().map(|&limit| (words::key(limit), seconds(limit))).collect()
        };
        let segments = |role| {
            let Segments { sent, retransmitted } = self.segments(role);
            json!({ "sent": sent, "retransmitted": retransmitted })
        };
        json!({
            "data_segments": { "client": segments(Role::Client), "server": segments(Role::Server) },
            "connections": self.tally.connections,
            "connection_seconds": self.connection_time().as_secs_f64(),
            "verdict": self.verdict.to_json(),
            "stalls": self.stalls.iter().map(|stall| self.stall_json(stall)).collect::<Vec<_>>(),
            "limit_seconds": { "client": limits(Role::Client), "server": limits(Role::Server) },
            "warnings": self.warnings(),
        })
    }

    fn stall_json(&self, stall: &Stall) -> Value {
        let rules = self.rules(stall).into_iter().map(
            |rule| json!({ "name": rule.name, "rfc": rule.citation(), "function": rule.function }),
        );
        json!({
            "sender": stall.sender.to_string(),
            "cause": words::key(stall.cause),
            "ended_by": words::key(stall.ended_by),
            "inferred": stall.inferred,
            "count": stall.count,
            "total_seconds": stall.total.as_secs_f64(),
            "longest_seconds": stall.longest.as_secs_f64(),
            "story": self.story(stall),
            "rules": rules.collect::<Vec<_>>(),
            "cure": self.cure(stall),
        })
    }

    pub(crate) fn group(&self, stall: &Stall) -> &Group {
        &self.tally.groups[&stall.kind()]
    }

    /// The connection to plot.
    pub(crate) fn portrait(&self) -> Option<&Portrait> {
        let stalled = self.tally.most_stalled.as_ref().filter(|_| !self.stalls.is_empty());
        stalled.or(self.tally.busiest.as_ref())
    }

    pub(crate) fn overview(&self) -> &crate::overview::Overview {
        &self.tally.overview
    }

    /// The time that plots count from.
    pub(crate) fn origin(&self) -> Nanos {
        self.coverage.span.map_or(0, |(first, _)| first)
    }

    fn hindsight(&self, stall: &Stall) -> Hindsight<'_> {
        Hindsight::of(&self.tally, stall.kind())
    }

    pub(crate) fn title(&self, stall: &Stall) -> String {
        match self.hindsight(stall).title(stall.kind()) {
            Some(title) => title.to_owned(),
            None => story::title(stall.kind()),
        }
    }

    pub(crate) fn story(&self, stall: &Stall) -> String {
        story::tell(stall.kind(), &self.group(stall).typical, self.hindsight(stall))
    }

    pub(crate) fn rules(&self, stall: &Stall) -> Vec<story::Rule> {
        story::rules(stall.kind(), &self.group(stall).typical)
    }

    pub(crate) fn cure(&self, stall: &Stall) -> String {
        story::cure(stall.kind(), &self.group(stall).typical, self.hindsight(stall))
    }

    /// `212 stalls of 100 ms, 96% of the run`.
    pub(crate) fn cost(&self, stall: &Stall) -> String {
        let group = self.group(stall);
        let mean = group.total / group.count;
        let length = if group.longest - group.shortest <= mean / 10 {
            time(mean)
        } else {
            format!("{} to {}", time(group.shortest), time(group.longest))
        };
        let whole = if self.tally.connections > 1 { "the connections' time" } else { "the run" };
        let share = percent(ratio(group.total, self.tally.lifetime));
        format!("{} of {length}, {share} of {whole}", count(group.count, "stall"))
    }

    /// `1 connection, 2,048 segments sent in 1.2 s`.
    pub(crate) fn extent(&self) -> String {
        let (first, last) = self.coverage.span.unwrap_or_default();
        let last = self.portrait().map_or(last, |portrait| portrait.span.1.max(last));
        let connections = count(self.tally.connections, "connection");
        let segments = count(self.tally.segments, "segment");
        format!("{connections}, {segments} sent in {}", time(last - first))
    }

    /// Each limit's share of the time of `role`, the largest first. Empty if it was not traced.
    pub(crate) fn shares(&self, role: Role) -> Vec<(Limit, f64)> {
        let times =
            Limit::ALL.iter().map(|&limit| (limit, nanos(self.time_limited_by(role, limit))));
        let mut times: Vec<_> = times.filter(|(_, time)| *time > 0).collect();
        times.sort_by_key(|(_, time)| Reverse(*time));
        let whole = times.iter().fold(0, |sum: Nanos, (_, time)| sum.saturating_add(*time));
        times.into_iter().map(|(limit, time)| (limit, ratio(time, whole))).collect()
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let Coverage { events_lost, cut_short, .. } = self.coverage;
        let lost = (events_lost > 0).then(|| {
            let events = count(events_lost, "event");
            format!("The trace overflowed and lost {events}, so this account may be wrong.")
        });
        let cut = (cut_short > 0).then(|| {
            let times = count(cut_short, "time");
            format!("Too many were open at once, so a quiet connection was set aside {times}.")
        });
        lost.into_iter().chain(cut).collect()
    }
}

impl Serialize for Explanation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut paragraph = |first, rest, text: &str| words::paragraph(f, first, rest, text);
        if self.stalls.is_empty() {
            paragraph("", "", &format!("No stalls: {}.", self.extent()))?;
        }
        for stall in &self.stalls {
            paragraph("", "  ", &format!("{}: {}.", self.cost(stall), self.title(stall)))?;
            paragraph("  ", "  ", &self.story(stall))?;
            for rule in self.rules(stall) {
                let source = rule.citation().map(|rfc| format!(" ({rfc})")).unwrap_or_default();
                let text = format!("{}{source}, in {}", rule.name, rule.function);
                paragraph("  Rule: ", "        ", &text)?;
            }
            paragraph("  Cure: ", "        ", &self.cure(stall))?;
        }
        for role in Role::BOTH {
            let shares = self.shares(role).into_iter().filter(|(_, share)| *share >= 0.005);
            let shares: Vec<_> = shares
                .map(|(limit, share)| format!("{} {}", words::limit(limit), percent(share)))
                .collect();
            if !shares.is_empty() {
                paragraph("", "  ", &format!("The {role}'s time: {}.", shares.join(", ")))?;
            }
        }
        self.warnings().iter().try_for_each(|warning| paragraph("", "  ", warning))?;
        write!(f, "\n{}", self.verdict)
    }
}
