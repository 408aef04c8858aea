//! Pinned host memory for users.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use crate::alloc::host::HostBlock;
use crate::alloc::pinned::Pinned;
use crate::base::debug::debug_as;
use crate::base::size::byte_size;
use crate::{Active, Device, Error, Result};

/// Host memory that every GPU can copy to and from by itself, at full speed and while kernels run.
/// It derefs to `[T]`.
///
/// [`upload_pinned`](Device::upload_pinned) and [`download_pinned`](Device::download_pinned) take it
/// by value and give it back when the copy has ended, so the host cannot touch it meanwhile.
///
/// Keep these and reuse them, as pinning takes about 0.4 ms per MiB. Unpinning would wait for queued
/// kernels and hold up other threads' copies. So one that is dropped while our streams are busy stays pinned
/// until they are idle, and serves [`pinned`](Device::pinned) meanwhile. Beyond 1 GiB of those, a drop waits.
/// We cannot see the work on another library's streams, so a drop waits for that too.
///
/// Where the driver does not support `cuMemHostRegister`, the memory stays pageable. Copies are
/// still right, but slower, and may block when they are queued.
pub struct PinnedVec<T = f32> {
    pinned: Pinned,
    len: usize,
    capacity: usize,
    element: PhantomData<T>,
}

impl<T: Pod> PinnedVec<T> {
    /// How many elements are pinned.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Uses only the first `len` of the pinned elements, as for a last, short batch. No element
    /// changes, so growing again brings the old ones back.
    pub fn set_len(&mut self, len: usize) -> Result<()> {
        if len > self.capacity {
            let capacity = self.capacity;
            return Err(Error::invalid(format!(
                "a pinned buffer of {capacity} elements cannot hold {len}; pin a larger one"
            )));
        }
        self.len = len;
        Ok(())
    }

    /// Unpins the elements. A `Vec` that came from [`pin`](Device::pin) comes back without a copy.
    ///
    /// Unlike a drop, it waits for queued kernels. To go on at once, copy the elements with `to_vec`.
    pub fn into_vec(self) -> Vec<T> {
        let Self { pinned, len, capacity, element } = self;
        match pinned.unpin() {
            // SAFETY: the block holds `capacity` elements, and `len` is no more.
            Ok(block) => unsafe { block.into_vec(len) },
            Err(pinned) => Self { pinned, len, capacity, element }.to_vec(),
        }
    }

    /// Where a copy reads or writes. It comes from the allocation, not from a reference.
    pub(super) fn start(&self) -> *mut u8 {
        self.pinned.start()
    }
}

impl<T: Pod> Deref for PinnedVec<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the block holds at least `len` aligned elements. A copy into it owns it.
        unsafe { std::slice::from_raw_parts(self.start().cast(), self.len) }
    }
}

impl<T: Pod> DerefMut for PinnedVec<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and a copy out of it owns it or shares it.
        unsafe { std::slice::from_raw_parts_mut(self.start().cast(), self.len) }
    }
}

debug_as!([T] PinnedVec<T>, |it| { len: it.len, element: std::any::type_name::<T>() });

impl<const N: usize, S> Device<N, S> {
    /// Allocates `len` zeroed elements of pinned host memory. It serves every device, and is made
    /// through this one so that no other gets a context.
    ///
    /// ```
    /// # affinity_core::configure("sim:1")?;
    /// # affinity_core::Device::<0>::open()?.run(|gpu| {
    /// let (mut batch, mut x) = (gpu.pinned::<u32>(2)?, gpu.scratch(2)?);
    /// for step in 0..3 {
    ///     batch.fill(step);
    ///     batch = gpu.upload_pinned(batch, &mut x)?.wait()?;
    /// }
    /// assert_eq!(gpu.download(&x)?, [2, 2]);
    /// # Ok::<(), affinity_core::Error>(()) })?;
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the host cannot pin that much.
    pub fn pinned<T: Pod>(&self, len: usize) -> Result<PinnedVec<T>>
    where
        S: Active,
    {
        let pinned = Pinned::zeroed(self.queue().slot, byte_size::<T>(len)?, align_of::<T>())?;
        Ok(PinnedVec { pinned, len, capacity: len, element: PhantomData })
    }

    /// Pins a `Vec` where it lies, for every device. [`PinnedVec::into_vec`] gives it back, and so
    /// does [the error](Error::recover).
    pub fn pin<T: Pod>(&self, vec: Vec<T>) -> Result<PinnedVec<T>>
    where
        S: Active,
    {
        let (len, bytes) = (vec.len(), size_of_val(vec.as_slice()));
        match Pinned::new(self.queue().slot, HostBlock::of_vec(vec), bytes) {
            Ok(pinned) => Ok(PinnedVec { pinned, len, capacity: len, element: PhantomData }),
            // SAFETY: the block is the `Vec`'s, untouched.
            Err((error, block)) => Err(error.returning_vec(unsafe { block.into_vec::<T>(len) })),
        }
    }
}
