//! The opcode table: one word of [`OpcodeInfo`] for each first byte of the base transport header (BTH).
//! The opcodes are those of the InfiniBand specification, volume 1, section 9.2.1.

use zerocopy::{FromBytes, Immutable, IntoBytes};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Opcode(u8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Rc,
    Uc,
    Rd,
    Ud,
    Xrc,
    Other,
}

/// What a packet is for. The order is that of a flow's operation counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Send,
    Write,
    Read,
    /// Also FLUSH and ATOMIC WRITE: one PSN, and a response of its own.
    Atomic,
    ReadResponse,
    Acknowledge,
    Cnp,
    /// Reserved and vendor opcodes, and all of RD, whose opcodes Mellanox DC borrows.
    Unknown,
}

impl Opcode {
    #[inline(always)]
    pub const fn new(byte: u8) -> Self {
        Self(byte)
    }

    #[inline(always)]
    pub const fn get(self) -> u8 {
        self.0
    }

    #[inline(always)]
    pub fn info(self) -> OpcodeInfo {
        // A static's symbol would depend on the checkout's path, and so would the probe's bytes.
        const TABLE: &[OpcodeInfo; 256] = &{
            let mut table = [OpcodeInfo(0); 256];
            let mut byte = 0;
            while byte < 256 {
                table[byte] = Opcode(byte as u8).describe();
                byte += 1;
            }
            table
        };
        TABLE[usize::from(self.0)]
    }

    /// A SEND First or Only, with or without immediate data or an invalidate.
    #[inline(always)]
    pub const fn starts_rc_send(self) -> bool {
        matches!(self.0, 0x00 | 0x04 | 0x05 | 0x17)
    }

    pub const fn service(self) -> Service {
        match self.0 >> 5 {
            0 => Service::Rc,
            1 => Service::Uc,
            2 => Service::Rd,
            3 => Service::Ud,
            5 => Service::Xrc,
            _ => Service::Other,
        }
    }

    /// As [`Opcode::info`], but worked out, for tables.
    pub const fn describe(self) -> OpcodeInfo {
        use Operation::*;
        const F: u32 = OpcodeInfo::STARTS;
        const M: u32 = 0;
        const L: u32 = OpcodeInfo::ENDS;
        const O: u32 = F | L;
        const RETH: u32 = OpcodeInfo::RETH;
        const AETH: u32 = OpcodeInfo::AETH;

        // The operation, its position in a message, and the bytes of extension headers on RC.
        let (operation, flags, extension) = match self.0 & 0x1f {
            0x00 => (Send, F, 0),
            0x01 => (Send, M, 0),
            0x02 => (Send, L, 0),
            0x03 | 0x16 => (Send, L, 4),
            0x04 => (Send, O, 0),
            0x05 | 0x17 => (Send, O, 4),
            0x06 => (Write, F | RETH, 16),
            0x07 => (Write, M, 0),
            0x08 => (Write, L, 0),
            0x09 => (Write, L, 4),
            0x0a => (Write, O | RETH, 16),
            0x0b => (Write, O | RETH, 20),
            0x0c => (Read, O | RETH, 16),
            0x0d => (ReadResponse, F | AETH, 4),
            0x0e => (ReadResponse, M, 0),
            0x0f => (ReadResponse, L | AETH, 4),
            0x10 => (ReadResponse, O | AETH, 4),
            0x11 => (Acknowledge, O | AETH, 4),
            // An atomic's response carries data and cannot be coalesced, so it is sequenced like a READ's.
            0x12 => (ReadResponse, O | AETH, 12),
            0x13 | 0x14 => (Atomic, O, 28),
            0x1c => (Atomic, O, 20),
            0x1d => (Atomic, O, 16),
            _ => (Unknown, 0, 0),
        };
        let is_request = (operation as u8) <= Atomic as u8;
        match (self.service(), self.0 & 0x1f) {
            (Service::Other, _) if self.0 == 0x80 || self.0 == 0x81 => OpcodeInfo::new(Cnp, 0, 0),
            (Service::Xrc, _) if is_request => {
                OpcodeInfo::new(operation, flags | OpcodeInfo::XRCETH, extension + 4)
            }
            (Service::Rc | Service::Xrc, _) => OpcodeInfo::new(operation, flags, extension),
            (Service::Uc, ..=0x0b) => OpcodeInfo::new(operation, flags | OpcodeInfo::UNRELIABLE, extension),
            (Service::Ud, 0x04 | 0x05) => OpcodeInfo::new(Send, O | OpcodeInfo::DATAGRAM, extension + 8),
            _ => OpcodeInfo::new(Unknown, 0, 0),
        }
    }
}

/// Everything that follows from an opcode, packed so that the probe gets it with one load.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct OpcodeInfo(u32);

