//! Where the suites get our sockets.

use std::io::Result;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

pub use bsdnet_host::{TcpListener, TcpStream, UdpSocket, tokio as asynchronous};

pub use crate::support::{CLIENT, Net, SERVER};

impl Net {
    pub fn listen(&self, addr: SocketAddr) -> Result<TcpListener> {
        TcpListener::bind(&self.server, addr)
    }

    pub fn connect(&self, addr: SocketAddr) -> Result<TcpStream> {
        TcpStream::connect(&self.client, addr)
    }

    pub fn connect_timeout(&self, addr: SocketAddr, timeout: Duration) -> Result<TcpStream> {
        TcpStream::connect_timeout(&self.client, addr, timeout)
    }

    pub fn udp(&self, ip: IpAddr) -> Result<UdpSocket> {
        UdpSocket::bind(self.owner_of(ip), (ip, 0))
    }

    pub async fn listen_async(&self) -> Result<asynchronous::TcpListener> {
        asynchronous::TcpListener::bind(&self.server, (SERVER, 0)).await
    }

    pub async fn connect_async(&self, addr: SocketAddr) -> Result<asynchronous::TcpStream> {
        asynchronous::TcpStream::connect(&self.client, addr).await
    }

    pub async fn udp_async(&self, ip: IpAddr) -> Result<asynchronous::UdpSocket> {
        asynchronous::UdpSocket::bind(self.owner_of(ip), (ip, 0)).await
    }

    fn owner_of(&self, ip: IpAddr) -> &bsdnet_host::Host {
        if ip == SERVER { &self.server } else { &self.client }
    }
}
