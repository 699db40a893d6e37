//! The methods of UDP, ping and raw sockets. A tokio type passes `async await` to a macro that
//! takes them, and a blocking one nothing.

/// What all three have. The type has `receive` and `transmit`.
macro_rules! datagram_methods {
    ($($async:ident $await:ident)?) => {
        /// Makes `addr` the only source of datagrams, and the destination of [`send`](Self::send).
        ///
        /// # Errors
        /// If there is no route to it.
        pub $($async)? fn connect(&self, addr: impl Into<SocketAddr>) -> io::Result<()> {
            self.handle().call(|stack, now, socket| stack.connect(now, socket, addr.into()))
        }

        /// Waits for a datagram, and gives its source and destination, its TOS with the ECN bits,
        /// its TTL, and its true length even if its end was lost because `buf` is too short.
        ///
        /// # Errors
        /// On a connected socket, what ICMP reported, such as `ConnectionRefused`. `NetworkDown`
        /// once the host has stopped.
        pub $($async)? fn recv_datagram(&self, buf: &mut [u8]) -> io::Result<Datagram> {
            self.receive(buf, MsgFlags::empty())$(.$await)?
        }

        /// Waits for a datagram, and gives its length and its source.
        ///
        /// # Errors
        /// As for [`recv_datagram`](Self::recv_datagram).
        pub $($async)? fn recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
            self.recv_datagram(buf)$(.$await)?.map(|datagram| (datagram.len, datagram.from))
        }

        /// Waits for a datagram, and gives its length.
        ///
        /// # Errors
        /// As for [`recv_datagram`](Self::recv_datagram).
        pub $($async)? fn recv(&self, buf: &mut [u8]) -> io::Result<usize> {
            self.recv_datagram(buf)$(.$await)?.map(|datagram| datagram.len)
        }

        /// [`recv_from`](Self::recv_from), leaving the datagram queued.
        ///
        /// # Errors
        /// As for [`recv_datagram`](Self::recv_datagram).
        pub $($async)? fn peek_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
            self.receive(buf, MsgFlags::PEEK)$(.$await)?.map(|datagram| (datagram.len, datagram.from))
        }

        /// [`recv`](Self::recv), leaving the datagram queued.
        ///
        /// # Errors
        /// As for [`recv_datagram`](Self::recv_datagram).
        pub $($async)? fn peek(&self, buf: &mut [u8]) -> io::Result<usize> {
            self.peek_from(buf)$(.$await)?.map(|(len, _)| len)
        }

        /// Sends a datagram to `to`, waiting while the device's queue is full.
        ///
        /// # Errors
        /// If it is too long for IP, for the send buffer or, with don't-fragment, for the path; if
        /// there is no route; or if the socket is connected to another peer.
        pub $($async)? fn send_to(&self, data: &[u8], to: impl Into<SocketAddr>) -> io::Result<usize> {
            self.transmit(data, Route::To(to.into()))$(.$await)?
        }

        /// Sends a datagram to the address given to [`connect`](Self::connect).
        ///
        /// # Errors
        /// If the socket is not connected, the datagram is too long, or there is no route.
        pub $($async)? fn send(&self, data: &[u8]) -> io::Result<usize> {
            self.transmit(data, Route::Connected)$(.$await)?
        }

        /// On a transparent socket, sends a datagram that appears to come from `from`.
        ///
        /// # Errors
        /// As for [`send_to`](Self::send_to), and `AddrNotAvailable` if the socket is not
        /// transparent and `from` is not the host's.
        pub $($async)? fn send_from(&self, data: &[u8], from: impl Into<SocketAddr>, to: impl Into<SocketAddr>) -> io::Result<usize> {
            self.transmit(data, Route::Between(from.into(), to.into()))$(.$await)?
        }

        connected_methods!();
        option_methods!(set_broadcast, broadcast, SO_BROADCAST: bool, "whether it may broadcast.");
        option_methods!(set_tos, tos, IP_TOS: u32,
            "the type of service, or IPv6's traffic class. The low two bits are ECN.");
        option_methods!(set_dont_fragment, dont_fragment, IP_DONTFRAG: bool,
            "whether a datagram that is too long for the path fails, instead of being fragmented.");
        buffer_methods!();
    };
}

