//! An echo server at 192.0.2.2, port 7, with a thread for each client.

use std::{io, thread};

use bsdnet_host::{Host, TcpListener, TunOptions};

pub(crate) fn main() -> io::Result<()> {
    let tun = TunOptions::new().kernel_addr([192, 0, 2, 1], 24).open("tun0")?;
    let host = Host::new(tun)?;
    host.add_address([192, 0, 2, 2], 24)?;

    let listener = TcpListener::bind(&host, ([0, 0, 0, 0], 7))?;
    loop {
        let (stream, _) = listener.accept()?;
        thread::spawn(move || io::copy(&mut &stream, &mut &stream));
    }
}
