//! The twin of `host.rs` for a build without the simulator, where the library does all the work.

use super::library::Library;
use crate::Result;
use crate::context::slot::Slot;

#[derive(Clone, Copy)]
pub(crate) struct Backend<Api>(Api);

impl<L: Library> Backend<&'static L> {
    #[inline]
    pub(crate) fn of(slot: &Slot) -> Result<Self> {
        slot.check().and_then(|()| L::get()).map(Self)
    }

    #[inline]
    pub(crate) fn either<R>(self, native: impl FnOnce(&'static L) -> R, _: impl Body) -> R {
        native(self.0)
    }
}

pub(crate) trait Body {}
impl<F> Body for F {}

/// Drops the function, which is not compiled. Its arguments still count as used.
macro_rules! stand_in {
    ($function:expr $(, $argument:expr)*) => {
        ($($argument,)*)
    };
}
pub(crate) use stand_in;
