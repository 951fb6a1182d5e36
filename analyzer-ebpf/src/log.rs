//! The probe's rare events, for `-v`. Each is logged ever more seldom, so that none can be logged for each packet.

use aya_log_ebpf::info;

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
    info!((), target: "probe", "the ring buffer is full; {} signals dropped so far", dropped);
    0
}

/// `used` counts the slots that have ever been used.
#[inline(always)]
pub fn table_has_grown(used: u32, capacity: u32) {
    if used == capacity || used >= 1024 && used & (used - 1) == 0 {
        rocemon_log_table_has_grown(used, capacity);
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn rocemon_log_table_has_grown(used: u32, capacity: u32) -> u32 {
    info!((), target: "probe", "the flow table has used {} of its {} slots", used, capacity);
    0
}
