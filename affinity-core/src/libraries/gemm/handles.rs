//! What the handles of cuBLAS and cuBLASLt have in common.

use crate::context::slot::Slot;
use crate::libraries::library::Status;

/// The workspace that NVIDIA recommends for this GPU.
pub(crate) fn workspace_size(slot: &Slot) -> usize {
    if slot.properties.capability.0 >= 9 { 32 << 20 } else { 4 << 20 }
}

pub(crate) const STATUSES: &[(Status, &str)] = &[
    (1, "NOT_INITIALIZED"),
    (3, "ALLOC_FAILED"),
    (7, "INVALID_VALUE"),
    (8, "ARCH_MISMATCH"),
    (11, "MAPPING_ERROR"),
    (13, "EXECUTION_FAILED"),
    (14, "INTERNAL_ERROR"),
    (15, "NOT_SUPPORTED"),
];
