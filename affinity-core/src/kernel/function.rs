//! A kernel on one device, and the grids that it can have there.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use super::Grid;
use crate::Result;
use crate::base::lock_order::SET_UP;
use crate::base::sync::{Mutex, lock};
use crate::context::slot::Slot;
use crate::driver::{FunctionInfo, Launch, Mode, RawFunction};

pub(super) const NOT_COOPERATIVE: &str = "calls `grid.sync()`, which needs all its blocks to run at once; add `.cooperative()` to its grid";
const LARGEST_CLUSTER: usize = 16;

pub(super) struct Function {
    pub(super) raw: RawFunction,
    max_grid: [usize; 3],
    max_block: [usize; 3],
    max_threads: usize,
    max_shared: usize,
    /// The dynamic shared memory that the driver is known to allow it.
    allowed_shared: AtomicUsize,
    /// The mode that needs no further check. A kernel that must be cooperative has none.
    plain: Option<Mode>,
    has_clusters: bool,
    /// The last answer of [`Function::max_blocks`] in the low bits, below what it was asked.
    last_answer: AtomicU64,
}

#[inline]
pub(super) fn within(sizes: [usize; 3], limits: [usize; 3]) -> bool {
    sizes[0] <= limits[0] && sizes[1] <= limits[1] && sizes[2] <= limits[2]
}

#[inline]
#[expect(clippy::cast_possible_truncation, reason = "it was checked against a limit of 32 bits")]
pub(super) fn narrow(size: usize) -> u32 {
    size as u32
}

impl Function {
    /// `raw` stays loaded on the slot for good.
    pub(super) fn new(
        slot: &Slot,
        raw: RawFunction,
        info: &FunctionInfo,
        [needs_cooperative, is_simulated]: [bool; 2],
    ) -> Self {
        Self {
            raw,
            max_grid: slot.properties.max_blocks,
            max_block: slot.properties.max_threads,
            max_threads: info.max_threads,
            max_shared: slot.properties.max_shared.saturating_sub(info.static_shared),
            allowed_shared: AtomicUsize::new(info.dynamic_shared),
            plain: (!needs_cooperative).then_some(Mode::PLAIN),
            // The simulator runs a host body in place of any kernel.
            has_clusters: slot.properties.capability >= (9, 0) || is_simulated,
            last_answer: AtomicU64::new(0),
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
            && Some(grid.mode) == self.plain
            && grid.shared <= self.allowed_shared.load(Ordering::Acquire)
    }

    /// Which limit of the device or the kernel a grid is beyond, if any.
    pub(super) fn objection_to(&self, grid: &Grid) -> Option<String> {
        let ([x, y, z], [mx, my, mz], [cx, cy, cz]) =
            (grid.blocks, self.max_grid, grid.mode.cluster.map(usize::from));
        self.objection_to_blocks(grid).or_else(|| {
            if !within(grid.blocks, self.max_grid) {
                Some(format!("cannot have {x} x {y} x {z} blocks; use at most {mx} x {my} x {mz}"))
            } else if x % cx + y % cy + z % cz > 0 {
                Some(format!("cannot have {x} x {y} x {z} blocks in clusters of {cx} x {cy} x {cz}; round each number of blocks up to a multiple"))
            } else {
                (self.plain.is_none() && !grid.mode.is_cooperative).then(|| NOT_COOPERATIVE.to_owned())
            }
        })
    }

    /// The same, whatever the number of blocks.
    pub(super) fn objection_to_blocks(&self, grid: &Grid) -> Option<String> {
        if !self.allows_threads(grid) {
            let ([x, y, z], most, [mx, my, mz]) = (grid.threads, self.max_threads, self.max_block);
            Some(format!(
                "cannot have blocks of {x} x {y} x {z} threads; use from 1 to {most} in all, and at most {mx} x {my} x {mz}"
            ))
        } else if !(1..=LARGEST_CLUSTER).contains(&grid.mode.blocks_in_cluster()) {
            Some(format!(
                "cannot have such clusters; use from 1 to {LARGEST_CLUSTER} blocks in each"
            ))
        } else if grid.mode.blocks_in_cluster() > 1 && !self.has_clusters {
            Some("cannot have clusters on this GPU, as they need compute capability 9.0; remove `.cluster(..)`".to_owned())
        } else if grid.shared > self.max_shared {
            Some(format!(
                "cannot have {} bytes of dynamic shared memory; use at most {}",
                grid.shared, self.max_shared
            ))
        } else {
            None
        }
    }

    /// How many of a grid's blocks the GPU holds at once. There is no objection to them, and their shared memory is allowed.
    pub(super) fn max_blocks(&self, slot: &Slot, grid: &Grid) -> Result<usize> {
        const ANSWER: u64 = (1 << 20) - 1;
        let (threads, in_cluster) = (grid.threads.iter().product(), grid.mode.blocks_in_cluster());
        let question = ((grid.shared << 16 | threads << 5 | in_cluster) as u64) << 20;
        let last = self.last_answer.load(Ordering::Relaxed);
        if last & !ANSWER == question {
            return Ok((last & ANSWER) as usize);
        }
        let launch = Launch {
            function: self.raw,
            blocks: grid.mode.cluster.map(u32::from),
            threads: grid.threads.map(narrow),
            shared: narrow(grid.shared),
            mode: Mode { is_cooperative: false, ..grid.mode },
            parameters: &[],
            simulated: None,
        };
        // SAFETY: the function is loaded for good, and `with` binds its context.
        let blocks = slot.with(|| unsafe {
            Ok(match in_cluster {
                1 => {
                    slot.driver.occupancy(self.raw, narrow(threads), launch.shared)?
                        * slot.properties.multiprocessors
                }
                _ => slot.driver.max_clusters(&launch)? * in_cluster,
            })
        })?;
        self.last_answer.store(question | (blocks as u64).min(ANSWER), Ordering::Relaxed);
        Ok(blocks)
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
