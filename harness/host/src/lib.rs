//! bsdnet on a real machine.

#![cfg(unix)]

mod clock;
mod device;
mod driver;
mod error;
mod sleep;

pub use bsdnet;

pub use clock::{Clock, random_seed};
pub use device::{Channel, Device, Injector, PacketFd};
#[cfg(target_os = "linux")]
pub use device::{Tun, TunOptions};
pub use driver::{Driver, Traffic};
pub use error::io_error;
