//! bsdnet in virtual time: simulated hosts and links, a packetdrill runner, and experiments.

pub mod drill;
