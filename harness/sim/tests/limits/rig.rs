//! A host under test, a real host beside it, and strangers whose packets the test writes itself.

use std::cell::RefCell;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use bsdnet::{Errno, Family, MsgFlags, Protocol, Sysctls, TcpStat, Usage, opt};
use bsdnet_sim::{Host, Link, LinkConfig, Sim, Socket};
use etherparse::TcpOptionElement::{
    self as Opt, MaximumSegmentSize, SelectiveAcknowledgementPermitted, WindowScale,
};
use etherparse::{
    IpHeaders, PacketBuilder, PacketBuilderStep, SlicedPacket, TcpHeader, TransportSlice,
};

pub const FAMILIES: [Family; 2] = [Family::Inet, Family::Inet6];
pub const PORT: u16 = 80;
pub const MSS: u32 = 1000;

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// The defaults, changed by `name=value` words. A name with no `kern.` or `net.` is TCP's.
pub fn sysctls(settings: &str) -> Sysctls {
    let mut sysctls = Sysctls::default();
    for word in settings.split_whitespace() {
        let is_whole = word.starts_with("kern.") || word.starts_with("net.");
        sysctls.load(&format!("{}{word}", if is_whole { "" } else { "net.inet.tcp." })).unwrap();
    }
    sysctls
}

/// The bytes of every stream, from sequence number `seq` on. The first is number 1.
pub fn text(seq: u32, len: u32) -> Vec<u8> {
    (0..len).map(|n| (seq.wrapping_add(n) % 251) as u8).collect()
}

/// The `n`th address that no host has.
pub fn stranger(family: Family, n: u32) -> IpAddr {
    match family {
        Family::Inet => Ipv4Addr::from_bits(0xc612_0001 + n).into(),
        Family::Inet6 => Ipv6Addr::from_bits((0x2001_0db8 << 96) + 1 + u128::from(n)).into(),
    }
}

pub fn ip(from: IpAddr, to: IpAddr) -> PacketBuilderStep<IpHeaders> {
    match (from, to) {
        (IpAddr::V4(from), IpAddr::V4(to)) => PacketBuilder::ipv4(from.octets(), to.octets(), 64),
        (IpAddr::V6(from), IpAddr::V6(to)) => PacketBuilder::ipv6(from.octets(), to.octets(), 64),
        _ => panic!("{from} and {to} are of different families"),
    }
}

pub struct Rig {
    pub sim: Sim,
    pub host: Host,
    pub friend: Host,
    pub link: Link,
    to_strangers: Rc<RefCell<Vec<Vec<u8>>>>,
}

impl Rig {
    /// Both hosts have `settings`, and their invariants are checked after every step.
    pub fn new(settings: &str) -> Self {
        let mut rig = Self::unchecked(settings, LinkConfig::default().rate(u64::MAX));
        let hosts = [rig.host.clone(), rig.friend.clone()];
        rig.sim.check_each_step(move || {
            hosts.iter().try_for_each(|host| host.with_stack(|stack, _| stack.check_invariants()))
        });
        rig
    }

    /// For tests so large that the checks would take too long.
    pub fn unchecked(settings: &str, config: LinkConfig) -> Self {
        let mut sim = Sim::new(1);
        let [host, friend] = ["host", "friend"].map(|name| sim.add_host(name, sysctls(settings)));
        let link = sim.add_link(&host, &friend, config).unwrap();
        let interface = link.interface(&host);
        for family in FAMILIES {
            host.with_stack(|stack, _| stack.add_route(stranger(family, 0), 0, interface, None))
                .unwrap();
        }
        let to_strangers = Rc::<RefCell<Vec<_>>>::default();
        let kept = to_strangers.clone();
        link.filter(move |frame| {
            let is_astray = if frame.bytes[0] >> 4 == 4 {
                frame.bytes[16] != 10
            } else {
                frame.bytes[24] != 0xfd
            };
            if is_astray {
                kept.borrow_mut().push(frame.bytes.to_vec());
            }
            !is_astray
        });
        Self { sim, host, friend, link, to_strangers }
    }

    pub fn addr(&self, family: Family) -> IpAddr {
        self.link.addr(&self.host, family)
    }

    pub fn wait(&mut self, span: Duration) {
        self.sim.run_for(span).unwrap();
    }

    pub fn feed(&mut self, packet: &[u8]) {
        self.link.inject(&self.host, packet, Duration::ZERO);
        self.wait(Duration::ZERO);
    }

    /// What the host has sent to strangers since the last call.
    pub fn packets(&mut self) -> Vec<Vec<u8>> {
        self.wait(Duration::ZERO);
        self.to_strangers.take()
    }

    pub fn segments(&mut self) -> Vec<(TcpHeader, Vec<u8>)> {
        let parse = |packet: &Vec<u8>| match SlicedPacket::from_ip(packet).unwrap().transport {
            Some(TransportSlice::Tcp(tcp)) => (tcp.to_header(), tcp.payload().to_vec()),
            other => panic!("not TCP: {other:?}"),
        };
        self.packets().iter().map(parse).collect()
    }

    pub fn last_header(&mut self) -> TcpHeader {
        self.segments().pop().expect("the host has sent a segment").0
    }

    pub fn usage(&self) -> Usage {
        self.host.with_stack(|stack, _| stack.usage())
    }

    pub fn tcp(&self) -> TcpStat {
        self.host.stats().tcp
    }

    pub fn listen(&self) -> Socket {
        self.host.listen((self.host.addr(), PORT)).unwrap()
    }

    pub fn udp(&self, family: Family) -> Socket {
        let socket = self.host.socket(family, Protocol::Udp).unwrap();
        socket.bind((self.addr(family), PORT)).unwrap();
        socket
    }

