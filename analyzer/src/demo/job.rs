//! The demo's job: eight workers that reduce each bucket of gradients round a ring while they compute the next. One is
//! late at every step. There is also a link that is lossy now and then, an incast at every checkpoint, and a mirror that
//! drops a little. The same on every run.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::net::Ipv4Addr;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::cm::End;
use super::connection::{Connection, Outcome, pause_frame};
use crate::model::{Psn, Qpn};

type Rank = u8;

const WORKERS: Rank = 8;
/// Connections from each worker to the next.
const CHANNELS: usize = 2;
const LOSSY_SENDER: Rank = 3;
const SLOW_RANK: Rank = 6;
const STORE: Rank = WORKERS;
const CHECKPOINT_SENDERS: [Rank; 5] = [1, 2, 4, 5, 7];
const FIRST_QPN: u32 = 0x120;

const COMPUTE: Duration = Duration::from_millis(330);
const LATENESS: Duration = Duration::from_millis(310);
/// The forward pass takes as long as one bucket of the backward pass.
const BUCKETS: u32 = 3;
/// A reduce-scatter and an all-gather.
const SLICES: u32 = 2 * (WORKERS as u32 - 1);
const SLICE_PACKETS: u32 = 8;
/// Far longer than on a GPU, so that any machine can send the frames in time.
const REDUCE: Duration = Duration::from_micros(3500);

/// The link is lossy for the first steps of every so many. The rest last long enough for its diagnosis to resolve.
const LOSSY_STEPS: u32 = 20;
const LOSS_PERIOD_STEPS: u32 = 180;

const FIRST_CHECKPOINT: Duration = Duration::from_millis(1500);
const CHECKPOINT_PERIOD: Duration = Duration::from_secs(12);
const CHECKPOINT_WRITES: u32 = 180;
const CHECKPOINT_PACE: Duration = Duration::from_millis(25);

fn address(rank: Rank) -> Ipv4Addr {
    Ipv4Addr::new(10, 0, 1 + rank / 4, 10 + rank)
}

/// The workers' names and labels, as a user would write them.
pub fn workers_file() -> String {
    let entry = |rank| {
        let (address, leaf) = (address(rank), 1 + rank / 4);
        format!(
            "[[worker]]\nname = 'gpu-{rank}'\naddresses = ['{address}']\n\
             labels = {{ leaf = 'leaf-{leaf}', rail = 'rail-{}' }}\n",
            rank % 2
        )
    };
    let store = format!(
        "[[worker]]\nname = 'store'\naddresses = ['{}']\nlabels = {{ leaf = 'leaf-3' }}\n",
        address(STORE)
    );
    (0..WORKERS).map(entry).chain([store]).collect()
}

/// Yields each frame with its time since the start, in order.
pub struct Job {
    /// By sending rank.
    ring: Vec<[Connection; CHANNELS]>,
    /// When each rank left the last step, and how many steps there have been.
    left: Vec<Duration>,
    steps: u32,
    /// Each with the number of WRITEs that it has yet to make.
    checkpoints: Vec<(Connection, u32)>,
    next_checkpoint: Duration,
    is_winding_down: bool,
    /// By time, and then by order of making.
    frames: BinaryHeap<Reverse<(Duration, u64, Vec<u8>)>>,
    frames_made: u64,
    queue_pairs: u16,
    random: SmallRng,
}

impl Job {
    pub fn new() -> Self {
        let mut job = Self {
            ring: Vec::new(),
            left: vec![Duration::ZERO; WORKERS.into()],
            steps: 0,
            checkpoints: Vec::new(),
            next_checkpoint: FIRST_CHECKPOINT,
            is_winding_down: false,
            frames: BinaryHeap::new(),
            frames_made: 0,
            queue_pairs: 0,
            random: SmallRng::seed_from_u64(4791),
        };
        for rank in 0..WORKERS {
            let channels = [(); CHANNELS].map(|()| job.connect([rank, (rank + 1) % WORKERS], Duration::ZERO));
            job.ring.push(channels);
        }
        job
    }

    /// Only the frames of the step under way are still to come.
    pub fn wind_down(&mut self) {
        self.is_winding_down = true;
    }

    fn connect(&mut self, ranks: [Rank; 2], after: Duration) -> Connection {
        let [client, server] = ranks.map(|rank| {
            self.queue_pairs = self.queue_pairs.wrapping_add(1);
            let qpn = Qpn::new(FIRST_QPN + u32::from(self.queue_pairs));
            End { address: address(rank), qpn, first_psn: Psn::new(self.random.random()) }
        });
        let mut connection =
            Connection::open(client, server, after + CHECKPOINT_PACE.mul_f32(self.random.random()));
        self.take_frames(&mut connection);
        connection
    }

    /// Makes the frames of whatever comes next, unless a frame is due before that.
    fn advance(&mut self) -> Option<()> {
        let step = self.left.iter().copied().min()?;
        let write = self.checkpoints.iter().map(|(connection, _)| connection.clock).zip(0..).min();
        let now = step.min(self.next_checkpoint).min(write.map_or(Duration::MAX, |(time, _)| time));
        if self.is_winding_down || self.frames.peek().is_some_and(|Reverse((due, ..))| *due < now) {
            return None;
        }
        if let Some((_, index)) = write.filter(|&(time, _)| time == now) {
            self.write_checkpoint(index);
        } else if now == step {
            self.step();
        } else {
            for sender in CHECKPOINT_SENDERS {
                let connection = self.connect([sender, STORE], now);
                self.checkpoints.push((connection, CHECKPOINT_WRITES));
            }
            self.next_checkpoint += CHECKPOINT_PERIOD;
        }
        Some(())
    }

