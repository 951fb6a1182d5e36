//! What switches say of themselves by sFlow: sampled packets and PFC counters. Their drops go to `drops`.

mod datagram;
pub mod reasons;
mod windowed;

use std::time::Duration;

use datagram::PfcCounters;
pub use datagram::{Datagram, Header, Sample};
use foldhash::HashMap;

use self::windowed::{Window, Windowed};
use crate::bounded::CappedMap;
use crate::collect::statistics::WorkerId;
use crate::evidence::{Paused, Pauser, Sum, Table};
use crate::model::{self, Address, Estimate, Estimates, Rates, SwitchPauses, Timestamp};

const MAX_ESTIMATES: usize = 65_536;
const MAX_PORTS: usize = 65_536;
const MAX_NAME_LEN: usize = 64;

#[derive(Clone, Copy, Default)]
struct Sampled {
    samples: u64,
    /// A sampling rate from the wire can be anything, and floats do not overflow.
    packets: f64,
    bytes: f64,
}
impl std::ops::Add for Sampled {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            samples: self.samples + more.samples,
            packets: self.packets + more.packets,
            bytes: self.bytes + more.bytes,
        }
    }
}

struct Port {
    last: PfcCounters,
    uptime_ms: u32,
    read_at: Timestamp,
    risen: SwitchPauses,
}

#[derive(Default)]
pub struct Sflow {
    pub counts: model::Sflow,
    /// The times of the first datagram and the last.
    span: Option<[Timestamp; 2]>,
    /// Sent and received, as each agent sees it.
    sampled: CappedMap<(WorkerId, Address), [Windowed<Sampled>; 2], MAX_ESTIMATES>,
    ports: CappedMap<(Address, u32), Port, MAX_PORTS>,
    new_pauses: Table<Pauser, Paused>,
}

impl Sflow {
    pub fn count_datagram(&mut self, now: Timestamp) {
        self.counts.datagrams += 1;
        self.span = Some([self.span.map_or(now, |[first, _]| first), now]);
    }

    pub fn add_sample(
        &mut self,
        agent: Address,
        workers: [WorkerId; 2],
        one_in: u32,
        bytes: u32,
        now: Timestamp,
    ) {
        self.counts.roce_samples += 1;
        let packets = f64::from(one_in.max(1));
        for (end, worker) in workers.into_iter().enumerate() {
            if let Some(ends) = self.sampled.entry((worker, agent)) {
                ends[end].add(Sampled { samples: 1, packets, bytes: packets * f64::from(bytes) }, now);
            } else {
                self.counts.samples_omitted += 1;
            }
        }
    }

    /// A port's first report only says where its counters stood.
    pub fn add_pfc(
        &mut self,
        (switch, uptime_ms): (Address, u32),
        port: u32,
        name: Option<&[u8]>,
        now: PfcCounters,
        time: Timestamp,
    ) {
        let risen = SwitchPauses { switch, port, ..SwitchPauses::default() };
        let Some(known) =
            self.ports.entry_with((switch, port), || Port { last: now, uptime_ms, read_at: time, risen })
        else {
            self.counts.samples_omitted += 1;
            return;
        };
        let has_restarted = std::mem::replace(&mut known.uptime_ms, uptime_ms) > uptime_ms;
        let before = std::mem::replace(&mut known.last, now);
        // A counter that seems to have risen by more than half its range has been cleared.
        let rise =
            |at: usize| Some(now[at].wrapping_sub(before[at])).filter(|&it| it < 1 << 31 && !has_restarted);
        // SONiC's record has no duration, and its two counts are the other way round.
        let order = if now[2] == u32::MAX { [1, 0, 2, 3] } else { [0, 1, 2, 3] };
        let [sent, received, paused_us, storms] = order.map(|at| u64::from(rise(at).unwrap_or(0)));
        let first = std::mem::replace(&mut known.read_at, time).into();
        if sent + received + paused_us > 0 {
            let paused = Paused {
                paused_ns: paused_us * 1000,
                frames: received,
                frames_back: sent,
                first,
                last: time,
            };
            self.new_pauses.at(Pauser::Behind { switch, port }).add(&paused);
        }
        let risen = &mut known.risen;
        (risen.sent, risen.received, risen.storms) =
            (risen.sent + sent, risen.received + received, risen.storms + storms);
        risen.paused_s += Duration::from_micros(paused_us).as_secs_f64();
        if let Some(name) = name {
            risen.port_name =
                Some(String::from_utf8_lossy(&name[..name.len().min(MAX_NAME_LEN)]).into_owned());
        }
    }

    pub fn take_pauses(&mut self) -> Table<Pauser, Paused> {
        std::mem::take(&mut self.new_pauses)
    }

    /// The ports that have paused or been paused, the longest first.
    pub fn paused_ports(&self) -> Vec<SwitchPauses> {
        let all = self.ports.values().map(|port| &port.risen);
        let mut ports: Vec<_> =
            all.filter(|it| it.sent + it.received + it.storms > 0 || it.paused_s > 0.0).collect();
        ports.sort_by(|a, b| b.paused_s.total_cmp(&a.paused_s));
        ports.into_iter().cloned().collect()
    }

    /// Each switch on a packet's path samples it, so agents are not added up. A worker's own leaf sees the most.
    pub fn estimates(&self, now: Timestamp, is_whole_run: bool) -> HashMap<WorkerId, Estimates> {
        let window = Window::at(now, is_whole_run);
        let [first, last] = self.span.unwrap_or_default();
        let end = if window.start() == Timestamp(0) { last } else { now };
        let seconds = end.since(first.max(window.start())).as_secs_f64();
        let rate = |count: f64| if seconds > 0.0 { (count / seconds) as f32 } else { 0.0 };
        let mut estimates = HashMap::<_, Estimates>::default();
        for (&(worker, _), [sent, received]) in self.sampled.iter() {
            let best = estimates.entry(worker).or_default();
            for (best, sampled) in [(&mut best.sent, sent), (&mut best.received, received)] {
                let (all, recent) = (sampled.whole_run(), sampled.get(window));
                let rates = Rates {
                    packets_per_s: rate(recent.packets),
                    bytes_per_s: rate(recent.bytes),
                    ..Rates::default()
                };
                let estimate = Estimate {
                    samples: all.samples,
                    packets: all.packets as u64,
                    bytes: all.bytes as u64,
                    rates,
                };
                if (estimate.bytes, estimate.samples) > (best.bytes, best.samples) {
                    *best = estimate;
                }
            }
        }
        estimates
    }
}
