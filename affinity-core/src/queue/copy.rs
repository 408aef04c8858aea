//! Queueing a copy.

use super::Queue;
use crate::Result;
use crate::driver::Place;
use crate::driver::shape::{Part, Shape};

impl Queue {
    /// Queues a copy of any shape, in as few driver calls as its pitches allow.
    ///
    /// # Safety
    /// The context is current. The rows of both sides are apart, and are valid and ordered until the copy ends.
    #[inline]
    pub(crate) unsafe fn copy_rows(
        &self,
        target: Place,
        source: Place,
        shape: Shape,
    ) -> Result<()> {
        shape.within_pitch(self.slot.properties.max_pitch, |Part { to, from, shape }| {
            // SAFETY: the caller vouches for the rows, and the pitches are within the limit.
            unsafe {
                self.slot.driver.copy(target.offset(to), source.offset(from), shape, self.stream)
            }
        })
    }

    /// Queues a contiguous copy within the device.
    ///
    /// # Safety
    /// As for [`Queue::copy_rows`].
    #[inline]
    pub(crate) unsafe fn copy(&self, to: u64, from: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's duties are the same.
        unsafe { self.copy_rows(Place::Device(to), Place::Device(from), Shape::contiguous(bytes)) }
    }
}
