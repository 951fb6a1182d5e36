//! The fast path: takes a packet that is just what its flow's [`HotLine`] predicts, and changes nothing for any other.
//! It must leave the flow as the slow path would; a property test holds the two against each other.

use super::hot::{count, leave, state};
use super::slow_path::MAX_SAMPLE_SHIFT;
use super::thin::THIN_SAMPLE_SHIFT;
use super::{AskedFor, HotLine, Role, Window};
use crate::wire::{Headers, Opcode, Operation, Path, Psn, Syndrome};

/// UDP's header, the BTH and the ICRC.
const FIXED_OVERHEAD: u32 = 8 + 12 + 4;
/// Larger READs make a retransmission look like a new connection, which the slow path must know.
const MAX_READ_LEN: u32 = 1 << 24;

/// The fields of a packet that the fast path needs. Each is read only when it is used, since the probe has too few
/// registers to hold them all.
pub trait PacketFields {
    /// [`crate::wire::FlowKey::hosts`].
    fn hosts(&self) -> u64;
    /// [`crate::wire::Qpn::as_on_the_wire`].
    fn qpn(&self) -> u32;
    /// [`crate::wire::Path::for_prediction`].
    fn path(&self) -> u32;
    /// The same for [`Path::ANY`].
    fn any_path(&self) -> u32;
    fn tos(&self) -> u8;
    /// As loaded, with no byte swap.
    fn ip_id(&self) -> u16;
    /// UDP's length field.
    fn length(&self) -> u32;
    /// Whether the packet ends past the frame's first buffer.
    fn is_short(&self) -> bool;
    fn opcode(&self) -> Opcode;
    /// The BTH's byte with the pad count and the version, and the one with AckReq.
    fn pad_and_version(&self) -> u8;
    fn ack_request(&self) -> u8;
    fn psn(&self) -> Psn;
    /// The four bytes after the BTH.
    fn aeth(&self) -> [u8; 4];
    /// The low half of a READ's address, and its length.
    fn reth(&self) -> Option<(u32, u32)>;
}

/// What the fast path needs besides the packet and its flow's line.
pub trait Surroundings {
    /// The code after this loads its values again, so that the code before need not keep them.
    #[inline(always)]
    fn reload(&self) {}
    /// The coarse clock.
    fn ticks(&self) -> u64;
    /// So many ticks may be a silence of [`super::MIN_TIMEOUT_NS`].
    fn min_timeout_ticks(&self) -> u64;
    fn window(&self, role: Role) -> Option<(&Window, &AskedFor)>;
}

/// A packet from the general parser.
pub struct Parsed<'a> {
    pub headers: &'a Headers,
    pub seed: &'a [u64; 4],
    pub cpu: u32,
}

/// Defines methods that must be inlined, as all must be in the probe.
macro_rules! inlined {
    ($(fn $name:ident($this:ident) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name(&$this) -> $result $body
    )*};
}
pub(crate) use inlined;

