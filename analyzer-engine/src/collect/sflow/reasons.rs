//! The reason codes of sFlow's drop notifications.

/// From 0 on, as ICMP's "destination unreachable" numbers them.
const UNREACHABLE: &str = "net-unreachable host-unreachable protocol-unreachable port-unreachable frag-needed \
    src-route-failed dst-net-unknown dst-host-unknown src-host-isolated dst-net-prohibited dst-host-prohibited \
    dst-net-tos-unreachable dst-host-tos-unreachable comm-admin-prohibited host-precedence-violation precedence-cutoff";

/// From 256 on.
const FORWARDING: &str = "unknown ttl-exceeded acl no-buffer red traffic-shaping pkt-too-big src-mac-is-multicast \
    vlan-tag-mismatch ingress-vlan-filter ingress-spanning-tree-filter port-list-is-empty port-loopback-filter \
    blackhole-route non-ip uc-dip-over-mc-dmac dip-is-loopback-address sip-is-mc sip-is-loopback-address \
    ip-header-corrupted ipv4-sip-is-limited-bc ipv6-mc-dip-reserved-scope ipv6-mc-dip-interface-local-scope \
    unresolved-neigh mc-reverse-path-forwarding non-routable-packet decap-error overlay-smac-is-mc unknown-l2 \
    unknown-l3 unknown-l3-exception unknown-buffer unknown-tunnel unknown-l4 sip-is-unspecified mlag-port-isolation \
    blackhole-arp-neigh src-mac-is-dmac dmac-is-reserved sip-is-class-e mc-dmac-mismatch sip-is-dip \
    dip-is-local-network dip-is-link-local overlay-smac-is-dmac egress-vlan-filter uc-reverse-path-forwarding \
    split-horizon locked-port dmac-filter blackhole-nexthop";

/// From 365 on. Those before it are of parsers and TCP.
const LINUX: &str = "tc-ingress tc-egress xdp cpu-backlog";

pub const UNKNOWN: u32 = 256;

pub fn name(code: u32) -> String {
    let names = [(0, UNREACHABLE), (UNKNOWN, FORWARDING), (365, LINUX)];
    let name =
        names.iter().find_map(|(first, names)| names.split(' ').nth(code.checked_sub(*first)? as usize));
    name.map_or_else(|| format!("code-{code}"), str::to_owned)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_list_starts_and_ends_at_its_code() {
        let names =
            ["precedence-cutoff", "code-16", "no-buffer", "blackhole-nexthop", "code-307", "cpu-backlog"];
        assert_eq!([15, 16, 259, 306, 307, 368].map(super::name), names);
    }
}
