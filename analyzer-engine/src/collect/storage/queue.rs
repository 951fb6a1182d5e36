//! One storage connection: an NVMe queue, or an NFS client's transport.

use std::time::Duration;

use rocemon_common::flow::{FlowState, Role, StoragePacket, StorageState};
use rocemon_common::wire::StoragePart;

use super::End;
use super::outstanding::Outstanding;
use super::samples::Samples;
use crate::collect::table::{FlowTable, SlotId};
use crate::evidence::{Served, Service, Sum, Table, Waiting};
use crate::model::{Address, CommandKind, StorageProtocol, Timestamp};

/// NVMe's opcodes. Admin commands and I/O commands have separate ones.
pub mod opcode {
    pub const FLUSH: u8 = 0x00;
    pub const WRITE: u8 = 0x01;
    pub const READ: u8 = 0x02;
    pub const IDENTIFY: u8 = 0x06;
    pub const KEEP_ALIVE: u8 = 0x18;
    pub const FABRICS: u8 = 0x7f;
}

/// A flow is given new credit once it has used so much.
const MIN_GRANT: u16 = 64;

/// A queue's number is optional in its completions, so its commands have to tell.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Unknown,
    Admin,
    Io,
}

pub struct Queue {
    /// By [`End`].
    pub slots: [SlotId; 2],
    pub service: Service,
    pub initiator: Address,
    pub credited_at: Timestamp,
    purpose: Purpose,
    samples: Samples,
    outstanding: Outstanding,
    /// As of the last reading.
    versions: Option<[u32; 2]>,
    states: Option<[StorageState; 2]>,
    goodput: Option<u64>,
    /// The initiator's messages that have been counted, or are no I/O commands.
    pub messages: u64,
    unanswered: u64,
}

impl Queue {
    pub fn new(slots: [SlotId; 2], service: Service, initiator: Address, messages: u64) -> Self {
        let purpose = if service.protocol == StorageProtocol::Nfs { Purpose::Io } else { Purpose::Unknown };
        let (credited_at, samples, outstanding, versions, states, goodput, unanswered) = Default::default();
        Self {
            slots,
            service,
            initiator,
            credited_at,
            purpose,
            samples,
            outstanding,
            versions,
            states,
            goodput,
            messages,
            unanswered,
        }
    }

    pub fn take(&mut self, packet: &StoragePacket, found: &mut Table<Service, Served>) {
        let from = if SlotId(packet.slot) == self.slots[0] { End::Initiator } else { End::Target };
        let kind = match (from, packet.message.part) {
            (End::Initiator, StoragePart::NvmeCommand) => self.note_opcode(packet.message.opcode),
            (End::Initiator, StoragePart::Rpc) => Some(CommandKind::Other),
            _ => None,
        };
        self.samples.take(from, packet, kind, found.at(self.service));
    }

    /// `None` unless it is an I/O command.
    fn note_opcode(&mut self, opcode: u8) -> Option<CommandKind> {
        self.purpose = match (opcode, self.purpose) {
            // An admin queue's Get Log Page has the opcode of a read, and is put right by its next keep-alive.
            (opcode::READ, Purpose::Unknown) | (opcode::FLUSH | opcode::WRITE, _) => Purpose::Io,
            (opcode::IDENTIFY | opcode::KEEP_ALIVE, _) => Purpose::Admin,
            (_, purpose) => purpose,
        };
        self.messages += u64::from(opcode == opcode::FABRICS);
        match opcode {
            _ if self.purpose != Purpose::Io || opcode == opcode::FABRICS => None,
            opcode::READ => Some(CommandKind::Read),
            opcode::WRITE => Some(CommandKind::Write),
            _ => Some(CommandKind::Other),
        }
    }

    /// The tap may have missed packets, with no gap to show it.
    pub fn forget(&mut self) {
        self.samples.forget();
        self.outstanding.forget();
    }

    /// Reads its flows, if they have changed.
    pub fn read(&mut self, resolution: Duration, table: &dyn FlowTable, found: &mut Table<Service, Served>) {
        let versions = Some(self.slots.map(|slot| table.version(slot)));
        let read = |end: End| table.read(self.slots[end as usize]).map(|it| it.flow);
        let changed = (versions != self.versions).then(|| read(End::Target).zip(read(End::Initiator)));
        let Some((target, initiator)) = changed.flatten() else { return };
        let is_counted = [&initiator, &target].into_iter().all(FlowState::is_storage);
        (self.versions, self.states) = (versions, is_counted.then_some([initiator.storage, target.storage]));
        if !is_counted {
            self.forget();
        }
        let served = found.at(self.service);
        let facts = served.initiators.at(self.initiator);
        facts.last_acknowledged.add(&Timestamp(target.last_seen[Role::Response as usize]));
        facts.has_admin_queue |= self.purpose == Purpose::Admin;
        self.outstanding.read([&initiator, &target], self.service.protocol, resolution);
        if self.purpose == Purpose::Io {
            let goodput = initiator.goodput + target.goodput;
            served.bytes += goodput.saturating_sub(self.goodput.replace(goodput).unwrap_or(goodput));
            served.commands += initiator.messages.saturating_sub(self.messages);
            self.messages = self.messages.max(initiator.messages);
            served.last_completion.add(&self.outstanding.last_completion);
        }
    }

    /// The credit that its flows lack, if it is worth giving.
    pub fn lacking_credit(&self) -> Option<u32> {
        let full = self.samples.full_credit();
        let lacking =
            self.states.map_or([MIN_GRANT; 2], |states| states.map(|it| full.saturating_sub(it.credit)));
        let is_wanted = self.purpose != Purpose::Admin && lacking.iter().any(|&it| it >= MIN_GRANT);
        is_wanted.then(|| lacking.into_iter().map(u32::from).sum())
    }

    /// With `is_funded` its flows get their full credit. Otherwise they start to count SENDs, and only one that has
    /// yet to send any gets some.
    pub fn give_credit(&mut self, is_funded: bool, table: &mut dyn FlowTable) {
        let [Some(initiator), Some(target)] =
            self.slots.map(|slot| table.read(slot).map(|it| it.flow.storage))
        else {
            return;
        };
        // The target's first, so that no command is reported whose completion will not be.
        for (slot, state) in [(self.slots[1], target), (self.slots[0], initiator)] {
            let has_reported = state.reported != 0 || state.sends != 0;
            table.sample_storage(
                slot,
                if is_funded || !has_reported { self.samples.full_credit() } else { state.credit },
            );
        }
        if is_funded {
            self.samples.note_credit([initiator, target]);
        }
        self.versions = None;
    }

    /// Also counts those that have become unanswered since the last call.
    pub fn unanswered(&mut self, now: Timestamp, found: &mut Table<Service, Served>) -> Option<Waiting> {
        let [_, target] = self.states.filter(|_| self.purpose == Purpose::Io)?;
        let sampled = self.samples.unanswered(target, self.outstanding.last_completion, now);
        let mut waiting = self.outstanding.unanswered(now);
        waiting.commands = waiting.commands.max(sampled.commands);
        waiting.since = waiting.since.min(sampled.since);
        let is_in_target = self.outstanding.is_beyond_the_network(&waiting);
        waiting.in_target = if is_in_target { waiting.in_target.max(sampled.in_target) } else { 0 };
        let new = waiting.commands.saturating_sub(std::mem::replace(&mut self.unanswered, waiting.commands));
        (waiting.commands > 0).then(|| {
            found.at(self.service).unanswered += new;
            waiting
        })
    }
}
