//! PLACEHOLDER: the public API with empty bodies. The real library replaces it.
#![no_std]
#![allow(warnings, missing_docs)]
extern crate alloc;
mod info; mod stats; mod sysctl; pub mod opt;
pub mod trace { mod event; pub use event::*; }
pub use info::{Connection, Limit, TcpInfo, TcpState};
pub use stats::{IcmpStat, IpStat, Stats, TcpStat, UdpStat, Usage};
pub use sysctl::{Preset, Sysctl, SysctlError, Sysctls};
pub use sys::{errno::Errno, time::Instant, socket::{Family, MsgFlags, Protocol, Ready, Shutdown, Uio}};
use core::{net::{IpAddr, SocketAddr}, task::Poll, ops::Deref};
use opt::{OptValue, SockOpt};
type R<T> = Result<T, Errno>;

/// A handle with a generation; a stale one gives EBADF.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)] pub struct Socket(u32, u32);
/// Small, dense and reused: for indexing a Vec of per-socket state.
impl Socket { pub fn index(self) -> usize { todo!() } }
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)] pub struct Interface(u16);
/// Every stack has it, with 127.0.0.1/8 and ::1, MTU 16384, no checksums. It is drained before each call returns.
impl Interface { pub const LOOPBACK: Self = Self(0); }
/// Start from `InterfaceConfig::default()` (IP packets, MTU 1500, no offloads) and set fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)] #[non_exhaustive]
pub struct InterfaceConfig {
    pub mtu: u32,
    /// `Some(mac)`: Ethernet frames, with ARP and neighbour discovery (lands later than the rest).
    pub ethernet: Option<[u8; 6]>,
    /// The device finishes TCP and UDP checksums.
    pub checksum_offload: bool,
    /// The device cuts TCP packets of up to 64 KiB (needs checksum_offload). Otherwise `transmit` does.
    pub tso: bool,
    /// The driver reports completion through `Stack::complete`; otherwise the dequeue is the completion.
    pub late_completion: bool,
}
/// Edge-triggered hint, one queued per socket; may be spurious. Never reported for a socket not yet accepted: try I/O first after accept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)] #[non_exhaustive] pub struct Event { pub socket: Socket, pub ready: Ready }
#[derive(Clone, Copy, Debug, PartialEq, Eq)] #[non_exhaustive]
pub struct Datagram { pub len: usize, pub truncated: bool, pub from: SocketAddr, pub to: SocketAddr }
/// What the device knows of a received packet's TCP or UDP checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)] #[non_exhaustive] pub enum Checksum { Unverified, Trusted }
/// Work left to the device. The checksum field holds the pseudo-header sum (full length included), as virtio wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)] #[non_exhaustive]
pub struct Offload { pub csum_start: u16, pub csum_offset: u16, pub segment_size: Option<u16>, pub family: Family }
#[derive(Debug)] pub struct Completion(u32);
pub struct Packet<'a>(&'a [u8]);
impl<'a> Packet<'a> {
    /// All headers, link to transport. With a segment_size, its length is virtio's hdr_len.
    pub fn header(&self) -> &'a [u8] { todo!() }
    /// No fixed bound on the number of slices.
    pub fn payload(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> { core::iter::empty() }
    pub fn len(&self) -> usize { todo!() }
    /// Copies as much as fits and returns the count.
    pub fn copy_to(&self, buf: &mut [u8]) -> usize { todo!() }
    pub fn to_vec(&self) -> alloc::vec::Vec<u8> { todo!() }
    pub fn offload(&self) -> Option<Offload> { todo!() }
    /// Why TCP sent it; None for other protocols. Does not need the trace.
    pub fn reason(&self) -> Option<trace::SendReason> { todo!() }
    /// With late_completion: Some for a packet charged to a socket. Must be given to `Stack::complete`, even if the packet is lost.
    pub fn take_completion(&mut self) -> Option<Completion> { todo!() }
}
/// Send, no globals. `now` never goes backwards (an earlier one is ignored). Only `advance` runs timers.
pub struct Stack(u8);
impl Stack {
    pub fn new(sysctls: Sysctls, seed: u128) -> Self { todo!() }
    pub fn sysctls(&self) -> &Sysctls { todo!() }
    pub fn set_sysctl(&mut self, name: &str, value: &str) -> Result<(), SysctlError> { todo!() }
    pub fn stats(&self) -> &Stats { todo!() }
    pub fn usage(&self) -> Usage { todo!() }
    pub fn connections(&self) -> impl Iterator<Item = Connection> + '_ { core::iter::empty() }

