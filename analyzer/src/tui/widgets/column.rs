//! A table's columns: what each shows, how it sorts, and which are dropped on a narrow screen.

use foldhash::HashMap;
use ratatui::style::Style;
use ratatui::text::Span;

use super::span;
use crate::model::{Address, Latency, Mac, Qpn, Timestamp, Transport};
use crate::text::{self, clock, natural_order};
use crate::tui::theme::{FAINT, PLAIN};
use crate::wording::heading;

/// Longer names are shortened before any column is dropped for them.
const NAME_WIDTH: usize = 15;

/// The space between columns is narrowed before a column of this rank or less is dropped.
const MAX_ESSENTIAL_RANK: u8 = 2;

type Reader<'a, R, T> = Box<dyn Fn(&R) -> T + 'a>;

enum Order<'a, R> {
    Ascending(Reader<'a, R, u128>),
    /// The largest first.
    Descending(Reader<'a, R, f64>),
    Name(Box<dyn Fn(&R) -> &str + 'a>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    /// Right-aligned, and at least this wide so that the table does not shift as numbers grow.
    Number(usize),
    /// Shortened in the middle.
    Name,
    /// Truncated at the end, but never to less than this width.
    Prose(usize),
}

pub struct Column<'a, R> {
    pub(super) title: &'static str,
    pub(super) shape: Shape,
    pub(super) cell: Reader<'a, R, Span<'static>>,
    order: Order<'a, R>,
    /// Columns with higher ranks are dropped first.
    rank: u8,
}

impl<'a, R: 'a> Column<'a, R> {
    pub fn name(title: &'static str, name: impl Fn(&R) -> &str + Copy + 'a) -> Self {
        let cell = Box::new(move |row: &R| span(name(row), PLAIN));
        Self { title, shape: Shape::Name, cell, order: Order::Name(Box::new(name)), rank: 0 }
    }

    /// Any text, sorted in ascending order of `key`.
    pub fn words(
        title: &'static str,
        cell: impl Fn(&R) -> Span<'static> + 'a,
        key: impl Fn(&R) -> u128 + 'a,
    ) -> Self {
        Self {
            title,
            shape: Shape::Name,
            cell: Box::new(cell),
            order: Order::Ascending(Box::new(key)),
            rank: 0,
        }
    }

    pub fn address(title: &'static str, address: impl Fn(&R) -> Option<Address> + Copy + 'a) -> Self {
        let key = move |row: &R| address(row).map_or(0, |address| u128::from_be_bytes(address.octets()));
        Self::words(title, move |row| or_blank(address(row).map(|address| address.to_string())), key)
    }

    pub fn qpn(title: &'static str, qpn: impl Fn(&R) -> Option<Qpn> + Copy + 'a) -> Self {
        let key = move |row: &R| qpn(row).map_or(0, |qpn| qpn.get().into());
        Self::words(title, move |row| or_blank(qpn(row).map(|qpn| format!("{qpn:#x}"))), key)
    }

    pub fn mac(title: &'static str, mac: impl Fn(&R) -> Option<Mac> + Copy + 'a) -> Self {
        let key = move |row: &R| {
            mac(row).unwrap_or_default().0.iter().fold(0, |key, &byte| key << 8 | u128::from(byte))
        };
        Self::words(title, move |row| or_blank(mac(row).map(|mac| mac.to_string())), key).prose(17)
    }

    pub fn transport(transport: impl Fn(&R) -> Option<Transport> + Copy + 'a) -> Self {
        let cell = move |row: &R| or_blank(transport(row).map(|transport| transport.to_string()));
        Self::words(heading::TRANSPORT, cell, move |row| transport(row).unwrap_or_default() as u128)
    }

    /// A number that identifies rather than measures: a port, a class, an index.
    pub fn code<N: Into<u64>>(title: &'static str, code: impl Fn(&R) -> Option<N> + Copy + 'a) -> Self {
        let code = move |row: &R| code(row).map(Into::<u64>::into);
        let cell = move |row: &R| or_blank(code(row).map(|code| code.to_string()));
        Self { shape: Shape::Number(0), ..Self::words(title, cell, move |row| code(row).unwrap_or(0).into()) }
    }

    /// The latest first.
    pub fn time(title: &'static str, time: impl Fn(&R) -> Timestamp + Copy + 'a) -> Self {
        Self::words(title, move |row| span(clock(time(row)), PLAIN), move |row| (!time(row).0).into())
    }

    /// Zero shows as a dot, so that what is not zero stands out.
    pub fn number(
        title: &'static str,
        width: usize,
        value: impl Fn(&R) -> f64 + Copy + 'a,
        format: fn(f64) -> String,
    ) -> Self {
        let cell =
            Box::new(move |row: &R| or_blank(Some(value(row)).filter(|&value| value > 0.0).map(format)));
        Self { title, shape: Shape::Number(width), cell, order: Order::Descending(Box::new(value)), rank: 0 }
    }

    /// Exact below 100,000, and rounded from there on.
    pub fn count(title: &'static str, count: impl Fn(&R) -> u64 + Copy + 'a) -> Self {
        let format =
            |count: f64| if count < 100_000.0 { text::count(count as u64) } else { text::compact(count) };
        Self::number(title, 0, move |row| count(row) as f64, format)
    }

    pub fn exact(title: &'static str, count: impl Fn(&R) -> u64 + Copy + 'a) -> Self {
        Self::number(title, 0, move |row| count(row) as f64, |count| text::count(count as u64))
    }

    pub fn per_second(title: &'static str, rate: impl Fn(&R) -> f32 + Copy + 'a) -> Self {
        Self::number(title, 5, move |row| rate(row).into(), text::compact)
    }

    pub fn bytes(title: &'static str, bytes: impl Fn(&R) -> u64 + Copy + 'a) -> Self {
        Self::number(title, 7, move |row| bytes(row) as f64, |bytes| text::bytes(bytes as u64))
    }

    pub fn bit_rate(title: &'static str, bytes_per_s: impl Fn(&R) -> f32 + Copy + 'a) -> Self {
        Self::number(title, 9, move |row| bytes_per_s(row).into(), text::bit_rate)
    }

    pub fn duration(title: &'static str, seconds: impl Fn(&R) -> f64 + Copy + 'a) -> Self {
        Self::number(title, 7, seconds, text::duration)
    }

    /// The median and the 99th percentile.
    pub fn latency(latency: impl Fn(&R) -> Option<Latency> + Copy + 'a) -> [Self; 2] {
        let seconds =
            move |row: &R, part: fn(Latency) -> f32| f64::from(latency(row).map_or(0.0, part)) / 1e6;
        [
            Self::duration(heading::RTT, move |row| seconds(row, |latency| latency.median_us)),
            Self::duration(heading::RTT_P99, move |row| seconds(row, |latency| latency.p99_us)),
        ]
    }

    pub fn rank(self, rank: u8) -> Self {
        Self { rank, ..self }
    }

    pub fn prose(self, min_width: usize) -> Self {
        Self { shape: Shape::Prose(min_width), ..self }
    }

    /// Colours the cells that are not blank.
    pub fn styled(self, style: Style) -> Self {
        let cell = move |row: &R| match (self.cell)(row) {
            cell if cell.style == FAINT => cell,
            cell => cell.style(style),
        };
        Self { cell: Box::new(cell), ..self }
    }

    pub(super) fn is_descending(&self) -> bool {
        matches!(self.order, Order::Descending(_))
    }

    /// Equal rows keep their order.
    pub(super) fn sort(&self, rows: &mut [&R]) {
        match &self.order {
            Order::Ascending(key) => rows.sort_by_cached_key(|row| key(row)),
            // Floats that are not negative have the order of their bits.
            Order::Descending(value) => rows.sort_by_cached_key(|row| !value(row).max(0.0).to_bits()),
            Order::Name(name) => {
                // Many rows share few names, and comparing names is slow: sort the names, not the rows.
                let mut named: HashMap<&str, Vec<&R>> = HashMap::default();
                rows.iter().for_each(|&row| named.entry(name(row)).or_default().push(row));
                let mut named: Vec<_> = named.into_iter().collect();
                named.sort_unstable_by(|a, b| natural_order(a.0, b.0));
                let sorted = named.into_iter().flat_map(|(_, rows)| rows);
                for (slot, row) in rows.iter_mut().zip(sorted) {
                    *slot = row;
                }
            }
        }
    }
}