macro_rules! udp_methods {
    ($($async:ident $await:ident)?) => {
        /// Binds to one of the host's addresses, or to all of one family. Port 0 picks a free port.
        ///
        /// # Errors
        /// `AddrInUse`, or `AddrNotAvailable` if the address is not the host's.
        pub $($async)? fn bind(host: &Host, addr: impl Into<SocketAddr>) -> io::Result<Self> {
            Handle::bind_datagram(host, Protocol::Udp, addr.into(), Scope::OwnAddresses).map(Self::new)
        }

        /// Binds to an address that need not be the host's. The unspecified address matches every
        /// destination of its family, and port 0 every port. Use
        /// [`recv_datagram`](Self::recv_datagram) and [`send_from`](Self::send_from) with it.
        ///
        /// It serves many flows, so its receive buffer is 2 MiB, if `kern.ipc.maxsockbuf` allows.
        ///
        /// # Errors
        /// `AddrInUse`.
        pub $($async)? fn bind_transparent(host: &Host, addr: impl Into<SocketAddr>) -> io::Result<Self> {
            Handle::bind_datagram(host, Protocol::Udp, addr.into(), Scope::Transparent).map(Self::new)
        }

        /// Lets `configure` set options on a new socket, and then binds it. It is for the options
        /// that come too late afterwards: [`set_only_v6`](Self::set_only_v6),
        /// [`set_reuseaddr`](Self::set_reuseaddr) and [`set_reuseport`](Self::set_reuseport).
        ///
        /// # Errors
        /// As for [`bind`](Self::bind), or whatever `configure` fails with.
        pub $($async)? fn bind_with(
            host: &Host,
            addr: impl Into<SocketAddr>,
            configure: impl FnOnce(&Self) -> io::Result<()>,
        ) -> io::Result<Self> {
            let addr = addr.into();
            let this = Self::new(Handle::open_for(host, Protocol::Udp, addr)?);
            configure(&this)?;
            this.handle().call(|stack, _, socket| stack.bind(socket, addr))?;
            Ok(this)
        }

        /// Makes a socket for one flow that a [transparent](Self::bind_transparent) socket has
        /// seen: `local` is the datagram's `to`, and `peer` its `from`. The flow's later datagrams
        /// come here instead, and [`send`](Self::send) answers in the name of `local`. Those that
        /// are queued already stay where they are.
        ///
        /// # Errors
        /// `AddrInUse` if the flow has a socket already, or if there is no route to `peer`.
        pub $($async)? fn connect_transparent(
            host: &Host,
            local: impl Into<SocketAddr>,
            peer: impl Into<SocketAddr>,
        ) -> io::Result<Self> {
            Handle::open_flow(host, local.into(), peer.into()).map(Self::new)
        }

        reject_method!();
        multicast_methods!();
        only_v6_methods!();
        option_methods!(set_reuseaddr, reuseaddr, SO_REUSEADDR: bool,
            "whether it may share its port with a socket that is bound to another address.");
        option_methods!(set_reuseport, reuseport, SO_REUSEPORT: bool,
            "whether sockets that all set it may share a port, and each get every multicast.");
    };
}

macro_rules! ping_methods {
    ($($async:ident $await:ident)?) => {
        /// Binds to one of the host's addresses, or to all of one family. The port is the echo
        /// identifier, and 0 picks a free one.
        ///
        /// # Errors
        /// `AddrInUse`, or `AddrNotAvailable` if the address is not the host's.
        pub $($async)? fn bind(host: &Host, addr: impl Into<SocketAddr>) -> io::Result<Self> {
            Handle::bind_datagram(host, Protocol::Icmp, addr.into(), Scope::OwnAddresses).map(Self::new)
        }

        /// Bound to the unspecified address and port 0, it receives the echo requests for other
        /// hosts, with the identifier as the port of each datagram's `to`. To answer one, change its
        /// type to echo reply, and [`send_from`](Self::send_from) its `to` to its `from`.
        ///
        /// # Errors
        /// `AddrInUse`.
        pub $($async)? fn bind_transparent(host: &Host, addr: impl Into<SocketAddr>) -> io::Result<Self> {
            Handle::bind_datagram(host, Protocol::Icmp, addr.into(), Scope::Transparent).map(Self::new)
        }

        reject_method!();
    };
}

macro_rules! raw_methods {
    ($($async:ident $await:ident)?) => {
        /// Opens a socket for the IP protocol with this number, on one of the host's addresses or
        /// on all of one family.
        ///
        /// # Errors
        /// `AddrNotAvailable` if the address is not the host's.
        pub $($async)? fn bind(host: &Host, addr: impl Into<IpAddr>, protocol: u8) -> io::Result<Self> {
            let addr = SocketAddr::new(addr.into(), protocol.into());
            Handle::bind_datagram(host, Protocol::Raw, addr, Scope::OwnAddresses).map(Self::new)
        }

        multicast_methods!();
    };
}

