//! Counts the frames that a device drops before the probe can see them.

use super::device::Device;
use crate::host::nic_statistics::{NicStatistics, counts_drops};

#[derive(Default)]
pub struct Drops {
    /// Opened at the device's first reading. ice and i40e show their overruns nowhere else.
    statistics: Option<Option<NicStatistics>>,
    /// By the kernel's common counters, and by the driver's own.
    last: [Option<u64>; 2],
    totals: [u64; 2],
}

impl Drops {
    /// Returns how many there have been during the run.
    pub fn update(&mut self, device: &Device) -> u64 {
        let statistics =
            self.statistics.get_or_insert_with(|| NicStatistics::open(&device.name, counts_drops));
        let values = statistics.as_mut().map(NicStatistics::read).unwrap_or_default();
        self.add([device.drops(), values.into_iter().map(|(_, value)| value).reduce(u64::saturating_add)])
    }

    pub fn forget_device(&mut self) {
        (self.statistics, self.last) = Default::default();
    }

    /// Many drivers count one frame in both ways, so the larger total stands.
    fn add(&mut self, counts: [Option<u64>; 2]) -> u64 {
        for ((last, total), now) in self.last.iter_mut().zip(&mut self.totals).zip(counts) {
            let Some(now) = now else { continue };
            // Some drivers restart their counters with the link.
            *total = total.saturating_add(now.saturating_sub(last.replace(now).unwrap_or(now)));
        }
        self.totals[0].max(self.totals[1])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drops_that_only_the_driver_counts_are_counted_and_none_twice() {
        let mut drops = Drops::default();
        let readings = [[900, 40], [900, 45], [903, 48], [0, 0], [10, 0]];
        assert_eq!(readings.map(|counts| drops.add(counts.map(Some))), [0, 5, 8, 8, 13]);
    }
}
