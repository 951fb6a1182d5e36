//! Turns the suspects that fit best into findings of loss, which claim no more than the wire shows.

mod likelihood;
mod path;
mod rows;
mod suspects;
mod without_load;

use std::collections::{BTreeMap, BTreeSet};

use self::likelihood::Spared;
use self::rows::Row;
use self::suspects::{Fit, Suspect, Suspects, Totals, VERY_LIKELY};
use super::{Basis, Directory, Finding, Loss, LossPattern, Scope};
use crate::evidence::{Faults, Load, Pair, Place, Route, Sum, Table, Window, most_first};
use crate::model::{Address, Diagnosis, DiagnosisKind, LinkDirection, Side};

/// Fewer make no pattern.
const MIN_FAULTS: u64 = 3;
const MAX_CAUSES: usize = 32;
const MAX_PORTS: usize = 64;
/// One host of a pair is named alone if it fits so much better than the other, which takes two faults or more.
const DECISIVE: f64 = 8.0;
/// Loss to or from so many peers outweighs whatever else a host's routes may share.
const MANY_PEERS: usize = 3;
/// Fewer faults than this, with nothing in common, are left as the incidents that they are.
const MIN_SPREAD_FAULTS: u64 = 10;

struct Lossy {
    diagnosis: Diagnosis,
    loss: Loss,
    scope: Scope,
    faults: Faults,
}

/// Some routes that one cause explains.
#[derive(Default)]
struct Explained {
    rows: Vec<Row>,
    /// Of the routes whose data crosses the suspect, troubled or not.
    load: Load,
}

impl Explained {
    fn faults(&self) -> Faults {
        Sum::of(self.rows.iter().filter_map(|row| row.faults.as_deref()))
    }

    /// The most troubled first.
    fn pairs(&self) -> Vec<(Pair, u64)> {
        most_first(self.rows.iter().map(|row| (row.route.ends, row.count())))
    }

    /// Where several taps place most of the losses.
    fn place(&self) -> Option<(Place, u64)> {
        let places = most_first(self.rows.iter().flat_map(Row::places));
        let placed: u64 = places.iter().map(|(_, count)| count).sum();
        places
            .into_iter()
            .next()
            .filter(|&(_, count)| count * 3 >= placed * 2 && count * 2 >= self.faults().losses)
    }

    fn side(&self) -> Option<Side> {
        let Faults { before_tap, after_tap, .. } = self.faults();
        let sides = [(Side::BeforeTap, before_tap, after_tap), (Side::AfterTap, after_tap, before_tap)];
        sides.into_iter().find(|&(_, most, others)| most > 0 && most >= 4 * others).map(|(side, ..)| side)
    }

    fn per_byte(&self) -> f64 {
        self.faults().count() as f64 / self.load.bytes.max(1) as f64
    }
}

/// A suspect that has been taken, and what was known of its rivals then.
struct Cause {
    fits: Vec<Fit>,
    direction: Option<LinkDirection>,
    /// For a host: whether the peer that has most of its faults fits clearly worse.
    beats_its_peer: bool,
    explained: Explained,
}

pub fn diagnose(faults: Table<Route, Faults>, window: &Window, directory: &dyn Directory) -> Vec<Finding> {
    let mut rows = rows::of(faults, window);
    let (without_load, rows) = (without_load::split_off(&mut rows, window), &mut rows[..]);
    let mut suspects = Suspects::new(rows, window, directory);
    let mut causes = Vec::<Cause>::new();
    for _ in 0..MAX_CAUSES {
        let Some(cause) = next_cause(&mut suspects, rows) else { break };
        // A little more trouble at a host that is already named is no second cause.
        let is_part_of = |earlier: &Cause| {
            let Suspect::Host(host, _) = earlier.fits[0].suspect else { return false };
            cause.explained.rows.iter().all(|row| row.route.ends.contains(&host))
                && cause.explained.faults().count() * 4 <= earlier.explained.faults().count()
        };
        if !causes.iter().any(is_part_of) {
            causes.push(cause);
        }
    }
    let (mut rest, spared) = remainder(rows);
    if spared.is_some() {
        // A pair of hosts whose QPs all happen to take the bad path looks like a bad cable.
        let rate = rest.per_byte();
        let is_alike = |cause: &mut Cause| {
            let peers = BTreeSet::from_iter(cause.explained.rows.iter().map(Row::hosts)).len();
            matches!(cause.fits[0].suspect, Suspect::Host(..))
                && peers < MANY_PEERS
                && cause.explained.per_byte() < 3.0 * rate
        };
        for cause in causes.extract_if(.., is_alike) {
            rest.load.add(&cause.explained.load);
            rest.rows.extend(cause.explained.rows);
        }
    }

    let clean = rows
        .iter()
        .filter(|row| !row.is_explained)
        .fold((0, 0), |(faults, packets), row| (faults + row.count(), packets + row.load.packets));
    let context = Context { directory, window, rows, elsewhere: clean };
    let mut found: Vec<_> = causes.iter().filter_map(|cause| context.of_cause(cause, &suspects)).collect();
    let pairs = found.iter().filter(|it| it.loss.pattern == LossPattern::EitherEnd).count();
    found
        .iter_mut()
        .filter(|it| it.loss.pattern == LossPattern::EitherEnd)
        .for_each(|it| it.loss.alike = pairs - 1);
    found.extend(context.of_remainder(rest, spared));
    found.extend(without_load::diagnose(without_load, &context, &suspects));
    let finding = |Lossy { diagnosis, loss, scope, faults }| {
        let period = [faults.first.get().unwrap_or(faults.last), faults.last];
        Finding::new(diagnosis, Basis::Loss(Box::new(loss)), scope, period)
    };
    found.into_iter().map(finding).collect()
}

