//! Internal to bsdnet.
