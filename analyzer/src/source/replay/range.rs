//! The part of a capture between `--from` and `--until`.

use crate::model::Timestamp;
use crate::source::{ReplayOptions, TimeBound};

#[derive(Clone, Copy)]
pub struct Range {
    bounds: [Option<TimeBound>; 2],
    /// The first frame's time, which relative bounds count from.
    origin: Option<Timestamp>,
}

impl Range {
    /// `None` for the whole capture.
    pub fn of(replay: &ReplayOptions) -> Option<Self> {
        let bounds = [replay.from, replay.until];
        (bounds != [None; 2]).then_some(Self { bounds, origin: None })
    }

    pub fn has_start(&self) -> bool {
        self.bounds[0].is_some()
    }

    pub fn contains(&mut self, time: Timestamp) -> bool {
        let origin = *self.origin.get_or_insert(time);
        let [from, until] = self.bounds.map(|bound| match bound? {
            TimeBound::At(time) => Some(time),
            TimeBound::AfterStart(offset) => Some(origin.plus(offset)),
        });
        from.is_none_or(|from| time >= from) && until.is_none_or(|until| time <= until)
    }
}
