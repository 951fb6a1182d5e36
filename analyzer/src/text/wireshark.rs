use std::net::IpAddr;

use crate::model::{Address, Incident, Kind, Psn};

/// PSNs shown on each side of the ones concerned.
const MARGIN: u32 = 32;

/// A display filter for both directions of an incident's connection, around its PSNs.
pub fn wireshark_filter(incident: &Incident) -> String {
    if incident.kind == Kind::PauseStorm {
        return "eth.type == 0x8808".to_owned();
    }
    let mut terms = vec![hosts(incident.src, incident.dst)];
    if matches!(incident.kind, Kind::Rejected | Kind::ConnectTimeout) {
        terms.push("infiniband.mad".to_owned());
    } else if incident.kind != Kind::Hang {
        // With one QPN unknown, naming the other would hide the responses.
        if let (Some(qpn), Some(peer)) = (incident.qpn, incident.peer_qpn) {
            terms.push(format!("infiniband.bth.destqp in {{{qpn:#x}, {peer:#x}}}"));
        }
        let last = incident.psn.plus(incident.missing.min(Psn::MASK / 2) + MARGIN);
        terms.push(format!("infiniband.bth.psn in {{{}}}", range(incident.psn.minus(MARGIN), last)));
    }
    terms.join(" && ")
}

/// RoCEv1 has a GRH in place of an IP header, and an incident does not say which it was.
fn hosts(src: Address, dst: Address) -> String {
    let field = match (src.lid(), dst.lid(), src.ip()) {
        (Some(a), Some(b), _) => return format!("infiniband.lrh.slid in {{{a}, {b}}}"),
        (.., Some(IpAddr::V4(_))) => "ip.addr",
        _ => "ipv6.addr",
    };
    format!("(({field} == {src} && {field} == {dst}) || infiniband.grh)")
}

fn range(first: Psn, last: Psn) -> String {
    if first.get() <= last.get() {
        format!("{first}..{last}")
    } else {
        format!("{first}..{}, 0..{last}", Psn::MASK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Qpn;

    #[test]
    fn the_range_splits_at_the_wrap() {
        let incident = Incident {
            src: "10.0.0.2".parse().unwrap(),
            dst: "10.0.0.1".parse().unwrap(),
            qpn: Some(Qpn::new(62)),
            peer_qpn: Some(Qpn::new(75)),
            psn: Psn::new(2),
            missing: 1,
            ..Incident::default()
        };
        assert_eq!(
            wireshark_filter(&incident),
            "((ip.addr == 10.0.0.2 && ip.addr == 10.0.0.1) || infiniband.grh) \
             && infiniband.bth.destqp in {0x3e, 0x4b} && infiniband.bth.psn in {16777186..16777215, 0..35}"
        );
    }
}
