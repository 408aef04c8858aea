//! The one error type.

use std::any::Any;
use std::fmt;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for code that reacts to some failures. The message has the details.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no usable NVIDIA driver, or it shows no GPU.
    NoDriver,
    /// The device map or another setting is malformed, or the map is already fixed.
    Configuration,
    /// The slot is not in the device map, or the map names a GPU that is not there.
    NoSuchDevice,
    /// A value whose device was chosen at run time was used on another device.
    WrongDevice,
    /// The device or the host has no room for an allocation.
    OutOfMemory,
    /// Lengths that must agree do not.
    LengthMismatch,
    /// A size, range, shape or other argument is out of bounds.
    InvalidInput,
    /// CUDA source does not compile, or PTX or an image does not load.
    Compile,
    /// A kernel is missing, differs from its declaration, or cannot be simulated.
    Kernel,
    /// The device faulted or was reset, and stays unusable until the process restarts.
    DeviceLost,
    /// This process is a forked child, or is exiting.
    Process,
    /// The operation cannot be part of a graph capture, or a graph cannot be replayed.
    Capture,
    /// An NVIDIA library, or one of its functions, is not installed.
    MissingLibrary,
    /// An NVIDIA library refused a call.
    Library,
    /// A matrix is singular or not positive definite.
    Numerical,
    /// A peer did not answer in time.
    Timeout,
    /// The driver refused a call. [`Error::driver_code`] has its `CUresult`.
    Driver,
    /// The simulator saw something that hardware might let pass, such as a race.
    Simulator,
}

/// A failure, with a message that names the cause and the fix.
///
/// `Debug` prints the message too, so `unwrap` and a `main` that returns `Result` read well.
///
/// The device stays usable after any error, unless its kind is [`DeviceLost`](ErrorKind::DeviceLost) or
/// [`Process`](ErrorKind::Process). After an aborted collective, waits for the device's results fail until the communicator is
/// dropped. A failure in a `Drop` comes from the device's next [`synchronize`](crate::Device::synchronize).
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    code: Option<u32>,
    value: Option<Box<dyn Any + Send + Sync>>,
}

impl Error {
    /// The class of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The driver's `CUresult`, if a driver call failed.
    pub fn driver_code(&self) -> Option<u32> {
        self.0.code
    }

    /// Takes back the value that the failed call consumed.
    ///
    /// A call that takes a buffer by value puts it here when it fails. `T` is the type that was
    /// passed in; for any other type, or a second time, the answer is `None`.
    ///
    /// ```
    /// # use affinity_core::{ANY, Device, DeviceVec};
    /// # affinity_core::configure("sim:2")?;
    /// let x = Device::pick(0)?.run(|gpu| gpu.upload(&[1.0f32]))?;
    /// let mut error = x.into_on(Device::<1>::open()?).unwrap_err();
    /// let x: DeviceVec<ANY> = error.recover().unwrap();
    /// assert_eq!(x.len(), 1);
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    pub fn recover<T: 'static>(&mut self) -> Option<T> {
        match self.0.value.take()?.downcast::<Returned<T>>() {
            Ok(mut returned) => returned.value.take(),
            Err(other) => {
                self.0.value = Some(other);
                None
            }
        }
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), code: None, value: None }))
    }

    #[cold]
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// The run-time twin of the compile error, in the same words.
    #[cold]
    pub(crate) fn wrong_device(what: &str, have: usize, want: usize) -> Self {
        let fix = match what {
            "buffer" => "copy it across with `fetch`, or make the call on its own device",
            _ => "use one that belongs to the call's device",
        };
        let message =
            format!("this {what} is on device {have}, but the call runs on device {want}; {fix}");
        Self::new(ErrorKind::WrongDevice, message)
    }

    pub(crate) fn with_code(mut self, code: u32) -> Self {
        self.0.code = Some(code);
        self
    }

    /// Replaces the kind and the message, and keeps the code and the value.
    pub(crate) fn reworded(mut self, kind: ErrorKind, word: impl FnOnce(&str) -> String) -> Self {
        self.0.kind = kind;
        self.0.message = word(&self.0.message);
        self
    }

    /// Hands a consumed value back through [`Error::recover`].
    pub(crate) fn returning<T: Send + Sync + 'static>(self, value: T) -> Self {
        self.returning_foreign(value, drop)
    }

    /// [`Error::returning`] for a value that `discard` must drop, if nobody recovers it.
    pub(crate) fn returning_foreign<T: Send + Sync + 'static>(
        mut self,
        value: T,
        discard: fn(T),
    ) -> Self {
        self.0.value = Some(Box::new(Returned { value: Some(value), discard }));
        self
    }

    /// [`Error::returning`] for plain data, whose type need not say that it is `Send`.
    pub(crate) fn returning_vec<T: bytemuck::Pod>(mut self, value: Vec<T>) -> Self {
        self.0.value = Some(Box::new(Returned { value: Some(value), discard: drop }));
        self
    }

    /// A copy without the value.
    pub(crate) fn duplicate(&self) -> Self {
        let mut copy = Self::new(self.0.kind, self.0.message.clone());
        copy.0.code = self.0.code;
        copy
    }
}

struct Returned<T> {
    value: Option<T>,
    discard: fn(T),
}

impl<T> Drop for Returned<T> {
    fn drop(&mut self) {
        self.value.take().map(self.discard);
    }
}

// SAFETY: only `returning_foreign` and `returning_vec` build one. The first demands `Send + Sync`. The
// second holds `Pod` values, which safe code could already send as bytes.
unsafe impl<T> Send for Returned<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Returned<T> {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl std::error::Error for Error {}
// The value is only ever moved out whole, so a panic cannot leave it half changed.
impl std::panic::UnwindSafe for Error {}
impl std::panic::RefUnwindSafe for Error {}