fn or_blank(text: Option<String>) -> Span<'static> {
    text.map_or(span("·", FAINT), |text| span(text, PLAIN))
}

/// A column that is on screen, with its cells for the visible rows.
pub(super) struct Fitted<'c, 'a, R> {
    /// Its place among all the columns, visible or not.
    pub index: usize,
    pub column: &'c Column<'a, R>,
    pub cells: Vec<Span<'static>>,
    pub width: usize,
    wanted: usize,
}

/// Chooses the columns that fit in `room`, and the space between them. The column `sorted_by` is always kept.
pub(super) fn fit<'c, 'a, R>(
    columns: &'c [Column<'a, R>],
    rows: &[&R],
    sorted_by: Option<usize>,
    room: usize,
) -> (Vec<Fitted<'c, 'a, R>>, usize) {
    let measure = |(index, column): (usize, &'c Column<'a, R>)| {
        let cells: Vec<_> = rows.iter().map(|row| (column.cell)(row)).collect();
        let title_and_arrow = column.title.len() + usize::from(Some(index) == sorted_by);
        let widest = cells.iter().map(Span::width).fold(title_and_arrow, usize::max);
        let (width, wanted) = match column.shape {
            Shape::Number(min) => (widest.max(min), 0),
            Shape::Name => (widest.min(NAME_WIDTH), widest),
            Shape::Prose(min) => (widest.min(min), widest),
        };
        Fitted { index, column, cells, width, wanted }
    };
    let mut fitted: Vec<_> = columns.iter().enumerate().map(measure).collect();
    let used = |fitted: &[Fitted<R>]| fitted.iter().map(|each| each.width).sum::<usize>();
    while fitted.len() > 1 {
        let expendable =
            |index: &usize| (Some(fitted[*index].index) != sorted_by, fitted[*index].column.rank);
        let index = (0..fitted.len()).max_by_key(expendable).unwrap_or(0);
        let gap = if fitted[index].column.rank <= MAX_ESSENTIAL_RANK { 1 } else { 2 };
        if used(&fitted) + gap * fitted.len() <= room {
            break;
        }
        fitted.remove(index);
    }
    let gap = if used(&fitted) + 2 * fitted.len() <= room { 2 } else { 1 };
    let mut spare = room.saturating_sub(used(&fitted) + gap * fitted.len());
    for each in &mut fitted {
        let more = each.wanted.saturating_sub(each.width).min(spare);
        each.width += more;
        spare -= more;
    }
    let gap = (gap + spare / fitted.len().max(1)).min(3);
    (fitted, gap)
}
