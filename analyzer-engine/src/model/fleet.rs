use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{MirrorFilter, Name, Timestamp};

/// One collector, as its fleet knows it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Collector {
    pub name: Name,
    /// The end of its latest evidence.
    pub last_heard: Timestamp,
    /// Nothing has come from it for half a minute. In the report of a span, at any time in it.
    pub silent: bool,
    /// All that it has seen, whether others have too or not.
    pub packets: u64,
    /// What its mirror was found to leave out.
    pub filter: Option<MirrorFilter>,
    /// How far its clock is ahead of the others'. Null if nothing shows that.
    pub clock_ahead_s: Option<f64>,
    /// Why its finding no fault proves little. Null if it saw enough.
    pub doubt: Option<String>,
}
