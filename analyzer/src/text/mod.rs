//! Words and numbers for people, the same in every output, and the reading of text that people write (`saved`,
//! `toml_size`, `values`). It imports only `model`.

pub mod column;
mod ends;
pub mod heading;
mod order;
pub mod page;
mod phrase;
mod repeats;
pub mod saved;
mod terminal;
pub mod toml_size;
mod trace;
mod units;
pub mod values;
mod wireshark;

pub use ends::{End, host, qpn};
pub use order::natural_order;
pub use phrase::{counted, joined, known, listed, listed_up_to, or_empty, prefixed, tallied, when};
pub use repeats::{Repeats, fold_key, fold_repeats};
pub use terminal::{safe, shorten, wrap};
pub use trace::plot_points;
pub use units::{
    bit_rate, bytes, clock, compact, count, date_and_time, duration, loss_rate, micros, percent, plural,
    whole_seconds,
};
pub use wireshark::wireshark_filter;
