//! What the receiver's SACKs say is missing (RFC 6675). FreeBSD: the sender's half of `tcp_sack.c`.

use alloc::vec::Vec;

use arrayvec::ArrayVec;

use super::Tcp;
use super::header::Seg;
use super::input::TCPREXMTTHRESH;
use super::options::TCP_MAXOLEN;
use super::seq::{SackBlk, Seq};
use super::var::{Tcpcb, Tf};
use crate::trace::Congestion;

/// Bytes that the peer lacks, though it has some after them.
#[derive(Clone, Copy)]
pub(crate) struct SackHole {
    start: Seq,
    end: Seq,
    /// The next byte of it to retransmit.
    rxmit: Seq,
    /// `snd_max` when it was last retransmitted. A SACK beyond that shows the repair was lost too.
    rxmit_mark: Seq,
}

/// What one ACK has told us.
#[derive(Clone, Copy, Default)]
pub(crate) struct SackNews {
    /// Bytes that it is the first to SACK.
    pub sacked: u32,
    /// Bytes that it is the first to report in any way.
    pub delivered: u32,
    /// It shows a hole that was not known.
    pub new_loss: bool,
}

#[derive(Default)]
pub(crate) struct Scoreboard {
    /// In order. Between them, and from the last up to `snd_fack`, all has been SACKed.
    snd_holes: Vec<SackHole>,
    /// One past the highest byte SACKed, while there are holes.
    pub snd_fack: Seq,
    pub sacked_bytes: u32,
    /// Bytes in holes that so much has overtaken that they count as lost.
    lost_bytes: u32,
    /// Bytes in holes that have been retransmitted.
    sack_bytes_rexmit: u32,
    /// Holes below this count as lost anyway.
    lost_below: Option<Seq>,
}

impl Scoreboard {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.snd_holes.is_empty()
    }

    pub fn len(&self) -> usize {
        self.snd_holes.len()
    }

    /// The next bytes to retransmit, and their hole. Those beyond `recover` wait for the next
    /// recovery, which will cut the window for them.
    pub fn tcp_sack_output(&self, recover: Seq) -> Option<(usize, SackBlk)> {
        let index = self.snd_holes.iter().position(|hole| hole.rxmit.lt(hole.end))?;
        let hole = &self.snd_holes[index];
        let blk = SackBlk { start: hole.rxmit, end: hole.end.min(recover) };
        (blk.len() > 0).then_some((index, blk))
    }

    pub fn note_resent(&mut self, index: usize, len: u32, snd_max: Seq) {
        let hole = &mut self.snd_holes[index];
        (hole.rxmit, hole.rxmit_mark) = (hole.rxmit + len, snd_max);
        self.sack_bytes_rexmit += len;
    }

    /// Makes every hole due for retransmission again.
    pub fn tcp_resend_sackholes(&mut self) {
        self.snd_holes.iter_mut().for_each(|hole| hole.rxmit = hole.start);
        self.sack_bytes_rexmit = 0;
    }

    /// Counts all the holes there are as lost, for want of segments that could overtake them.
    pub fn condemn(&mut self, snd_una: Seq, maxseg: u32) {
        self.lost_below = Some(self.snd_fack);
        self.recount(snd_una, maxseg);
    }

    /// Takes `blk` out of the holes, and says how many bytes that was. `split` is asked for room
    /// when it lies in the middle of one.
    fn fill(&mut self, blk: SackBlk, mut split: impl FnMut(&mut Vec<SackHole>) -> bool) -> u32 {
        let mut index = self.snd_holes.partition_point(|hole| hole.end.leq(blk.start));
        let mut filled = 0;
        while let Some(&hole) = self.snd_holes.get(index).filter(|hole| hole.start.lt(blk.end)) {
            let below = SackHole { end: blk.start, rxmit: hole.rxmit.min(blk.start), ..hole };
            let above = SackHole { start: blk.end, rxmit: hole.rxmit.max(blk.end), ..hole };
            match (hole.start.lt(blk.start), blk.end.lt(hole.end)) {
                (true, true) if !split(&mut self.snd_holes) => break,
                (true, true) => {
                    self.snd_holes[index] = above;
                    self.snd_holes.insert(index, below);
                }
                (true, false) => self.snd_holes[index] = below,
                (false, true) => self.snd_holes[index] = above,
                (false, false) => _ = self.snd_holes.remove(index),
            }
            filled += hole.end.min(blk.end).since(hole.start.max(blk.start));
            index += usize::from(hole.start.lt(blk.start));
        }
        filled
    }

    /// RFC 6675's `IsLost`, for all holes: three runs, or over two segments, SACKed above it.
    fn recount(&mut self, snd_una: Seq, maxseg: u32) {
        (self.sacked_bytes, self.lost_bytes, self.sack_bytes_rexmit) = (0, 0, 0);
        if self.is_empty() {
            return self.lost_below = None;
        }
        let mut above = self.snd_fack;
        for (hole, runs) in self.snd_holes.iter().rev().zip(1..) {
            self.sacked_bytes += above.since(hole.end);
            let is_condemned = self.lost_below.is_some_and(|below| hole.end.leq(below));
            if runs >= TCPREXMTTHRESH
                || self.sacked_bytes > (TCPREXMTTHRESH - 1) * maxseg
                || is_condemned
            {
                self.lost_bytes += hole.end.since(hole.start);
            }
            self.sack_bytes_rexmit += hole.rxmit.since(hole.start);
            above = hole.start;
        }
        self.sacked_bytes += above.since(snd_una);
        self.lost_below = self.lost_below.filter(|below| below.gt(snd_una));
    }
}

