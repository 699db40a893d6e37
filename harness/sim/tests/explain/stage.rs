//! Two hosts, a link, and the few programs that the scenes are played with.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use bsdnet::{MsgFlags, Sysctls};
use bsdnet_explain::{Explanation, Recorder, Role};
use bsdnet_sim::{Host, Link, LinkConfig, Sim, Socket};

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// 100 Mbit/s with the given round trip.
pub fn path(round_trip: Duration) -> LinkConfig {
    LinkConfig::default().rate(100_000_000).delay(round_trip / 2)
}

/// A place for a test's files, which stay there to be looked at.
pub fn scratch(name: &str) -> PathBuf {
    let dir = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("explain");
    std::fs::create_dir_all(&dir).unwrap();
    dir.join(name)
}

pub struct Stage {
    pub sim: Sim,
    pub client: Host,
    pub server: Host,
    pub link: Link,
    pub recorder: Rc<RefCell<Recorder>>,
    traced: Vec<Role>,
}

impl Stage {
    /// Both hosts get `settings`, and both are traced.
    pub fn new(link: LinkConfig, settings: &[(&str, &str)]) -> Self {
        let mut sysctls = Sysctls::default();
        settings.iter().for_each(|(name, value)| sysctls.set(name, value).unwrap());
        let mut sim = Sim::new(1);
        let (client, server) =
            (sim.add_host("client", sysctls.clone()), sim.add_host("server", sysctls));
        let link = sim.add_link(&client, &server, link).unwrap();
        let traced = vec![Role::Client, Role::Server];
        Self { sim, client, server, link, recorder: Rc::default(), traced }
    }

    /// Leaves the other end untraced, as a kernel would be.
    pub fn seen_from(self, role: Role) -> Self {
        Self { traced: vec![role], ..self }
    }

    /// Turns the trace on.
    pub fn watch(&self) {
        for &role in &self.traced {
            let host = if role == Role::Client { &self.client } else { &self.server };
            let (recorder, name) = (self.recorder.clone(), role.to_string());
            host.trace(move |trace| recorder.borrow_mut().record(&name, &trace));
        }
    }

    /// Runs two programs on one connection until the client's returns.
    pub fn play(
        mut self,
        client: impl AsyncFnOnce(&Host, &Socket) + 'static,
        server: impl AsyncFnOnce(&Host, &Socket) + 'static,
    ) -> Explanation {
        self.watch();
        let (near, far) = (self.client.clone(), self.server.clone());
        let address = (far.addr(), 80);
        let listener = far.listen(address).unwrap();
        self.server.spawn(async move {
            let (socket, _) = listener.accept().await.unwrap();
            server(&far, &socket).await;
            std::future::pending::<()>().await;
        });
        let played = self.sim.run(async move {
            let socket = near.connect(address).await.unwrap();
            client(&near, &socket).await;
            socket
        });
        let _still_open = played.unwrap();
        self.explain()
    }

    pub fn explain(&self) -> Explanation {
        let explanation = self.recorder.take().finish(self.sim.now()).unwrap();
        println!("{explanation}");
        explanation
    }

    /// The client sends `total` bytes in writes of `chunk`, and waits to hear that all arrived. The
    /// server stops reading for `pause` once it has half.
    pub fn upload(self, total: usize, chunk: usize, pause: Duration) -> Explanation {
        self.play(
            async move |_, socket| {
                let data = vec![7; chunk];
                for _ in 0..total / chunk {
                    socket.write_all(&data).await.unwrap();
                }
                socket.shutdown(bsdnet::Shutdown::Write).unwrap();
                receive(socket, 1).await;
            },
            async move |host, socket| {
                let (mut buffer, mut read, mut pause) = (vec![0; 1 << 16], 0, Some(pause));
                while let size @ 1.. = socket.read(&mut buffer).await.unwrap() {
                    read += size;
                    if let Some(pause) = pause.take_if(|_| read >= total / 2) {
                        host.sleep(pause).await;
                    }
                }
                socket.write_all(b"!").await.unwrap();
            },
        )
    }

    /// Requests of `request` bytes, each answered after `think` with the writes in `reply`.
    pub fn converse(
        self,
        rounds: usize,
        request: usize,
        think: Duration,
        reply: &'static [usize],
    ) -> Explanation {
        self.play(
            async move |_, socket| {
                for _ in 0..rounds {
                    socket.write_all(&vec![1; request]).await.unwrap();
                    receive(socket, reply.iter().sum()).await;
                }
            },
            async move |host, socket| {
                for _ in 0..rounds {
                    receive(socket, request).await;
                    host.sleep(think).await;
                    for &size in reply {
                        socket.write_all(&vec![2; size]).await.unwrap();
                    }
                }
            },
        )
    }
}

pub async fn receive(socket: &Socket, size: usize) {
    assert_eq!(socket.recv(&mut vec![0; size], MsgFlags::WAITALL).await, Ok(size));
}
