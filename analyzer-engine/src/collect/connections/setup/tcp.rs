//! Programs that swap QPNs over TCP: `ibv_*_pingpong`, perftest and the pyverbs examples.
//!
//! Each side names its queue pairs in the same order, so the n-th of one is connected to the n-th of the other.

use crate::model::Qpn;

/// The length of one message of each program.
const PINGPONG_LEN: u32 = 52;
const PERFTEST_LEN: u32 = 108;
/// From version 26.01 on, perftest first sends its options as a binary struct, with no QPN.
const PERFTEST_OPTIONS_LEN: u32 = 320;
/// Longer than any one message.
const MAX_MESSAGE_LEN: usize = 128;
const MAX_QUEUE_PAIRS: usize = 4096;

/// One direction of a TCP connection. It keeps the QPNs, and of the bytes only a message that spans two segments.
#[derive(Debug, Default)]
struct Offers {
    /// In order of first mention.
    qpns: Vec<Qpn>,
    next_sequence: Option<u32>,
    unfinished: Vec<u8>,
    /// Bytes were missed, so later QPNs could be off by some places.
    has_missed_bytes: bool,
}

#[derive(Debug, Default)]
pub struct Exchange {
    /// The client's, then the server's.
    sides: [Offers; 2],
    matched: usize,
    is_perftests: bool,
}

pub struct Segment<'a> {
    pub is_from_client: bool,
    pub sequence: u32,
    pub len: u32,
    /// As much of it as was captured.
    pub bytes: &'a [u8],
}

impl Exchange {
    /// Returns the client's and the server's QPN of each connection that this segment completes.
    pub fn take(&mut self, segment: &Segment<'_>) -> Vec<[Qpn; 2]> {
        self.sides[usize::from(!segment.is_from_client)].take(segment);
        self.is_perftests |= segment.len == PERFTEST_LEN;
        let [client, server] = &self.sides;
        let completed = client.qpns.iter().zip(&server.qpns).skip(self.matched);
        let completed: Vec<_> = completed.map(|(&client, &server)| [client, server]).collect();
        self.matched += completed.len();
        completed
    }

    /// The other programs close their socket before they send anything by RDMA.
    pub fn lasts_as_long_as_its_qps(&self) -> bool {
        self.is_perftests
    }
}

impl Offers {
    fn take(&mut self, segment: &Segment<'_>) {
        let ahead = self.next_sequence.map_or(0, |next| segment.sequence.wrapping_sub(next) as i32);
        self.has_missed_bytes |= ahead > 0;
        if ahead < 0 || self.has_missed_bytes {
            return;
        }
        self.next_sequence = Some(segment.sequence.wrapping_add(segment.len));
        if segment.len == PERFTEST_OPTIONS_LEN
            && self.qpns.is_empty()
            && !is_hex_fields(&segment.bytes[..segment.bytes.len().min(8)])
        {
            return;
        }

        let mut text = std::mem::take(&mut self.unfinished);
        text.extend(segment.bytes);
        let is_truncated = segment.bytes.len() < segment.len as usize;
        for message in text.split_inclusive(|&byte| byte == 0) {
            let is_open_ended = !message.ends_with(&[0]);
            if is_open_ended && !is_truncated && message.len() < MAX_MESSAGE_LEN && is_hex_fields(message) {
                self.unfinished = message.to_vec();
            } else if let Some(qpn) = parse(message) {
                self.offer(qpn);
            } else if is_open_ended && is_truncated && segment.len >= PINGPONG_LEN {
                // The part that is missing may have held a QPN.
                self.has_missed_bytes = true;
            }
        }
        // The rest of one message does not matter, but if there were several, QPNs are missing.
        let is_one_message = matches!(segment.len, 0..=PINGPONG_LEN | PERFTEST_LEN) || text.contains(&b',');
        self.has_missed_bytes |= is_truncated && !is_one_message;
    }

