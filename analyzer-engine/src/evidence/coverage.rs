//! What a collector was there to see, and what it missed.

use serde::{Deserialize, Serialize};

use super::sum::{Latest, Table, summed};
use crate::model::{MirrorFilter, Name};

summed! {
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    pub struct Coverage {
        /// The interfaces that it is to watch.
        pub taps: Table<Name, TapState>,
        /// RoCE packets, and of those the ones that found no room in the flow table.
        pub packets: u64,
        pub untracked_packets: u64,
        pub signals: u64,
        pub signals_dropped: u64,
        /// PSNs that the tap skipped, and that the network is not known to have lost.
        pub missed_psns: u64,
        /// Frames of transports that rocemon does not sequence, cut inside their headers, and in unknown tunnels.
        pub not_sequenced: u64,
        pub too_short: u64,
        pub unknown_encapsulation: u64,
        /// Sequence NAKs for requests that took another path.
        pub unmatched_naks: u64,
        /// Runs of packets that lay behind a reorder window.
        pub reordered_too_deep: u64,
        /// The mirror kept about one packet in so many.
        pub sampled_one_in: Latest<Option<u32>>,
        /// What thin mirrors have shown.
        pub lacks_middles: bool,
        pub has_only_acks: bool,
        pub has_only_naks: bool,
        /// One has left out Middle packets of UC, whose loss nothing else shows.
        pub lacks_unreliable_middles: bool,
        pub has_requests: bool,
        pub has_reliable_requests: bool,
        pub has_responses: bool,
        pub sflow_datagrams: u64,
        /// Of RoCE packets.
        pub sflow_samples: u64,
    }
}

impl Coverage {
    /// The thinnest of its taps'.
    pub fn filter(&self) -> Option<MirrorFilter> {
        self.hiding_filter().or(self.lacks_middles.then_some(MirrorFilter::NoMiddle))
    }

    /// The thinnest filter that has hidden requests.
    pub fn hiding_filter(&self) -> Option<MirrorFilter> {
        self.has_only_naks.then_some(MirrorFilter::Naks).or(self.has_only_acks.then_some(MirrorFilter::Acks))
    }

    pub fn counts_mut(&mut self) -> [&mut u64; 12] {
        [
            &mut self.packets,
            &mut self.untracked_packets,
            &mut self.signals,
            &mut self.signals_dropped,
            &mut self.missed_psns,
            &mut self.not_sequenced,
            &mut self.too_short,
            &mut self.unknown_encapsulation,
            &mut self.unmatched_naks,
            &mut self.reordered_too_deep,
            &mut self.sflow_datagrams,
            &mut self.sflow_samples,
        ]
    }
}

summed! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    pub struct TapState {
        /// For how long it was down or gone, and whether it still is.
        pub unwatched_ns: u64,
        pub is_unwatched: Latest<bool>,
    }
}
