//! The device token.

use std::marker::PhantomData;
use std::ops::Deref;

use super::state::{AnyThread, Bound, Capturing, Idle, Task};
use super::tagged::same_slot;
use crate::base::debug::debug_as;
use crate::context::slot::Slot;
use crate::queue::Queue;
use crate::registry;
use crate::{ANY, Error, ErrorKind, Result};

/// Device `N`, and the stream that its work goes to. It is only ever used by reference.
///
/// `N` is a slot of the [device map](crate::configure), or [`ANY`]. `S` is the token's state:
///
/// | state | who has it | threads | may do |
/// |---|---|---|---|
/// | [`Idle`] | anyone | any | open scopes, make streams, ask properties |
/// | [`Bound`] | the body of a sync scope | its own | everything |
/// | [`Task`] | the body of an `async fn` | any | everything but library handles |
/// | [`Capturing`] | the closure of [`capture`](Self::capture) | its own | what a graph can record |
///
/// Every state derefs to `&Device<N>`, so signatures only name that. A token always works on its own
/// device, also inside another device's scope, and leaves that scope's device current afterwards.
///
/// ```
/// use affinity_core::{Device, DeviceSlice, Result, on_device};
///
/// #[on_device]
/// fn total<const N: usize>(gpu: &Device<N>, x: &DeviceSlice<N>) -> Result<f32> {
///     Ok(gpu.download(x)?.iter().sum())
/// }
///
/// # affinity_core::configure("sim:2")?;
/// let device = Device::<1>::open()?;
/// let x = device.run(|gpu| gpu.upload(&[1.0, 2.0]))?;
/// assert_eq!(total(device, &x)?, 3.0);
/// # Ok::<(), affinity_core::Error>(())
/// ```
///
/// # Methods by task
///
/// | task | start at |
/// |---|---|
/// | [open a device](#open-a-device) and [bind it](#bind-it) | [`open`](Self::open), [`pick`](Self::pick), [`run`](Self::run) |
/// | [upload and download](#upload-and-download) | [`upload`](Self::upload), [`download`](Self::download) |
/// | [allocate and fill](#allocate-and-fill) | [`scratch`](Self::scratch), [`zeros`](Self::zeros), [`fill`](Self::fill) |
/// | copy [within the device](#copy-within-the-device), or [from another](#copy-from-another-device) | [`copy`](Self::copy), [`fetch`](Self::fetch) |
/// | [copy without blocking](#copy-without-blocking) | [`download_async`](Self::download_async), [`pinned`](Self::pinned) |
/// | use [streams](#streams) and [events](#events) | [`new_stream`](Self::new_stream), [`synchronize`](Self::synchronize) |
/// | use [graphs](#graphs) | [`graphed`](Self::graphed), [`capture`](Self::capture), [`replay`](Self::replay) |
/// | watch [the memory pool](#the-memory-pool), or ask for [properties](#properties) | [`memory_use`](Self::memory_use), [`name`](Self::name) |
/// | [call other CUDA code](#call-other-cuda-code), or [work with cudarc](#work-with-cudarc-and-raw-memory) | [`with_raw`](Self::with_raw), [`from_cudarc`](Self::from_cudarc) |
///
/// # Errors that any method can give
///
/// | kind | cause |
/// |---|---|
/// | [`WrongDevice`](crate::ErrorKind::WrongDevice) | the token is a `Device<ANY>`, and an argument belongs to another device; nothing was queued |
/// | [`Capture`](crate::ErrorKind::Capture) | the stream is being captured, and a graph cannot hold this call |
/// | [`DeviceLost`](crate::ErrorKind::DeviceLost) | a kernel has faulted, or other code has reset the device |
/// | [`Process`](crate::ErrorKind::Process) | this is a forked child, or `main` has returned |
/// | [`Driver`](crate::ErrorKind::Driver) | the driver refused a call |
#[repr(transparent)]
pub struct Device<const N: usize, S = Idle> {
    state: PhantomData<S>,
    queue: Queue,
}

// SAFETY: a `Queue` is `Sync`. This only narrows what the compiler would allow, in our own words.
unsafe impl<const N: usize, S: AnyThread> Sync for Device<N, S> {}

// A panic leaves a device as usable as it was.
impl<const N: usize, S> std::panic::RefUnwindSafe for Device<N, S> {}

