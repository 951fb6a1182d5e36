//! Notices a mirror whose ACL leaves out whole kinds of packet, and notices when that changes.
//!
//! A filter is recognised by what a lossy or a sampled mirror cannot keep up: Last packets that skip PSNs with no Middle
//! packet among them, or responses with no request among them. One packet of the missing kind ends it.

use std::time::Duration;

use rocemon_common::flow::{Event, Marks, Role, SKIPS_FOR_A_GAP, SKIPS_TO_LEARN, Signal};

use super::TapId;
use crate::model::{MirrorFilter, Timestamp};

/// A flow that has learnt the filter signals no more skips, so its tap keeps some in hand against other gaps.
const MAX_SKIPS: u32 = 4 * SKIPS_TO_LEARN;
/// So many do for a tap that has had neither a Middle packet nor any other gap, as no lossy mirror has for long.
const SKIPS_AT_FIRST: u32 = 3;
/// On a nearly idle fabric they may take this long to come.
const FIRST_SKIPS_WITHIN: Duration = Duration::from_secs(120);
/// A whole mirror shows a request for each response. Even a sampled one has an even chance of that at each frame, so
/// it never shows so many responses in a row.
const RESPONSES_TO_CHANGE: u64 = 32;
/// Fewer will do for a tap that has shown nothing else, since it gets no second try.
const RESPONSES_AT_FIRST: u64 = 10;
/// A tap that is fed by ports with and without the filter is treated with care for so long after each sign of that.
const MIXED_FOR: Duration = Duration::from_secs(30);

/// What the flows of one tap have shown between two scans.
#[derive(Clone, Copy, Default)]
pub struct Shown {
    /// Requests or READ responses, or responses to requests that another tap shows.
    pub has_requests: bool,
    /// Of the flows that have had packets, some have Middle packets; some have learnt that they lack them.
    pub has_middles: bool,
    pub lacks_middles: bool,
    /// The frames of flows that have had an ACK; and those of the others, NAKs and CNPs.
    pub acks: u64,
    pub naks: u64,
}

#[derive(Default)]
struct Recognition {
    filter: Option<MirrorFilter>,
    /// Skips with no Middle packet before them, less [`SKIPS_FOR_A_GAP`] for each other gap.
    skips: u32,
    /// There has been no Middle packet since the last gap that they may fill.
    awaits_middle: bool,
    last_without_middles: Option<Timestamp>,
    /// Responses since the last request, and of those the NAKs and CNPs since the last ACK.
    responses: u64,
    naks: u64,
    has_shown_requests: bool,
    has_shown_acks: bool,
    has_shown_middles_or_gaps: bool,
}

impl Recognition {
    fn take_signal(&mut self, signal: &Signal) {
        let info = signal.opcode.info();
        let lacks_middles = self.filter == Some(MirrorFilter::NoMiddle);
        self.has_shown_requests |= info.is_sequenced_request();
        self.has_shown_middles_or_gaps |=
            info.is_middle() || signal.event == Event::Gap && !signal.may_be_of_middles();
        if info.is_middle() {
            (self.skips, self.awaits_middle) = (0, false);
        } else if signal.may_be_of_middles() {
            self.skips = MAX_SKIPS.min(self.skips + u32::from(signal.marks.has(Marks::NO_MIDDLES)));
            self.awaits_middle = true;
        } else if signal.event == Event::Gap && !signal.marks.has(Marks::NO_MIDDLES) {
            self.skips = self.skips.saturating_sub(SKIPS_FOR_A_GAP);
        }
        if self.skips >= SKIPS_TO_LEARN {
            self.filter = Some(MirrorFilter::NoMiddle);
        } else if lacks_middles && self.skips == 0
            || self.hides_requests() && signal.role == Role::Request && info.is_sequenced_request()
        {
            (self.filter, self.responses, self.naks) = (None, 0, 0);
        }
    }

