//! The part of rocemon that runs both in the kernel probe and in replay.
//!
//! A frame goes through [`tap::classify`], which parses and filters it, and then through [`flow::step`] with its
//! flow's state. Code here must pass the kernel's verifier: no allocation, no panic, only short fixed loops.
//!
//! This crate is an implementation detail of the `rocemon` program: nothing in it is a stable interface.
#![no_std]
#![doc(hidden)]
#![forbid(unsafe_code)]

pub mod flow;
pub mod probe;
pub mod tap;
pub mod wire;