    pub fn add_interface(&mut self, config: InterfaceConfig) -> R<Interface> { todo!() }
    /// 68..=65535; works on LOOPBACK too.
    pub fn set_mtu(&mut self, interface: Interface, mtu: u32) -> R<()> { todo!() }
    /// Also adds the route to the prefix.
    pub fn add_address(&mut self, now: Instant, interface: Interface, addr: IpAddr, prefix_len: u8) -> R<()> { todo!() }
    pub fn remove_address(&mut self, interface: Interface, addr: IpAddr) -> R<()> { todo!() }
    pub fn addresses(&self, interface: Interface) -> impl Iterator<Item = (IpAddr, u8)> + '_ { core::iter::empty() }
    pub fn add_route(&mut self, prefix: IpAddr, prefix_len: u8, interface: Interface, gateway: Option<IpAddr>) -> R<()> { todo!() }
    pub fn remove_route(&mut self, prefix: IpAddr, prefix_len: u8) -> R<()> { todo!() }
    /// On: loopback packets come out of `transmit(LOOPBACK)`, checksummed, and the caller feeds them to `input(LOOPBACK)`. For captures.
    pub fn divert_loopback(&mut self, on: bool) { todo!() }

    /// With net.inet.tcp.lro.enable, consecutive inputs are one batch; `advance`, `transmit` or `next_event` ends it.
    pub fn input(&mut self, now: Instant, interface: Interface, packet: &[u8]) { todo!() }
    pub fn input_offloaded(&mut self, now: Instant, interface: Interface, packet: &[u8], checksum: Checksum) { todo!() }
    /// Lends a cluster of at least `capacity` bytes (at most 65,664) to read into; `read` returns where the packet lies in it. Large payloads are not copied again.
    pub fn input_with<E>(&mut self, now: Instant, interface: Interface, capacity: usize,
        read: impl FnOnce(&mut [u8]) -> Result<(core::ops::Range<usize>, Checksum), E>) -> Result<(), E> { todo!() }
    /// Call it only when the device has room: the queue behind it is the device queue. Call until None, which frees the last packet.
    pub fn transmit(&mut self, now: Instant, interface: Interface) -> Option<Packet<'_>> { todo!() }
    pub fn has_output(&self, interface: Interface) -> bool { todo!() }
    pub fn complete(&mut self, now: Instant, completion: Completion) { todo!() }
    pub fn advance(&mut self, now: Instant) { todo!() }
    /// May be early, never late; timers have a resolution of 100 us.
    pub fn deadline(&self) -> Option<Instant> { todo!() }
    pub fn next_event(&mut self) -> Option<Event> { todo!() }
    pub fn set_trace(&mut self, on: bool) { todo!() }
    /// Keeps at most 65,536 events; drain it after each call or batch. `trace_lost` counts the overflow.
    pub fn next_trace(&mut self) -> Option<trace::Trace> { todo!() }
    pub fn trace_lost(&self) -> u64 { todo!() }

