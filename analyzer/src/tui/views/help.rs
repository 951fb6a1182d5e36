//! Every key, from the table that dispatches them, and the terms the tables use.

use ratatui::text::Line;

use super::Scene;
use crate::text::heading;
use crate::tui::keys::BINDINGS;
use crate::tui::theme::{ACCENT, PLAIN, STRONG};
use crate::tui::widgets::{Document, span};

const KEYS_WIDTH: usize = 11;
const HELP_WIDTH: usize = 27;

const TERMS: [(&str, &str); 10] = [
    ("faults", "incidents of severity warning or worse"),
    (heading::VIOLATIONS, "incidents of kind loss, reorder, gap, timeout, stall and protocol"),
    (heading::RETRANSMITS, "packets that were retransmitted"),
    (heading::TIME_LOST, "time spent recovering from incidents"),
    (heading::QPN, "the queue pair of the host to its left; error logs name the sender's"),
    (heading::RTT, "the median time from a request to its ACK, as the tap sees them"),
    (heading::CE_MARKS, "packets that a switch marked as congested"),
    (heading::CNPS, "the receiver's requests to slow down"),
    ("pending", "a PSN gap that awaits evidence; its verdict has a question mark"),
    ("mirror missed", "the receiver got the packets and the tap did not: not the network's fault"),
];

pub fn describe(_: &Scene, width: u16) -> Document {
    let mut page = Document::new(width, 13);
    let columns = (usize::from(width) / (2 + KEYS_WIDTH + HELP_WIDTH)).max(1);
    let rows = BINDINGS.len().div_ceil(columns);
    page.heading("Keys");
    for row in 0..rows {
        let cells = BINDINGS.iter().skip(row).step_by(rows).flat_map(|binding| {
            let keys = binding.key_names().collect::<Vec<_>>().join(" ");
            let keys = span(format!(" {keys:KEYS_WIDTH$} "), ACCENT.patch(STRONG));
            [keys, span(format!("{:HELP_WIDTH$}", binding.help), PLAIN)]
        });
        page.line(cells.collect::<Line>());
    }
    page.heading("Terms");
    TERMS.iter().for_each(|(term, meaning)| page.fact(term, meaning));
    page
}
