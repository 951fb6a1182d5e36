//! Which interfaces carry the host's default route.

use super::net;
use super::tree::Tree;

const MAX_TABLE_LEN: u64 = 16 << 20;

/// Those of the default routes with the lowest metric, and all that they are built on. Rails may have default routes
/// too, with higher metrics.
pub fn default_interfaces(tree: &Tree) -> Vec<String> {
    let table = |name: &str| tree.at("proc/net").at(name).document(MAX_TABLE_LEN).unwrap_or_default();
    let (version_4, version_6) = (table("route"), table("ipv6_route"));
    let mut routes = Vec::from_iter(version_4.lines().filter_map(|line| match fields(line)[..] {
        [name, "00000000", _, _, _, _, metric, "00000000", ..] => Some((metric.parse::<u32>().ok()?, name)),
        _ => None,
    }));
    if routes.is_empty() {
        routes.extend(version_6.lines().filter_map(|line| match fields(line)[..] {
            [_, "00", _, _, _, metric, _, _, _, name] if name != "lo" => {
                Some((u32::from_str_radix(metric, 16).ok()?, name))
            }
            _ => None,
        }));
    }
    let lowest = routes.iter().map(|&(metric, _)| metric).min();
    let chosen = routes.into_iter().filter(|&(metric, _)| Some(metric) == lowest);
    chosen.flat_map(|(_, name)| net::stack(tree, name)).collect()
}

fn fields(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}
