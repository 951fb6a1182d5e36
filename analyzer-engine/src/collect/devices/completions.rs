//! mlx5 counts flushes among its completion errors, so the real errors are the difference of two counters.

use super::counters::Rises;
use super::meaning::Meaning;

/// The errors that no flush accounts for, and that have not been reported. Negative while the flushes are ahead.
#[derive(Default)]
pub struct Completions(i128);

impl Completions {
    /// Whether work requests failed in the reading before. The two counters are files that are read one after the
    /// other, so a burst of flushes can show in one of them a reading earlier, and only what stays is an error.
    pub fn update(&mut self, rises: &Rises) -> bool {
        let before = self.0;
        self.0 += excess(rises);
        let failed = before.min(self.0).max(0);
        self.0 -= failed;
        failed > 0
    }

    /// Another counter has said why they failed.
    pub fn dismiss(&mut self) {
        self.0 = self.0.min(0);
    }
}

pub fn excess(rises: &Rises) -> i128 {
    i128::from(rises.of(Meaning::CompletionErrorOrFlush)) - i128::from(rises.of(Meaning::Flush))
}
