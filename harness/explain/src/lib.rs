//! Explains TCP stalls from bsdnet's trace, and writes captures and reports.
