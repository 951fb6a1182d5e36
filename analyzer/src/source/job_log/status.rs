//! A completion's status, as programs spell it.

use rocemon_engine::diagnose::job_log::WcStatus;

use super::pattern::Fields;

pub fn of(fields: &Fields<'_>) -> Option<WcStatus> {
    if let Some(syndrome) = fields.text("syndrome") {
        return u8::from_str_radix(syndrome, 16).ok().map(of_syndrome);
    }
    fields.text("words").map_or_else(|| WcStatus::of_error(fields.value("status")?), WcStatus::described)
}

/// `MLX5_CQE_SYNDROME_*` in rdma-core's `mlx5dv.h`.
fn of_syndrome(syndrome: u8) -> WcStatus {
    match syndrome {
        0x01..=0x06 => WcStatus(syndrome),
        0x10..=0x16 => WcStatus(syndrome - 0x10 + 7),
        0x22 => WcStatus(16),
        _ => WcStatus::GENERAL,
    }
}
