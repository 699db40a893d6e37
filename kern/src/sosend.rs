//! Writing to a stream. FreeBSD: `sosend_generic` in `kern/uipc_socket.c`. Stevens, section 16.7.

use core::task::Poll;

use sys::SHORTCUTS;
use sys::errno::Errno;
use sys::mbuf::{Chain, Data, Purpose};
use sys::socket::{MsgFlags, Uio};

use crate::iovec::Iovec;
use crate::protosw::{PrUsrreqs, SbWhich, sbwait};
use crate::socket::{SoState, Socket};

/// Fewer bytes than this are copied even if they were handed over, which is quicker for so few.
const COPY_BREAK: u32 = 1024;

/// Moves the caller's data into the send buffer, handing each piece to the protocol.
///
/// It stays pending until all is queued. The result counts everything since `uio` was new.
#[inline]
pub fn sosend(
    pr: &mut impl PrUsrreqs,
    uio: &mut Uio<Iovec<'_>>,
    flags: MsgFlags,
) -> Poll<Result<usize, Errno>> {
    loop {
        let (so, _) = pr.socket();
        // What was queued before an error is reported first. The error will keep.
        if let Err(error) = can_send(so) {
            return Poll::Ready(if uio.offset > 0 { Ok(uio.offset) } else { Err(error) });
        }
        let resid = uio.buf.total().saturating_sub(uio.offset);
        if resid == 0 {
            return Poll::Ready(Ok(uio.offset));
        }

        // Urgent data may overfill the buffer a little, or a closed window would silence it.
        let space =
            so.so_snd.sbspace() + if flags.contains(MsgFlags::OOB) { oob_space(so) } else { 0 };
        let worthwhile = space as usize >= resid || space >= so.so_snd.lowat();
        let len = if worthwhile { uiomove(pr, uio, space) } else { 0 };
        if len == 0 {
            sbwait(pr, SbWhich::Snd);
            return match (flags.intersects(MsgFlags::DONTWAIT | MsgFlags::NBIO), uio.offset) {
                (false, _) => Poll::Pending,
                (true, 0) => Poll::Ready(Err(Errno::EWOULDBLOCK)),
                (true, sent) => Poll::Ready(Ok(sent)),
            };
        }

        // These flags go only with the last piece of a write. Its last byte is the urgent one; and
        // before that the buffer is full, so a segment that waited for more would wait in vain.
        let mut pass = flags & (MsgFlags::OOB | MsgFlags::MORETOCOME);
        if (len as usize) < resid {
            pass = MsgFlags::empty();
        }
        pr.pru_send(len, pass);
        if SHORTCUTS && len as usize == resid {
            return Poll::Ready(Ok(uio.offset));
        }
    }
}

fn can_send(so: &mut Socket) -> Result<(), Errno> {
    if so.is(SoState::CANTSENDMORE) {
        Err(Errno::EPIPE)
    } else if so.is(SoState::ISCONNECTED) {
        Ok(())
    } else {
        Err(Errno::ENOTCONN)
    }
}

fn oob_space(so: &Socket) -> u32 {
    1024_u32.saturating_sub(so.so_snd.sbavail().saturating_sub(so.so_snd.hiwat()))
}

/// Puts up to `space` bytes into the send buffer, and says how many there was memory for.
#[inline]
fn uiomove(pr: &mut impl PrUsrreqs, uio: &mut Uio<Iovec<'_>>, space: u32) -> u32 {
    let (so, pool) = pr.socket();
    let mut skip = uio.offset;
    let mut moved = 0;
    so.so_state -= SoState::NOBUFS;

    let len = uio.buf.total().saturating_sub(skip).min(space as usize) as u32;
    let mut chain = Chain::default();
    if len >= COPY_BREAK && uio.buf.attach(pool, &mut chain, skip, len) {
        so.so_snd.sbappend(pool, chain);
        uio.offset += len as usize;
        return len;
    }

    for part in uio.buf.iter() {
        let data = Data::from(part.get(skip..).unwrap_or_default()).take(space - moved);
        skip = skip.saturating_sub(part.len());
        let len = so.so_snd.sbappendstream(pool, data, Purpose::Send);
        moved += len;
        if len < data.len() {
            so.so_state |= SoState::NOBUFS;
            break;
        }
    }
    uio.offset += moved as usize;
    moved
}
