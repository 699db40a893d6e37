//! The trace's reasons in plain words.

use bsdnet::trace::SendReason;

pub(crate) fn send_reason(reason: SendReason) -> &'static str {
    match reason {
        SendReason::FullSegment => "a full segment was ready",
        SendReason::Idle => "last of the data, and nothing in flight",
        SendReason::NoDelay => "last of the data, and TCP_NODELAY is set",
        SendReason::Forced => "forced out: a window probe or urgent data",
        SendReason::HalfWindow => "it fills half the peer's largest window",
        SendReason::Retransmit => "retransmission",
        SendReason::SackHole => "retransmission into a SACK hole",
        SendReason::TailLossProbe => "tail-loss probe",
        SendReason::WindowUpdate => "window update",
        SendReason::AckNow => "an ACK was due",
        SendReason::Syn => "handshake",
        SendReason::Fin => "closing this direction",
        SendReason::Reset => "reset",
        SendReason::Urgent => "announces urgent data",
        SendReason::Keepalive => "keepalive probe",
        SendReason::ChallengeAck => "challenges a suspect segment",
        _ => "another reason",
    }
}
