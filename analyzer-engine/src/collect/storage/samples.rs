//! Times the sampled commands of one queue, and splits each time into the network's part and the target's.
//!
//! The network's part is the wait for the command's ACK, and all the time after it in which a READ or a WRITE of this
//! queue is on its way. A command that sees a retransmission, a NAK or a gap is the network's from end to end. So in
//! doubt, time is not charged to the target.

use std::collections::VecDeque;
use std::time::Duration;

use rocemon_common::flow::{StoragePacket, StorageState};
use rocemon_common::wire::{StorageMessage, StoragePart};

use super::{End, GIVEN_UP_AFTER};
use crate::evidence::{Served, Sum, UNANSWERED_AFTER, Waiting};
use crate::model::{CommandKind, Psn, Timestamp};

/// A command is sampled only while both flows have more credit than a reserve, so that its completion is reported
/// too. The reserve grows with the queue's depth. The largest covers 1,024 commands of four packets.
const RESERVES: [u16; 2] = [128, 4096];
/// The credit beyond the reserve: about 64 commands.
const SAMPLED_CREDIT: u16 = 256;
const MAX_COMMANDS: usize = 256;
/// NFS's back channel has at most so many calls open.
const MAX_CALLBACKS: usize = 16;

struct Command {
    id: u32,
    psn: Psn,
    kind: CommandKind,
    sent: Timestamp,
    /// The time of its ACK, and [`Samples::transfer_time`] then.
    acknowledged: Option<(Timestamp, Duration)>,
    is_disturbed: bool,
    /// A gap may hide its completion.
    may_be_complete: bool,
}

pub struct Samples {
    /// Oldest first.
    open: Vec<Command>,
    /// By [`End`], as of its latest reported packet.
    states: [Option<StorageState>; 2],
    reserve: u16,
    /// Since when READs or WRITEs have been on their way, and the PSN of the latest.
    transfer: Option<(Timestamp, Psn)>,
    earlier_transfers: Duration,
    /// RPCs from the server that answer no sampled call. The client's reply to a callback is no command.
    callbacks: VecDeque<u32>,
}

impl Default for Samples {
    fn default() -> Self {
        let (open, states, transfer, earlier_transfers, callbacks) = Default::default();
        Self { open, states, reserve: RESERVES[0], transfer, earlier_transfers, callbacks }
    }
}

impl Samples {
    /// What each flow should have.
    pub fn full_credit(&self) -> u16 {
        self.reserve + SAMPLED_CREDIT
    }

    /// The flows have just been given their full credit. Until then they had `states`.
    pub fn note_credit(&mut self, states: [StorageState; 2]) {
        let credit = self.full_credit();
        if states.iter().any(|it| it.credit == 0) {
            self.forget();
            self.states = states.map(Some);
        }
        self.states.iter_mut().flatten().for_each(|state| state.credit = credit);
    }

    /// Completions may pass unseen from here on.
    pub fn forget(&mut self) {
        self.open.clear();
        self.transfer = None;
    }

