//! A kernel on one device, and the grids that it can have there.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::Grid;
use crate::Result;
use crate::base::lock_order::SET_UP;
use crate::base::sync::{Mutex, lock};
use crate::context::slot::Slot;
use crate::driver::{FunctionInfo, RawFunction};

pub(super) struct Function {
    pub(super) raw: RawFunction,
    max_grid: [usize; 3],
    max_block: [usize; 3],
    max_threads: usize,
    max_shared: usize,
    /// The dynamic shared memory that the driver is known to allow it.
    allowed_shared: AtomicUsize,
}

#[inline]
fn within(sizes: [usize; 3], limits: [usize; 3]) -> bool {
    sizes[0] <= limits[0] && sizes[1] <= limits[1] && sizes[2] <= limits[2]
}

#[inline]
#[expect(clippy::cast_possible_truncation, reason = "it was checked against a limit of 32 bits")]
pub(super) fn narrow(size: usize) -> u32 {
    size as u32
}

impl Function {
    /// `raw` stays loaded on the slot for good.
    pub(super) fn new(slot: &Slot, raw: RawFunction, info: &FunctionInfo) -> Self {
        Self {
            raw,
            max_grid: slot.properties.max_blocks,
            max_block: slot.properties.max_threads,
            max_threads: info.max_threads,
            max_shared: slot.properties.max_shared.saturating_sub(info.static_shared),
            allowed_shared: AtomicUsize::new(info.dynamic_shared),
        }
    }

    #[inline]
    fn allows_threads(&self, grid: &Grid) -> bool {
        let [x, y, z] = grid.threads;
        within(grid.threads, self.max_block) && (1..=self.max_threads).contains(&(x * y * z))
    }

    #[inline]
    pub(super) fn is_ready_for(&self, grid: &Grid) -> bool {
        self.allows_threads(grid)
            && within(grid.blocks, self.max_grid)
            && !grid.is_empty()
            && grid.shared <= self.allowed_shared.load(Ordering::Acquire)
    }

    /// Which limit of the device or the kernel a grid is beyond, if any.
    pub(super) fn objection_to(&self, grid: &Grid) -> Option<String> {
        if !self.allows_threads(grid) {
            let ([x, y, z], most, [mx, my, mz]) = (grid.threads, self.max_threads, self.max_block);
            Some(format!(
                "cannot have blocks of {x} x {y} x {z} threads; use from 1 to {most} in all, and at most {mx} x {my} x {mz}"
            ))
        } else if !within(grid.blocks, self.max_grid) {
            let ([x, y, z], [mx, my, mz]) = (grid.blocks, self.max_grid);
            Some(format!("cannot have {x} x {y} x {z} blocks; use at most {mx} x {my} x {mz}"))
        } else if grid.shared > self.max_shared {
            Some(format!(
                "cannot have {} bytes of dynamic shared memory; use at most {}",
                grid.shared, self.max_shared
            ))
        } else {
            None
        }
    }

    /// Raises the kernel's limit if need be. It is never lowered: another thread may be about to
    /// launch with more, even through a second declaration of the same kernel.
    pub(super) fn allow_shared(&self, slot: &Slot, bytes: usize) -> Result<()> {
        static RAISING: Mutex<(), SET_UP> = Mutex::ranked(());
        if bytes <= self.allowed_shared.load(Ordering::Acquire) {
            return Ok(());
        }
        let _raising = lock(&RAISING);
        // SAFETY: the function is loaded for good, and `with` binds its context.
        slot.with(|| unsafe {
            if slot.driver.function_info(self.raw, 0)?.dynamic_shared < bytes {
                slot.driver.allow_shared(self.raw, narrow(bytes))?;
            }
            Ok(())
        })?;
        self.allowed_shared.fetch_max(bytes, Ordering::Release);
        Ok(())
    }
}
