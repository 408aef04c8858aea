//! Pinning host memory.
//!
//! Pinned memory is always Rust's own, registered with the driver. What the driver allocates dies
//! with its context and reads as zeros in a forked child, under any reference that safe code holds.
//!
//! Unpinning waits for queued kernels, and the driver holds up every thread's copies meanwhile. So a
//! block that is dropped while a device is busy is *parked*: it stays pinned, and can be used again,
//! until our streams are idle.

use std::mem::ManuallyDrop;

use super::host::HostBlock;
use crate::base::size::amount;
use crate::base::slot_table::SlotTable;
use crate::base::sync::{Mutex, lock};
use crate::context::holds::Hold;
use crate::context::slot::Slot;
use crate::driver::code;
use crate::queue::{background, streams};
use crate::{Error, ErrorKind, Result};

/// Has an entry for each slot whose driver has said that it cannot register host memory.
static UNSUPPORTED: SlotTable<()> = SlotTable::new();

/// How much may be parked beside the latest block. Beyond it, a stall is better than a host with no memory.
const PARKED_LIMIT: usize = 1 << 30;

static PARKED: Mutex<Parked> =
    Mutex::new(Parked { blocks: Vec::new(), bytes: 0, is_watched: false });

struct Parked {
    blocks: Vec<Pinned>,
    bytes: usize,
    is_watched: bool,
}

impl Parked {
    fn take(&mut self) -> Vec<Pinned> {
        self.bytes = 0;
        std::mem::take(&mut self.blocks)
    }
}

fn park(pinned: Pinned) {
    let mut parked = lock(&PARKED);
    let excess = if parked.bytes > PARKED_LIMIT { parked.take() } else { Vec::new() };
    parked.bytes += pinned.bytes;
    parked.blocks.push(pinned);
    let is_watched = std::mem::replace(&mut parked.is_watched, true);
    drop(parked);
    excess.into_iter().for_each(Pinned::free);
    if !is_watched {
        background::keep_trying(|| {
            let is_idle = streams::are_all_idle();
            let mut parked = lock(&PARKED);
            let blocks = if is_idle { parked.take() } else { Vec::new() };
            let is_done = parked.blocks.is_empty();
            parked.is_watched = !is_done;
            drop(parked);
            for block in blocks {
                let slot = block.slot;
                let mut block = Some(block);
                slot.in_background(|| block.take().map(Pinned::free));
            }
            is_done
        });
    }
}

/// Whether it is worth trying to pin memory through this slot.
pub(crate) fn may_be_supported(slot: &Slot) -> bool {
    UNSUPPORTED.get(slot.index).is_none()
}

/// A block whose first `bytes` are pinned for every device. Its holder sees to it that no copy is in
/// flight when it drops.
pub(crate) struct Pinned {
    block: ManuallyDrop<HostBlock>,
    pub(crate) bytes: usize,
    pub(crate) slot: &'static Slot,
    hold: Hold,
}

impl Pinned {
    /// Where the system cannot pin memory, the block stays pageable and `bytes` becomes 0.
    pub(crate) fn new(
        slot: &'static Slot,
        block: HostBlock,
        bytes: usize,
    ) -> Result<Self, (Error, HostBlock)> {
        match slot.with(|| {
            if bytes == 0 {
                Ok(())
            } else {
                // SAFETY: the range lies in the block, which is not freed while it is registered.
                unsafe { slot.driver.register_host(block.start.as_ptr(), bytes) }
            }
        }) {
            Ok(()) => Ok(Self { block: ManuallyDrop::new(block), bytes, slot, hold: slot.hold() }),
            Err(error) if error.driver_code().is_some_and(code::is_no_host_register) => {
                if error.driver_code() == Some(code::NOT_SUPPORTED) {
                    UNSUPPORTED.get_or_init(slot.index, || ());
                }
                Ok(Self { block: ManuallyDrop::new(block), bytes: 0, slot, hold: Hold::default() })
            }
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                let word = |_: &str| {
                    format!("the host cannot pin {} more; drop some pinned buffers", amount(bytes))
                };
                Err((error.reworded(ErrorKind::OutOfMemory, word), block))
            }
            Err(error) => Err((error, block)),
        }
    }

    /// At least `bytes` of zeros, aligned to `align`: a parked block of about that size, or a new one.
    pub(crate) fn zeroed(slot: &'static Slot, bytes: usize, align: usize) -> Result<Self> {
        slot.check()?;
        let fits = |one: &Self| {
            (bytes..=bytes.saturating_mul(2)).contains(&one.bytes)
                && one.slot.index == slot.index
                && one.start().addr().is_multiple_of(align)
        };
        let mut parked = lock(&PARKED);
        let found = parked.blocks.iter().rposition(fits).map(|at| parked.blocks.swap_remove(at));
        parked.bytes -= found.as_ref().map_or(0, |found| found.bytes);
        drop(parked);
        let Some(found) = found else {
            return Self::new(slot, HostBlock::zeroed(bytes, align)?, bytes)
                .map_err(|(error, _)| error);
        };
        // SAFETY: the block is that long, and no copy is in flight.
        unsafe { found.start().write_bytes(0, bytes) };
        Ok(found)
    }

    /// Moves it out of a `Drop`, or of a value whose `Drop` must not run.
    ///
    /// # Safety
    /// `self` is not used or dropped again.
    unsafe fn take(&mut self) -> (HostBlock, Hold) {
        // SAFETY: the caller does not use the field again.
        (unsafe { ManuallyDrop::take(&mut self.block) }, std::mem::take(&mut self.hold))
    }

    /// Unpins and frees it, whether or not a device is busy.
    fn free(self) {
        let (bytes, slot) = (self.bytes, self.slot);
        // SAFETY: `Drop` does not run.
        let (block, hold) = unsafe { ManuallyDrop::new(self).take() };
        slot.captures.when_open(move || {
            if !unregister(slot, &block, bytes) {
                // The driver would take the next thing at this address for these pages.
                std::mem::forget(block);
            }
            drop(hold);
        });
    }

    #[inline]
    pub(crate) fn start(&self) -> *mut u8 {
        self.block.start.as_ptr()
    }

    /// The block, if it can be unpinned now.
    pub(crate) fn unpin(self) -> Result<HostBlock, Self> {
        let done = self.slot.is_usable()
            && self.slot.captures.if_open(|| unregister(self.slot, &self.block, self.bytes))
                == Some(true);
        if done {
            // SAFETY: `Drop` does not run, so this is the block's only owner.
            Ok(unsafe { ManuallyDrop::new(self).take() }.0)
        } else {
            Err(self)
        }
    }
}

fn unregister(slot: &Slot, block: &HostBlock, bytes: usize) -> bool {
    // SAFETY: `Pinned::new` registered it under this slot, and no copy is in flight.
    bytes == 0 || slot.run_in_drop(|| unsafe { slot.driver.unregister_host(block.start.as_ptr()) })
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: this is the end of `self`.
        let (block, hold) = unsafe { self.take() };
        let this = Self { block: ManuallyDrop::new(block), hold, ..*self };
        if this.bytes > 0 && this.slot.is_usable() && !streams::are_all_idle() {
            park(this);
        } else {
            this.free();
        }
    }
}