    /// `kind` is that of an I/O command.
    pub fn take(
        &mut self,
        from: End,
        packet: &StoragePacket,
        kind: Option<CommandKind>,
        served: &mut Served,
    ) {
        let (time, state, message) = (Timestamp(packet.time), packet.state, packet.message);
        match self.states[from as usize].replace(state) {
            Some(last) if state.reported != last.reported.wrapping_add(1) => self.forget(),
            Some(last) if state.breaks != last.breaks => {
                self.open.iter_mut().for_each(|it| it.is_disturbed = true)
            }
            Some(last) if from == End::Target && state.inner_gaps != last.inner_gaps => {
                self.open.iter_mut().for_each(|it| it.may_be_complete = true)
            }
            _ => {}
        }
        match (from, message.part) {
            (End::Initiator, StoragePart::Response) => {
                if let Some((since, _)) = self.transfer.take_if(|(_, psn)| packet.psn.ahead_of(*psn) >= 0) {
                    self.earlier_transfers += time.since(since);
                }
            }
            (End::Initiator, _) => kind.into_iter().for_each(|kind| self.start(packet, kind)),
            (End::Target, StoragePart::Response) => {
                let acknowledged = (time, self.transfer_time(time));
                for command in self.open.iter_mut().filter(|it| packet.psn.ahead_of(it.psn) >= 0) {
                    command.acknowledged.get_or_insert(acknowledged);
                }
            }
            (End::Target, StoragePart::Transfer) => {
                self.transfer = Some((self.transfer.map_or(time, |it| it.0), packet.psn))
            }
            (End::Target, StoragePart::NvmeCompletion | StoragePart::Rpc) => {
                self.complete(message, time, served)
            }
            (End::Target, _) => {}
        }
        if state.credit == 0 {
            if self.open.iter().any(|it| !it.is_disturbed) {
                self.reserve = (2 * self.reserve).min(RESERVES[1]);
            }
            self.forget();
        }
    }

    fn transfer_time(&self, now: Timestamp) -> Duration {
        self.earlier_transfers + self.transfer.map_or(Duration::ZERO, |(since, _)| now.since(since))
    }

    fn start(&mut self, packet: &StoragePacket, kind: CommandKind) {
        let (id, psn, sent) = (packet.message.id, packet.psn, Timestamp(packet.time));
        // An ID is used again only once its command is over.
        self.open.retain(|it| it.id != id && sent.since(it.sent) < GIVEN_UP_AFTER);
        let has_credit = self.states.iter().flatten().all(|it| it.credit > self.reserve);
        if has_credit && self.open.len() < MAX_COMMANDS && !self.callbacks.contains(&id) {
            self.open.push(Command {
                id,
                psn,
                kind,
                sent,
                acknowledged: None,
                is_disturbed: false,
                may_be_complete: false,
            });
        }
    }

    fn complete(&mut self, message: StorageMessage, time: Timestamp, served: &mut Served) {
        let Some(at) = self.open.iter().position(|it| it.id == message.id) else {
            self.callbacks.extend((message.part == StoragePart::Rpc).then_some(message.id));
            self.callbacks.drain(..self.callbacks.len().saturating_sub(MAX_CALLBACKS));
            return;
        };
        let command = self.open.remove(at);
        let in_target = |(acknowledged, transfers)| {
            time.since(acknowledged).saturating_sub(self.transfer_time(time).saturating_sub(transfers))
        };
        let target = command.acknowledged.filter(|_| !command.is_disturbed).map_or(Duration::ZERO, in_target);
        let (latency, timings) = (time.since(command.sent), served.timings.at(command.kind));
        timings.latency.note(latency);
        timings.target.note(target);
        timings.network.note(latency.saturating_sub(target));
        timings.first.add(&time.into());
        timings.last.add(&time);
        served.errors += u64::from(message.is_error);
    }

    /// `target` is the state of the target's flow now. The queue has been `silent_since` its last completion.
    pub fn unanswered(&self, target: StorageState, silent_since: Timestamp, now: Timestamp) -> Waiting {
        let is_up_to_date = |it: StorageState| (it.sends, it.breaks) == (target.sends, target.breaks);
        let is_reported = self.states[End::Target as usize].is_none_or(is_up_to_date);
        let is_open = |it: &&Command| {
            let is_sure = !it.is_disturbed && (!it.may_be_complete || it.sent >= silent_since);
            is_reported && is_sure && (UNANSWERED_AFTER..GIVEN_UP_AFTER).contains(&now.since(it.sent))
        };
        let open = self.open.iter().filter(is_open);
        Waiting {
            at: now,
            commands: open.clone().count() as u64,
            in_target: open.clone().filter(|it| it.acknowledged.is_some()).count() as u64,
            since: open.map(|it| it.sent).next().unwrap_or(now),
        }
    }
}
