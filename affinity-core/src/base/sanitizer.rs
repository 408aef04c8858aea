//! Noticing compute-sanitizer.

use std::sync::LazyLock;

/// Whether the process runs under compute-sanitizer, which sets this variable in its target.
///
/// It knows only the driver's allocations. So it sees a write past a buffer, or a read of what a
/// buffer never had written, only if each buffer is a new allocation of just its size.
#[inline]
pub(crate) fn is_attached() -> bool {
    static IS_ATTACHED: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("NV_SANITIZER_INJECTION_PORT_BASE").is_some());
    *IS_ATTACHED
}
