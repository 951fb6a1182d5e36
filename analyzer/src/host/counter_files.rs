//! A port's counter files. Where firmware refuses one, as on DGX and GB200, each try adds a line to the kernel's log.

use std::collections::BTreeMap;

use super::tree::Node;
use crate::model::Name;

/// Name prefixes of the files among the counters that hold a setting or a gauge.
const NOT_COUNTERS: [&str; 5] = ["lifespan", "active_", "watermark_", "current_rate", "num_qps_congested"];
/// In readings, which is about an hour.
const MAX_WAIT: u32 = 4096;

#[derive(Default)]
pub struct CounterFiles(BTreeMap<Name, CounterFile>);

struct CounterFile {
    node: Node,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Untried,
    /// It failed at the first try, and is left alone.
    Refused,
    Working,
    /// It has worked before, so it is tried again, after a wait that doubles.
    Failing {
        wait: u32,
        left: u32,
    },
}

impl CounterFiles {
    /// Finds the files that are new. What is known of the others is kept.
    pub fn survey(&mut self, port: &Node) {
        let mut known = std::mem::take(&mut self.0);
        for folder in [port.at("counters"), port.at("hw_counters")] {
            for name in
                folder.names().iter().filter(|name| !NOT_COUNTERS.iter().any(|it| name.starts_with(it)))
            {
                let state = known.remove(name.as_str()).map_or(State::Untried, |file| file.state);
                self.0.entry(name.as_str().into()).or_insert(CounterFile { node: folder.at(name), state });
            }
        }
    }

    /// Gives every file another try, as when the port has come up.
    pub fn forget_failures(&mut self) {
        for file in self.0.values_mut() {
            file.state = if file.state == State::Refused { State::Untried } else { State::Working };
        }
    }

    pub fn read(&mut self) -> Vec<(Name, u64)> {
        self.0.iter_mut().filter_map(|(name, file)| Some((name.clone(), file.read()?))).collect()
    }

    pub fn unreadable(&self) -> Vec<Name> {
        self.0.iter().filter(|(_, file)| file.state != State::Working).map(|(name, _)| name.clone()).collect()
    }
}

impl CounterFile {
    fn read(&mut self) -> Option<u64> {
        let after_failure = match &mut self.state {
            State::Refused => return None,
            State::Failing { left: left @ 1.., .. } => {
                *left -= 1;
                return None;
            }
            State::Untried => State::Refused,
            State::Working => State::Failing { wait: 1, left: 0 },
            State::Failing { wait, .. } => State::Failing { wait: (*wait * 2).min(MAX_WAIT), left: *wait },
        };
        let value = self.node.number();
        self.state = if value.is_some() { State::Working } else { after_failure };
        value
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::host::Tree;

    #[test]
    fn a_file_that_fails_is_left_alone_unless_it_has_worked() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("sys/counters")).unwrap();
        let write = |name, text| fs::write(root.path().join("sys/counters").join(name), text).unwrap();
        let (port, mut files) = (Tree::saved(root.path()).unwrap().at("sys"), CounterFiles::default());
        write("link_downed", "N/A (no PMA)");
        write("symbol_error", "1");
        files.survey(&port);
        assert_eq!(files.read(), [("symbol_error".into(), 1)]);

        write("link_downed", "2");
        write("symbol_error", "");
        files.survey(&port);
        // It is tried in the first two of these readings, and in the 4th and the 7th. The next try is the 12th.
        assert!((0..7).all(|_| files.read().is_empty()));
        assert_eq!(files.unreadable().len(), 2);
        write("symbol_error", "3");
        assert!((0..4).all(|_| files.read().is_empty()));
        assert_eq!(files.read(), [("symbol_error".into(), 3)]);

        files.forget_failures();
        assert_eq!(files.read(), [("link_downed".into(), 2), ("symbol_error".into(), 3)]);
    }
}
