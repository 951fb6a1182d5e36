//! Finds what the troubled routes share and the clean ones lack.
//!
//! Each suspect is a set of routes. The one that best explains the faults is taken, its routes are set aside, and the
//! search goes on among the rest. A suspect is cleared by routes that cross it and lose nothing.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::MIN_FAULTS;
use super::likelihood::{self, Rate};
use super::path::PathModel;
use super::rows::Row;
use crate::diagnose::Directory;
use crate::diagnose::labels::shared_labels;
use crate::evidence::{Route, Window};
use crate::model::{Address, Label, LinkDirection, Mac};

/// Odds, as logarithms, of about 20 to 1 and 400 to 1.
const LIKELY: f64 = 3.0;
pub const VERY_LIKELY: f64 = 6.0;
/// A suspect's loss rate is at least so many times that of the other routes.
const MIN_CONTRAST: f64 = 4.0;
/// If another route lost as much as a suspect's, so many faults would all miss it less than once in a hundred times.
const MIN_FAULTS_ALONE: f64 = 8.0;
/// So many suspects are held against a path, for each cause.
const MAX_TRIED: usize = 64;
/// Of a worker's labels, only so many are looked at.
const MAX_LABELS: usize = 8;
const DIRECTIONS: [LinkDirection; 3] = [LinkDirection::Uplink, LinkDirection::Downlink, LinkDirection::Both];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Suspect {
    Host(Address, LinkDirection),
    /// The workers with a label, by its index. `Uplink` is what leaves them, `Downlink` what comes in, and `Both` all
    /// their traffic.
    Group(u32, LinkDirection),
    NextHop(Mac),
    Class(u8),
}

/// A route that crosses a suspect.
#[derive(Clone, Copy)]
struct Member {
    row: u32,
    /// Otherwise only its ACKs do.
    has_data: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Fit {
    pub suspect: Suspect,
    /// See [`likelihood::gain`].
    pub gain: f64,
    /// Of the routes whose data crosses it.
    inside: Rate,
    /// With the timeouts of the routes whose ACKs do.
    faults: f64,
}

impl Fit {
    pub fn without_load(suspect: Suspect) -> Self {
        Self { suspect, gain: 0.0, inside: Rate::default(), faults: 0.0 }
    }
}

/// The faults and bytes of the routes that are not explained yet.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    losses: Rate,
    timeouts: Rate,
}

impl Totals {
    pub fn of(rows: &[Row]) -> Self {
        let mut totals = Self::default();
        for row in rows.iter().filter(|row| !row.is_explained) {
            totals.losses.add(row.losses(), row.load.bytes);
            totals.timeouts.add(row.timeouts(), row.load.bytes);
        }
        totals
    }

    fn all(self) -> Rate {
        Rate { faults: self.losses.faults + self.timeouts.faults, ..self.losses }
    }
}

pub struct Suspects {
    pub labels: Vec<Label>,
    /// Only those that a troubled route crosses.
    members: BTreeMap<Suspect, Vec<Member>>,
    cleared: BTreeSet<Suspect>,
    hosts: usize,
}

impl Suspects {
    pub fn new(rows: &[Row], window: &Window, directory: &dyn Directory) -> Self {
        let (mut labels, mut groups) = (Vec::new(), HashMap::<Address, Vec<u32>>::default());
        let hosts = window.hosts().keys().copied().filter(|_| !rows.is_empty());
        for (label, holders) in shared_labels(hosts, directory) {
            for holder in holders {
                let own = groups.entry(holder).or_default();
                own.extend((own.len() < MAX_LABELS).then_some(labels.len() as u32));
            }
            labels.push(label);
        }
        let mut members = HashMap::<Suspect, Vec<Member>>::default();
        for row in rows.iter().filter(|row| row.count() > 0) {
            crossed_by(&row.route, &groups, |suspect, _| drop(members.insert(suspect, Vec::new())));
        }
        for (row, Row { route, .. }) in (0..).zip(rows) {
            crossed_by(route, &groups, |suspect, has_data| {
                members
                    .get_mut(&suspect)
                    .into_iter()
                    .for_each(|members| members.push(Member { row, has_data }));
            });
        }
        // The next hop of one receiver alone may be that host itself.
        let receiver = |member: &Member| rows[member.row as usize].route.ends[1];
        members.retain(|suspect, members| {
            !matches!(suspect, Suspect::NextHop(_))
                || members.iter().any(|it| receiver(it) != receiver(&members[0]))
        });
        Self {
            labels,
            members: members.into_iter().collect(),
            cleared: BTreeSet::new(),
            hosts: window.hosts().len(),
        }
    }

