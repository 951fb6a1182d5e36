//! The start of a SEND that belongs to NVMe over Fabrics or to RPC over RDMA, which carries NFS (RFC 8166). Only
//! opcodes, IDs and statuses are taken from it.

use zerocopy::{FromZeros, Immutable, IntoBytes};

use super::Fields;

/// No more of a SEND is looked at.
pub const STORAGE_BYTES: usize = 16;

const NVME_COMMAND_LEN: u32 = 64;
const NVME_COMPLETION_LEN: u32 = 16;
/// Over fabrics, every command says that its data is described by SGLs. The two low bits fuse commands.
const NVME_USES_SGL: u8 = 0x40;
const RPC_VERSION: u32 = 1;
const RDMA_ERROR: u32 = 4;

/// What a packet is to storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromZeros, IntoBytes, Immutable)]
#[repr(u8)]
pub enum StoragePart {
    /// A SEND that fits neither protocol.
    Foreign,
    NvmeCommand,
    NvmeCompletion,
    /// A call or a reply.
    Rpc,
    /// The start of a READ or a WRITE. In both protocols, only the target sends those.
    Transfer,
    /// An ACK, or the end of a READ's response.
    Response,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromZeros, IntoBytes, Immutable)]
#[repr(C)]
pub struct StorageMessage {
    /// The command ID or the XID, which the answer repeats.
    pub id: u32,
    pub part: StoragePart,
    /// Of an NVMe command.
    pub opcode: u8,
    pub is_error: bool,
    padding: u8,
}

impl StorageMessage {
    #[inline(always)]
    pub fn of(part: StoragePart) -> Self {
        Self { id: 0, part, opcode: 0, is_error: false, padding: 0 }
    }

    /// `len` is the payload of the SEND's first packet.
    #[inline(always)]
    pub fn of_send(start: &[u8; STORAGE_BYTES], len: u32) -> Self {
        let is_rpc = start.u32(4) == RPC_VERSION && start.u32(8) >> 16 == 0 && start.u32(12) <= RDMA_ERROR;
        let reserved = start.u32(8) | start.u32(12);
        if len == NVME_COMPLETION_LEN {
            // The lowest bit is the phase tag.
            let is_error = u16::from_le_bytes(start.field(14)) >> 1 != 0;
            Self { id: start.u16(12).into(), is_error, ..Self::of(StoragePart::NvmeCompletion) }
        } else if len > NVME_COMPLETION_LEN && is_rpc && start.u32(8) != 0 {
            Self { id: start.u32(0), is_error: start.u32(12) == RDMA_ERROR, ..Self::of(StoragePart::Rpc) }
        } else if len >= NVME_COMMAND_LEN && start[1] & !3 == NVME_USES_SGL && reserved == 0 {
            Self { id: start.u16(2).into(), opcode: start[0], ..Self::of(StoragePart::NvmeCommand) }
        } else {
            Self::of(StoragePart::Foreign)
        }
    }
}
