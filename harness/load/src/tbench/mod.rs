//! tbench: the traffic of an SMB file server without the files, compatible with dbench 4.0's.
//!
//! A request of S bytes is `be32(S - 4)`, `be32(R - 4)` and padding. Its reply of R bytes is
//! `be32(R - 4)` and padding. Each is one write, and is read as four bytes and then the rest with
//! `MSG_WAITALL`.

mod load;

use std::io;

pub use load::{Load, LoadError, Op};

use crate::net::{invalid, read_exact, read_message};
use crate::pattern::{self, Checker};
use crate::service::write;
use crate::{Client, Meter, Net, Tally};

/// Where `tbench_srv` listens.
pub const PORT: u16 = 7003;

/// The largest message that `tbench_srv` takes.
const MAX_MESSAGE: usize = 69_999;

/// One end of a connection.
struct End<'a, N: Net> {
    net: &'a N,
    stream: &'a mut N::Stream,
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
}

impl<'a, N: Net> End<'a, N> {
    fn new(net: &'a N, stream: &'a mut N::Stream) -> Self {
        let outgoing = pattern::at(0, MAX_MESSAGE).to_vec();
        Self { net, stream, outgoing, incoming: vec![0; MAX_MESSAGE] }
    }

    /// Sends a message of `sizes[0]` bytes that starts with `sizes`.
    async fn send<const COUNT: usize>(&mut self, sizes: [usize; COUNT]) -> io::Result<()> {
        for (field, size) in self.outgoing.chunks_exact_mut(4).zip(sizes) {
            field.copy_from_slice(&(size as u32 - 4).to_be_bytes());
        }
        write(self.net, self.stream, &self.outgoing[..sizes[0]]).await
    }

    /// The next message without its first four bytes, or `None` at the end of the stream.
    async fn receive(&mut self) -> io::Result<Option<&[u8]>> {
        let mut field = [0; 4];
        if !read_message(self.stream, &mut field).await? {
            return Ok(None);
        }
        let size = message_size(field)?;
        let rest = &mut self.incoming[..size - 4];
        read_exact(self.stream, rest).await?;
        self.net.charge(size).await;
        Ok(Some(rest))
    }

    /// Returns the reply's padding.
    async fn ask(&mut self, request: usize, reply: usize) -> io::Result<&[u8]> {
        self.send([request, reply]).await?;
        match self.receive().await? {
            Some(rest) if rest.len() + 4 == reply => Ok(rest),
            Some(rest) => Err(invalid(format!("asked for {reply} bytes, got {}", rest.len() + 4))),
            None => Err(crate::net::cut_short()),
        }
    }
}

fn message_size(field: [u8; 4]) -> io::Result<usize> {
    match u64::from(u32::from_be_bytes(field)) + 4 {
        size if size <= MAX_MESSAGE as u64 => Ok(size as usize),
        size => Err(invalid(format!("a tbench message of {size} bytes is over {MAX_MESSAGE}"))),
    }
}

pub(crate) async fn serve<N: Net>(net: &N, stream: &mut N::Stream) -> io::Result<()> {
    let mut end = End::new(net, stream);
    while let Some(request) = end.receive().await? {
        let field = request.first_chunk();
        let field = field.ok_or_else(|| invalid("a tbench request names no reply size".into()))?;
        let reply = message_size(*field)?;
        end.send([reply]).await?;
    }
    Ok(())
}

pub(crate) async fn run<N: Net>(
    net: &N,
    mut stream: N::Stream,
    load: &Load,
    client: Client,
) -> io::Result<Tally> {
    let mut end = End::new(net, &mut stream);
    end.ask(8, 8).await?;

    let mut checker = Checker::default();
    let mut meter = Meter::new(client.until, net.now());
    let mut ops = load.ops().iter().cycle();
    while let Some(op) = ops.next().filter(|_| meter.running()) {
        let padding = end.ask(op.request_of(client.id), op.reply as usize).await?;
        if !client.foreign {
            checker.check_against(padding, pattern::at(4, padding.len()))?;
        }
        meter.record(net.now(), op.counted as usize);
    }
    Ok(meter.finish(net.now()))
}