    /// The rows not yet explained that cross it, each with whether its data does.
    pub fn rows_of(&self, suspect: Suspect, rows: &[Row]) -> impl Iterator<Item = (usize, bool)> + Clone {
        let members = self.members.get(&suspect).into_iter().flatten();
        members.map(|it| (it.row as usize, it.has_data)).filter(|&(row, _)| !rows[row].is_explained)
    }

    fn fit(&self, suspect: Suspect, rows: &[Row], totals: Totals) -> Fit {
        let [mut losses, mut timeouts, mut data_timeouts, mut inside] = [Rate::default(); 4];
        for (row, has_data) in self.rows_of(suspect, rows) {
            let (faults, bytes) = (&rows[row], rows[row].load.bytes);
            timeouts.add(faults.timeouts(), bytes);
            if has_data {
                losses.add(faults.losses(), bytes);
                data_timeouts.add(faults.timeouts(), bytes);
                inside.add(faults.count(), bytes);
            }
        }
        // A lost ACK seldom costs a timeout, since the next covers it.
        let of_timeouts = [timeouts, data_timeouts].map(|it| likelihood::gain(it, totals.timeouts));
        let gain = likelihood::gain(losses, totals.losses) + f64::max(of_timeouts[0], of_timeouts[1]);
        Fit { suspect, gain, inside, faults: losses.faults + timeouts.faults }
    }

    /// The best fit among the three directions of a host's link, unless each is cleared.
    pub fn fit_of_host(&mut self, host: Address, rows: &[Row], totals: Totals) -> Option<Fit> {
        let fits = DIRECTIONS.map(|direction| self.fit(Suspect::Host(host, direction), rows, totals));
        let standing = fits.into_iter().filter(|fit| fit.faults > 0.0 && !self.is_cleared(fit.suspect, rows));
        standing.max_by(|a, b| a.gain.total_cmp(&b.gain))
    }

    /// The direction in which a host's link loses, if the others fit clearly worse.
    pub fn direction(&self, best: Fit, rows: &[Row], totals: Totals) -> Option<LinkDirection> {
        let Suspect::Host(host, direction) = best.suspect else { return None };
        let others = DIRECTIONS.into_iter().filter(|&other| other != direction);
        let mut gains = others.map(|other| self.fit(Suspect::Host(host, other), rows, totals).gain);
        gains.all(|gain| best.gain - gain >= LIKELY).then_some(direction)
    }

    /// The suspects that stand out, the best first. It ends with those that fit nearly as well as that.
    pub fn best(&mut self, rows: &[Row], totals: Totals) -> Vec<Fit> {
        // Among many suspects, some stand out by chance.
        let enough = (self.members.len() as f64).ln() + LIKELY;
        let all = totals.all();
        let stands_out = |fit: &Fit| {
            let outside = Rate { faults: all.faults - fit.faults, bytes: all.bytes - fit.inside.bytes };
            // With no traffic that avoids a host, there is nothing to stand out from.
            let is_all_there_is = matches!(fit.suspect, Suspect::Host(..))
                && outside.faults == 0.0
                && (outside.bytes < all.bytes / 100.0 || self.has_one_troubled_pair(fit.suspect, rows));
            let has_contrast = fit.faults / fit.inside.bytes.max(1.0) >= MIN_CONTRAST * outside.per_byte();
            fit.faults >= MIN_FAULTS as f64
                && fit.inside.faults > 0.0
                && (is_all_there_is || fit.gain >= enough && has_contrast)
        };
        let standing = self.members.keys().filter(|suspect| !self.cleared.contains(suspect));
        let mut fits: Vec<_> =
            standing.map(|&suspect| self.fit(suspect, rows, totals)).filter(stands_out).collect();
        // One cable is the simpler explanation, so a group or a switch must fit clearly better.
        let score = |fit: &Fit| match fit.suspect {
            Suspect::Host(..) => fit.gain,
            Suspect::Group(..) | Suspect::Class(_) => fit.gain - LIKELY,
            // Of two names for one switch, the user's own is the better.
            Suspect::NextHop(_) => fit.gain - LIKELY - 0.5,
        };
        fits.sort_by(|a, b| score(b).total_cmp(&score(a)));
        let (mut best, mut tried): (Vec<Fit>, usize) = Default::default();
        let paths = std::cell::LazyCell::new(|| PathModel::of(rows));
        for fit in fits {
            if best.first().is_some_and(|first| score(first) - score(&fit) >= LIKELY)
                || best.len() == 8
                || tried == MAX_TRIED
            {
                break;
            } else if !self.is_cleared(fit.suspect, rows) {
                tried += 1;
                best.extend(self.beats_a_path(fit, &paths, rows, all).then_some(fit));
            }
        }
        best
    }

