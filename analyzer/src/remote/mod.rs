//! Looking at a run from outside its thread: from its screen, through its Unix socket, or after the fact.

pub mod address;
mod client;
mod protocol;
mod server;
mod subscribers;
pub mod why;

pub use client::{Attachment, fetch};
pub use server::Server;
pub use subscribers::{Command, LocalFeed, Subscribers};
