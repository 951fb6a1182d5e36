//! The ways to fail, and what each says about where to look.

use serde::Serialize;

use super::WcStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// A work request completed with this error.
    Status(WcStatus),
    /// `ibv_modify_qp` could not resolve the peer's address.
    NoRoute,
    /// Over TCP or RDMA CM.
    ConnectFailed,
    /// A timer of the program's ran out while it waited for its peer.
    Timeout,
    /// A storage client gave its connection up.
    ConnectionLost,
    OutOfMemory,
    MemoryRegistration,
    /// An asynchronous event after which the device, a CQ or a QP cannot be used.
    NicFatal,
    /// The writer's NIC refused what a peer asked of it.
    BadRequest,
    GpuError,
    /// Any other verb.
    CallFailed,
    /// An uncaught exception, or a fatal signal.
    Crash,
    /// The peer closed or reset a connection.
    PeerClosed,
    /// A library passed up a failure that it does not describe.
    Aborted,
}

impl Cause {
    /// Whether it only ever follows from another failure.
    pub fn is_after_effect(self) -> bool {
        matches!(self, Self::Status(WcStatus::FLUSH) | Self::PeerClosed | Self::Aborted)
    }

    /// Whether it means that the peer could not be reached.
    pub fn is_silence(self) -> bool {
        matches!(
            self,
            Self::Status(WcStatus::RETRY_EXCEEDED | WcStatus::RESPONSE_TIMEOUT)
                | Self::NoRoute
                | Self::ConnectFailed
                | Self::Timeout
                | Self::ConnectionLost
        )
    }

    /// Whether it arose on the writer's own host.
    pub fn is_local(self) -> bool {
        match self {
            Self::Status(status) => status.is_local(),
            Self::BadRequest | Self::GpuError | Self::CallFailed | Self::Crash => true,
            _ => self.is_never_an_effect(),
        }
    }

    /// Whether it comes from a call that a library may try again, or in another way.
    pub(super) fn can_be_retried(self) -> bool {
        matches!(
            self,
            Self::NoRoute
                | Self::ConnectFailed
                | Self::OutOfMemory
                | Self::MemoryRegistration
                | Self::GpuError
                | Self::CallFailed
        )
    }

    /// Whether a peer's silence cannot bring it about. It can bring about a crash, or an error in an aborted kernel.
    pub(super) fn is_never_an_effect(self) -> bool {
        matches!(self, Self::OutOfMemory | Self::MemoryRegistration | Self::NicFatal)
    }
}
