//! `DeviceSlice`, the unsized type that every buffer derefs to.

use std::fmt;
use std::marker::PhantomData;

use super::region::Region;
use crate::track::usage::Use;
use crate::{ANY, Device, Result};

/// Elements in the memory of device `N`: to [`DeviceVec`](crate::DeviceVec) what `[T]` is to `Vec`.
///
/// Owners and views all deref to it, so a function that takes `&DeviceSlice<N>` accepts any of
/// them. Being unsized, it cannot be swapped out of a view. The host reads it only by a download.
///
/// ```
/// # use affinity_core::Device;
/// # affinity_core::configure("sim:1")?;
/// Device::<0>::open()?.run(|gpu| {
///     let mut x = gpu.upload(&[1, 2, 0, 0])?;
///     let (front, mut back) = x.split_at_mut(2);
///     gpu.copy(&front, &mut back)?;
///     assert_eq!(gpu.download(&x.slice(1..))?, [2, 1, 2]);
///     Ok::<(), affinity_core::Error>(())
/// })?;
/// # Ok::<(), affinity_core::Error>(())
/// ```
#[repr(transparent)]
pub struct DeviceSlice<const N: usize, T = f32> {
    element: PhantomData<fn() -> T>,
    /// Always one region. A device address never poses as a Rust reference.
    region: [DeviceMemory],
}

/// A region, under the name that the compiler prints when a slice is used by value.
#[repr(transparent)]
struct DeviceMemory(Region);

impl<const N: usize, T> DeviceSlice<N, T> {
    /// The caller sees to it that the region holds `T`s, and that `N` is its slot or `ANY`.
    #[inline]
    pub(crate) fn new(region: &Region) -> &Self {
        // SAFETY: `DeviceSlice` is a transparent wrapper of `[Region]`.
        unsafe { &*(std::ptr::from_ref(std::slice::from_ref(region)) as *const Self) }
    }

    /// As [`DeviceSlice::new`], for a region whose memory nothing else can reach.
    #[inline]
    pub(crate) fn new_mut(region: &mut Region) -> &mut Self {
        // SAFETY: `DeviceSlice` is a transparent wrapper of `[Region]`.
        unsafe { &mut *(std::ptr::from_mut(std::slice::from_mut(region)) as *mut Self) }
    }

    #[inline]
    pub(crate) fn region(&self) -> &Region {
        &self.region[0].0
    }

    #[inline]
    pub(crate) fn address(&self) -> u64 {
        self.region().address
    }

    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.len() * size_of::<T>()
    }

    #[inline]
    pub(crate) fn slot(&self) -> usize {
        if N == ANY { self.region().resource().slot.index } else { N }
    }

    /// A read by an operation of `gpu`, if the buffer is on that device.
    #[inline]
    pub(crate) fn read_by<S>(&self, gpu: &Device<N, S>) -> Result<Use<'_>> {
        gpu.check_slot("buffer", self.slot()).map(|()| self.region().usage::<T>(false))
    }

    /// A write by an operation of `gpu`, if the buffer is on that device.
    #[inline]
    pub(crate) fn written_by<S>(&mut self, gpu: &Device<N, S>) -> Result<Use<'_>> {
        gpu.check_slot("buffer", self.slot()).map(|()| self.region().usage::<T>(true))
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.region().len
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The own token of the device that holds the elements.
    #[inline]
    pub fn device(&self) -> &'static Device<N> {
        Device::of_slot(self.region().resource().slot)
    }

    /// The same elements, with their slot known at run time only.
    #[inline]
    pub fn as_any(&self) -> &DeviceSlice<ANY, T> {
        DeviceSlice::new(self.region())
    }

    /// [`as_any`](Self::as_any), for writing.
    #[inline]
    pub fn as_any_mut(&mut self) -> &mut DeviceSlice<ANY, T> {
        DeviceSlice::new_mut(&mut self.region[0].0)
    }

    /// The same elements, typed as `gpu`'s, if they are on that device. Nothing is copied.
    #[inline]
    pub fn on<const M: usize, S>(&self, gpu: &Device<M, S>) -> Result<&DeviceSlice<M, T>> {
        gpu.as_any().check_slot("buffer", self.slot()).map(|()| DeviceSlice::new(self.region()))
    }

    /// [`on`](Self::on), for writing.
    #[inline]
    pub fn on_mut<const M: usize, S>(
        &mut self,
        gpu: &Device<M, S>,
    ) -> Result<&mut DeviceSlice<M, T>> {
        gpu.as_any()
            .check_slot("buffer", self.slot())
            .map(|()| DeviceSlice::new_mut(&mut self.region[0].0))
    }

    pub(crate) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let element = std::any::type_name::<T>();
        f.debug_struct(name)
            .field("device", &self.slot())
            .field("len", &self.len())
            .field("element", &element)
            .finish()
    }
}

impl<const N: usize, T> std::panic::RefUnwindSafe for DeviceSlice<N, T> {}

impl<const N: usize, T> fmt::Debug for DeviceSlice<N, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe("DeviceSlice", f)
    }
}

/// Gives a type with a `region` field the traits of a buffer.
macro_rules! deref_to_slice {
    ($name:ident $(<$life:lifetime>)?) => {
        impl<const N: usize, T> std::ops::Deref for $name<$($life,)? N, T> {
            type Target = $crate::DeviceSlice<N, T>;

            #[inline]
            fn deref(&self) -> &Self::Target {
                $crate::DeviceSlice::new(&self.region)
            }
        }

        impl<const N: usize, T> std::panic::UnwindSafe for $name<$($life,)? N, T> {}
        impl<const N: usize, T> std::panic::RefUnwindSafe for $name<$($life,)? N, T> {}

        impl<const N: usize, T> std::fmt::Debug for $name<$($life,)? N, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.describe(stringify!($name), f)
            }
        }
    };
    (mut $name:ident $(<$life:lifetime>)?) => {
        $crate::memory::slice::deref_to_slice!($name $(<$life>)?);

        impl<const N: usize, T> std::ops::DerefMut for $name<$($life,)? N, T> {
            #[inline]
            fn deref_mut(&mut self) -> &mut Self::Target {
                $crate::DeviceSlice::new_mut(&mut self.region)
            }
        }
    };
}
pub(crate) use deref_to_slice;
