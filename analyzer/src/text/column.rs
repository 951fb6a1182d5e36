//! A table's columns, for the screen, the text and HTML reports and CSV alike: what each shows, and how it sorts.

use foldhash::HashMap;

use super::{clock, known, natural_order, or_empty};
use crate::model::{Address, Latency, Mac, Qpn, Timestamp, Transport};
use crate::text::{self, heading};

/// Its text, and on screen its style. `None` is zero or unknown, which each output shows in its own way.
pub type Cell<S> = Option<(String, S)>;

/// What a column can make a cell of.
pub trait IntoCell<S> {
    fn into_cell(self) -> Cell<S>;
}

impl<S: Default> IntoCell<S> for String {
    fn into_cell(self) -> Cell<S> {
        (!self.is_empty()).then(|| (self, S::default()))
    }
}

type Reader<'a, R, T> = Box<dyn Fn(&R) -> T + 'a>;

enum Order<'a, R> {
    Ascending(Reader<'a, R, u128>),
    /// The largest first.
    Descending(Reader<'a, R, f64>),
    Name(Box<dyn Fn(&R) -> &str + 'a>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Right-aligned, and at least this wide so that the table does not shift as numbers grow.
    Number(usize),
    /// Shortened in the middle.
    Name,
    /// Truncated at the end, but never to less than this width.
    Prose(usize),
}

pub struct Column<'a, R, S = ()> {
    pub title: &'static str,
    pub shape: Shape,
    pub cell: Reader<'a, R, Cell<S>>,
    order: Order<'a, R>,
    /// On a narrow screen, columns with higher ranks are dropped first.
    pub rank: u8,
}

impl<'a, R: 'a, S: Copy + Default + 'a> Column<'a, R, S> {
    pub fn name(title: &'static str, name: impl Fn(&R) -> &str + Copy + 'a) -> Self {
        let cell = Box::new(move |row: &R| Some((name(row).to_owned(), S::default())));
        Self { title, shape: Shape::Name, cell, order: Order::Name(Box::new(name)), rank: 0 }
    }

    /// Any text, sorted in ascending order of `key`.
    pub fn words<C: IntoCell<S>>(
        title: &'static str,
        cell: impl Fn(&R) -> C + 'a,
        key: impl Fn(&R) -> u128 + 'a,
    ) -> Self {
        Self {
            title,
            shape: Shape::Name,
            cell: Box::new(move |row| cell(row).into_cell()),
            order: Order::Ascending(Box::new(key)),
            rank: 0,
        }
    }

    /// Any text, in a table that is not sorted by it.
    pub fn text(title: &'static str, cell: impl Fn(&R) -> String + 'a) -> Self {
        Self::words(title, cell, |_| 0)
    }

    /// The same, aligned as a number.
    pub fn figure(title: &'static str, cell: impl Fn(&R) -> String + 'a) -> Self {
        Self { shape: Shape::Number(0), ..Self::text(title, cell) }
    }

    pub fn address(title: &'static str, address: impl Fn(&R) -> Option<Address> + Copy + 'a) -> Self {
        let key = move |row: &R| address(row).map_or(0, |address| u128::from_be_bytes(address.octets()));
        Self::words(title, move |row| or_empty(address(row)), key)
    }

    pub fn qpn(title: &'static str, qpn: impl Fn(&R) -> Option<Qpn> + Copy + 'a) -> Self {
        let key = move |row: &R| qpn(row).map_or(0, |qpn| qpn.get().into());
        Self::words(title, move |row| known(qpn(row), |qpn| format!("{qpn:#x}")), key)
    }

    pub fn mac(title: &'static str, mac: impl Fn(&R) -> Option<Mac> + Copy + 'a) -> Self {
        let key = move |row: &R| {
            mac(row).unwrap_or_default().0.iter().fold(0, |key, &byte| key << 8 | u128::from(byte))
        };
        Self::words(title, move |row| or_empty(mac(row)), key).prose(17)
    }

    pub fn transport(transport: impl Fn(&R) -> Option<Transport> + Copy + 'a) -> Self {
        let cell = move |row: &R| or_empty(transport(row));
        Self::words(heading::TRANSPORT, cell, move |row| transport(row).unwrap_or_default() as u128)
    }

    /// A number that identifies rather than measures: a port, a class, an index.
    pub fn code<N: Into<u64>>(title: &'static str, code: impl Fn(&R) -> Option<N> + Copy + 'a) -> Self {
        let code = move |row: &R| code(row).map(Into::<u64>::into);
        let cell = move |row: &R| or_empty(code(row));
        Self { shape: Shape::Number(0), ..Self::words(title, cell, move |row| code(row).unwrap_or(0).into()) }
    }

    /// The latest first.
    pub fn time(title: &'static str, time: impl Fn(&R) -> Timestamp + Copy + 'a) -> Self {
        Self::words(title, move |row| clock(time(row)), move |row| (!time(row).0).into())
    }

    /// Zero is left blank, so that what is not zero stands out.
    pub fn number(
        title: &'static str,
        width: usize,
        value: impl Fn(&R) -> f64 + Copy + 'a,
        format: fn(f64) -> String,
    ) -> Self {
        let cell =
            Box::new(move |row: &R| known(Some(value(row)).filter(|&value| value > 0.0), format).into_cell());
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

    /// It sorts as before.
    pub fn shown_as(self, text: impl Fn(&R) -> String + 'a) -> Self {
        Self { cell: Box::new(move |row| text(row).into_cell()), ..self }
    }

    /// Colours the cells that are not blank.
    pub fn styled(self, style: S) -> Self {
        let cell = move |row: &R| (self.cell)(row).map(|(text, _)| (text, style));
        Self { cell: Box::new(cell), ..self }
    }

    pub fn is_descending(&self) -> bool {
        matches!(self.order, Order::Descending(_))
    }

    /// Equal rows keep their order.
    pub fn sort(&self, rows: &mut [&R]) {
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