    fn offer(&mut self, qpn: Qpn) {
        if qpn.get() != 0 && self.qpns.len() < MAX_QUEUE_PAIRS && !self.qpns.contains(&qpn) {
            self.qpns.push(qpn);
        }
    }
}

fn is_hex_fields(text: &[u8]) -> bool {
    text.iter().all(|&byte| byte.is_ascii_hexdigit() || byte == b':')
}

/// The QPN of one message, or of its start.
fn parse(message: &[u8]) -> Option<Qpn> {
    let text = str::from_utf8(message).ok()?;
    // pyverbs writes decimal numbers with commas.
    let fields: Vec<&str> = text.trim_end_matches('\0').split(',').map(str::trim).take(4).collect();
    if let [gid, _lid, qpn, psn] = fields[..] {
        return qpn.parse().ok().filter(|_| gid.contains(':') && psn.parse::<u32>().is_ok());
    }
    // The others write hex of fixed widths: LID, perftest's count of reads, QPN, PSN.
    let fields: Vec<&str> = text.splitn(5, ':').collect();
    let qpn = match fields.iter().map(|field| field.len()).collect::<Vec<_>>()[..] {
        [4, 6, 6, ..] => fields[1],
        [4, 4, 6, 6, ..] => fields[2],
        _ => return None,
    };
    u32::from_str_radix(qpn, 16).ok().map(Qpn::new)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GID: &str = "00000000000000000000ffff0a000002";

    fn send(exchange: &mut Exchange, is_from_client: bool, sequence: u32, text: &str) -> Vec<[u32; 2]> {
        let segment = Segment { is_from_client, sequence, len: text.len() as u32, bytes: text.as_bytes() };
        exchange.take(&segment).into_iter().map(|pair| pair.map(Qpn::get)).collect()
    }

    #[test]
    fn each_program_names_its_qpn() {
        assert_eq!(parse(format!("0000:00004b:d3ee43:{GID}\0").as_bytes()), Some(Qpn::new(0x4b)));
        assert_eq!(parse(b"0000:0001:00003e:1cd4b4:00002388:0000"), Some(Qpn::new(0x3e)));
        assert_eq!(parse(b"fe80:0000:0000:0000:0000:0000:0000:0001, 0, 17, 123456"), Some(Qpn::new(17)));
        assert_eq!(parse(b"done\0"), None);
    }

    #[test]
    fn messages_match_in_order_across_segments_and_repeats() {
        let mut exchange = Exchange::default();
        let offers = format!("0000:000011:000001:{GID}\x000000:000012:000002:{GID}\0");
        send(&mut exchange, true, 0, &offers[..60]);
        send(&mut exchange, true, 0, &offers[..60]);
        send(&mut exchange, true, 60, &offers[60..]);
        let answers = offers.replace(":00001", ":00002");
        assert_eq!(send(&mut exchange, false, 0, &answers), [[0x11, 0x21], [0x12, 0x22]]);
        assert!(send(&mut exchange, false, 104, &answers).is_empty());
    }

    #[test]
    fn perftests_options_may_be_truncated() {
        let mut exchange = Exchange::default();
        for is_from_client in [true, false] {
            exchange.take(&Segment { is_from_client, sequence: 0, len: 320, bytes: &[1; 62] });
        }
        send(&mut exchange, true, 320, "0000:0001:00003e:1cd4b4:00002388:0000\0");
        assert_eq!(
            send(&mut exchange, false, 320, "0000:0001:00004b:1cd4b4:00002388:0000\0"),
            [[0x3e, 0x4b]]
        );
    }

    #[test]
    fn nothing_is_matched_after_a_missed_segment() {
        let mut exchange = Exchange::default();
        let offer = |qpn: u32| format!("0000:{qpn:06x}:000001:{GID}\0");
        send(&mut exchange, true, 0, &offer(1));
        send(&mut exchange, true, 104, &offer(3));
        assert_eq!(send(&mut exchange, false, 0, &[11, 12, 13].map(offer).concat()), [[1, 11]]);
    }
}
