use crate::collect::clock::Clock;
use crate::collect::flows::Flows;
use crate::collect::table::FlowTable;
use crate::collect::taps::Taps;

/// What the engine lends one of its parts for the length of a call.
pub struct View<'a> {
    pub clock: &'a Clock,
    pub flows: &'a Flows,
    pub taps: &'a mut Taps,
    pub table: &'a dyn FlowTable,
}
