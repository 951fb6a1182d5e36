//! The parts that views are made of. Text reaches the frame through [`span`], which makes it safe.

mod area;
mod document;
mod fit;
pub mod history;
mod line;
pub mod psn_plot;
mod table;

pub use area::{halves, inset, take_bottom, take_top};
pub use document::{Document, Scroll};
pub use fit::Column;
pub use line::{joined, put, put_ends, put_wrapped, section, span, wrap};
pub use table::{Rows, Table};
