//! The part of rocemon that runs both in the kernel probe and in replay.
//!
//! This crate is an implementation detail of the `rocemon` program: nothing in it is a stable interface.
#![no_std]
#![doc(hidden)]

pub mod wire;