/// # Open a device
impl<const N: usize> Device<N> {
    /// A slot's own token, for a user. The caller sees to it that `N` is that slot or `ANY`.
    #[inline]
    pub(crate) fn of_slot(slot: &'static Slot) -> &'static Self {
        slot.keep_for_good();
        Self::from_queue(Queue::root_of(slot))
    }

    /// Opens slot `N`, on the first call, and gives its own token.
    ///
    /// It touches that GPU only and leaves nothing bound. The token's stream is shared by all
    /// threads, and is ordered with CUDA's legacy NULL stream.
    ///
    /// ```
    /// # affinity_core::configure("sim:2")?;
    /// let device = affinity_core::Device::<1>::open()?;
    /// println!("slot {} is a {}", device.slot(), device.name());
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`NoDriver`](crate::ErrorKind::NoDriver) on a machine with no usable driver, as the simulator is never used unasked.
    /// [`NoSuchDevice`](crate::ErrorKind::NoSuchDevice) if the [device map](crate::configure) has no such slot, and
    /// [`Configuration`](crate::ErrorKind::Configuration) if a setting in the environment is malformed.
    #[inline]
    pub fn open() -> Result<&'static Self> {
        registry::root(N).map(|root| Self::of_slot(root.slot))
    }
}

impl Device<ANY> {
    /// [`open`](Self::open), for a slot chosen at run time.
    ///
    /// ```
    /// # use affinity_core::{Device, ErrorKind};
    /// # affinity_core::configure("sim:2")?;
    /// let x = Device::pick(1)?.run(|gpu| gpu.upload(&[1, 2]))?;
    /// let error = Device::pick(0)?.run(|gpu| gpu.download(&x)).unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::WrongDevice);
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`open`](Self::open).
    pub fn pick(slot: usize) -> Result<&'static Self> {
        registry::root(slot).map(|root| Self::of_slot(root.slot))
    }

    /// Opens every slot of the map, and lists them in order. Adopted contexts are not listed.
    ///
    /// # Errors
    /// Those of [`open`](Self::open).
    pub fn all() -> Result<Vec<&'static Self>> {
        (0..registry::map()?.gpus.len()).map(Self::pick).collect()
    }
}

/// # Convert a token
impl<const N: usize, S> Device<N, S> {
    /// The caller sees to it that `N` is the queue's slot or `ANY`.
    #[inline]
    pub(crate) fn from_queue(queue: &Queue) -> &Self {
        debug_assert!(N == ANY || N == queue.slot.index);
        // SAFETY: `Device` is a transparent wrapper of `Queue`.
        unsafe { &*std::ptr::from_ref(queue).cast::<Self>() }
    }

    #[inline]
    pub(crate) fn queue(&self) -> &Queue {
        &self.queue
    }

    /// Refuses `what`, a value tagged with `N` that lives on `slot`, if that is another device.
    #[inline]
    pub(crate) fn check_slot(&self, what: &str, slot: usize) -> Result<()> {
        if N == ANY { same_slot(what, slot, self.slot()) } else { Ok(()) }
    }

    /// This device's slot: `N`, unless that is [`ANY`].
    #[inline]
    pub fn slot(&self) -> usize {
        if N == ANY { self.queue.slot.index } else { N }
    }

    /// The same device and stream, as a token that other threads may use.
    #[inline]
    pub fn idle(&self) -> &Device<N> {
        Device::from_queue(&self.queue)
    }

    /// The slot's own token, as `open` gives it, to keep in a struct.
    #[inline]
    pub fn root(&self) -> &'static Device<N> {
        Device::of_slot(self.queue.slot)
    }

    /// The same token, with its slot known at run time only.
    #[inline]
    pub fn as_any(&self) -> &Device<ANY, S> {
        Device::from_queue(&self.queue)
    }

    /// The same token as device `M`, if that is its slot.
    ///
    /// # Errors
    /// [`WrongDevice`](crate::ErrorKind::WrongDevice) if it is not.
    #[inline]
    pub fn fixed<const M: usize>(&self) -> Result<&Device<M, S>> {
        if M == ANY || M == self.slot() {
            Ok(Device::from_queue(&self.queue))
        } else {
            Err(not_device(self.slot(), M))
        }
    }
}

#[cold]
fn not_device(have: usize, want: usize) -> Error {
    let message = format!(
        "this token is for device {have}, but device {want} is needed; \
         open that one, or make the code generic over `N`"
    );
    Error::new(ErrorKind::WrongDevice, message)
}

macro_rules! deref_to_idle {
    ($($state:ty),*) => {$(
        impl<const N: usize> Deref for Device<N, $state> {
            type Target = Device<N>;

            #[inline]
            fn deref(&self) -> &Device<N> {
                self.idle()
            }
        }
    )*};
}
deref_to_idle!(Bound, Task, Capturing);

debug_as!([const N: usize, S] Device<N, S>, |it| { slot: it.slot(), name: it.name() });
