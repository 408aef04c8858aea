//! The resources that stand for modules' variables. They are never dropped, so the events in their
//! histories would keep an adopted context for good.

use std::ops::Range;
use std::sync::Arc;

use super::resource::{Release, Resource};
use crate::base::slot_table::SlotTable;
use crate::base::sync::{Mutex, lock};
use crate::context::slot::Slot;
use crate::queue::Queue;

static VARIABLES: SlotTable<Mutex<Vec<Arc<Resource>>>> = SlotTable::new();

pub(crate) fn new(slot: &'static Slot, extent: Range<u64>) -> Arc<Resource> {
    let variable = Resource::new(Queue::service_of(slot), extent, Release::Module);
    lock(VARIABLES.get_or_init(slot.index, Mutex::default)).push(variable.clone());
    variable
}

/// For a slot whose work has ended, and that has no token left.
pub(crate) fn forget_uses(slot: &'static Slot) {
    let all = VARIABLES.get(slot.index).map(|all| lock(all).clone()).unwrap_or_default();
    for variable in all {
        variable.forget_uses(Queue::service_of(slot));
    }
}