    /// A bad spine harms a random part of all routes, and its first few faults often have a host in common.
    fn beats_a_path(&self, fit: Fit, paths: &PathModel, rows: &[Row], all: Rate) -> bool {
        let crossing = self.rows_of(fit.suspect, rows).map(|(row, has_data)| (&rows[row], has_data));
        let odds = || paths.odds_against(crossing.clone());
        let rivals = (self.hosts.max(2) as f64).ln();
        match fit.suspect {
            Suspect::NextHop(_) => true,
            Suspect::Group(..) | Suspect::Class(_) => {
                odds() >= VERY_LIKELY + (self.labels.len().max(1) as f64).ln()
            }
            Suspect::Host(..) => {
                // A host with one or two routes never has long odds. It takes enough faults to show that no other
                // route loses.
                let has_other_traffic = all.bytes - fit.inside.bytes >= all.bytes / 100.0 && all.bytes > 0.0;
                let is_alone =
                    !has_other_traffic || fit.faults >= MIN_FAULTS_ALONE * (all.faults - fit.faults).max(1.0);
                odds() - rivals >= if is_alone { -LIKELY } else { VERY_LIKELY }
            }
        }
    }

    fn has_one_troubled_pair(&self, suspect: Suspect, rows: &[Row]) -> bool {
        let troubled = self.rows_of(suspect, rows).map(|(row, _)| &rows[row]).filter(|it| it.count() > 0);
        let mut pairs = troubled.map(Row::hosts);
        pairs.next().is_some_and(|first| pairs.all(|pair| pair == first))
    }

    fn is_cleared(&mut self, suspect: Suspect, rows: &[Row]) -> bool {
        let crossing =
            self.rows_of(suspect, rows).filter(|&(_, has_data)| has_data).map(|(row, _)| &rows[row]);
        let spared = likelihood::spared(crossing.map(|row| (row.count(), row.load)));
        if spared.surprise >= VERY_LIKELY {
            self.cleared.insert(suspect);
        }
        self.cleared.contains(&suspect)
    }
}

/// Tells `visit` of each suspect that the route crosses, and whether its data does or only its ACKs.
fn crossed_by(route: &Route, groups: &HashMap<Address, Vec<u32>>, mut visit: impl FnMut(Suspect, bool)) {
    let [sender, receiver] = route.ends;
    let ends = [(sender, receiver, true), (receiver, sender, false)];
    for (host, other, is_sender) in ends.into_iter().take(if sender == receiver { 1 } else { 2 }) {
        visit(Suspect::Host(host, LinkDirection::Uplink), is_sender);
        visit(Suspect::Host(host, LinkDirection::Downlink), !is_sender);
        visit(Suspect::Host(host, LinkDirection::Both), true);
        for &label in groups.get(&host).into_iter().flatten() {
            let is_within = groups.get(&other).is_some_and(|it| it.contains(&label));
            if !is_within {
                visit(Suspect::Group(label, LinkDirection::Uplink), is_sender);
                visit(Suspect::Group(label, LinkDirection::Downlink), !is_sender);
            }
            if !is_within || is_sender {
                visit(Suspect::Group(label, LinkDirection::Both), true);
            }
        }
    }
    route.next_hop.into_iter().for_each(|mac| visit(Suspect::NextHop(mac), true));
    route.dscp.into_iter().for_each(|dscp| visit(Suspect::Class(dscp), true));
}
