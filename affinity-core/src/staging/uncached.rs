//! Filling a staging chunk past the processor's caches.
//!
//! The GPU reads it next, and reads memory faster than it does the caches of several cores.

use crate::driver::shape::Shape;

/// [`Shape::copy_on_host`] with non-temporal stores.
///
/// # Safety
/// The rows of both sides are valid, and do not overlap.
#[cfg(all(target_arch = "x86_64", not(miri)))]
pub(super) unsafe fn copy_rows(to: *mut u8, from: *const u8, shape: Shape) {
    const LINE: usize = 64;

    // Short rows are mostly parts of cache lines, which such stores are slow at.
    if shape.width < 16 * LINE {
        // SAFETY: the caller vouches for the rows.
        return unsafe { shape.copy_on_host(to, from) };
    }
    for row in 0..shape.height {
        // SAFETY: the three steps divide one row, which the caller vouches for. The second has at least
        // one line, its stores are aligned, and nothing touches their lines before the fence. A prefetch
        // never faults.
        unsafe {
            let (to, from) = (to.add(row * shape.to_pitch), from.add(row * shape.from_pitch));
            let head = to.addr().wrapping_neg() % LINE;
            let tail = shape.width - (shape.width - head) % LINE;
            to.copy_from_nonoverlapping(from, head);
            // Intrinsics would be many times slower in a dev build.
            std::arch::asm!(
                "2:",
                // The processor does not prefetch across pages by itself.
                "prefetcht1 [{from} + {at} + 4096]",
                ".irp part, 0, 16, 32, 48",
                r"movdqu {data}, [{from} + {at} + \part]",
                r"movntdq [{to} + {at} + \part], {data}",
                ".endr",
                "add {at}, 64",
                "cmp {at}, {tail}",
                "jb 2b",
                to = in(reg) to,
                from = in(reg) from,
                at = inout(reg) head => _,
                tail = in(reg) tail,
                data = out(xmm_reg) _,
                options(nostack),
            );
            to.add(tail).copy_from_nonoverlapping(from.add(tail), shape.width - tail);
        }
    }
    // SAFETY: every x86-64 processor has SSE.
    unsafe { std::arch::x86_64::_mm_sfence() };
}

/// Other processors get an ordinary copy.
///
/// # Safety
/// The rows of both sides are valid, and do not overlap.
#[cfg(not(all(target_arch = "x86_64", not(miri))))]
pub(super) unsafe fn copy_rows(to: *mut u8, from: *const u8, shape: Shape) {
    // SAFETY: the caller vouches for the rows.
    unsafe { shape.copy_on_host(to, from) };
}
