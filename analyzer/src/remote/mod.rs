//! Looking at a run from outside its thread: from its screen, or through its Unix socket.

pub mod address;
mod client;
mod protocol;
mod server;
mod subscribers;

pub use client::{Attachment, fetch};
pub use server::Server;
pub use subscribers::{Command, LocalFeed, Subscribers};
