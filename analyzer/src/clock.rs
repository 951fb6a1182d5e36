//! The wall clock. The engine has none, and is told the time.

use std::time::SystemTime;

use rocemon_engine::model::Timestamp;

pub fn now() -> Timestamp {
    SystemTime::now().into()
}
