//! Pairing each admitted SYN with the connection that later comes out of its listener.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use bsdnet::{Errno, Socket, opt};

use super::state::Role;
use super::{Interest, Key, State};

/// A connection's two addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ends {
    pub local: SocketAddr,
    pub peer: SocketAddr,
}

pub(super) type Admissions = HashMap<Ends, Admission>;

pub(super) struct Admission {
    /// A client may give up and try again from the same port, so the ends are not enough.
    ticket: Key,
    connection: Option<Socket>,
}

impl State {
    pub fn hold_syns(&mut self, listener: Socket) -> Result<(), Errno> {
        self.slot(listener).role = Role::Gate;
        let (stack, now) = self.stack();
        stack.setsockopt(now, listener, opt::TCP_HOLD_SYN, true)
    }

    pub fn admit(&mut self, ends: Ends, ticket: Key) -> Result<(), Errno> {
        let (stack, now) = self.stack();
        stack.admit_syn(now, ends.local, ends.peer).map_err(|errno| match errno {
            Errno::ENOENT => Errno::ECONNABORTED,
            other => other,
        })?;
        let earlier = self.admissions.insert(ends, Admission { ticket, connection: None });
        self.abort(earlier.and_then(|earlier| earlier.connection));
        Ok(())
    }

    /// The connection of an admitted SYN, once its handshake is over.
    pub fn claim(&mut self, ends: Ends, ticket: Key) -> Result<Socket, Errno> {
        let admission = self.admissions.get(&ends).filter(|it| it.ticket == ticket);
        let socket = admission.ok_or(Errno::ECONNABORTED)?.connection.ok_or(Errno::EWOULDBLOCK)?;
        self.admissions.remove(&ends);
        Ok(socket)
    }

    /// Gives up on an admitted SYN, unless its connection has been claimed.
    pub fn withdraw(&mut self, ends: Ends, ticket: Key) {
        if self.admissions.get(&ends).is_some_and(|it| it.ticket == ticket) {
            let connection = self.admissions.remove(&ends).and_then(|it| it.connection);
            self.abort(connection);
        }
    }

    pub(super) fn collect_admitted(&mut self, listener: Socket) {
        loop {
            let stack = self.driver.stack_mut();
            let (socket, peer) = match stack.accept(listener) {
                Ok(accepted) => accepted,
                Err(Errno::ECONNABORTED) => continue,
                Err(_) => return,
            };
            let ends = stack.local_addr(socket).map(|local| Ends { local, peer });
            self.adopt(socket);
            match ends.ok().and_then(|ends| self.admissions.get_mut(&ends)) {
                Some(Admission { ticket, connection: connection @ None }) => {
                    *connection = Some(socket);
                    let wanted = Interest::Admission(*ticket);
                    self.wake(listener, |interest| interest == wanted);
                }
                _ => self.abort(Some(socket)),
            }
        }
    }

    /// Resets a connection that nobody will claim.
    fn abort(&mut self, connection: Option<Socket>) {
        if let Some(socket) = connection {
            let (stack, now) = self.stack();
            let _ = stack.setsockopt(now, socket, opt::SO_LINGER, Some(Duration::ZERO));
            self.close(socket);
        }
    }
}
