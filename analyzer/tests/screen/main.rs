//! The screen and the demo, on the real program.

mod demo;
mod manners;
mod replay;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