macro_rules! reject_method {
    () => {
        /// Answers a datagram that this socket received with an ICMP error, as the destination or a
        /// router on the way would. The error quotes the start of `data`, the datagram's bytes.
        ///
        /// # Errors
        /// `InvalidInput` if it was for a group, or if there is no route to its source.
        pub fn reject(
            &self,
            datagram: &Datagram,
            data: &[u8],
            why: bsdnet::Unreachable,
        ) -> io::Result<()> {
            self.handle()
                .call(|stack, now, socket| stack.reject_datagram(now, socket, datagram, data, why))
        }
    };
}

/// `std` takes these addresses by reference and tokio by value, so either will do.
macro_rules! multicast_methods {
    () => {
        /// Joins a group on the interface that has the address `interface`. The unspecified address
        /// leaves the choice to the stack. Closing the socket leaves its groups.
        ///
        /// # Errors
        /// `InvalidInput` if `group` is no group, `AddrInUse` if the socket has joined it, or
        /// `AddrNotAvailable` if no interface has that address.
        pub fn join_multicast_v4(
            &self,
            group: impl Borrow<Ipv4Addr>,
            interface: impl Borrow<Ipv4Addr>,
        ) -> io::Result<()> {
            self.handle().join((*group.borrow()).into(), Via::Address(*interface.borrow()))
        }

        /// Joins a group on the interface with this [index](bsdnet::Interface::index). Zero leaves
        /// the choice to the stack.
        ///
        /// # Errors
        /// As for [`join_multicast_v4`](Self::join_multicast_v4), or if there is no such interface.
        pub fn join_multicast_v6(&self, group: &Ipv6Addr, interface: u32) -> io::Result<()> {
            self.handle().join((*group).into(), Via::Index(interface))
        }

        /// Undoes [`join_multicast_v4`](Self::join_multicast_v4).
        ///
        /// # Errors
        /// `AddrNotAvailable` if the socket has not joined it there.
        pub fn leave_multicast_v4(
            &self,
            group: impl Borrow<Ipv4Addr>,
            interface: impl Borrow<Ipv4Addr>,
        ) -> io::Result<()> {
            self.handle().leave((*group.borrow()).into(), Via::Address(*interface.borrow()))
        }

        /// Undoes [`join_multicast_v6`](Self::join_multicast_v6).
        ///
        /// # Errors
        /// `AddrNotAvailable` if the socket has not joined it there.
        pub fn leave_multicast_v6(&self, group: &Ipv6Addr, interface: u32) -> io::Result<()> {
            self.handle().leave((*group).into(), Via::Index(interface))
        }

        /// Sends multicasts on the interface that has this address.
        ///
        /// # Errors
        /// `AddrNotAvailable` if none has.
        pub fn set_multicast_if_v4(&self, interface: &Ipv4Addr) -> io::Result<()> {
            self.handle().set_multicast_if(Via::Address(*interface))
        }

        /// An address of the interface that was chosen for multicasts, or the unspecified one.
        ///
        /// # Errors
        /// As for [`getsockopt`](Self::getsockopt).
        pub fn multicast_if_v4(&self) -> io::Result<Ipv4Addr> {
            self.handle().multicast_address()
        }

        /// Sends multicasts on the interface with this [index](bsdnet::Interface::index).
        ///
        /// # Errors
        /// If there is no such interface.
        pub fn set_multicast_if_v6(&self, interface: u32) -> io::Result<()> {
            self.handle().set_multicast_if(Via::Index(interface))
        }

        /// The index of the interface that was chosen for multicasts, or zero.
        ///
        /// # Errors
        /// As for [`getsockopt`](Self::getsockopt).
        pub fn multicast_if_v6(&self) -> io::Result<u32> {
            Ok(self.getsockopt(bsdnet::opt::IP_MULTICAST_IF)?.map_or(0, |it| it.index()))
        }

        option_methods!(set_multicast_ttl_v4, multicast_ttl_v4, IP_MULTICAST_TTL: u32,
            "the time to live of multicasts, which is 1 at first.");
        option_methods!(set_multicast_hops_v6, multicast_hops_v6, IP_MULTICAST_TTL: u32,
            "the hop limit of multicasts, which is 1 at first.");
        option_methods!(set_multicast_loop_v4, multicast_loop_v4, IP_MULTICAST_LOOP: bool,
            "whether this host's own members hear what the socket sends.");
        option_methods!(set_multicast_loop_v6, multicast_loop_v6, IP_MULTICAST_LOOP: bool,
            "whether this host's own members hear what the socket sends.");
    };
}
