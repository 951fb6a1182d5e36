//! The probe's rare events, for `-v`. Each is logged ever more seldom, so that none can be logged for each packet.

use aya_log_ebpf::macro_support::{AYA_LOGS, Argument, Field, Header, Level, LogValueLength, level_enabled};

const RECORD_LEN: usize = 128;

/// `dropped` counts the signals that have been lost so far.
#[inline(always)]
pub fn ring_is_full(dropped: u64) {
    if dropped & dropped.wrapping_sub(1) == 0 {
        rocemon_log_ring_is_full(dropped);
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn rocemon_log_ring_is_full(dropped: u64) -> u32 {
    info(b"the ring buffer is full; signals dropped so far: ", dropped).is_some().into()
}

/// `used` counts the slots that have ever been used.
#[inline(always)]
pub fn table_has_grown(used: u32, capacity: u32) {
    if used == capacity || used >= 1024 && used & (used - 1) == 0 {
        rocemon_log_table_has_grown(used);
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn rocemon_log_table_has_grown(used: u32) -> u32 {
    info(b"slots of the flow table used so far: ", used.into()).is_some().into()
}

/// Writes aya-log's record. Its macros choose the record's size in a loop, which newer verifiers refuse.
///
/// Each length of text gets its own copy, in which every offset is a constant.
#[inline(always)]
fn info<const LEN: usize>(text: &[u8; LEN], number: u64) -> Option<()> {
    level_enabled(Level::Info).then_some(())?;
    let header = Header::new("probe", Level::Info, "", "", 0, 2)?;
    let ((text_kind, _), (number_kind, number)) = ("".as_argument(), number.as_argument());
    let (text, number) = (Field::new(text_kind, text)?, Field::new(number_kind, number)?);

    let mut record = AYA_LOGS.reserve_bytes(RECORD_LEN, 0)?;
    let (len_field, mut len) = (size_of::<LogValueLength>(), size_of::<LogValueLength>());
    let put = &mut |bytes: &[u8]| {
        record.get_mut(len..len + bytes.len())?.copy_from_slice(bytes);
        len += bytes.len();
        Some(())
    };
    let written =
        header.with_bytes(put).and_then(|()| text.with_bytes(put)).and_then(|()| number.with_bytes(put));
    match written.and(record.get_mut(..len_field)) {
        Some(field) => {
            field.copy_from_slice(&(len as LogValueLength).to_ne_bytes());
            record.submit(0);
        }
        None => record.discard(0),
    }
    written
}
