//! The probe on real interfaces.

mod attachments;
mod coverage;
mod device;
mod filters;
mod hooks;
mod netlink;
mod privileges;
mod programs;
mod promiscuous;
mod watched;

pub use attachments::{Attachments, Changes};
pub use device::Device;
pub use privileges::require_privileges;
pub use programs::explain_refusal;

/// Tests force the fallbacks for old kernels with `ROCEMON_KERNEL_LACKS=frags,tcx`.
pub(super) fn told_kernel_lacks(feature: &str) -> bool {
    std::env::var("ROCEMON_KERNEL_LACKS").is_ok_and(|list| list.split(',').any(|item| item == feature))
}