    pub fn socket(&mut self, family: Family, protocol: Protocol) -> R<Socket> { todo!() }
    pub fn bind(&mut self, so: Socket, addr: SocketAddr) -> R<()> { todo!() }
    pub fn listen(&mut self, so: Socket, backlog: u32) -> R<()> { todo!() }
    /// EWOULDBLOCK if none; ECONNABORTED if the next one was reset while it waited (call again).
    pub fn accept(&mut self, so: Socket) -> R<(Socket, SocketAddr)> { todo!() }
    /// Starts the handshake and returns Ok; `poll_connect` gives the outcome.
    pub fn connect(&mut self, now: Instant, so: Socket, addr: SocketAddr) -> R<()> { todo!() }
    pub fn poll_connect(&mut self, so: Socket) -> Poll<R<()>> { todo!() }
    /// Never waits: a short count or EWOULDBLOCK.
    pub fn send(&mut self, now: Instant, so: Socket, data: &[u8], flags: MsgFlags) -> R<usize> { todo!() }
    pub fn send_vectored<B: Deref<Target = [u8]>>(&mut self, now: Instant, so: Socket, data: &[B], flags: MsgFlags) -> R<usize> { todo!() }
    /// Never waits. Ok(0) is the end of the stream. An error is reported once, as in BSD; later reads give Ok(0).
    pub fn recv(&mut self, now: Instant, so: Socket, buf: &mut [u8], flags: MsgFlags) -> R<usize> { todo!() }
    /// The blocking calls: Pending is BSD's sbwait. Call again with the same uio after the socket's next event. The count is uio.offset.
    pub fn sosend(&mut self, now: Instant, so: Socket, uio: &mut Uio<&[u8]>, flags: MsgFlags) -> Poll<R<usize>> { todo!() }
    pub fn soreceive(&mut self, now: Instant, so: Socket, uio: &mut Uio<&mut [u8]>, flags: MsgFlags) -> Poll<R<usize>> { todo!() }
    /// UDP. EWOULDBLOCK while the interface queue is full; a WRITABLE event follows.
    pub fn send_to(&mut self, now: Instant, so: Socket, data: &[u8], to: SocketAddr) -> R<usize> { todo!() }
    /// UDP with IP_BINDANY: choose the source too.
    pub fn send_from(&mut self, now: Instant, so: Socket, data: &[u8], from: SocketAddr, to: SocketAddr) -> R<usize> { todo!() }
    pub fn recv_from(&mut self, so: Socket, buf: &mut [u8], flags: MsgFlags) -> R<Datagram> { todo!() }
    pub fn shutdown(&mut self, now: Instant, so: Socket, how: Shutdown) -> R<()> { todo!() }
    /// Never waits; the handle is stale afterwards. As in FreeBSD, data arriving later draws a reset.
    pub fn close(&mut self, now: Instant, so: Socket) -> R<()> { todo!() }
    /// close that honours SO_LINGER: Pending until our FIN is acknowledged or the time is up.
    pub fn soclose(&mut self, now: Instant, so: Socket) -> Poll<R<()>> { todo!() }
    /// tcpdrop(8): resets the connection (silently ends TIME_WAIT); its owner sees ECONNABORTED. ENOENT if none.
    pub fn tcpdrop(&mut self, now: Instant, local: SocketAddr, peer: SocketAddr) -> R<()> { todo!() }
    pub fn readiness(&self, so: Socket) -> R<Ready> { todo!() }
    /// SO_ERROR.
    pub fn take_error(&mut self, so: Socket) -> R<Option<Errno>> { todo!() }
    /// SIOCATMARK.
    pub fn at_mark(&self, so: Socket) -> R<bool> { todo!() }
    pub fn local_addr(&self, so: Socket) -> R<SocketAddr> { todo!() }
    pub fn peer_addr(&self, so: Socket) -> R<SocketAddr> { todo!() }
    pub fn tcp_info(&self, so: Socket) -> R<TcpInfo> { todo!() }
    pub fn setsockopt<T: OptValue>(&mut self, now: Instant, so: Socket, option: SockOpt<T>, value: T) -> R<()> { todo!() }
    pub fn getsockopt<T: OptValue>(&self, so: Socket, option: SockOpt<T>) -> R<T> { todo!() }
    /// TCP_HOLD_SYN: the next SYN awaiting a decision, as (local, peer); each is reported once, and held for keepinit. EWOULDBLOCK if none.
    pub fn next_syn(&mut self, listener: Socket) -> R<(SocketAddr, SocketAddr)> { todo!() }
    /// Answers a held SYN; the connection then comes out of `accept` as usual. ENOENT if it is gone.
    pub fn admit_syn(&mut self, now: Instant, local: SocketAddr, peer: SocketAddr) -> R<()> { todo!() }
    pub fn refuse_syn(&mut self, now: Instant, local: SocketAddr, peer: SocketAddr) -> R<()> { todo!() }

    /// Feature `internals`. Visits every socket: timers, cwnd, window edge, pool accounting.
    pub fn check_invariants(&self) -> Result<(), alloc::string::String> { todo!() }
    /// Feature `internals`. The ISN of connections from now on.
    pub fn force_isn(&mut self, isn: Option<u32>) { todo!() }
    /// Feature `internals`. The timestamp clock's offset for connections from now on.
    pub fn force_ts_offset(&mut self, offset: Option<u32>) { todo!() }
}
