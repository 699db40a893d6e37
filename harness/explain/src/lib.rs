//! Explains TCP stalls from bsdnet's trace, and writes captures and reports.

#![forbid(unsafe_code)]

mod capture;
mod output;
mod words;

pub use capture::{Capture, Direction, Framing};