fn next_cause(suspects: &mut Suspects, rows: &mut [Row]) -> Option<Cause> {
    let totals = Totals::of(rows);
    let fits = suspects.best(rows, totals);
    let best = *fits.first()?;
    let direction = suspects.direction(best, rows, totals);
    let members: Vec<_> = suspects.rows_of(best.suspect, rows).collect();
    let mut beats_its_peer = true;
    if let Suspect::Host(host, _) = best.suspect {
        let peers = members.iter().map(|&(row, _)| (rows[row].peer_of(host), rows[row].count()));
        let (peer, _) = *most_first(peers).first()?;
        let rival = suspects.fit_of_host(peer, rows, totals);
        beats_its_peer = rival.is_none_or(|rival| best.gain - rival.gain >= DECISIVE);
    }

    let mut explained = Explained::default();
    for (row, has_data) in members {
        let row = &mut rows[row];
        let mut taken = row.clone();
        if has_data {
            row.is_explained = true;
            explained.load.add(&row.load);
        } else if row.losses() == 0 {
            row.faults = None;
        } else if let Some(faults) = &mut row.faults {
            // Only its ACKs cross the suspect, which explains its timeouts and not its losses.
            let (timeouts, first, last) = (std::mem::take(&mut faults.timeouts), faults.first, faults.last);
            taken.faults =
                Some(Box::new(Faults { timeouts, packets: timeouts, first, last, ..Faults::default() }));
        }
        explained.rows.extend(Some(taken).filter(|row| row.count() > 0));
    }
    Some(Cause { fits, direction, beats_its_peer, explained })
}

/// The troubled routes that no suspect explains. If the loss keeps to them, also how many others are spared, and
/// whether those run between the same hosts.
fn remainder(rows: &[Row]) -> (Explained, Option<(Spared, bool)>) {
    let open = || rows.iter().filter(|row| !row.is_explained);
    let rate = |row: &Row| (row.count(), row.load);
    let mut within_pairs = Spared::default();
    // The rows are sorted by their workers.
    for of_one_pair in rows.chunk_by(|a, b| a.route.ends == b.route.ends) {
        let spared = likelihood::spared(of_one_pair.iter().filter(|row| !row.is_explained).map(rate));
        within_pairs.routes += spared.routes;
        within_pairs.surprise += spared.surprise;
    }
    let tests = [(within_pairs, true), (likelihood::spared(open().map(rate)), false)];
    let spared = tests.into_iter().find(|(spared, _)| spared.surprise >= VERY_LIKELY);
    let troubled: Vec<_> = open().filter(|row| row.count() > 0).cloned().collect();
    let load = match spared {
        Some(_) => Load::of(troubled.iter().map(|row| &row.load)),
        None => Load::of(open().map(|row| &row.load)),
    };
    (Explained { rows: troubled, load }, spared)
}

struct Context<'a> {
    directory: &'a dyn Directory,
    window: &'a Window,
    rows: &'a [Row],
    /// The faults and the packets of the routes that cross no suspect.
    elsewhere: (u64, u64),
}

