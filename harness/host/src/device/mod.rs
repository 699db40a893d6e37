//! Sources and sinks of packets.

mod channel;
mod fd;
#[cfg(target_os = "linux")]
mod tun;

use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::fd::AsFd;
use std::time::Instant;

use bsdnet::{Checksum, InterfaceConfig, Offload};

#[cfg(target_os = "linux")]
pub use self::tun::{Tun, TunOptions};
pub use channel::{Channel, Injector};
pub use fd::PacketFd;

/// An Ethernet header with a VLAN tag.
const LINK_HEADER_MAX: usize = 18;
/// The most slices that a [`Device`] is given for one packet.
pub(crate) const MAX_SLICES: usize = 48;

/// Something that carries packets for a [`Driver`](crate::Driver).
///
/// No method may block. The descriptor, which must not change, is what the driver sleeps on: it
/// is readable while [`recv`](Self::recv) has a packet or an error to give. A source that has no
/// descriptor can use a [`Channel`] instead of implementing this.
pub trait Device: AsFd {
    /// The MTU, the link layer and the offloads. It is asked once.
    fn config(&self) -> InterfaceConfig;

    /// The room that [`recv`](Self::recv) needs, at most 65,664 bytes. It is asked once.
    fn recv_capacity(&self) -> usize {
        self.config().mtu as usize + LINK_HEADER_MAX
    }

    /// Reads one packet, and says where in `buf` it lies and whether its checksum can be trusted.
    ///
    /// # Errors
    /// `WouldBlock` if there is none. Any other error means that the device is lost.
    fn recv(&mut self, buf: &mut [u8]) -> io::Result<(Range<usize>, Checksum)>;

    /// Sends one packet, given in pieces. With an `offload`, which only a device that asked for it
    /// gets, the first piece is the headers.
    ///
    /// # Errors
    /// `WouldBlock` to be offered the packet again once the descriptor is writable. Any other
    /// error means that the device is lost, so a packet that is merely dropped gives `Ok`.
    fn send(&mut self, packet: &[IoSlice<'_>], offload: Option<Offload>) -> io::Result<()>;

    /// When to call [`recv`](Self::recv) even if the descriptor is quiet: for a device that holds
    /// packets back.
    fn deadline(&self) -> Option<Instant> {
        None
    }
}

/// Lays `pieces` end to end in `buf`, whose allocation is kept from packet to packet.
pub(crate) fn flatten<'a>(buf: &'a mut Vec<u8>, prefix: &[u8], pieces: &[IoSlice<'_>]) -> &'a [u8] {
    buf.clear();
    buf.extend_from_slice(prefix);
    for piece in pieces {
        buf.extend_from_slice(piece);
    }
    buf
}

/// The configuration of a device for IP packets, with no offloads.
fn plain_config(mtu: u32) -> InterfaceConfig {
    let mut config = InterfaceConfig::default();
    config.mtu = mtu;
    config
}
