//! Words and numbers for people, the same in every output. Knows only `model`.

mod ends;
mod order;
mod repeats;
pub mod saved;
mod terminal;
mod units;
pub mod values;
mod wireshark;

pub use ends::{End, host, qpn};
pub use order::natural_order;
pub use repeats::{Repeats, fold_key, fold_repeats};
pub use terminal::{safe, shorten};
pub use units::{bit_rate, bytes, clock, compact, count, duration, micros, percent, plural, whole_seconds};
pub use wireshark::wireshark_filter;
