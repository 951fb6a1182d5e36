//! The probe on real interfaces.

mod attachments;
mod coverage;
mod device;
mod drops;
mod filters;
mod hooks;
mod promiscuous;
mod refusal;
mod watched;

pub use attachments::{Attachments, Changes};
pub use device::{Device, Framing};
pub use hooks::MAX_SINGLE_BUFFER_MTU;