    /// A connection from the `n`th stranger, accepted.
    pub fn accept(&mut self, listener: &Socket, n: u32) -> (Peer, Socket) {
        let peer = Peer::connect(self, n);
        (peer, self.sim.run(listener.accept()).unwrap().unwrap().0)
    }

    /// The two ends of a connection from the friend to the host.
    pub fn pair(&mut self, listener: &Socket) -> (Socket, Socket) {
        let client = self.friend.connect(listener.local_addr().unwrap());
        let client = self.sim.run(client).unwrap().unwrap();
        (client, self.sim.run(listener.accept()).unwrap().unwrap().0)
    }

    /// All that a socket has for its reader just now.
    pub fn read(&mut self, socket: &Socket) -> Result<Vec<u8>, Errno> {
        let mut buf = vec![0; 1 << 21];
        let len = self.sim.run(socket.recv(&mut buf, MsgFlags::DONTWAIT)).unwrap()?;
        buf.truncate(len);
        Ok(buf)
    }

    /// Queues the first `len` bytes of a stream.
    pub fn write(&mut self, socket: &Socket, len: u32) {
        self.sim.run(socket.write_all(&text(1, len))).unwrap().unwrap();
        self.wait(Duration::ZERO);
    }

    /// Sends `len` bytes from one socket to another, and checks them.
    pub fn transfer(&mut self, from: &Rc<Socket>, to: &Socket, len: u64) {
        const CHUNK: u64 = 251 * 256;
        let chunks =
            move || (0..len).step_by(CHUNK as usize).map(move |at| CHUNK.min(len - at) as usize);
        let (from, chunk) = (from.clone(), text(1, CHUNK as u32));
        let (expected, mut buf) = (chunk.clone(), chunk.clone());
        self.friend.spawn(async move {
            for len in chunks() {
                from.write_all(&chunk[..len]).await.unwrap();
            }
        });
        let reader = async {
            for len in chunks() {
                let mut at = 0;
                while at < len {
                    let count = to.read(&mut buf[at..len]).await.unwrap();
                    assert!(count > 0, "the stream ended early");
                    at += count;
                }
                assert!(buf[..len] == expected[..len], "the stream was damaged");
            }
        };
        self.sim.run(reader).unwrap();
    }
}

pub fn abort(socket: Socket) {
    socket.setsockopt(opt::SO_LINGER, Some(Duration::ZERO)).unwrap();
}

/// A stranger's end of a connection. Its sequence numbers, and its ACKs, count from 0 at the SYN.
#[derive(Clone, Copy)]
pub struct Peer {
    pub addr: SocketAddr,
    /// The host's initial sequence number.
    pub iss: u32,
}

impl Peer {
    pub fn new(n: u32) -> Self {
        Self { addr: (stranger(Family::Inet, n), 5000).into(), iss: 0 }
    }

    /// Sends a SYN with `options`, and returns the answer.
    pub fn syn(&mut self, rig: &mut Rig, options: &[Opt]) -> Option<TcpHeader> {
        rig.packets();
        self.send(rig, 0, 0, 0, |th| {
            (th.syn, th.ack) = (true, false);
            th.set_options(options).unwrap();
        });
        let (answer, _) = rig.segments().pop()?;
        self.iss = answer.sequence_number;
        Some(answer)
    }

    /// Shakes hands, with SACK and a window of a megabyte.
    pub fn connect(rig: &mut Rig, n: u32) -> Self {
        let mut peer = Self::new(n);
        let options =
            [MaximumSegmentSize(MSS as u16), SelectiveAcknowledgementPermitted, WindowScale(4)];
        assert!(peer.syn(rig, &options).is_some_and(|answer| answer.syn));
        peer.ack(rig, 1);
        peer
    }

    pub fn send(
        &self,
        rig: &mut Rig,
        seq: u32,
        ack: u32,
        len: u32,
        edit: impl FnOnce(&mut TcpHeader),
    ) {
        let mut header = TcpHeader::new(self.addr.port(), PORT, seq, 65535);
        (header.ack, header.acknowledgment_number) = (true, self.iss.wrapping_add(ack));
        edit(&mut header);
        let mut packet = Vec::new();
        let builder = ip(self.addr.ip(), rig.addr(Family::of(self.addr.ip()))).tcp_header(header);
        builder.write(&mut packet, &text(seq, len)).unwrap();
        rig.feed(&packet);
    }

    pub fn data(&self, rig: &mut Rig, seq: u32, len: u32) {
        self.send(rig, seq, 1, len, |_| {});
    }

    pub fn ack(&self, rig: &mut Rig, ack: u32) {
        self.send(rig, 1, ack, 0, |_| {});
    }

    pub fn sack(&self, rig: &mut Rig, ack: u32, start: u32, len: u32) {
        let block = (self.iss.wrapping_add(start), self.iss.wrapping_add(start + len));
        let option = Opt::SelectiveAcknowledgement(block, [None; 3]);
        self.send(rig, 1, ack, 0, |th| th.set_options(&[option]).unwrap());
    }

    /// Acknowledges whatever the host sends, until it has had the `len` bytes of its stream, of
    /// which it has the first `has`. Every byte has to be the one that its number calls for.
    pub fn receive(&self, rig: &mut Rig, has: u32, len: u32) {
        let mut next = has + 1;
        for _ in 0..10_000 {
            for (header, data) in rig.segments() {
                let seq = header.sequence_number.wrapping_sub(self.iss);
                assert!(data == text(seq, data.len() as u32), "wrong bytes at {seq}");
                next = if seq <= next { next.max(seq + data.len() as u32) } else { next };
            }
            self.ack(rig, next);
            if next > len {
                return;
            }
            rig.wait(millis(10));
        }
        panic!("the stream stopped at {next}");
    }
}
