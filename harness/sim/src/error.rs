//! Why a simulation could not be set up, or did not finish.

use std::fmt;
use std::time::Duration;

use bsdnet::Errno;

/// Why a simulation could not be set up, or did not finish. Times count from its start.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// A link cannot be as described, for this reason.
    Link(&'static str),
    /// A stack refused an interface or an address.
    Stack(Errno),
    /// The future waits for what can no longer happen: since this time, no process can run, no
    /// packet is under way and no timer is set.
    Deadlock(Duration),
    /// The future was not done within this [time limit](crate::Sim::set_time_limit).
    TimeLimit(Duration),
    /// A [check](crate::Sim::check_each_step) failed at this time, with this message.
    Check(Duration, String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Link(why) => write!(f, "bad link: {why}"),
            Self::Stack(errno) => write!(f, "the stack refused the link: {errno}"),
            Self::Deadlock(at) => write!(f, "deadlock: nothing more can happen after {at:?}"),
            Self::TimeLimit(limit) => write!(f, "not done after {limit:?} of virtual time"),
            Self::Check(at, message) => write!(f, "check failed at {at:?}: {message}"),
        }
    }
}

impl std::error::Error for Error {}
