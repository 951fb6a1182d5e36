//! The screen and the demo, on the real program.

mod demo;
mod manners;
mod replay;
mod terminal;
