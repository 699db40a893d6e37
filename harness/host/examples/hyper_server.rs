//! hyper, serving HTTP at http://192.0.2.2/.

use std::convert::Infallible;
use std::io;

use bsdnet_host::tokio::TcpListener;
use bsdnet_host::{Host, TunOptions};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;

async fn greet(request: Request<Incoming>) -> Result<Response<String>, Infallible> {
    Ok(Response::new(format!("Hello from bsdnet. You asked for {}\n", request.uri())))
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn main() -> io::Result<()> {
    let tun = TunOptions::new().kernel_addr([192, 0, 2, 1], 24).open("tun0")?;
    let host = Host::new(tun)?;
    host.add_address([192, 0, 2, 2], 24)?;

    let listener = TcpListener::bind(&host, ([0, 0, 0, 0], 80)).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        tokio::spawn(
            http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(greet)),
        );
    }
}
