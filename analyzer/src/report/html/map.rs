//! The sender-by-receiver map. A bad sender shows as a row, and a bad receiver as a column.

use std::cmp::Reverse;

use foldhash::HashMap;
use maud::{Markup, html};

use crate::model::Pair;
use crate::text::{bytes, compact, counted, listed, natural_order, plural, shorten};

/// How many senders are shown, and how many receivers. More would not fit a printed page.
const MAX_WORKERS: usize = 24;
const NAME_WIDTH: usize = 24;

pub fn render(pairs: &[Pair]) -> Markup {
    let mut ranked = Vec::from_iter(pairs);
    ranked.sort_by_key(|pair| Reverse((pair.violations, pair.bytes)));
    let (senders, receivers) = choose(&ranked);
    ranked.retain(|pair| senders.contains(&&*pair.sender) && receivers.contains(&&*pair.receiver));
    if ranked.len() < 3 && ranked.len() == pairs.len() {
        return html! {};
    }
    let most = [0, 1].map(|measure| ranked.iter().map(|pair| measures(pair)[measure]).fold(1e-12, f64::max));
    let by_ends: HashMap<_, _> =
        ranked.iter().map(|&pair| ((&*pair.sender, &*pair.receiver), pair)).collect();
    html! {
        p.faint {
            "Rows send to columns. Blue is stronger with more bytes. Red has the number of sequence violations, and is \
             stronger with more of them per packet."
            @if ranked.len() < pairs.len() {
                " These are the workers of the most troubled and the busiest pairs; "
                (plural((pairs.len() - ranked.len()) as u64, "more pair")) " in --format json."
            }
        }
        div.scroll { table.map {
            thead { tr { td {} @for name in &receivers { th scope="col" { span { (shorten(name, NAME_WIDTH)) } } } } }
            @for &sender in &senders {
                tr {
                    th scope="row" { (shorten(sender, NAME_WIDTH)) }
                    @for &receiver in &receivers {
                        @if let Some(pair) = by_ends.get(&(sender, receiver)) { (cell(pair, most)) } @else { td {} }
                    }
                }
            }
        } }
    }
}

/// The senders and the receivers of the first pairs, each in order of name.
fn choose<'a>(ranked: &[&'a Pair]) -> (Vec<&'a str>, Vec<&'a str>) {
    let mut sides: [Vec<&str>; 2] = Default::default();
    for pair in ranked {
        let names = [&*pair.sender, &*pair.receiver];
        if sides.iter().zip(names).all(|(side, name)| side.len() < MAX_WORKERS || side.contains(&name)) {
            for (side, name) in sides.iter_mut().zip(names).filter(|(side, name)| !side.contains(name)) {
                side.push(name);
            }
        }
    }
    sides.iter_mut().for_each(|side| side.sort_by(|a, b| natural_order(a, b)));
    sides.into()
}

/// Its bytes, and its violations per packet.
fn measures(pair: &Pair) -> [f64; 2] {
    [pair.bytes as f64, pair.violations as f64 / pair.packets.max(1) as f64]
}

fn cell(pair: &Pair, most: [f64; 2]) -> Markup {
    let measure = usize::from(pair.violations > 0);
    let strength = 18.0 + 40.0 * measures(pair)[measure] / most[measure];
    let facts = [
        bytes(pair.bytes),
        plural(pair.packets, "packet"),
        counted(pair.violations, "violation", ""),
        counted(pair.ce_packets, "CE mark", ""),
    ];
    html! {
        td class=(["sent", "harmed"][measure]) style=(format!("--strength:{strength:.0}%")) title=(listed(facts)) {
            @if pair.violations > 0 { (compact(pair.violations as f64)) }
        }
    }
}
