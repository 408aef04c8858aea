//! Making a slot's context current for one operation, and putting back what was there.
//!
//! Nothing here remembers which context is current: foreign code may switch at any time, so the
//! driver is asked at each operation.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use super::slot::Slot;
use crate::driver::{CaptureMode, Context, Driver, code};
use crate::{Error, ErrorKind, Result};

thread_local! {
    /// A guess that only picks the question to ask: the id of no context is a failing call, which
    /// works for us but which compute-sanitizer reports, and asking twice costs 11 ns.
    pub(super) static EXPECTS_CONTEXT: Cell<bool> = const { Cell::new(false) };
}

/// Whether any slot has had an external stream. A global-mode capture there restricts every device.
static OTHERS_MAY_CAPTURE: AtomicBool = AtomicBool::new(false);

/// Whether calls must be made in the [`Relaxed`] mode.
#[inline]
pub(crate) fn must_relax() -> bool {
    OTHERS_MAY_CAPTURE.load(Ordering::Relaxed)
}

/// Makes a slot's context current, and gives the one that was.
#[inline]
pub(super) fn bind(slot: &Slot) -> Result<Context> {
    // SAFETY: a slot holds its context for good, and a reset leaves the handle valid.
    unsafe { slot.driver.switch_to(slot.context) }
}

/// Makes `previous` current again. A refusal is tried once more, and reported either way.
#[inline]
pub(crate) fn restore(driver: &dyn Driver, previous: Context) -> Result<()> {
    EXPECTS_CONTEXT.set(previous != Context::NONE);
    // SAFETY: `previous` was current a moment ago, and its owner expects it to be again.
    let attempt = || unsafe { driver.switch_back(previous) };
    attempt().inspect_err(|_| drop(attempt()))
}

/// Runs `calls` with a context current that may have no slot. They bind no other.
///
/// # Safety
/// `context` is live.
#[inline]
pub(crate) unsafe fn with_context<R>(
    driver: &dyn Driver,
    context: Context,
    calls: impl FnOnce() -> R,
) -> Result<R> {
    // SAFETY: the caller keeps the context alive.
    let previous = unsafe { driver.switch_to(context) }?;
    let value = calls();
    if previous == context { Ok(value) } else { restore(driver, previous).map(|()| value) }
}

/// While this lives, the thread's calls cannot break a capture that someone else began in a strict
/// mode.
pub(crate) struct Relaxed {
    driver: &'static dyn Driver,
    previous: CaptureMode,
}

pub(crate) fn relax(driver: &'static dyn Driver) -> Result<Relaxed> {
    let previous = driver.exchange_capture_mode(CaptureMode::RELAXED)?;
    Ok(Relaxed { driver, previous })
}

impl Drop for Relaxed {
    fn drop(&mut self) {
        // It fails only for a mode that does not exist, and the driver gave us this one.
        drop(self.driver.exchange_capture_mode(self.previous));
    }
}

struct Switched<'a> {
    slot: &'a Slot,
    previous: Context,
}

impl Drop for Switched<'_> {
    fn drop(&mut self) {
        if let Err(error) = restore(self.slot.driver, self.previous) {
            self.slot.health.defer(error);
        }
    }
}

impl Slot {
    /// Notes that an external stream is used here, on which its owner may start a capture.
    pub(crate) fn note_external_stream(&self) {
        self.has_external_streams.store(true, Ordering::Relaxed);
        // Every operation reads it, so it is not written twice.
        if !must_relax() {
            OTHERS_MAY_CAPTURE.store(true, Ordering::Relaxed);
        }
    }

    /// Runs driver calls with this slot's context current and known to be alive, then restores.
    ///
    /// `calls` must not switch contexts itself, other than through this function. Foreign code,
    /// which might, runs in an [`Entered`](super::entered::Entered).
    #[inline]
    pub(crate) fn with<R>(&self, calls: impl FnOnce() -> Result<R>) -> Result<R> {
        let found = self.current_id();
        if found == Ok(self.context_id) && !must_relax() {
            calls().map_err(|error| self.diagnose(error))
        } else {
            self.bind_slowly(found, calls)
        }
    }

