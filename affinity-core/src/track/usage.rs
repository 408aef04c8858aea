//! One operation's use of a range of a resource.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use super::resource::Resource;

pub(crate) struct Use<'a> {
    /// `None` for an empty range, which needs no ordering.
    pub(super) resource: Option<&'a Arc<Resource>>,
    pub(super) range: Range<u64>,
    pub(super) write: bool,
    pub(super) lock_holder: Cell<LockHolder>,
    /// Whether it goes into a graph that the stream's owner is capturing.
    pub(super) is_captured: Cell<bool>,
}

/// Who holds the resource's replay lock for a use.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LockHolder {
    Nobody,
    /// The use itself, until it drops. This is its place among the holders.
    Use(u32),
    /// The replay that it is a part of.
    Replay,
}

impl<'a> Use<'a> {
    #[inline]
    pub(crate) fn new(resource: &'a Arc<Resource>, range: Range<u64>, write: bool) -> Self {
        Self {
            resource: (!range.is_empty()).then_some(resource),
            range,
            write,
            lock_holder: Cell::new(LockHolder::Nobody),
            is_captured: Cell::new(false),
        }
    }

    /// A write to all of a resource.
    #[inline]
    pub(crate) fn all_of(resource: &'a Arc<Resource>) -> Self {
        Self::new(resource, resource.extent.clone(), true)
    }

    #[inline]
    pub(crate) const fn nothing() -> Self {
        Self {
            resource: None,
            range: 0..0,
            write: false,
            lock_holder: Cell::new(LockHolder::Nobody),
            is_captured: Cell::new(false),
        }
    }

    #[inline]
    pub(crate) fn resource(&self) -> Option<&'a Resource> {
        self.resource.map(Arc::as_ref)
    }

    /// The same use, not yet begun.
    #[cfg(feature = "_library")]
    pub(crate) fn again(&self) -> Self {
        Self {
            range: self.range.clone(),
            lock_holder: Cell::new(LockHolder::Nobody),
            is_captured: Cell::new(false),
            ..*self
        }
    }

    /// The same range, with no tracking.
    #[allow(dead_code, reason = "only collectives and the simulator ask")]
    pub(crate) fn access(&self) -> crate::driver::Access {
        let bytes = usize::try_from(self.range.end - self.range.start).unwrap_or(usize::MAX);
        crate::driver::Access { address: self.range.start, bytes, write: self.write }
    }
}

impl Drop for Use<'_> {
    #[inline]
    fn drop(&mut self) {
        if let (LockHolder::Use(place), Some(resource)) = (self.lock_holder.get(), self.resource) {
            resource.replay_lock.unlock(place);
        }
    }
}
