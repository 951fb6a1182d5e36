//! The state of an episode: how far its verdict is ([`Phase`]), and how far the two ends are with their [`Recovery`].
//!
//! ```text
//! Suspected --NAK--> Naked --retransmission--> Retransmitting --caught up--> Retransmitted --progress--> Recovered
//!                                                |          \--progress--> Acknowledged --caught up--/
//!                                                +--no response--> Stalled --progress--> Recovered
//! ```
//!
//! A further NAK or retransmission takes any state but `Stalled` back to `Naked` or `Retransmitting`.

use crate::model::Kind;

/// What the verdict waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The receiver has asked for a packet.
    AwaitsRetransmission,
    /// A late packet may still draw a NAK.
    AwaitsAck,
    /// The timer may fire again, and make it a stall.
    AwaitsTimer,
    AwaitsReceiveBuffer,
    /// Nothing can change it.
    Decided,
    /// It has been handed out. The recovery may go on, and add to its cost.
    Settled,
}

impl Phase {
    /// The rules have given the episode this kind.
    pub fn after(self, kind: Kind) -> Self {
        match (self, kind) {
            (Self::Settled, _) => Self::Settled,
            (_, Kind::Loss) => Self::AwaitsRetransmission,
            (_, Kind::Reorder) => Self::AwaitsAck,
            (_, Kind::Timeout) => Self::AwaitsTimer,
            (_, Kind::Rnr) => Self::AwaitsReceiveBuffer,
            _ => Self::Decided,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// Neither end has reacted yet.
    Suspected,
    Naked,
    Retransmitting,
    /// The sender is back where it was, and awaits the ACK.
    Retransmitted,
    /// The missing PSN is acknowledged, and the rest of the go-back-N is still being sent.
    Acknowledged,
    Recovered,
    /// One PSN is retransmitted again and again: the road to "retry exceeded".
    Stalled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Nak,
    Retransmission,
    /// The retransmission has reached the highest PSN that had been sent.
    CaughtUp,
    /// The missing PSN is acknowledged. With one direction only: the sender has gone on to new PSNs.
    Progress,
    NoResponse,
}

impl Recovery {
    pub fn after(self, input: Input) -> Self {
        match (self, input) {
            (Self::Stalled, Input::Progress) => Self::Recovered,
            (Self::Stalled, _) | (_, Input::NoResponse) => Self::Stalled,
            (_, Input::Nak) => Self::Naked,
            (_, Input::Retransmission) => Self::Retransmitting,
            (Self::Recovered, _)
            | (Self::Acknowledged, Input::CaughtUp)
            | (Self::Retransmitted, Input::Progress) => Self::Recovered,
            (_, Input::CaughtUp) => Self::Retransmitted,
            (_, Input::Progress) => Self::Acknowledged,
        }
    }

    pub fn has_caught_up(self) -> bool {
        matches!(self, Self::Retransmitted | Self::Recovered)
    }

    pub fn has_progressed(self) -> bool {
        matches!(self, Self::Acknowledged | Self::Recovered)
    }
}

#[cfg(test)]
mod tests {
    use Input::*;

    use super::*;

    fn after(inputs: &[Input]) -> Recovery {
        inputs.iter().fold(Recovery::Suspected, |state, &input| state.after(input))
    }

    #[test]
    fn recovery_takes_both_the_ack_and_the_end_of_the_retransmission() {
        assert_eq!(after(&[Nak, Retransmission, CaughtUp]), Recovery::Retransmitted);
        assert_eq!(after(&[Nak, Retransmission, Progress]), Recovery::Acknowledged);
        assert_eq!(after(&[Nak, Retransmission, CaughtUp, Progress]), Recovery::Recovered);
        assert_eq!(after(&[Nak, Retransmission, Progress, CaughtUp]), Recovery::Recovered);
    }

    #[test]
    fn a_further_nak_starts_the_recovery_again() {
        assert_eq!(after(&[Nak, Retransmission, CaughtUp, Progress, Nak]), Recovery::Naked);
    }

    #[test]
    fn only_progress_ends_a_stall() {
        assert_eq!(after(&[Retransmission, NoResponse, Nak, Retransmission, CaughtUp]), Recovery::Stalled);
        assert_eq!(after(&[Retransmission, NoResponse, Progress]), Recovery::Recovered);
    }
}
