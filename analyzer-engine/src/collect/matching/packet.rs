//! What makes a packet the same packet at every tap.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use rocemon_common::tap::Rules;
use rocemon_common::wire::{Arrival, Class, FlowKey, Headers, Link, Mirror, Operation, Psn, parse};

#[derive(Clone, Copy, Debug)]
pub struct Packet {
    /// A hash of its flow, PSN, opcode and IP ID, which no switch changes.
    pub fingerprint: u64,
    pub flow: FlowKey,
    pub psn: Psn,
    pub length: u32,
    /// Each router lowers it, so it shows which tap is upstream. 0 if there is none.
    pub ttl: u8,
    /// Without one, a retransmission has the fingerprint of its original.
    pub has_ip_id: bool,
    /// It is a request or a READ response, whose loss would leave a PSN gap.
    pub is_sequenced: bool,
    pub is_reliable: bool,
}

impl Packet {
    /// `None` unless the frame holds a RoCE packet that is to be analysed.
    pub fn of(frame: &[u8], link: Link, rules: &Rules) -> Option<Self> {
        let mut headers = Headers::default();
        let class = parse(frame, link, Arrival::default(), &rules.ports, &mut headers);
        let is_dropped = headers.mirror.kind >= Mirror::SESSION
            && u32::from(headers.mirror.session) + 1 == rules.drop_session;
        if class != Class::Roce || is_dropped || rules.filtering != 0 && !rules.filter.admits(class, &headers)
        {
            return None;
        }
        let Headers { key: flow, psn, info, opcode, ip_id, length, .. } = headers;
        let ttl = match frame.get(usize::from(headers.network_at)..) {
            _ if link == Link::InfiniBand => 0,
            Some(&[version, _, _, _, _, _, _, hop_limit, ttl, ..]) => {
                if version >> 4 == 4 {
                    ttl
                } else {
                    hop_limit
                }
            }
            _ => 0,
        };
        Some(Self {
            fingerprint: FixedState::default().hash_one((flow, psn.get(), opcode.get(), ip_id)),
            flow,
            psn,
            length,
            ttl,
            has_ip_id: ip_id != 0,
            is_sequenced: info.is_sequenced_request()
                || info.is_response() && !info.is(Operation::Acknowledge),
            is_reliable: !info.is_unreliable(),
        })
    }
}
