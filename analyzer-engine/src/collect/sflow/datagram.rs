//! sFlow version 5 on the wire: XDR, in which each sample and each record has a tag and a length.

use rocemon_common::wire::Link;

use crate::model::Address;

const VERSION: u32 = 5;

mod sample {
    pub const FLOW: u32 = 1;
    pub const COUNTERS: u32 = 2;
    pub const EXPANDED_FLOW: u32 = 3;
    pub const EXPANDED_COUNTERS: u32 = 4;
    pub const DISCARD: u32 = 5;
}

mod record {
    pub const HEADER: u32 = 1;
    pub const PFC: u32 = 11;
    pub const PORT_NAME: u32 = 1005;
}

/// The first bytes of a sampled or dropped frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header<'a> {
    pub link: Link,
    pub bytes: &'a [u8],
}

/// Pause frames sent and received, microseconds paused, and storms. Each wraps, and is all ones if not supported.
pub type PfcCounters = [u32; 4];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sample<'a> {
    Flow {
        one_in: u32,
        header: Option<Header<'a>>,
    },
    Counters {
        port: u32,
        name: Option<&'a [u8]>,
        pfc: Option<PfcCounters>,
    },
    /// A port is 0 where it is not known.
    Discard {
        input: u32,
        output: u32,
        reason: u32,
        header: Option<Header<'a>>,
    },
    Other,
}

pub struct Datagram<'a> {
    pub agent: Address,
    pub uptime_ms: u32,
    samples_left: u32,
    rest: Xdr<'a>,
}

/// A sample runs past the end of the datagram, or a record past the end of its sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Malformed;

impl<'a> Datagram<'a> {
    /// Reads only the datagram's own header.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut xdr = Xdr(bytes);
        xdr.word().filter(|&version| version == VERSION)?;
        let agent = match xdr.word()? {
            0 => Address::default(),
            1 => Address::from_raw_ipv4(xdr.word()?.to_be()),
            2 => Address::from_octets(xdr.bytes(16)?.try_into().ok()?),
            _ => return None,
        };
        let [_sub_agent, _sequence, uptime_ms, samples_left] = xdr.words()?;
        Some(Self { agent, uptime_ms, samples_left, rest: xdr })
    }

    /// Whether these bytes, which came to a port that is not sFlow's own, can hardly be anything else.
    pub fn is_recognised(bytes: &[u8]) -> bool {
        Datagram::parse(bytes).is_some_and(|mut datagram| {
            datagram.samples_left > 0 && datagram.all(|sample| sample.is_ok()) && datagram.rest.0.is_empty()
        })
    }
}

impl<'a> Iterator for Datagram<'a> {
    type Item = Result<Sample<'a>, Malformed>;

    fn next(&mut self) -> Option<Self::Item> {
        self.samples_left = self.samples_left.checked_sub(1)?;
        let Some((tag, body)) = self.rest.tagged() else {
            self.samples_left = 0;
            return Some(Err(Malformed));
        };
        Some(parse_sample(tag, body).ok_or(Malformed))
    }
}

fn parse_sample(tag: u32, mut body: Xdr<'_>) -> Option<Sample<'_>> {
    Some(match tag {
        sample::FLOW => {
            let [_sequence, _source, one_in, _pool, _drops, _input, _output] = body.words()?;
            Sample::Flow { one_in, header: header(body)? }
        }
        sample::EXPANDED_FLOW => {
            let [_sequence, _source_type, _source, one_in, ..] = body.words::<10>()?;
            Sample::Flow { one_in, header: header(body)? }
        }
        sample::COUNTERS => {
            let [_sequence, source] = body.words()?;
            counters(source & 0xff_ffff, body)?
        }
        sample::EXPANDED_COUNTERS => {
            let [_sequence, _source_type, source] = body.words()?;
            counters(source, body)?
        }
        sample::DISCARD => {
            let [_sequence, _source_type, _source, _lost, input, output, reason] = body.words()?;
            Sample::Discard { input, output, reason, header: header(body)? }
        }
        _ => Sample::Other,
    })
}

/// `None` if the records are malformed, and `Some(None)` if none holds a header that can be read.
fn header(mut records: Xdr<'_>) -> Option<Option<Header<'_>>> {
    let mut header = None;
    for _ in 0..records.word()? {
        if let (record::HEADER, mut body) = records.tagged()? {
            let ([protocol, _frame_len, _stripped], bytes) = (body.words()?, body.opaque()?);
            match protocol {
                1 => header = Some(Header { link: Link::Ethernet, bytes }),
                11 | 12 => header = Some(Header { link: Link::Ip, bytes }),
                _ => {}
            }
        }
    }
    Some(header)
}

fn counters(port: u32, mut records: Xdr<'_>) -> Option<Sample<'_>> {
    let (mut name, mut pfc) = (None, None);
    for _ in 0..records.word()? {
        match records.tagged()? {
            (record::PFC, mut body) => pfc = Some(body.words()?),
            (record::PORT_NAME, mut body) => name = Some(body.opaque()?),
            _ => {}
        }
    }
    Some(Sample::Counters { port, name, pfc })
}

/// What is still to be read.
struct Xdr<'a>(&'a [u8]);

impl<'a> Xdr<'a> {
    fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn word(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(self.bytes(4)?.try_into().ok()?))
    }

    fn words<const N: usize>(&mut self) -> Option<[u32; N]> {
        let mut words = [0; N];
        for word in &mut words {
            *word = self.word()?;
        }
        Some(words)
    }

    /// Some agents leave the padding out at the end of a record.
    fn opaque(&mut self) -> Option<&'a [u8]> {
        let len = self.word()? as usize;
        let bytes = self.bytes(len)?;
        self.bytes((len.wrapping_neg() % 4).min(self.0.len()));
        Some(bytes)
    }

    fn tagged(&mut self) -> Option<(u32, Self)> {
        Some((self.word()?, Self(self.opaque()?)))
    }
}
