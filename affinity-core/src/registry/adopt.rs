//! Finding or making the slot of a foreign context.

use super::map::Map;
use super::open::{Origin, open};
use super::{ROOTS, open_slots, root};
use crate::base::by_slot::MAX_SLOTS;
use crate::base::lock_order::WHOLE_CALL;
use crate::base::sync::{Mutex, lock};
use crate::context::bind::{relax, with_context};
use crate::context::slot::Slot;
use crate::driver::Context;
use crate::{Error, ErrorKind, Result};

/// The slot of a context whose streams we are about to use.
///
/// # Safety
/// `context` is live, and unless it is a primary one stays so while its slot is used.
pub(crate) unsafe fn adopt(map: &'static Map, context: Context) -> Result<&'static Slot> {
    // We hold these contexts for good, so their handles cannot have been used again.
    let slot = match open_slots().find(|slot| !slot.adopted && slot.context == context) {
        Some(slot) => slot,
        // SAFETY: the caller's duties are the same.
        None => unsafe { find_or_open(map, context) }?,
    };
    slot.note_external_stream();
    Ok(slot)
}

/// # Safety
/// As for [`adopt`].
unsafe fn find_or_open(map: &'static Map, context: Context) -> Result<&'static Slot> {
    static APPENDING: Mutex<(), WHOLE_CALL> = Mutex::ranked(());

    let driver = map.driver;
    let _relaxed = relax(driver)?;
    let identify = || driver.current_id().map_err(|code| driver.error("cuCtxGetId", code));
    // SAFETY: the caller keeps the context alive.
    let id = unsafe { with_context(driver, context, identify) }??;
    let known = || open_slots().find(|slot| slot.context_id == id);
    if let Some(slot) = known() {
        return Ok(slot);
    }
    // SAFETY: likewise.
    let (gpu, primary) = unsafe { with_context(driver, context, || driver.current_gpu()) }??;
    if let Some(index) = map.primary_slot(gpu).filter(|_| primary) {
        return root(index).map(|root| root.slot);
    }

    let _appending = lock(&APPENDING);
    if let Some(slot) = known() {
        return Ok(slot);
    }
    let Some(index) = (map.gpus.len()..MAX_SLOTS).find(|&index| ROOTS.get(index).is_none()) else {
        let message = format!(
            "this context cannot become a device, as all {MAX_SLOTS} slots are taken; \
             a slot is never given back, so use contexts again instead of making new ones"
        );
        return Err(Error::new(ErrorKind::NoSuchDevice, message));
    };
    if primary {
        driver.retain_primary(gpu)?;
    }
    let opened =
        ROOTS.get_or_try_init(index, || open(driver, index, gpu, Origin::Adopted(context)));
    if primary && opened.is_err() {
        // SAFETY: this gives up the hold taken above. The failure to open is the one to report.
        drop(unsafe { driver.release_primary(gpu) });
    }
    opened.map(|root| root.slot)
}
