//! Setting every element of a buffer.

use bytemuck::Pod;

use crate::driver::{DeviceCopy, Pattern};
use crate::nodes::list::List;
use crate::track::graph::escape::Call;
use crate::{Active, BufferMut, Device, DeviceSlice, DeviceVec, Result};

/// The memset, if there is one, that writes `value` at `address` over and over, and its width.
fn pattern(value: &[u8], address: u64) -> Option<(Pattern, usize)> {
    let repeats = |width: usize| {
        address.is_multiple_of(width as u64)
            && value.len().is_multiple_of(width)
            && value.chunks(width).all(|chunk| chunk == &value[..width])
    };
    // The widest is the fastest.
    match *value {
        [a, b, c, d, ..] if repeats(4) => Some((Pattern::U32(u32::from_ne_bytes([a, b, c, d])), 4)),
        [a, b, ..] if repeats(2) => Some((Pattern::U16(u16::from_ne_bytes([a, b])), 2)),
        [a, ..] if repeats(1) => Some((Pattern::U8(a), 1)),
        _ => None,
    }
}

enum Step {
    Memset(u64, Pattern, usize),
    Copy(DeviceCopy),
}

/// The steps that fill a range, which is a whole, non-zero number of `value`s. None uses host memory, so a graph can hold them.
#[inline]
fn steps(address: u64, bytes: usize, value: &[u8]) -> impl Iterator<Item = Step> {
    let mut filled = 0;
    std::iter::from_fn(move || {
        let at = address + filled as u64;
        let (step, more) = if filled == bytes {
            return None;
        } else if let Some((pattern, width)) = pattern(value, address) {
            (Step::Memset(at, pattern, bytes / width), bytes)
        } else if filled < value.len() {
            // Write the first element piece by piece, then double what is there.
            let piece = [4, 2].into_iter().find_map(|width| {
                pattern(value.get(filled..filled + width)?, at).filter(|found| found.1 == width)
            });
            let (pattern, width) = piece.unwrap_or((Pattern::U8(value[filled]), 1));
            (Step::Memset(at, pattern, 1), width)
        } else {
            let bytes = filled.min(bytes - filled);
            (Step::Copy(DeviceCopy { to: at, from: address, bytes }), bytes)
        };
        filled += more;
        Some(step)
    })
}

impl<const N: usize, S> Device<N, S> {
    /// Allocates `len` elements, all of whose bytes are zero.
    ///
    /// ```
    /// # affinity_core::configure("sim:1")?;
    /// # affinity_core::Device::<0>::open()?.run(|gpu| {
    /// assert_eq!(gpu.download(&gpu.zeros::<f32>(2)?)?, [0.0, 0.0]);
    /// # Ok::<(), affinity_core::Error>(()) })?;
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`scratch`](Self::scratch).
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<DeviceVec<N, T>>
    where
        S: Active,
    {
        let mut buffer = self.allocate::<T>(len)?;
        self.fill_for(Call::Zeros, &mut buffer, &[0]).map(|()| buffer)
    }

    /// Queues setting every byte of `target` to zero.
    ///
    /// ```
    /// # affinity_core::configure("sim:1")?;
    /// # affinity_core::Device::<0>::open()?.run(|gpu| {
    /// let mut x = gpu.upload(&[1, 2])?;
    /// gpu.zero(&mut x)?;
    /// assert_eq!(gpu.download(&x)?, [0, 0]);
    /// # Ok::<(), affinity_core::Error>(()) })?;
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    pub fn zero<T: Pod>(&self, target: &mut (impl BufferMut<N, T> + ?Sized)) -> Result<()>
    where
        S: Active,
    {
        self.fill_for(Call::Function("zero"), target.as_device_slice_mut(), &[0])
    }

    /// Queues setting every element of `target` to `value`.
    ///
    /// ```
    /// # affinity_core::configure("sim:1")?;
    /// # affinity_core::Device::<0>::open()?.run(|gpu| {
    /// let mut x = gpu.zeros(3)?;
    /// gpu.fill(&mut x.slice_mut(1..), 0.5)?;
    /// assert_eq!(gpu.download(&x)?, [0.0, 0.5, 0.5]);
    /// # Ok::<(), affinity_core::Error>(()) })?;
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    pub fn fill<T: Pod>(&self, target: &mut (impl BufferMut<N, T> + ?Sized), value: T) -> Result<()>
    where
        S: Active,
    {
        self.fill_for(
            Call::Function("fill"),
            target.as_device_slice_mut(),
            bytemuck::bytes_of(&value),
        )
    }

    /// Fills the whole words of `target` with the one by which the simulator knows unwritten memory.
    pub(super) fn mark_unwritten<T>(
        &self,
        target: &mut DeviceSlice<N, T>,
        word: u32,
    ) -> Result<()> {
        if target.bytes().is_multiple_of(size_of::<u32>()) {
            self.fill_for(Call::Function("scratch"), target, &word.to_le_bytes())
        } else {
            Ok(())
        }
    }

    /// Repeats `value`, which is one byte or one element.
    fn fill_for<T>(&self, call: Call, target: &mut DeviceSlice<N, T>, value: &[u8]) -> Result<()> {
        let (queue, address, bytes) = (self.queue(), target.address(), target.bytes());
        let uses = [target.written_by(self)?];
        let list = |list: &mut List| {
            for (index, step) in steps(address, bytes, value).enumerate() {
                if index > 0 {
                    list.touch_again();
                }
                match step {
                    Step::Memset(to, pattern, count) => {
                        list.memset(call.name(), to, pattern, count);
                    }
                    Step::Copy(copy) => list.copy(call.name(), copy),
                }
            }
        };
        // SAFETY: each step lies in the buffer. `pattern` has checked a memset's alignment, and a copy's sides are apart.
        // `submit` binds and orders.
        unsafe {
            if queue.is_listing() && (bytes == 0 || queue.list(call, &uses, list)?) {
                return queue.slot.check();
            }
            queue.submit(call, &uses, || {
                steps(address, bytes, value).try_for_each(|step| match step {
                    Step::Memset(to, pattern, count) => {
                        queue.slot.driver.memset(to, pattern, count, queue.stream)
                    }
                    Step::Copy(DeviceCopy { to, from, bytes }) => queue.copy(to, from, bytes),
                })
            })
        }
    }
}