impl OpcodeInfo {
    const OPERATION: u32 = 0b111;
    const STARTS: u32 = 1 << 3;
    const ENDS: u32 = 1 << 4;
    const RETH: u32 = 1 << 5;
    const AETH: u32 = 1 << 6;
    const XRCETH: u32 = 1 << 7;
    const UNRELIABLE: u32 = 1 << 8;
    const DATAGRAM: u32 = 1 << 9;
    const EXTENSION_SHIFT: u32 = 10;
    const BEFORE_SHIFT: u32 = 16;
    const AFTER_SHIFT: u32 = 24;

    /// The parts of a flow's state: the kind of message that is open, where 0 is none, and on UC the last operation.
    pub const OPEN_MESSAGE: u32 = 0b111;
    pub const UC_WRITE: u32 = 1 << 3;
    const UC_SEND: u32 = 1 << 4;

    const fn new(operation: Operation, flags: u32, extension: u32) -> Self {
        let message = operation as u32 + 1;
        let service = match (flags & Self::UNRELIABLE, operation) {
            (0, _) => 0,
            (_, Operation::Write) => Self::UC_WRITE,
            _ => Self::UC_SEND,
        };
        let before = service | if flags & Self::STARTS == 0 { message & Self::OPEN_MESSAGE } else { 0 };
        let after = service | if flags & Self::ENDS == 0 { message & Self::OPEN_MESSAGE } else { 0 };
        let order = before << Self::BEFORE_SHIFT | after << Self::AFTER_SHIFT;
        Self(operation as u32 | flags | extension << Self::EXTENSION_SHIFT | order)
    }

    /// The state of a flow that this packet follows on from.
    #[inline(always)]
    pub const fn state_before(self) -> u32 {
        self.0 >> Self::BEFORE_SHIFT & 0xff
    }

    /// The state that it leaves its flow in.
    #[inline(always)]
    pub const fn state_after(self) -> u32 {
        self.0 >> Self::AFTER_SHIFT
    }

    #[inline(always)]
    pub const fn is(self, operation: Operation) -> bool {
        self.0 & Self::OPERATION == operation as u32
    }

    #[inline(always)]
    pub const fn operation(self) -> Operation {
        match self.0 & Self::OPERATION {
            0 => Operation::Send,
            1 => Operation::Write,
            2 => Operation::Read,
            3 => Operation::Atomic,
            4 => Operation::ReadResponse,
            5 => Operation::Acknowledge,
            6 => Operation::Cnp,
            _ => Operation::Unknown,
        }
    }

    /// A request of a connected queue pair, which takes PSNs in order.
    #[inline(always)]
    pub const fn is_sequenced_request(self) -> bool {
        self.0 & (0b100 | Self::DATAGRAM) == 0
    }

    #[inline(always)]
    pub const fn is_response(self) -> bool {
        self.is(Operation::Acknowledge) || self.is(Operation::ReadResponse)
    }

    /// First or Only.
    #[inline(always)]
    pub const fn starts(self) -> bool {
        self.0 & Self::STARTS != 0
    }

    /// Last or Only.
    #[inline(always)]
    pub const fn ends(self) -> bool {
        self.0 & Self::ENDS != 0
    }

    /// Of a SEND, a WRITE or a READ response.
    #[inline(always)]
    pub const fn is_middle(self) -> bool {
        !self.starts() & !self.ends() & (self.0 & Self::OPERATION <= Operation::ReadResponse as u32)
    }

    /// And not Only.
    #[inline(always)]
    pub const fn is_last(self) -> bool {
        self.ends() & !self.starts()
    }

    /// UC: sequenced, but never acknowledged or retransmitted.
    #[inline(always)]
    pub const fn is_unreliable(self) -> bool {
        self.0 & Self::UNRELIABLE != 0
    }

    #[inline(always)]
    pub const fn is_datagram(self) -> bool {
        self.0 & Self::DATAGRAM != 0
    }

    #[inline(always)]
    pub const fn has_aeth(self) -> bool {
        self.0 & Self::AETH != 0
    }

    /// Where the RETH of a READ or WRITE starts, counted from the end of the base transport header.
    #[inline(always)]
    pub const fn reth_offset(self) -> Option<usize> {
        if self.0 & Self::RETH == 0 {
            None
        } else if self.0 & Self::XRCETH == 0 {
            Some(0)
        } else {
            Some(4)
        }
    }

    #[inline(always)]
    pub const fn extension_len(self) -> u16 {
        self.0 as u16 >> Self::EXTENSION_SHIFT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extension_lengths_follow_the_transport() {
        let lengths =
            [(0x0e, 0), (0x0b, 20), (0x12, 12), (0x2b, 20), (0x65, 12), (0xa7, 4), (0xb1, 4), (0xb4, 32)];
        for (opcode, length) in lengths {
            assert_eq!(Opcode::new(opcode).info().extension_len(), length, "{opcode:#x}");
        }
    }

    #[test]
    fn rd_reserved_and_vendor_opcodes_are_never_sequenced() {
        for opcode in (0x40..0x60).chain(0xc0..=0xff).chain([0x15, 0x18, 0x2c, 0x31, 0x60, 0x82]) {
            assert_eq!(Opcode::new(opcode).info().operation(), Operation::Unknown, "{opcode:#x}");
        }
    }
}
