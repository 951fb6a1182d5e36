//! Running perftest's programs at both ends of a link.
//!
//! The client asks its [`Peer`] to start one program's server side, runs the client side itself, and asks the
//! peer to stop. The peer is `rocemon check --serve`, or this same process for `localhost`.

mod channel;
mod client;
mod process;
mod request;
mod results;
mod server;

pub use client::{Outcome, Peer};
pub(super) use process::Process;
pub use request::{Program, Request, Settings};
pub use results::{Figures, Results};
pub use server::{Server, serve};

/// Where `check --serve` listens: the port after perftest's own.
pub const CONTROL_PORT: u16 = 18516;
