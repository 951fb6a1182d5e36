//! The part of rocemon that runs both in the kernel probe and in replay.
//!
//! A frame first tries [`tap::fast_path`]. If that does not take it, [`tap::classify`] parses and filters it, and
//! [`flow::slow_step`] takes its flow over it. Code here must pass the kernel's verifier: no allocation, no panic, only short fixed loops.
//!
//! This crate is an implementation detail of the `rocemon` program: nothing in it is a stable interface.
#![no_std]
#![doc(hidden)]
#![deny(unsafe_code)]

pub mod flow;
pub mod probe;
mod shared;
pub mod tap;
pub mod wire;

pub use shared::Shared;
