//! Looking at a run from outside its thread: from its screen, through its Unix socket, or after the fact.

pub mod address;
mod audience;
mod client;
mod protocol;
mod server;
pub mod why;

pub use audience::Audience;
pub use client::{Attachment, fetch};
pub use server::Server;
