//! Traffic between workers, added up into as many cells as there is room for.

use foldhash::{HashMap, HashSet};

use crate::model::{Name, Pair};
use crate::text::natural_order;
use crate::tui::baseline::PairTraffic;
use crate::tui::views::Scene;
use crate::tui::views::groups::UNLABELLED;

/// One row or column: one worker or label value, or several neighbouring ones.
pub struct Band<'a> {
    pub first: &'a str,
    last: &'a str,
    workers: Vec<&'a Name>,
    pub total: PairTraffic,
}

impl Band<'_> {
    pub fn title(&self) -> String {
        if self.first == self.last {
            self.first.to_owned()
        } else {
            format!("{} to {}", self.first, self.last)
        }
    }

    pub fn workers(&self) -> HashSet<Name> {
        self.workers.iter().copied().cloned().collect()
    }

    /// Where `name` is among `bands`, or would be.
    pub fn position(bands: &[Self], name: &str) -> usize {
        bands.iter().rposition(|band| natural_order(band.first, name).is_le()).unwrap_or(0)
    }
}

pub struct Grid<'a> {
    pub senders: Vec<Band<'a>>,
    pub receivers: Vec<Band<'a>>,
    /// Row by row.
    pub cells: Vec<PairTraffic>,
}

impl<'a> Grid<'a> {
    pub fn new(scene: &Scene<'a>, label: Option<&str>, max_rows: usize, max_columns: usize) -> Self {
        let matches = |pair: &&Pair| {
            scene.filter.keeps(|word| word.names_worker(&pair.sender) || word.names_worker(&pair.receiver))
        };
        let pairs: Vec<&Pair> = scene.whole.pairs.iter().filter(matches).collect();
        let values: HashMap<&str, &str> = (scene.snapshot.workers.iter())
            .filter_map(|worker| Some((&*worker.name, worker.labels.get(label?)?.as_str())))
            .collect();
        let unit =
            |name: &'a Name| label.map_or(&**name, |_| values.get(&**name).copied().unwrap_or(UNLABELLED));
        let (mut senders, rows) = axis(pairs.iter().map(|pair| &pair.sender), unit, max_rows);
        let (mut receivers, columns) = axis(pairs.iter().map(|pair| &pair.receiver), unit, max_columns);

        let mut cells = vec![PairTraffic::default(); senders.len() * receivers.len()];
        for (cell, (row, column)) in scene.baseline.pairs(&pairs).zip(rows.into_iter().zip(columns)) {
            cells[row * receivers.len() + column] += cell;
            senders[row].total += cell;
            receivers[column].total += cell;
        }
        Self { senders, receivers, cells }
    }

    pub fn at(&self, (row, column): (usize, usize)) -> PairTraffic {
        self.cells[row * self.receivers.len() + column]
    }
}

/// At most `max` bands in the order of their names, and the band of each of `names`.
fn axis<'a>(
    names: impl Iterator<Item = &'a Name>,
    unit: impl Fn(&'a Name) -> &'a str,
    max: usize,
) -> (Vec<Band<'a>>, Vec<usize>) {
    let mut numbers: HashMap<&Name, usize> = HashMap::default();
    let number = |name| {
        let next = numbers.len();
        *numbers.entry(name).or_insert(next)
    };
    let numbered: Vec<usize> = names.map(number).collect();
    let mut workers: Vec<_> = numbers.into_iter().map(|(name, number)| (unit(name), name, number)).collect();
    workers.sort_unstable_by(|a, b| natural_order(a.0, b.0));

    let units: Vec<_> = workers.chunk_by(|a, b| a.0 == b.0).collect();
    let (mut bands, mut band_of) = (Vec::new(), vec![0; workers.len()]);
    for run in units.chunks(units.len().div_ceil(max.max(1)).max(1)) {
        let members = run.concat();
        members.iter().for_each(|&(.., number)| band_of[number] = bands.len());
        let (first, last) = (members[0].0, members[members.len() - 1].0);
        let workers = members.iter().map(|member| member.1).collect();
        bands.push(Band { first, last, workers, total: PairTraffic::default() });
    }
    (bands, numbered.into_iter().map(|number| band_of[number]).collect())
}