impl PacketFields for Parsed<'_> {
    inlined! {
        fn hosts(self) -> u64 { self.headers.key.hosts(self.seed) }
        fn qpn(self) -> u32 { self.headers.key.qpn().as_on_the_wire() }
        fn path(self) -> u32 { self.headers.path_for_prediction(self.cpu) }
        fn any_path(self) -> u32 { Path::ANY.for_prediction(self.tos(), self.headers.network_header_len().into(), self.cpu) }
        fn tos(self) -> u8 { self.headers.tos }
        fn ip_id(self) -> u16 { self.headers.ip_id }
        fn length(self) -> u32 { self.headers.length.wrapping_sub(self.headers.network_header_len().into()) }
        fn is_short(self) -> bool { self.headers.is_short() }
        fn opcode(self) -> Opcode { self.headers.opcode }
        fn ack_request(self) -> u8 { self.headers.ack_request << 7 }
        fn psn(self) -> Psn { self.headers.psn }
        fn aeth(self) -> [u8; 4] { self.headers.extension.to_be_bytes() }
        fn reth(self) -> Option<(u32, u32)> { Some((self.headers.address, self.headers.extension)) }
        fn pad_and_version(self) -> u8 {
            let &Headers { info, payload, extension, .. } = self.headers;
            let pad = self.length().wrapping_sub(FIXED_OVERHEAD + u32::from(info.extension_len()) + payload);
            // A wrong version keeps a packet whose AETH is truncated off the fast path.
            (pad << 4) as u8 | u8::from(info.has_aeth() && extension == Headers::TRUNCATED)
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
enum Handling {
    Request,
    Read,
    Response,
    ResponseWithAeth,
}

/// All that the fast path needs to know of an opcode, ready to be compared and added.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
struct Entry {
    counts: u64,
    /// The state that the flow must be in, and the state that the packet leaves it in.
    before: u32,
    after: u32,
    overhead: u32,
    /// How far a response's PSN may be ahead of the last.
    max_step: u32,
    leave: u32,
    /// 1 for a First or Middle packet, whose payload is the path MTU.
    is_full_size: u8,
    handling: Handling,
    /// Bits of the AETH's syndrome that make it a NAK.
    nak_bits: u8,
    /// For a Last packet, the top byte of `before`, and else one that no line has. It is a field of its own so that
    /// the probe need not keep `before` in case the packet skips.
    before_a_skip: u8,
}

impl Entry {
    const fn of(opcode: Opcode) -> Self {
        let info = opcode.describe();
        let (is_request, is_ack) = (info.is_sequenced_request(), info.is(Operation::Acknowledge));
        let is_response = is_ack || info.is(Operation::ReadResponse);
        // XRC's READ has its length in another place.
        let is_predicted =
            is_response || is_request && !(info.is(Operation::Read) && info.extension_len() != 16);
        Self {
            counts: 1
                | ((is_request && info.ends()) as u64) << count::MESSAGES_SHIFT
                | ((info.is(Operation::Send) && info.ends()) as u64) << count::SENDS_SHIFT,
            before: if is_ack { state::AFTER_ACK } else { info.state_before() << 24 },
            after: if is_ack { state::AFTER_ACK } else { info.state_after() << 24 },
            overhead: FIXED_OVERHEAD + info.extension_len() as u32,
            max_step: if is_ack { 2048 } else { 1 },
            is_full_size: !info.ends() as u8,
            leave: ((!is_predicted as u16 * leave::OPCODE)
                | ((is_request && info.starts()) as u16 * leave::REQUEST_START)
                | ((is_request && info.ends()) as u16 * leave::REQUEST_END)
                | ((is_response && info.starts()) as u16 * leave::RESPONSE_START)
                | (info.has_aeth() as u16 * leave::MSN)
                | (opcode.starts_rc_send() as u16 * leave::SEND_START)
                | (info.is_middle() as u16 * leave::MIDDLE)
                | leave::ANY) as u32,
            handling: match (is_response, info.has_aeth(), info.is(Operation::Read)) {
                (true, true, _) => Handling::ResponseWithAeth,
                (true, false, _) => Handling::Response,
                (false, _, true) => Handling::Read,
                (false, _, false) => Handling::Request,
            },
            nak_bits: if is_ack { Syndrome::NOT_ACK_BITS } else { 0 },
            before_a_skip: if info.is_last() { info.state_before() as u8 } else { u8::MAX - 1 },
        }
    }
}

/// A constant, because a static's symbol would depend on the checkout's path, and so would the probe's bytes.
const TABLE: &[Entry; 256] = &{
    let mut table = [Entry::of(Opcode::new(0)); 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = Entry::of(Opcode::new(byte as u8));
        byte += 1;
    }
    table
};

/// Counts the packet and returns true if its flow's line predicted it.
///
/// With `IS_SPECIALISED` the line chooses the code: a sprayed flow's matches no one path, and so its packets go to a
/// copy that knows windows. Whatever else only some flows need belongs behind a test that already fails for them, and
/// then costs the others nothing.
#[inline(always)]
pub fn fast_step<const IS_SPECIALISED: bool>(
    line: &HotLine,
    packet: &impl PacketFields,
    around: &impl Surroundings,
) -> bool {
    if line.path.get() != packet.path() {
        core::hint::cold_path();
        around.reload();
        if line.path.get() != packet.any_path() {
            return false;
        }
    } else if IS_SPECIALISED {
        return step::<false>(line, packet, around);
    }
    step::<true>(line, packet, around)
}

#[inline(always)]
fn step<const MAY_BE_SPRAYED: bool>(
    line: &HotLine,
    packet: &impl PacketFields,
    around: &impl Surroundings,
) -> bool {
    let entry = &TABLE[usize::from(packet.opcode().get())];
    let leave_bits = u32::from(u16::from(packet.ack_request()) & leave::ACK_REQUEST) | entry.leave;
    if leave_bits & u32::from(line.leave_on.get()) != 0 || line.counts.get() & count::SLOW_PATH_DUE != 0 {
        return false;
    }
    let mut overhead = entry.overhead;
    if packet.pad_and_version() & 0x3f != 0 {
        core::hint::cold_path();
        if packet.pad_and_version() & 0x0f != 0 {
            return false;
        }
        overhead += u32::from(packet.pad_and_version() >> 4 & 3);
    }
    // A length that leaves no room for the headers wraps round, and so is too large.
    let payload = packet.length().wrapping_sub(overhead);
    if payload.wrapping_mul(2) | u32::from(entry.is_full_size) > line.largest.get().into() {
        return false;
    }
    if packet.is_short() {
        if line.leave_on.get() & leave::SHORT != 0 {
            return false;
        }
        overhead += 1 << count::SHORT_SHIFT;
    }

    let count = |role| count(line, role, (entry, payload, overhead), packet, around);
    let reordered = |role| MAY_BE_SPRAYED && step_reordered(line, entry, role, packet, around);
    let skips = |role| skip_middles(line, entry, role, packet, around);
    if entry.handling == Handling::Request {
        (step_request(line, entry, packet.psn().get(), 1) || reordered(Role::Request) || skips(Role::Request))
            && count(Role::Request)
    } else if entry.handling == Handling::Read {
        step_read(line, entry, packet) && count(Role::Request)
    } else {
        (step_response(line, entry, packet) || reordered(Role::Response) || skips(Role::Response))
            && count(Role::Response)
    }
}

/// Always true.
#[inline(always)]
fn count(
    line: &HotLine,
    role: Role,
    (entry, payload, overhead): (&Entry, u32, u32),
    packet: &impl PacketFields,
    around: &impl Surroundings,
) -> bool {
    line.overhead.set(line.overhead.get() + overhead);
    line.counts
        .set(line.counts.get().wrapping_add(entry.counts) + (u64::from(payload) << count::PAYLOAD_SHIFT));
    if packet.tos() & 3 == 3 {
        core::hint::cold_path();
        line.counts.set(line.counts.get() + (1 << count::MARKS_SHIFT));
    }
    line.ip_ids[1].set(line.ip_ids[0].get());
    line.ip_ids[0].set(packet.ip_id());
    // Last, since a call to the kernel takes most of the probe's registers.
    line.last_seen[role as usize].set(around.ticks());
    true
}

/// `span` is how many PSNs the request takes.
#[inline(always)]
fn step_request(line: &HotLine, entry: &Entry, psn: u32, span: u32) -> bool {
    // The PSN's wrap is a crossing at which a sample is due, so `next` needs no mask.
    let next = psn + span;
    let crosses = if span == 1 {
        next.is_multiple_of(1 << MAX_SAMPLE_SHIFT)
    } else {
        (psn ^ next) >> MAX_SAMPLE_SHIFT != 0
    };
    let is_predicted = line.request.get() == psn | entry.before && !crosses;
    if is_predicted {
        line.request.set(next | entry.after);
    }
    is_predicted
}

#[inline(always)]
fn step_read(line: &HotLine, entry: &Entry, packet: &impl PacketFields) -> bool {
    let Some((_, length @ ..=MAX_READ_LEN)) = packet.reth() else { return false };
    let span = (length.saturating_sub(1) >> (line.mtu_shift.get() & 31)) + 1;
    (span == 1 || line.leave_on.get() & leave::LONG_READ == 0)
        && step_request(line, entry, packet.psn().get(), span)
}

#[inline(always)]
fn step_response(line: &HotLine, entry: &Entry, packet: &impl PacketFields) -> bool {
    let (psn, last) = (packet.psn().get(), line.response.get());
    let word = psn | entry.before;
    if (word ^ last) >> (line.response_shift.get() & 31) != 0
        || word.wrapping_sub(last).wrapping_sub(1) >= entry.max_step
    {
        return false;
    }
    if entry.handling == Handling::ResponseWithAeth {
        let [syndrome, _, msn @ ..] = packet.aeth();
        if syndrome & entry.nak_bits != 0 {
            return false;
        }
        line.msn.set(u16::from_be_bytes(msn));
    }
    line.response.set(psn | entry.after);
    true
}

/// Takes a Last packet after its First. Where the line allows that, Middle packets have left the fast path already.
#[inline(always)]
fn skip_middles(
    line: &HotLine,
    entry: &Entry,
    role: Role,
    packet: &impl PacketFields,
    around: &impl Surroundings,
) -> bool {
    core::hint::cold_path();
    around.reload();
    if line.leave_on.get() & leave::SKIP != 0 {
        return false;
    }
    let (word, psn, shift) = match role {
        Role::Request => (&line.request, packet.psn().get() + 1, THIN_SAMPLE_SHIFT),
        Role::Response => (&line.response, packet.psn().get(), line.response_shift.get() & 31),
    };
    let (new, old) = (psn + (u32::from(entry.before_a_skip) << 24), word.get());
    if (new ^ old) >> shift != 0 || new <= old + u32::from(role == Role::Request) {
        return false;
    }
    if role == Role::Response {
        let [_, _, msn @ ..] = packet.aeth();
        line.msn.set(u16::from_be_bytes(msn));
    }
    word.set(psn | entry.after);
    true
}

#[inline(always)]
fn step_reordered(
    line: &HotLine,
    entry: &Entry,
    role: Role,
    packet: &impl PacketFields,
    around: &impl Surroundings,
) -> bool {
    let word = if role == Role::Request { &line.request } else { &line.response };
    if word.get() & (state::REORDERED | state::NOT_PREDICTED) != state::REORDERED
        || entry.after == state::AFTER_ACK
    {
        return false;
    }
    let Some((window, asked_for)) = around.window(role) else { return false };
    let (psn, highest) = (packet.psn(), window.highest());
    if psn.ahead_of(highest) <= 0 {
        let follows_silence =
            || around.ticks().wrapping_sub(line.last_seen[role as usize].get()) >= around.min_timeout_ticks();
        return highest.since(psn) <= window.depth.get()
            && !asked_for.holds(psn)
            && !(u16::from(packet.ack_request()) & leave::ACK_REQUEST != 0 && follows_silence())
            && window.take(psn, true);
    } else if (psn.get() ^ highest.get()) >> (window.step_shift.get() & 15) != 0 {
        return false;
    }
    if entry.handling == Handling::ResponseWithAeth {
        let [_, _, msn @ ..] = packet.aeth();
        line.msn.set(u16::from_be_bytes(msn));
    }
    word.set(psn.plus((role == Role::Request).into()).get() | entry.after | state::REORDERED);
    window.take(psn, false);
    true
}
