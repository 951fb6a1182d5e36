//! Tells which flows are storage, and which end of their connection each comes from.

use rocemon_common::flow::StoragePacket;
use rocemon_common::wire::StoragePart;

use super::End;
use super::queue::opcode;
use crate::evidence::Pair;
use crate::model::StorageProtocol;

/// As IANA has assigned them.
const NVME_PORT: u16 = 4420;
const NFS_PORT: u16 = 20049;
/// One message of another program may fit by chance. So many in a row, with none that does not, do not.
const MIN_FITTING: u8 = 3;

pub fn protocol_at(service_port: u16) -> Option<StorageProtocol> {
    match service_port {
        NVME_PORT => Some(StorageProtocol::Nvme),
        NFS_PORT => Some(StorageProtocol::Nfs),
        _ => None,
    }
}

/// A flow that is storage, or whose SENDs have all looked like it.
#[derive(Default)]
pub struct Candidate {
    pub ends: Pair,
    /// From its connection's set-up, or from having been recognised.
    pub known: Option<(StorageProtocol, End)>,
    /// Its messages that are no commands of this connection, or have been counted.
    pub messages: u64,
    /// What it has reported while its queue is not known.
    pub backlog: Vec<StoragePacket>,
    commands: u8,
    completions: u8,
    rpcs: u8,
    has_transfers: bool,
}

impl Candidate {
    pub fn new(ends: Pair, messages: u64) -> Self {
        Self { ends, messages, ..Self::default() }
    }

    pub fn note(&mut self, packet: &StoragePacket) {
        let add = |count: &mut u8, more| *count = count.saturating_add(more);
        match packet.message.part {
            // A queue starts with a Connect, whose opcode is a byte more that fits.
            StoragePart::NvmeCommand if packet.message.opcode == opcode::FABRICS => {
                add(&mut self.commands, MIN_FITTING)
            }
            StoragePart::NvmeCommand => add(&mut self.commands, 1),
            StoragePart::NvmeCompletion => add(&mut self.completions, 1),
            StoragePart::Rpc => add(&mut self.rpcs, 1),
            StoragePart::Transfer => self.has_transfers = true,
            StoragePart::Foreign | StoragePart::Response => {}
        }
    }

    /// Any 16 bytes look like a completion. A command or an RPC has some 80 or 60 bits that must fit.
    pub fn is_distinctive(&self) -> bool {
        self.known.is_some() || self.commands > 0 || self.rpcs > 0
    }

    /// The protocol by which `target`, the opposite flow, serves this one.
    pub fn is_served_by(&self, target: &Self) -> Option<StorageProtocol> {
        let is_asymmetric = !self.has_transfers && self.completions == 0 && target.commands == 0;
        match self.known {
            Some((protocol, end)) => (end == End::Initiator).then_some(protocol),
            None if !is_asymmetric => None,
            None if self.commands >= MIN_FITTING && target.completions > 0 => Some(StorageProtocol::Nvme),
            // A call and its reply start alike, so only READs and WRITEs show which end is the server.
            None if self.rpcs.min(target.rpcs) >= MIN_FITTING && target.has_transfers => {
                Some(StorageProtocol::Nfs)
            }
            None => None,
        }
    }
}
