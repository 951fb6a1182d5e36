//! What switches say that they dropped.

use std::collections::BTreeMap;

use super::{Basis, Directory, Finding, Scope};
use crate::evidence::{Dropped, Pair, Sum, Table, Window, most_first};
use crate::model::{Diagnosis, DiagnosisKind, DropReport, DropSite};

const MAX_NAMES: usize = 16;
const MAX_FINDINGS: usize = 32;

/// The site with most drops first, each with the pairs whose packets they were.
pub fn reports(
    drops: &Table<(DropSite, Pair), Dropped>,
    directory: &dyn Directory,
) -> Vec<(DropReport, Table<Pair, Dropped>)> {
    let mut sites = BTreeMap::<&DropSite, Table<Pair, Dropped>>::new();
    drops.iter().for_each(|((site, ends), dropped)| sites.entry(site).or_default().at(*ends).add(dropped));
    let report = |(site, by_pair): (&DropSite, Table<Pair, Dropped>)| {
        let [senders, receivers] = [0, 1].map(|end| {
            let hosts = most_first(
                by_pair
                    .iter()
                    .filter(|(ends, _)| **ends != Pair::default())
                    .map(|(ends, it)| (ends[end], it.packets)),
            );
            directory.names(&Vec::from_iter(hosts.into_iter().take(MAX_NAMES).map(|(host, _)| host)))
        });
        let site = DropSite { switch_name: directory.name_of_switch(site.switch), ..site.clone() };
        (DropReport { site, packets: Dropped::of(by_pair.values()).packets, senders, receivers }, by_pair)
    };
    let mut reports = Vec::from_iter(sites.into_iter().map(report));
    reports.sort_by_key(|(report, _)| std::cmp::Reverse(report.packets));
    reports
}

/// Adds a switch's reports to the finding of the loss that they account for, or else makes them one of their own.
pub fn diagnose(window: &Window, lossy: &mut [Finding], directory: &dyn Directory) -> Vec<Finding> {
    let drops = Table::of(window.periods().iter().map(|period| &period.drops));
    let place = |(report, by_pair): (DropReport, Table<Pair, Dropped>)| {
        let site = report.site.clone();
        let name = |diagnosis: &mut Diagnosis| {
            (diagnosis.switch, diagnosis.port, diagnosis.switch_name) =
                (Some(site.switch), site.port, site.switch_name);
        };
        for Finding { diagnosis, basis, scope, .. } in lossy.iter_mut() {
            let Basis::Loss(loss) = basis else { continue };
            let shared =
                Dropped::of(by_pair.iter().filter(|(ends, _)| scope.is_touched_by(ends)).map(|it| it.1))
                    .packets;
            if loss.drops.is_none() && shared * 2 > report.packets {
                // Switches limit the rate of their reports, and send them late. Too few name no port yet.
                if shared * 4 >= diagnosis.incidents {
                    name(diagnosis);
                    loss.drops = Some(report);
                }
                return None;
            }
        }
        let (mut diagnosis, all) = (Diagnosis::of(DiagnosisKind::LossyLink), Dropped::of(by_pair.values()));
        name(&mut diagnosis);
        let period = [all.first.get().unwrap_or(all.last), all.last];
        Some(Finding::new(diagnosis, Basis::Drops(report), Scope::of_pairs(by_pair.keys().copied()), period))
    };
    reports(&drops, directory).into_iter().filter_map(place).take(MAX_FINDINGS).collect()
}
