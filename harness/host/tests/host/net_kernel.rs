//! Where the suites get the kernel's sockets.

use std::io::Result;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

pub use std::net::{TcpListener, TcpStream, UdpSocket};
pub use tokio::net as asynchronous;

pub const SERVER: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
pub const CLIENT: IpAddr = SERVER;

pub struct Net;

impl Net {
    pub fn new() -> Self {
        Self
    }

    pub fn listen(&self, addr: SocketAddr) -> Result<TcpListener> {
        TcpListener::bind(addr)
    }

    pub fn connect(&self, addr: SocketAddr) -> Result<TcpStream> {
        TcpStream::connect(addr)
    }

    pub fn connect_timeout(&self, addr: SocketAddr, timeout: Duration) -> Result<TcpStream> {
        TcpStream::connect_timeout(&addr, timeout)
    }

    pub fn udp(&self, ip: IpAddr) -> Result<UdpSocket> {
        UdpSocket::bind((ip, 0))
    }

    pub async fn listen_async(&self) -> Result<asynchronous::TcpListener> {
        asynchronous::TcpListener::bind((SERVER, 0)).await
    }

    pub async fn connect_async(&self, addr: SocketAddr) -> Result<asynchronous::TcpStream> {
        asynchronous::TcpStream::connect(addr).await
    }

    pub async fn udp_async(&self, ip: IpAddr) -> Result<asynchronous::UdpSocket> {
        asynchronous::UdpSocket::bind((ip, 0)).await
    }
}
