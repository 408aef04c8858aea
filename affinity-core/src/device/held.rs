//! The locks of `PerDevice` values that this thread holds, so that it never waits for itself.

use std::cell::RefCell;

use crate::{Error, Result};

thread_local! {
    /// The address of each mutex.
    static HELD: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// The note that a mutex is locked. It must drop on the thread that made it.
#[derive(Debug)]
pub(super) struct Held(usize);

impl Held {
    pub(super) fn new<T>(mutex: &T) -> Self {
        let address = std::ptr::from_ref(mutex).addr();
        // This fails only while the thread ends.
        let _ = HELD.try_with(|held| held.borrow_mut().push(address));
        Self(address)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let _ = HELD.try_with(|held| held.borrow_mut().retain(|address| *address != self.0));
    }
}

/// An error if this thread holds a mutex that is `value`, or is a part of it.
pub(super) fn refuse_if_held<T>(value: &T) -> Result<()> {
    let start = std::ptr::from_ref(value).addr();
    let is_inside = |address: &usize| (start..start + size_of::<T>()).contains(address);
    if HELD.try_with(|held| held.borrow().iter().any(is_inside)).unwrap_or(false) {
        return Err(Error::invalid(
            "this thread already holds the `Mutex` in this `PerDevice`, so asking for it again would wait for ever; \
             drop the value that it got before, or pass that value on to the code that needs it",
        ));
    }
    Ok(())
}