    fn take_scan(&mut self, shown: Shown, now: Timestamp) {
        if shown.lacks_middles {
            self.last_without_middles = Some(now);
        }
        self.has_shown_middles_or_gaps |= shown.has_middles;
        if shown.has_requests {
            (self.responses, self.naks, self.has_shown_requests) = (0, 0, true);
            self.filter.take_if(|filter| filter.hides_requests());
            if shown.lacks_middles && !shown.has_middles && self.awaits_middle
                || !self.has_shown_middles_or_gaps && self.skips >= SKIPS_AT_FIRST
            {
                (self.filter, self.skips) = (Some(MirrorFilter::NoMiddle), self.skips.max(SKIPS_TO_LEARN));
            }
            return;
        }
        self.responses += shown.acks + shown.naks;
        self.naks = if shown.acks > 0 { 0 } else { self.naks + shown.naks };
        self.has_shown_acks |= shown.acks > 0;
        let enough = |is_a_change| if is_a_change { RESPONSES_TO_CHANGE } else { RESPONSES_AT_FIRST };
        if self.naks >= enough(self.has_shown_requests || self.has_shown_acks) {
            (self.filter, self.skips) = (Some(MirrorFilter::Naks), 0);
        } else if shown.acks > 0 && self.responses >= enough(self.has_shown_requests) {
            (self.filter, self.skips) = (Some(MirrorFilter::Acks), 0);
        }
    }

    fn hides_requests(&self) -> bool {
        self.filter.is_some_and(MirrorFilter::hides_requests)
    }
}

/// By [`TapId`].
#[derive(Default)]
pub struct Filters(Vec<Recognition>);

impl Filters {
    fn get(&self, tap: TapId) -> Option<&Recognition> {
        self.0.get(usize::from(tap.0))
    }

    fn entry(&mut self, tap: TapId) -> &mut Recognition {
        if self.get(tap).is_none() {
            self.0.resize_with(usize::from(tap.0) + 1, Recognition::default);
        }
        &mut self.0[usize::from(tap.0)]
    }

    pub fn take_signal(&mut self, tap: TapId, signal: &Signal) {
        self.entry(tap).take_signal(signal);
    }

    pub fn take_scan(&mut self, tap: TapId, shown: Shown, now: Timestamp) {
        self.entry(tap).take_scan(shown, now);
    }

    pub fn of(&self, tap: TapId) -> Option<MirrorFilter> {
        self.get(tap)?.filter
    }

    pub fn all(&self) -> impl Iterator<Item = (TapId, MirrorFilter)> {
        self.0.iter().zip(0..).filter_map(|(it, tap)| Some((TapId(tap), it.filter?)))
    }

    pub fn thinnest(&self) -> Option<MirrorFilter> {
        self.all().map(|(_, filter)| filter).max()
    }

    pub fn hides_requests(&self, tap: TapId) -> bool {
        self.get(tap).is_some_and(Recognition::hides_requests)
    }

    /// Whether a packet that the tap did not show may have been a Middle packet that passed it.
    pub fn may_lack_middles(&self, tap: TapId, now: Timestamp) -> bool {
        self.get(tap).is_some_and(|it| {
            it.filter == Some(MirrorFilter::NoMiddle)
                || it.skips >= SKIPS_AT_FIRST
                || it.last_without_middles.is_some_and(|time| now.since(time) < MIXED_FOR)
        })
    }

    /// For how long a gap that Middle packets may fill is to wait, in case the tap turns out to leave those out.
    pub fn wait_for_middles(&self, tap: TapId, gap_wait: Duration) -> Duration {
        match self.get(tap).filter(|it| it.awaits_middle) {
            Some(it) if !it.has_shown_middles_or_gaps => gap_wait.max(FIRST_SKIPS_WITHIN),
            Some(_) => gap_wait,
            None => Duration::ZERO,
        }
    }

    pub fn has_shown_requests(&self, tap: TapId) -> bool {
        self.get(tap).is_some_and(|it| it.has_shown_requests)
    }
}
