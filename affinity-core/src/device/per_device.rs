//! State that exists once per device.

use super::held::refuse_if_held;
use super::scope::Scope;
use crate::base::by_slot::BySlot;
use crate::base::debug::debug_as;
use crate::base::patient_once::PatientOnce;
use crate::base::process;
use crate::track::graph::escape;
use crate::{Bound, Device, DeviceValue, Error, Result};

/// A cell for a `static` that holds one lazily made value per device.
///
/// A plain `static` in a function that is generic over `N` is shared by every `N`. This one is
/// declared with [`ANY`](crate::ANY) and hands each device its own value, typed with the token's `N`, so a table
/// made on device 0 cannot be reached from device 1.
///
/// ```
/// use affinity_core::{ANY, Device, DeviceVec, PerDevice, Result, on_device};
///
/// static SQUARES: PerDevice<DeviceVec<ANY, u32>> = PerDevice::new();
///
/// #[on_device]
/// fn square<const N: usize>(gpu: &Device<N>, i: usize) -> Result<u32> {
///     let table: &DeviceVec<N, u32> = SQUARES.get_or_try_init(gpu, |gpu| gpu.upload(&[0, 1, 4, 9]))?;
///     Ok(gpu.download(&table.slice(i..=i))?[0])
/// }
///
/// # affinity_core::configure("sim:2")?;
/// assert_eq!(square(Device::<0>::open()?, 2)?, 4);
/// assert_eq!(square(Device::<1>::open()?, 3)?, 9);
/// # Ok::<(), affinity_core::Error>(())
/// ```
///
/// For a value that changes, declare a `Mutex` of it. `init` returns the plain value, and you get it locked:
///
/// ```
/// # use affinity_core::{ANY, Device, DeviceVec, PerDevice};
/// static STATE: PerDevice<std::sync::Mutex<DeviceVec<ANY, u32>>> = PerDevice::new();
///
/// # affinity_core::configure("sim:1")?;
/// # Device::<0>::open()?.run(|gpu| {
/// let mut state = STATE.get_or_try_init(gpu, |gpu| gpu.zeros(2))?;
/// gpu.upload_into(&[1, 2], &mut *state)
/// # })?;
/// # Ok::<(), affinity_core::Error>(())
/// ```
pub struct PerDevice<V>(BySlot<PatientOnce<V>>);

impl<V: DeviceValue> PerDevice<V> {
    /// An empty cell.
    pub const fn new() -> Self {
        Self(BySlot::new())
    }

    /// This device's value, which `init` makes, with the device bound, if there is none yet.
    ///
    /// One thread runs `init` while others that want the same device wait. If it fails or panics
    /// the cell stays empty, and the next call tries again.
    ///
    /// `init` may use a thread pool whose other jobs want this value. So that they cannot deadlock, a
    /// job on `init`'s own thread runs its own `init`, and so does one that has waited for five
    /// seconds. The first value made is kept.
    ///
    /// # Errors
    /// Those of `init`. [`InvalidInput`](crate::ErrorKind::InvalidInput) if the value is a `Mutex` that this thread has locked already.
    pub fn get_or_try_init<const N: usize, S>(
        &self,
        gpu: &Device<N, S>,
        init: impl FnOnce(&Device<N, Bound>) -> Result<V::Owned<N>>,
    ) -> Result<V::Ref<'_, N>> {
        process::check()?;
        // What a capture queued would run at each replay and not now, leaving the value unmade.
        let device = if gpu.queue().is_capture() { gpu.root() } else { gpu.idle() };
        let make = || {
            let value = V::into_any(init(Scope::for_method(device, "get_or_try_init")?.token())?);
            // With `ANY`, the initialiser can return another device's value, which must not stay.
            value.on(device).map(drop).map(|()| value)
        };
        let cell = self.0.get_or_try_init(gpu.slot(), || Ok::<_, Error>(PatientOnce::new()))?;
        Self::lend(cell.get_or_try_init(|| escape::unwatched(make))?, gpu.idle())
    }

    /// This device's value, if it has been made.
    pub fn get<const N: usize, S>(&self, gpu: &Device<N, S>) -> Result<Option<V::Ref<'_, N>>> {
        self.0
            .get(gpu.slot())
            .and_then(PatientOnce::get)
            .map(|value| Self::lend(value, gpu.idle()))
            .transpose()
    }

    fn lend<'a, const N: usize>(value: &'a V, gpu: &Device<N>) -> Result<V::Ref<'a, N>> {
        // If this thread holds a later lock of the value, another may hold an earlier one and be waiting for it.
        if std::mem::needs_drop::<V::Ref<'a, N>>() {
            refuse_if_held(value)?;
        }
        value.on(gpu)
    }
}

impl<V: DeviceValue> Default for PerDevice<V> {
    fn default() -> Self {
        Self::new()
    }
}

debug_as!([V] PerDevice<V>, |it| { made: it.0.values().filter_map(PatientOnce::get).count() });
