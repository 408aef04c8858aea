//! The future that waits for a device.

use std::pin::Pin;
use std::task::{Context, Poll};

use crate::Result;
use crate::base::debug::debug_as;

/// A future that ends when the device has done something, with a `T` or the device's error.
///
/// It works on any executor, is `Send` and `Unpin`, and may be dropped or forgotten at any point.
#[must_use = "nothing is waited for unless this is awaited"]
pub struct Waiting<'a, T>(Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>);

impl<'a, T> Waiting<'a, T> {
    pub(crate) fn new(future: impl Future<Output = Result<T>> + Send + 'a) -> Self {
        Self(Box::pin(future))
    }
}

impl<T> Future for Waiting<'_, T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        self.0.as_mut().poll(context)
    }
}

debug_as!([T] Waiting<'_, T>, |_| {});
