//! Binding a slot around foreign code.

use std::marker::PhantomData;

use super::bind::{EXPECTS_CONTEXT, bind, restore};
use super::slot::Slot;
use crate::base::process;
use crate::driver::Context;
use crate::{Error, Result};

/// Keeps a slot current around code that is not ours, and may switch contexts itself.
pub(crate) struct Entered<'a> {
    slot: &'a Slot,
    previous: Context,
    on_this_thread: PhantomData<*const ()>,
}

impl<'a> Entered<'a> {
    #[inline]
    pub(crate) fn new(slot: &'a Slot) -> Result<Self> {
        let previous = bind(slot).map_err(|error| cannot_bind(slot, error))?;
        EXPECTS_CONTEXT.set(true);
        Ok(Self { slot, previous, on_this_thread: PhantomData })
    }

    /// For code that has no way to return an error, and must not run on the wrong device.
    #[inline]
    #[track_caller]
    pub(crate) fn or_panic(slot: &'a Slot) -> Self {
        match Self::new(slot) {
            Ok(entered) => entered,
            Err(error) => panic!("{error}"),
        }
    }
}

#[cold]
fn cannot_bind(slot: &Slot, error: Error) -> Error {
    let cause = process::check().err().unwrap_or_else(|| slot.diagnose(error));
    let kind = cause.kind();
    cause.reworded(kind, |why| format!("device {} could not be bound: {why}", slot.index))
}

impl Drop for Entered<'_> {
    #[inline]
    fn drop(&mut self) {
        let slot = self.slot;
        // Even if we did not switch, the body may have.
        if self.previous == slot.context {
            match slot.driver.current() {
                Ok(current) if current == self.previous => return,
                Ok(_) => {}
                Err(error) => slot.health.defer(error),
            }
        }
        if let Err(error) = restore(slot.driver, self.previous) {
            slot.health.defer(error);
        }
    }
}
