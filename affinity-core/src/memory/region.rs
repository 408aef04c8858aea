//! The untyped descriptor behind every buffer and view.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use crate::track::resource::Resource;
use crate::track::usage::Use;

/// Some elements of a resource. It does not count as a holder of the resource: its own holder
/// either gives up a count when it drops, or borrows from one that does.
pub(crate) struct Region {
    pub(crate) address: u64,
    pub(crate) len: usize,
    /// Only the buffers of generated tests have none.
    resource: Option<ManuallyDrop<Arc<Resource>>>,
}

#[cold]
fn no_device() -> ! {
    panic!(
        "the buffers of a generated test are on no device; declare this kernel in a block without `tests`"
    )
}

impl Region {
    /// All of a resource, with a count that only [`Region::take_resource`] gives up.
    #[inline]
    pub(crate) fn owning(resource: Arc<Resource>, len: usize) -> Self {
        Self { address: resource.extent.start, len, resource: Some(ManuallyDrop::new(resource)) }
    }

    /// What a generated test shows to a kernel's conditions. Any operation on it panics.
    pub(crate) fn on_no_device(address: u64, len: usize) -> Self {
        Self { address, len, resource: None }
    }

    /// # Safety
    /// This region came from [`Region::owning`], and neither it nor a part of it is used again.
    #[inline]
    pub(crate) unsafe fn take_resource(&mut self) -> Arc<Resource> {
        // SAFETY: the caller gives up the one count that the region was made with.
        unsafe { ManuallyDrop::take(self.resource.as_mut().unwrap_or_else(|| no_device())) }
    }

    /// # Safety
    /// The part lies within this region, and is not used after this region's owner drops.
    #[inline]
    pub(crate) unsafe fn part(&self, byte_offset: usize, len: usize) -> Self {
        // SAFETY: the copy is never dropped, and the caller keeps the original alive.
        let resource = unsafe { std::ptr::read(&raw const self.resource) };
        Self { address: self.address + byte_offset as u64, len, resource }
    }

    #[inline]
    pub(crate) fn resource(&self) -> &Arc<Resource> {
        self.resource.as_ref().unwrap_or_else(|| no_device())
    }

    #[inline]
    pub(crate) fn usage<T>(&self, write: bool) -> Use<'_> {
        Use::new(
            self.resource(),
            self.address..self.address + (self.len * size_of::<T>()) as u64,
            write,
        )
    }
}
