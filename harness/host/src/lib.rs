//! bsdnet on a real machine: TUN devices, the clock, and std-like and tokio sockets.