impl Tcpcb {
    /// RFC 6675's `pipe`: the bytes that are thought to be in the network.
    #[inline]
    pub fn tcp_compute_pipe(&self) -> u32 {
        let board = &self.scoreboard;
        (self.outstanding() + board.sack_bytes_rexmit)
            .saturating_sub(board.sacked_bytes + board.lost_bytes)
    }

    /// Moves `snd_nxt` over what has been SACKed. Gives the SACKed bytes below it, and the bytes
    /// from it to the next that are.
    #[inline]
    pub fn tcp_sack_adjust(&mut self) -> (u32, u32) {
        let board = &self.scoreboard;
        if board.is_empty() || self.snd_nxt.geq(board.snd_fack) {
            return (board.sacked_bytes, u32::MAX);
        }
        // What lies before the first hole was SACKed and then not acknowledged: it is not skipped.
        let (mut sacked, mut below) = (0, None);
        for hole in &board.snd_holes {
            if let Some(below) = below {
                sacked += hole.start.since(below);
                self.snd_nxt = self.snd_nxt.max(hole.start);
            }
            if self.snd_nxt.lt(hole.end) {
                return (sacked, hole.end.since(self.snd_nxt));
            }
            below = Some(hole.end);
        }
        self.snd_nxt = board.snd_fack;
        (board.sacked_bytes, u32::MAX)
    }
}

