//! Internal to bsdnet: workloads that run on any TCP, real or simulated.
