//! The guards behind `#[on_device]` and `run`.

use super::observe::{Label, Observed};
use crate::context::entered::Entered;
use crate::track::graph::escape::InFunction;
use crate::{Bound, Device, Error, Result, Task};

/// A synchronous device scope. Only generated code names it.
pub struct Scope<'a, const N: usize> {
    device: &'a Device<N>,
    _observed: Observed,
    _in_function: InFunction,
    _entered: Entered<'a>,
}

impl<'a, const N: usize> Scope<'a, N> {
    /// Binds the device for `function`, or panics with the cause.
    #[inline]
    #[track_caller]
    pub fn enter(device: &'a Device<N>, function: &'static str) -> Self {
        Self::new::<true>(device, function, Entered::or_panic(device.queue().slot))
    }

    /// Binds the device for `function`.
    #[inline]
    pub fn try_enter(device: &'a Device<N>, function: &'static str) -> Result<Self> {
        Ok(Self::new::<true>(device, function, Entered::new(device.queue().slot)?))
    }

    /// Binds the device for a method of ours, which an escape's error does not name.
    #[inline]
    pub(crate) fn for_method(device: &'a Device<N>, method: &'static str) -> Result<Self> {
        Ok(Self::new::<false>(device, method, Entered::new(device.queue().slot)?))
    }

    /// An escape from a capture names the function only if `IS_USERS`.
    #[inline]
    fn new<const IS_USERS: bool>(
        device: &'a Device<N>,
        function: &'static str,
        entered: Entered<'a>,
    ) -> Self {
        let observed = Label::new(function, device.slot()).enter();
        let in_function = if IS_USERS {
            InFunction::enter(device.queue(), function)
        } else {
            InFunction::default()
        };
        Self { device, _observed: observed, _in_function: in_function, _entered: entered }
    }

    /// The token for the scope's body.
    #[inline]
    pub fn token(&self) -> &Device<N, Bound> {
        Device::from_queue(self.device.queue())
    }
}

/// # Bind it
impl<const N: usize, S> Device<N, S> {
    /// Runs `body` with this device current, then restores whatever was current before, also on a
    /// panic. It is the closure form of [`#[on_device]`](crate::on_device).
    ///
    /// ```
    /// # use affinity_core::{Device, current_device};
    /// # affinity_core::configure("sim:2")?;
    /// let x = Device::<1>::open()?.run(|gpu| {
    ///     assert_eq!(current_device(), Some(1));
    ///     gpu.upload(&[1, 2, 3])
    /// })?;
    /// assert_eq!((x.len(), current_device()), (3, None));
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    ///
    /// # Panics
    /// If the driver refuses to bind the device, as in a forked child: `body` must never run on
    /// the wrong one. [`try_run`](Self::try_run) returns that error instead.
    #[inline]
    #[track_caller]
    pub fn run<R>(&self, body: impl FnOnce(&Device<N, Bound>) -> R) -> R {
        let scope = Scope::new::<false>(self.idle(), "run", Entered::or_panic(self.queue().slot));
        body(scope.token())
    }

    /// [`run`](Self::run), for a body that returns a `Result`, with a failed bind as its error.
    #[inline]
    pub fn try_run<R, E: From<Error>>(
        &self,
        body: impl FnOnce(&Device<N, Bound>) -> Result<R, E>,
    ) -> Result<R, E> {
        let scope = Scope::for_method(self.idle(), "try_run")?;
        body(scope.token())
    }
}

/// The token for the body of an `async fn`.
#[inline]
pub fn task_token<const N: usize>(device: &Device<N>) -> &Device<N, Task> {
    Device::from_queue(device.queue())
}
