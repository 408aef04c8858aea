//! Runs the body of an `#[on_device] async fn`, or an `async` block that a plain one returns.
//!
//! The body owns the function's parameters, and its device may be borrowed from one of them. So the
//! body itself names the device, as its first step, and the future around it binds from then on.

use std::borrow::Borrow;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use crate::context::entered::Entered;
use crate::context::slot::Slot;
use crate::device::observe::Label;
use crate::device::scope::{Scope, task_token};
use crate::kernel::caller::TaskIdentity;
use crate::{Device, Task};

/// Where a body tells the future around it which device to bind.
#[derive(Default)]
pub struct TaskScope {
    device: OnceLock<(&'static Slot, Label)>,
}

impl TaskScope {
    /// A scope with no device yet.
    #[inline]
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Wraps `body`, which awaits [`enter`](Self::enter) before it does anything else.
    #[inline]
    pub fn run<F: Future>(&self, body: F) -> OnDevice<&Self, F> {
        OnDevice { scope: self, identity: TaskIdentity::default(), body: Some(body) }
    }

    /// Names the device. Once the result has been awaited, it is bound.
    #[inline]
    pub fn enter<'a, const N: usize>(
        &self,
        device: &'a Device<N>,
        function: &'static str,
    ) -> Entering<'a, N> {
        let first =
            self.device.set((device.queue().slot, Label::new(function, device.slot()))).is_ok();
        Entering { device, unbound: first }
    }
}

/// A synchronous scope's device, for the `async` blocks that it returns. It borrows nothing.
#[derive(Clone, Copy)]
pub struct Binder {
    slot: &'static Slot,
    function: &'static str,
}

impl Binder {
    /// The device of `scope`, which `function` entered.
    #[inline]
    pub fn new<const N: usize>(scope: &Scope<'_, N>, function: &'static str) -> Self {
        Self { slot: scope.token().queue().slot, function }
    }

    /// Wraps `block`.
    #[inline]
    pub fn bind<F>(self, block: F) -> OnDevice<TaskScope, F> {
        let device = (self.slot, Label::new(self.function, self.slot.index));
        OnDevice {
            scope: TaskScope { device: device.into() },
            identity: TaskIdentity::default(),
            body: Some(block),
        }
    }
}

// A scope is set once, so a panic cannot leave it half changed. A bound block thus has every auto
// trait that it has alone.
impl UnwindSafe for TaskScope {}
impl RefUnwindSafe for TaskScope {}

/// Suspends the body once, for [`OnDevice`] to bind the device and resume it in the same poll.
#[must_use]
pub struct Entering<'a, const N: usize> {
    device: &'a Device<N>,
    unbound: bool,
}

impl<'a, const N: usize> Future for Entering<'a, N> {
    type Output = InTask<'a, N>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Self::Output> {
        if std::mem::take(&mut self.unbound) {
            Poll::Pending
        } else {
            Poll::Ready(InTask(self.device))
        }
    }
}

/// A local of the body, which its token borrows from and so cannot outlive.
pub struct InTask<'a, const N: usize>(&'a Device<N>);

impl<const N: usize> InTask<'_, N> {
    /// The token for the body.
    #[inline]
    pub fn token(&self) -> &Device<N, Task> {
        task_token(self.0)
    }
}

pin_project! {
    /// A body that is polled and dropped with its device bound.
    #[must_use]
    pub struct OnDevice<S, F>
    where
        S: Borrow<TaskScope>,
    {
        scope: S,
        identity: TaskIdentity,
        // `None` once it has finished.
        #[pin]
        body: Option<F>,
    }

    impl<S, F> PinnedDrop for OnDevice<S, F>
    where
        S: Borrow<TaskScope>,
    {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if this.body.is_some() {
                // A refused bind is no reason to leak the body: our own resources bind for themselves.
                let _bound = S::borrow(this.scope).device.get().map(|(slot, label)| {
                    (Entered::new(slot).map_err(|error| slot.health.defer(error)), label.enter())
                });
                this.body.set(None);
            }
        }
    }
}

impl<S: Borrow<TaskScope>, F: Future> Future for OnDevice<S, F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let (scope, identity, mut body) = (S::borrow(this.scope), this.identity, this.body);
        let _polling = identity.assume();
        loop {
            let bound =
                scope.device.get().map(|(slot, label)| (Entered::or_panic(slot), label.enter()));
            let running = body.as_mut().as_pin_mut().expect("`async fn` resumed after completion");
            let poll = running.poll(context);
            if poll.is_ready() {
                body.set(None);
                return poll;
            }
            let has_just_entered = bound.is_none() && scope.device.get().is_some();
            if !has_just_entered {
                return Poll::Pending;
            }
        }
    }
}

/// Carries a function's return type into its `async` block without spelling it.
pub struct Output<T>(PhantomData<fn() -> T>);

impl<T> Output<T> {
    /// A carrier whose `T` is left to inference.
    #[inline]
    #[must_use]
    #[expect(clippy::new_without_default, reason = "only generated code makes one")]
    pub fn new() -> Self {
        Self(PhantomData)
    }

    /// Always `None`. Code that returns the content has `T` as its return type.
    #[inline]
    #[must_use]
    pub fn none(&self) -> Option<T> {
        None
    }
}
