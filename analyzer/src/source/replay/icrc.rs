//! The invariant CRC, which covers a packet from its network header on, but for the fields that switches change.

use anyhow::Result;
use rocemon_common::tap::{Counters, Rules, classify};
use rocemon_common::wire::{Arrival, Class, Headers, Link};
use zerocopy::FromZeros;

use crate::model::Icrc;
use crate::source::{AnalysisOptions, datapath};

/// Parses each frame for itself, since the kernel engine does not say where it found the packet.
pub struct Checker {
    pub results: Icrc,
    rules: Rules,
    headers: Headers,
    unread_counters: Box<Counters>,
    blank: crc32fast::Hasher,
}

impl Checker {
    pub fn new(options: &AnalysisOptions) -> Result<Self> {
        Ok(Self {
            results: Icrc::default(),
            rules: datapath::rules(options)?,
            headers: Headers::default(),
            unread_counters: Box::new(Counters::new_zeroed()),
            blank: crc32fast::Hasher::new(),
        })
    }

    pub fn check(&mut self, frame: &[u8], link: Link) {
        if classify(
            frame,
            link,
            Arrival::default(),
            &self.rules,
            &mut self.headers,
            &mut self.unread_counters,
            || 0,
        ) != Class::Roce
        {
            return;
        }
        let (start, transport) =
            (usize::from(self.headers.network_at), usize::from(self.headers.transport_at));
        // How native InfiniBand masks its route header has not been confirmed.
        let packet =
            frame.get(start..start + self.headers.length as usize).filter(|_| link != Link::InfiniBand);
        match packet.and_then(|packet| self.holds(packet, transport - start)) {
            Some(true) => self.results.good += 1,
            Some(false) => self.results.bad += 1,
            None => self.results.unverifiable += 1,
        }
    }

    fn holds(&self, packet: &[u8], transport_at: usize) -> Option<bool> {
        let (covered, icrc) = packet.split_last_chunk::<4>()?;
        let (headers, rest) = covered.split_at_checked(transport_at + 12)?;
        // Eight bytes of ones stand for InfiniBand's local route header.
        let mut buffer = [0xff; 128];
        let masked = buffer.get_mut(8..8 + headers.len())?;
        masked.copy_from_slice(headers);
        let is_ipv4 = masked[0] >> 4 == 4;
        let changing: &[usize] = if is_ipv4 { &[1, 8, 10, 11] } else { &[1, 2, 3, 7] };
        changing.iter().for_each(|&at| masked[at] = 0xff);
        masked[0] |= if is_ipv4 { 0 } else { 0x0f };
        let has_udp = is_ipv4 || transport_at > 40;
        if has_udp {
            masked[transport_at - 2..transport_at].fill(0xff);
        }
        masked[transport_at + 4] = 0xff;

        let mut crc = self.blank.clone();
        crc.update(&buffer[..8 + headers.len()]);
        crc.update(rest);
        Some(crc.finalize() == u32::from_le_bytes(*icrc))
    }
}