impl Tcp<'_> {
    /// Brings the scoreboard up to an ACK and its SACK blocks.
    #[inline]
    pub(super) fn tcp_sack_doack(&mut self, seg: &Seg<'_>) -> SackNews {
        if self.tp.is(Tf::SACK_PERMIT)
            && !(seg.to.sacks.is_empty() && self.tp.scoreboard.is_empty())
        {
            return self.update_scoreboard(seg);
        }
        SackNews { delivered: seg.th.ack.since(self.tp.snd_una), ..SackNews::default() }
    }

    fn update_scoreboard(&mut self, seg: &Seg<'_>) -> SackNews {
        let left = seg.th.ack.max(self.tp.snd_una);
        let blocks = self.usable_blocks(seg, left);
        let (tp, net) = (&mut *self.tp, &mut *self.net);
        let (maxseg, board) = (tp.tcp_maxseg(), &mut tp.scoreboard);
        let (mut news, sacked_before, mut holes) =
            (SackNews::default(), board.sacked_bytes, board.len());
        let mut new_hole = |list: &mut Vec<SackHole>| {
            let (each, all) = (net.sysctl.sack_maxholes(), net.sysctl.sack_globalmaxholes());
            let has_room = net.tcp.sack_zone.alloc(list, each, all);
            net.stats.tcp.tcps_sack_sboverflow += u64::from(!has_room);
            holes += usize::from(has_room);
            news.new_loss |= has_room;
            has_room
        };

        board.fill(SackBlk { start: tp.snd_una, end: left }, |_| false);
        if board.is_empty() {
            board.snd_fack = left;
        }
        let mut sacked = 0;
        for blk in blocks {
            let fack = board.snd_fack;
            if blk.start.gt(fack) {
                if !new_hole(&mut board.snd_holes) {
                    break;
                }
                board.snd_holes.push(SackHole {
                    start: fack,
                    end: blk.start,
                    rxmit: fack,
                    rxmit_mark: fack,
                });
            }
            sacked += board.fill(blk, &mut new_hole) + blk.end.since(fack.max(blk.start));
            board.snd_fack = fack.max(blk.end);
        }
        let gone = holes - board.len();
        net.tcp.sack_zone.free(&mut board.snd_holes, gone);

        board.recount(left, maxseg);
        news.sacked = sacked;
        news.delivered =
            (left.since(tp.snd_una) + board.sacked_bytes).saturating_sub(sacked_before);
        if sacked > 0 && tp.is(Tf::FASTRECOVERY) && net.sysctl.sack_lrd() != 0 {
            self.tcp_sack_lost_retransmission(left);
        }
        news
    }

    /// The blocks that lie within what is outstanding, in order. A short one counts only at the
    /// very end, or a peer could make holes of single bytes.
    fn usable_blocks(&mut self, seg: &Seg<'_>, left: Seq) -> ArrayVec<SackBlk, 4> {
        let (snd_max, least) = (self.tp.snd_max, self.tp.t_maxseg - TCP_MAXOLEN);
        let mut blocks = ArrayVec::<SackBlk, 4>::new();
        self.stat().tcps_sack_rcv_blocks += u64::from(!seg.to.sacks.is_empty());
        for &blk in &seg.to.sacks {
            let is_outstanding = left != snd_max
                && blk.start.is_in(left + 1, snd_max)
                && blk.end.is_in(blk.start + 1, snd_max + 1);
            if is_outstanding && (blk.len() >= least || blk.end == snd_max) {
                blocks.insert(blocks.partition_point(|other| other.start.lt(blk.start)), blk);
            } else if blk.end.leq(seg.th.ack) {
                self.stat().tcps_dsack_count += 1;
            }
        }
        blocks
    }

    /// Finds retransmissions that later segments have overtaken, and sends them again.
    fn tcp_sack_lost_retransmission(&mut self, left: Seq) {
        let (maxseg, board) = (self.tp.tcp_maxseg(), &mut self.tp.scoreboard);
        let (fack, mut found) = (board.snd_fack, false);
        for hole in board
            .snd_holes
            .iter_mut()
            .filter(|hole| hole.rxmit == hole.end && fack.gt(hole.rxmit_mark))
        {
            (hole.rxmit, found) = (hole.start, true);
        }
        if !found {
            return;
        }
        board.recount(left, maxseg);
        self.stat().tcps_sack_lostrexmt += 1;
        if fack.gt(self.tp.snd_recover) {
            // This is a loss in a later window, so it calls for a reduction of its own.
            self.tp.snd_cwnd = self.tp.snd_ssthresh;
            self.tp.t_flags -= Tf::RECOVERY;
            self.cc_cong_signal(Congestion::DupAcks);
        }
    }

    pub(super) fn tcp_free_sackholes(&mut self) {
        let mut holes = core::mem::take(&mut self.tp.scoreboard).snd_holes;
        let count = holes.len();
        holes.clear();
        self.net.tcp.sack_zone.free(&mut holes, count);
    }
}
