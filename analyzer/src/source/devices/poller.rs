//! Reads the devices on two threads, so that a slow listing of QPs holds up neither the counters nor the session.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::{Duration, Instant};

use anyhow::Result;
use rocemon_engine::collect::devices::Reading;

use super::DeviceOptions;
use super::pace::Pace;
use crate::host::{PortReader, QueuePairReader};
use crate::model::{Name, QueuePair};
use crate::privilege::{self, Capabilities};

/// How long the end of a run waits for the last readings.
const LAST_READING_TIMEOUT: Duration = Duration::from_secs(3);

/// A reading, and when it was taken.
pub type Timed = (Instant, Reading);

pub struct Poller {
    readings: Receiver<Timed>,
    /// Dropping these has each thread take a last reading and end.
    running: Vec<Sender<()>>,
}

impl Poller {
    /// Returns once the counters have been read for the first time.
    pub fn start(DeviceOptions { tree, ports }: &DeviceOptions) -> Result<Self> {
        let (sender, readings) = mpsc::sync_channel(4 * ports.len());
        let mut readers = Vec::from_iter(ports.iter().map(|port| PortReader::new(tree, port)));
        let mut read_counters = move |out: &SyncSender<Timed>| {
            for reader in &mut readers {
                let _ = out.send((Instant::now(), Reading::Port(reader.read())));
            }
        };
        read_counters(&sender);

        let mut watched = BTreeMap::<Name, Vec<u32>>::new();
        ports.iter().for_each(|id| watched.entry(id.device.as_str().into()).or_default().push(id.port));
        let mut reader = QueuePairReader::new(tree.clone());
        let list_queue_pairs = move |out: &SyncSender<Timed>| {
            for (device, ports) in &watched {
                let is_watched = |qp: &QueuePair| qp.port.is_none_or(|port| ports.contains(&port));
                let listed = reader.list(device).map(|all| all.into_iter().filter(is_watched).collect());
                let listed = listed.map_err(|error| format!("{error:#}"));
                let _ = out.send((Instant::now(), Reading::QueuePairs { device: device.clone(), listed }));
            }
        };
        // Root needs these for the environment of another user's process.
        let to_read_ranks = Capabilities::SYS_PTRACE | Capabilities::DAC_READ_SEARCH;
        let to_read_copy = if tree.is_this_host() { privilege::NONE } else { Capabilities::DAC_READ_SEARCH };
        // A completion error counts only once a second reading has shown that it was no flush.
        let running = vec![
            repeat("counters", to_read_copy, Duration::from_secs(1), 2, sender.clone(), read_counters)?,
            repeat("queue-pairs", to_read_ranks, Duration::ZERO, 1, sender, list_queue_pairs)?,
        ];
        Ok(Self { readings, running })
    }

    pub fn waiting(&self) -> Vec<Timed> {
        self.readings.try_iter().collect()
    }

    pub fn finish(&mut self) -> Vec<Timed> {
        self.running.clear();
        let deadline = Instant::now() + LAST_READING_TIMEOUT;
        let next = || self.readings.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        std::iter::from_fn(next).collect()
    }
}

fn repeat(
    name: &'static str,
    needs: Capabilities,
    mut wait: Duration,
    last_readings: usize,
    out: SyncSender<Timed>,
    mut read: impl FnMut(&SyncSender<Timed>) + Send + 'static,
) -> Result<Sender<()>> {
    let ((running, stop), mut pace) = (mpsc::channel(), Pace::default());
    privilege::spawn(name, needs, move || {
        while stop.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
            wait = pace.time(|| read(&out));
            log::trace!("{name}: the next reading is in {wait:?}");
        }
        (0..last_readings).for_each(|_| read(&out));
    })?;
    Ok(running)
}