    /// One call answers both questions: is our context current, and has it been reset?
    #[inline]
    pub(crate) fn current_id(&self) -> Result<u64, u32> {
        if !self.is_usable() {
            Err(code::INVALID_CONTEXT)
        } else if EXPECTS_CONTEXT.get() {
            self.driver.current_id()
        } else {
            self.current_id_if_any()
        }
    }

    #[inline(never)]
    fn current_id_if_any(&self) -> Result<u64, u32> {
        match self.driver.current().map_err(|error| error.driver_code()) {
            Ok(Context::NONE) | Err(None) => Err(code::INVALID_CONTEXT),
            Ok(_) => self.driver.current_id(),
            Err(Some(code)) => Err(code),
        }
    }

    /// The rest of [`Slot::with`]. It is out of line because the driver's calls empty the processor's
    /// caches, which makes each line of code on the usual way count.
    #[inline(never)]
    pub(crate) fn bind_slowly<R>(
        &self,
        found: Result<u64, u32>,
        calls: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        self.check()?;
        let _relaxed = must_relax().then(|| relax(self.driver)).transpose()?;
        let _switched = (found != Ok(self.context_id)).then(|| self.switch(found)).transpose()?;
        calls().map_err(|error| self.diagnose(error))
    }

    /// [`Slot::with`] on a lost device too, unless its context was reset or has faulted.
    #[cfg(feature = "nccl")]
    pub(crate) fn despite_loss<R>(&self, calls: impl FnOnce() -> Result<R>) -> Result<R> {
        crate::base::process::check()?;
        let _switched = self.switch(Err(code::INVALID_CONTEXT))?;
        calls()
    }

    fn switch(&self, found: Result<u64, u32>) -> Result<Switched<'_>> {
        // These say something about the context that is current, which may not be ours.
        let expected = |code| {
            matches!(code, code::INVALID_CONTEXT | code::CONTEXT_IS_DESTROYED)
                || code::is_sticky(code)
        };
        if let Some(code) = found.err().filter(|&code| !expected(code)) {
            return Err(self.driver.error("cuCtxGetId", code));
        }
        let previous = bind(self).map_err(|error| self.diagnose(error))?;
        let switched = Switched { slot: self, previous };
        match self.driver.current_id() {
            Ok(id) if id == self.context_id => Ok(switched),
            Ok(_) | Err(code::CONTEXT_IS_DESTROYED) => Err(self.health.lose(Error::new(
                ErrorKind::DeviceLost,
                "other code reset it, which destroyed its buffers and streams; \
                 remove the call to `cudaDeviceReset` or `cuDevicePrimaryCtxReset`",
            ))),
            Err(code) => Err(self.diagnose(self.driver.error("cuCtxGetId", code))),
        }
    }

    /// Runs `job` where nobody expects a driver call, so that it breaks no capture of other code and
    /// the context lasts. `None` on a lost device.
    pub(crate) fn in_background<R>(&'static self, job: impl FnOnce() -> R) -> Option<R> {
        let _hold = self.hold::<false>();
        self.check().ok()?;
        let _relaxed = relax(self.driver).map_err(|error| self.health.defer(error)).ok();
        Some(job())
    }

    /// [`Slot::with`] for a `Drop`. A failure is tried once more, and kept for the next
    /// `synchronize`. False if the calls never succeeded, as on a lost device.
    #[inline]
    pub(crate) fn run_in_drop(&self, mut calls: impl FnMut() -> Result<()>) -> bool {
        self.with(&mut calls).map_or_else(|error| self.try_again(error, &mut calls), |()| true)
    }

    #[cold]
    fn try_again(&self, first: Error, calls: &mut dyn FnMut() -> Result<()>) -> bool {
        self.health.defer(first);
        self.with(calls).is_ok()
    }
}