impl Context<'_> {
    fn describe(&self, explained: &Explained, pattern: LossPattern) -> Option<Lossy> {
        let (faults, pairs, place) = (explained.faults(), explained.pairs(), explained.place());
        let packets = explained.load.packets;
        // Of some routes the tap sees only the NAKs, and not what was sent.
        let lost: u64 = explained
            .rows
            .iter()
            .filter(|it| it.load.packets > 0)
            .flat_map(|it| &it.faults)
            .map(|it| it.packets)
            .sum();
        let names = |&(pair, _): &(Pair, u64)| pair.map(|worker| self.directory.identity(worker).name);
        let diagnosis = Diagnosis {
            kind: DiagnosisKind::LossyLink,
            between: match &place {
                Some((Place::Between(taps), _)) => Some(taps.each_ref().map(ToString::to_string)),
                _ => None,
            },
            loss_rate: (lost > 0).then(|| lost as f64 / packets.max(lost) as f64),
            incidents: faults.count(),
            time_lost_s: faults.time_lost_ns as f64 / 1e9,
            ..Diagnosis::default()
        };
        let loss = Loss {
            pattern,
            losses: faults.losses - faults.gaps,
            gaps: faults.gaps,
            timeouts: faults.timeouts,
            packets,
            pairs: BTreeSet::from_iter(explained.rows.iter().map(Row::hosts)).len(),
            main_pair: names(pairs.first()?),
            is_one_way: pairs[0].1 * 4 >= faults.count() * 3,
            elsewhere: Some(self.elsewhere).filter(|&(_, packets)| packets > 0),
            side: explained.side(),
            place,
            alike: 0,
            is_congested: false,
            drops: None,
            ports: Vec::new(),
        };
        let scope = Scope::of_pairs(pairs.iter().map(|&(pair, _)| pair));
        Some(Lossy { diagnosis, loss, scope, faults })
    }

    fn of_cause(&self, cause: &Cause, suspects: &Suspects) -> Option<Lossy> {
        let group = |fit: &Fit| match fit.suspect {
            Suspect::Group(label, direction) => Some((suspects.labels[label as usize].clone(), direction)),
            _ => None,
        };
        // A switch's address and the label of its hosts are often two names for one thing.
        let mut groups: Vec<_> = cause.fits.iter().filter_map(group).collect();
        groups.dedup_by(|later, earlier| later.0 == earlier.0);
        // A few faults that all touch one host may be that host's, whatever else they share.
        let rows = &cause.explained.rows;
        let has_one_host =
            rows.first()?.route.ends.iter().any(|host| rows.iter().all(|row| row.route.ends.contains(host)));
        if has_one_host
            && !matches!(cause.fits[0].suspect, Suspect::Host(..))
            && cause.explained.faults().count() < MIN_SPREAD_FAULTS
        {
            return None;
        }
        let mut lossy = self.describe(&cause.explained, LossPattern::Host)?;
        match cause.fits[0].suspect {
            Suspect::Host(host, direction) => self.name_hosts(&mut lossy, cause, host, direction),
            Suspect::Group(..) => {
                (lossy.diagnosis.label, lossy.diagnosis.direction) =
                    (Some(groups[0].0.clone()), Some(groups[0].1));
                lossy.loss.pattern = LossPattern::Group { rivals: groups.split_off(1) };
            }
            Suspect::Class(dscp) => {
                (lossy.diagnosis.kind, lossy.loss.pattern) = (DiagnosisKind::LossyClass, LossPattern::Class);
                (lossy.diagnosis.dscp, lossy.scope.dscp) = (Some(dscp), Some(dscp));
            }
            Suspect::NextHop(mac) => {
                lossy.diagnosis.switch_name = self.directory.name_of_mac(mac);
                (lossy.diagnosis.kind, lossy.diagnosis.next_hop) = (DiagnosisKind::LossyPath, Some(mac));
                lossy.diagnosis.udp_source_ports = ports(&cause.explained);
                lossy.loss.pattern = LossPattern::NextHop { rivals: groups };
            }
        }
        Some(lossy)
    }

    fn name_hosts(&self, lossy: &mut Lossy, cause: &Cause, host: Address, direction: LinkDirection) {
        let (pairs, Lossy { diagnosis, loss, scope, .. }) = (cause.explained.pairs(), lossy);
        let [sender, receiver] = pairs[0].0;
        // A tap that sees traffic of other hosts is not on this one, so it is past its uplink and before its downlink.
        let is_tap_apart = |host| self.rows.iter().any(|row| !row.route.ends.contains(&host));
        let is_on_the_wrong_side = is_tap_apart(host)
            && matches!(
                (direction, loss.side),
                (LinkDirection::Uplink, Some(Side::AfterTap))
                    | (LinkDirection::Downlink, Some(Side::BeforeTap))
            );
        let is_between_switches =
            diagnosis.between.is_some() && is_tap_apart(sender) && is_tap_apart(receiver);
        let is_decided = cause.beats_its_peer
            && (loss.pairs >= MANY_PEERS || !is_on_the_wrong_side && !is_between_switches);
        let port =
            |host: Address| self.window.hosts().get(&host).map(|it| it.port).filter(|it| it.readings > 0);
        let has_damaged_frames = |host| port(host).is_some_and(|it| it.link_errors > 0);
        let (suspects, direction) = match &loss.place {
            Some((Place::BeforeFirst(_), _)) if loss.is_one_way => {
                (vec![sender], Some(LinkDirection::Uplink))
            }
            Some((Place::AfterLast(_), _)) if loss.is_one_way => {
                (vec![receiver], Some(LinkDirection::Downlink))
            }
            _ if is_decided => (vec![host], cause.direction),
            _ if has_damaged_frames(receiver) && !has_damaged_frames(sender) => {
                (vec![receiver], Some(LinkDirection::Downlink))
            }
            _ if is_between_switches => (Vec::new(), None),
            _ if sender == receiver => (vec![sender], None),
            _ if loss.side == Some(Side::AfterTap) => (vec![receiver, sender], None),
            _ => (vec![sender, receiver], None),
        };
        loss.pattern = match suspects.len() {
            0 => LossPattern::Segment,
            1 => LossPattern::Host,
            _ => LossPattern::EitherEnd,
        };
        loss.ports =
            suspects.iter().filter_map(|&it| Some((self.directory.identity(it).name, port(it)?))).collect();
        if let [host] = suspects[..] {
            (scope.senders, scope.receivers) = Default::default();
            scope.senders.extend(Some(host).filter(|_| direction != Some(LinkDirection::Downlink)));
            scope.receivers.extend(Some(host).filter(|_| direction != Some(LinkDirection::Uplink)));
        }
        (diagnosis.workers, diagnosis.direction) = (self.directory.names(&suspects), direction);
        diagnosis.addresses = suspects;
    }

    fn of_remainder(&self, rest: Explained, spared: Option<(Spared, bool)>) -> Vec<Lossy> {
        let describe = |explained: &Explained, pattern| {
            let mut lossy = self.describe(explained, pattern)?;
            lossy.loss.elsewhere = None;
            Some(lossy)
        };
        let as_path = |mut lossy: Lossy| {
            lossy.diagnosis.kind = DiagnosisKind::LossyPath;
            lossy
        };
        if let Some((spared, same_hosts)) = spared.filter(|_| rest.faults().count() >= MIN_SPREAD_FAULTS) {
            let lossy = rest.rows.len() as u64;
            let mut found =
                describe(&rest, LossPattern::Ports { lossy, clean: spared.routes, same_hosts }).map(as_path);
            found.iter_mut().for_each(|it| it.diagnosis.udp_source_ports = ports(&rest));
            return Vec::from_iter(found);
        }
        // Two taps place even a single loss.
        let mut by_segment = BTreeMap::<_, Explained>::new();
        for row in rest.rows {
            let place = most_first(row.places()).into_iter().next().map(|(place, _)| place);
            let explained = by_segment.entry(place.filter(|it| matches!(it, Place::Between(_)))).or_default();
            explained.load = rest.load;
            explained.rows.push(row);
        }
        let describe = |(segment, explained): (Option<Place>, Explained)| match segment {
            Some(_) => describe(&explained, LossPattern::Segment).filter(|it| it.diagnosis.between.is_some()),
            None if explained.faults().count() < MIN_SPREAD_FAULTS => None,
            None => describe(&explained, LossPattern::Spread).map(as_path),
        };
        by_segment.into_iter().filter_map(describe).collect()
    }
}

/// Those of the routes with most faults. A route with a tenth of the usual number may have other causes.
fn ports(explained: &Explained) -> Vec<u16> {
    let ports = most_first(explained.rows.iter().map(|row| (row.route.port, row.count())));
    let mean = explained.faults().count() / ports.len().max(1) as u64;
    let ports = ports.into_iter().filter(|&(port, faults)| port != 0 && faults * 10 > mean);
    ports.map(|(port, _)| port).take(MAX_PORTS).collect()
}
