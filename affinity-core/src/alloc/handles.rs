//! Giving back the device memory of libraries' handles, which can be 64 MiB each.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::base::slot_table::SlotTable;
use crate::base::sync::{Mutex, lock};
use crate::context::bind::must_relax;
use crate::context::slot::Slot;
use crate::queue::{background, streams};
use crate::track::resource::Resource;

/// One device's handles of one type.
pub(crate) trait HandlePool: Sync {
    fn count(&'static self) -> usize;
    /// Takes out those that no call is using, and says how many of them no graph uses either.
    fn release_idle(&'static self) -> usize;
    /// How many were last used by graphs that are gone, beyond the few that are kept for the next.
    fn surplus(&'static self, release: bool) -> usize;
}

#[derive(Default)]
struct Handles {
    pools: Mutex<Vec<&'static dyn HandlePool>>,
    /// Dropped handles that external graphs have used. Such a graph ends at a time that nobody chooses,
    /// when destroying a handle could break its owner's next capture.
    left_to_graphs: Mutex<Vec<Arc<Resource>>>,
    is_watched: AtomicBool,
}

fn of(slot: &Slot) -> &'static Handles {
    static HANDLES: SlotTable<Handles> = SlotTable::new();
    HANDLES.get_or_init(slot.index, Handles::default)
}

fn pools(slot: &Slot) -> impl Iterator<Item = &'static dyn HandlePool> + use<> {
    lock(&of(slot).pools).clone().into_iter()
}

pub(crate) fn add_pool(slot: &Slot, pool: &'static dyn HandlePool) {
    lock(&of(slot).pools).push(pool);
}

pub(crate) fn leave_to_graphs(handle: Arc<Resource>) {
    lock(&of(handle.slot).left_to_graphs).push(handle);
}

/// Destroys the handles whose external graphs have ended, for a caller that may wait for the device.
pub(crate) fn destroy_left_to_graphs(slot: &Slot) {
    let is_unused = |one: &mut Arc<Resource>| Arc::strong_count(one) == 1;
    let unused: Vec<_> = lock(&of(slot).left_to_graphs).extract_if(.., is_unused).collect();
    drop(unused);
}

pub(crate) fn count(slot: &Slot) -> usize {
    pools(slot).map(HandlePool::count).sum()
}

pub(crate) fn release_idle(slot: &Slot) -> usize {
    destroy_left_to_graphs(slot);
    pools(slot).map(HandlePool::release_idle).sum()
}

/// Destroys the handles that dropped graphs have left over, for a caller that may wait for the device.
pub(crate) fn release_surplus(slot: &Slot) {
    for pool in pools(slot) {
        pool.surplus(true);
    }
}

/// A graph drops this after its handles. The surplus is then destroyed as soon as the device is idle,
/// unless that could break another library's capture.
pub(crate) struct SurplusHandles(pub(crate) &'static Slot);

impl Drop for SurplusHandles {
    fn drop(&mut self) {
        let slot = self.0;
        let is_settled = move || {
            if must_relax() || !slot.is_usable() || pools(slot).all(|pool| pool.surplus(false) == 0)
            {
                return true;
            }
            streams::is_idle(slot).then(|| release_surplus(slot)).is_some()
        };
        if !is_settled() && !of(slot).is_watched.swap(true, Ordering::SeqCst) {
            background::keep_trying(move || {
                of(slot).is_watched.store(false, Ordering::SeqCst);
                is_settled() || of(slot).is_watched.swap(true, Ordering::SeqCst)
            });
        }
    }
}
