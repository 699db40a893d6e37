//! Fetches a page over TLS, from 192.0.2.2 through the kernel at 192.0.2.1.
//!
//!     rustls_client 192.0.2.1:443 NAME ROOTS.pem

use std::error::Error;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::time::Duration;

use bsdnet_host::{Host, TcpStream, TunOptions};
use rustls::crypto::ring;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it builds quickly")]
pub(crate) fn fetch(
    server: SocketAddr,
    name: &str,
    roots_pem: &[u8],
    page: &mut impl Write,
) -> Result<()> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(roots_pem) {
        roots.add(certificate?)?;
    }
    let config = ClientConfig::builder_with_provider(ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let session = ClientConnection::new(config.into(), name.to_owned().try_into()?)?;

    let tun = TunOptions::new().kernel_addr([192, 0, 2, 1], 24).open("tun0")?;
    let host = Host::new(tun)?;
    host.add_address([192, 0, 2, 2], 24)?;

    let mut tls = StreamOwned::new(session, TcpStream::connect(&host, server)?);
    tls.write_all(format!("GET / HTTP/1.0\r\nHost: {name}\r\n\r\n").as_bytes())?;
    io::copy(&mut tls, page)?;
    drop(tls);
    Ok(host.shutdown(Duration::from_secs(5))?)
}

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().collect();
    let [_, server, name, roots] = &args[..] else {
        return Err("usage: rustls_client ADDRESS:PORT NAME ROOTS.pem".into());
    };
    fetch(server.parse()?, name, &std::fs::read(roots)?, &mut io::stdout())
}
