//! The sockets on a pair of devices in memory, and the firmware in QEMU against the kernel.

#[cfg(target_os = "linux")]
mod firmware;
mod sockets;
