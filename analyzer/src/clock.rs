//! The wall clock. The engine has none, and is told the time.

use std::time::SystemTime;

use rocemon_engine::model::Timestamp;

pub fn now() -> Timestamp {
    SystemTime::now().into()
}

/// How far this host's zone is ahead of UTC now.
pub fn local_zone() -> jiff::tz::Offset {
    jiff::tz::TimeZone::system().to_offset(now().into())
}
