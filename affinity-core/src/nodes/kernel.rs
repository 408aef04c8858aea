//! What a graph needs to know of a kernel, and the copy of it that can start early.
//!
//! From compute capability 9.0 on, a kernel may start while the one before it ends, if it waits for that at its first
//! instruction. The wait is put into a copy, in a module of its own, so that other launches stay as they are.

use std::ffi::{CStr, CString};
use std::sync::OnceLock;

use crate::Result;
use crate::base::sanitizer;
use crate::context::gate::UNMATCHED;
use crate::context::slot::Slot;
use crate::driver::{Launch, Mode, RawFunction};

/// With more to write than this for each thread, a kernel loses more without `ld.global.nc` than it gains: the
/// assembler can then move no load above a store.
const BYTES_PER_THREAD: u64 = 64;

/// What an operation must be ordered with, besides those whose declared uses conflict with its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    Declared,
    /// Every other operation of this sort: it may share hidden state with them, or need the whole GPU.
    Serial,
    /// Every other operation: it may use any memory.
    Anything,
}

/// A kernel on one slot.
pub(crate) struct NodeKernel {
    pub(super) function: RawFunction,
    /// Each parameter's size.
    pub(super) sizes: Vec<usize>,
    pub(crate) reach: Reach,
    early: Option<Early>,
    loaded_early: OnceLock<Option<RawFunction>>,
}

/// The source of a kernel's copy that starts early.
pub(crate) struct Early {
    pub(crate) ptx: String,
    pub(crate) symbol: CString,
    /// Whether the kernel has `ld.global.nc`, which the copy lacks.
    pub(crate) is_weakened: bool,
}

impl NodeKernel {
    /// The function stays loaded for good.
    pub(crate) fn new(
        function: RawFunction,
        sizes: Vec<usize>,
        reach: Reach,
        early: Option<Early>,
    ) -> Self {
        Self { function, sizes, reach, early, loaded_early: OnceLock::new() }
    }

    /// Whether the kernels of a slot's graphs may start early.
    pub(crate) fn may_start_early(slot: &Slot) -> bool {
        // compute-sanitizer should name the user's own code, and reports a load that fails.
        slot.properties.capability >= (9, 0)
            && slot.driver.has_programmatic_edges()
            && !sanitizer::is_attached()
    }

    /// The copy that starts early, if it suits a launch that writes so many bytes. The context is current.
    ///
    /// It lets its own dependents start at once. Their blocks would take the places of its later ones, so it is only for
    /// a grid that the GPU holds all at once.
    pub(super) fn early_for(
        &self,
        slot: &Slot,
        launch: &Launch<'_>,
        written: u64,
    ) -> Option<RawFunction> {
        let (threads, early) = (
            launch.threads.iter().product(),
            self.early.as_ref().filter(|_| launch.mode == Mode::PLAIN)?,
        );
        let blocks: u64 = launch.blocks.iter().map(|&count| u64::from(count)).product();
        if early.is_weakened && written / blocks > BYTES_PER_THREAD * u64::from(threads) {
            return None;
        }
        let function = load_for_good(slot, &self.loaded_early, &early.ptx, &early.symbol)?;
        // SAFETY: the function is loaded for good, and its context is current.
        let each = unsafe { slot.driver.occupancy(function, threads, launch.shared) }.ok()?;
        (blocks <= (each * slot.properties.multiprocessors) as u64).then_some(function)
    }
}

/// A kernel that a graph can do without, which is kept in `loaded`. `None` if the driver refuses it, as one does that is
/// older than the PTX. The context is current.
pub(super) fn load_for_good(
    slot: &Slot,
    loaded: &OnceLock<Option<RawFunction>>,
    ptx: &str,
    symbol: &CStr,
) -> Option<RawFunction> {
    let driver = slot.driver;
    let load = || -> Result<_> {
        // SAFETY: the driver parses PTX, and the module is never unloaded.
        unsafe {
            let Some(function) =
                driver.find_function(driver.load_module(ptx.as_bytes())?, symbol)?
            else {
                return Ok(None);
            };
            let room = slot
                .properties
                .max_shared
                .saturating_sub(driver.function_info(function, 0)?.static_shared);
            driver.allow_shared(function, u32::try_from(room).unwrap_or(0)).map(|()| Some(function))
        }
    };
    // Loading may wait for the whole device.
    loaded
        .get()
        .copied()
        .or_else(|| UNMATCHED.if_open(|| *loaded.get_or_init(|| load().ok()?)))?
}
