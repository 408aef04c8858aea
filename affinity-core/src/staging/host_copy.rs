//! One copy between host memory and the device, as the driver is given it.

use crate::Result;
use crate::driver::Place;
use crate::driver::shape::{Part, Shape};
use crate::queue::Queue;

#[derive(Clone, Copy)]
pub(crate) struct HostCopy {
    pub(crate) host: *mut u8,
    pub(crate) device: u64,
    pub(crate) shape: Shape,
    pub(crate) to_device: bool,
}

// SAFETY: it only describes a copy. Whoever does that vouches for the memory, on any thread.
unsafe impl Send for HostCopy {}

impl HostCopy {
    /// It only reads `host`.
    #[inline]
    pub(crate) fn upload<T>(host: *const T, device: u64, shape: Shape) -> Self {
        Self { host: host.cast_mut().cast(), device, shape, to_device: true }
    }

    #[inline]
    pub(crate) fn download<T>(host: *mut T, device: u64, shape: Shape) -> Self {
        Self { host: host.cast(), device, shape, to_device: false }
    }

    #[inline]
    pub(crate) fn bytes(self) -> usize {
        self.shape.bytes()
    }

    #[inline]
    pub(crate) fn part(self, Part { to, from, shape }: Part) -> Self {
        let (host, device) = if self.to_device { (from, to) } else { (to, from) };
        Self {
            host: self.host.wrapping_add(host),
            device: self.device + device as u64,
            shape,
            ..self
        }
    }

    /// The copy in two steps, through `buffer`, where the rows have no gaps: the step between that
    /// and the device, and the target, source and shape of the step on the host.
    pub(crate) fn through(self, buffer: *mut u8) -> (Self, (*mut u8, *const u8, Shape)) {
        let pack = Shape { to_pitch: self.shape.width, ..self.shape };
        let unpack = Shape { from_pitch: self.shape.width, ..self.shape };
        if self.to_device {
            (Self { host: buffer, shape: unpack, ..self }, (buffer, self.host, pack))
        } else {
            (Self { host: buffer, shape: pack, ..self }, (self.host, buffer, unpack))
        }
    }

    /// Queues the whole copy with the driver.
    ///
    /// # Safety
    /// Both sides are valid until the copy ends, and the device's is bound and ordered.
    #[inline]
    pub(crate) unsafe fn queue_on(self, queue: &Queue) -> Result<()> {
        let (host, device) = (Place::Host(self.host), Place::Device(self.device));
        let (to, from) = if self.to_device { (device, host) } else { (host, device) };
        // SAFETY: the caller vouches for both sides.
        unsafe { queue.copy_rows(to, from, self.shape) }
    }
}