    /// A rank joins a bucket's all-reduce once it has computed that bucket, and has left the one before.
    fn step(&mut self) {
        let mut computed = self.left.clone();
        computed[usize::from(SLOW_RANK)] += LATENESS;
        for pass in 0..=BUCKETS {
            for (computed, left) in computed.iter_mut().zip(&mut self.left) {
                *computed += (COMPUTE / (BUCKETS + 1)).mul_f32(self.random.random_range(0.98..1.02));
                *left = (*left).max(*computed);
            }
            if pass > 0 {
                self.all_reduce(pass);
            }
        }
        self.steps += 1;
    }

    /// Each rank passes a slice on once it has got the one before, and the next rank is ready.
    fn all_reduce(&mut self, bucket: u32) {
        let (mut ring, mut ready) = (std::mem::take(&mut self.ring), std::mem::take(&mut self.left));
        for slice in 0..SLICES {
            let mut done = ready.clone();
            for (sender, channels) in ring.iter_mut().enumerate() {
                let receiver = (sender + 1) % ready.len();
                let mut link_free = ready[sender];
                for (channel, connection) in channels.iter_mut().enumerate() {
                    connection.clock = connection.clock.max(ready[receiver]);
                    connection.clear_to_send();
                    connection.clock = connection.clock.max(link_free);
                    connection.write(SLICE_PACKETS, self.outcome(sender, (bucket, slice, channel)));
                    link_free = connection.clock;
                    self.take_frames(connection);
                }
                for rank in [sender, receiver] {
                    done[rank] = done[rank].max(link_free + REDUCE);
                }
            }
            ready = done;
        }
        (self.ring, self.left) = (ring, ready);
    }

    /// Of a message, by its bucket, slice and channel.
    fn outcome(&mut self, sender: usize, message: (u32, u32, usize)) -> Outcome {
        let (middle, step) = (self.random.random_range(1..SLICE_PACKETS - 1), self.steps % LOSS_PERIOD_STEPS);
        let is_lossy = sender == usize::from(LOSSY_SENDER) && step < LOSSY_STEPS;
        match (step, message) {
            (3, (1, 10, 0)) if is_lossy => Outcome::LastLost,
            (0, (1, 10, 0)) if is_lossy => Outcome::Lost(middle),
            _ if is_lossy && self.random.random_ratio(1, 40) => Outcome::Lost(middle),
            _ if !is_lossy && self.random.random_ratio(1, 1200) => Outcome::Unmirrored(middle),
            _ => Outcome::Delivered,
        }
    }

    fn write_checkpoint(&mut self, index: usize) {
        let (mut connection, writes) = self.checkpoints.swap_remove(index);
        if writes == 0 {
            connection.close();
            return self.take_frames(&mut connection);
        }
        connection.write(32, Outcome::Congested);
        if self.random.random_ratio(1, 20) {
            connection.seen.push((connection.clock, pause_frame(u16::MAX)));
            connection.seen.push((connection.clock + Duration::from_micros(90), pause_frame(0)));
        }
        self.take_frames(&mut connection);
        connection.clock += CHECKPOINT_PACE.mul_f32(self.random.random_range(0.7..1.3));
        self.checkpoints.push((connection, writes - 1));
    }

    fn take_frames(&mut self, connection: &mut Connection) {
        for (at, frame) in connection.seen.drain(..) {
            self.frames_made += 1;
            self.frames.push(Reverse((at, self.frames_made, frame)));
        }
    }
}

impl Iterator for Job {
    type Item = (Duration, Vec<u8>);

    fn next(&mut self) -> Option<Self::Item> {
        while self.advance().is_some() {}
        self.frames.pop().map(|Reverse((at, _, frame))| (at, frame))
    }
}

#[cfg(test)]
mod tests {
    use rocemon_testkit::analysis::analyse;

    use super::*;
    use crate::model::{DiagnosisKind, DiagnosisState};

    /// As `docs/screen.md` tells it.
    #[test]
    fn the_lossy_link_resolves_within_a_minute_and_a_half_and_the_slow_rank_stays() {
        let frames = Job::new().take_while(|(at, _)| at.as_secs() < 90);
        let report = analyse(frames.map(|(at, frame)| (at.as_nanos() as u64, frame)));
        let mut found =
            Vec::from_iter(report.diagnoses.iter().map(|it| (it.kind, it.state, it.workers.join(" "))));
        found.sort();
        let names = |ranks: &[Rank]| crate::text::joined(" ", ranks.iter().map(|&rank| address(rank)));
        let expected = [
            (DiagnosisKind::LossyLink, DiagnosisState::Resolved, names(&[LOSSY_SENDER, LOSSY_SENDER + 1])),
            (DiagnosisKind::SlowRank, DiagnosisState::Open, names(&[SLOW_RANK])),
            (DiagnosisKind::Congestion, DiagnosisState::Open, names(&[STORE])),
        ];
        assert_eq!(found, expected);
        let lossy = report.diagnoses.iter().find(|it| it.kind == DiagnosisKind::LossyLink).unwrap();
        assert!(lossy.resolved < Some(report.time), "it resolved only because the frames ended");
    }
}
