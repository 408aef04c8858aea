//! The two moments after which CUDA must not be called: a fork, in the child, and exit.

use std::cell::Cell;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Once, PoisonError, RwLock, RwLockReadGuard};

use crate::{Error, ErrorKind, Result};

const RUNNING: u8 = 0;
const FORKED: u8 = 1;

static STATE: AtomicU8 = AtomicU8::new(RUNNING);
static BACKGROUND: RwLock<()> = RwLock::new(());

thread_local! {
    static DELAYS_EXIT: Cell<bool> = const { Cell::new(false) };
}

/// Call it after the driver is initialised: exit handlers run last in, first
/// out, and ours must run before the driver's.
pub(crate) fn install_handlers() {
    static ONCE: Once = Once::new();
    ONCE.call_once(install);
}

/// [`install_handlers`] again, once NCCL has installed those of its own CUDA runtime.
#[cfg(feature = "nccl")]
pub(crate) fn install_handlers_after_nccl() {
    static ONCE: Once = Once::new();
    ONCE.call_once(install);
}

#[cfg(all(unix, not(miri)))]
fn install() {
    const EXITING: u8 = 2;

    extern "C" fn forked() {
        STATE.store(FORKED, Ordering::Relaxed);
    }

    extern "C" fn exiting() {
        if STATE.compare_exchange(RUNNING, EXITING, Ordering::SeqCst, Ordering::SeqCst).is_ok()
            && !DELAYS_EXIT.get()
        {
            drop(BACKGROUND.write());
        }
    }

    // SAFETY: both handlers are plain functions, and the one for a fork only stores to an atomic,
    // which is allowed in the child of a threaded process.
    unsafe {
        libc::pthread_atfork(None, None, Some(forked));
        libc::atexit(exiting);
    }
}

/// Other systems have no fork, and stop a process's threads before they unload its libraries.
/// Miri has no `atexit`.
#[cfg(any(not(unix), miri))]
fn install() {}

/// Holds off the process's exit while a thread of ours calls the driver, unless that thread exits itself.
pub(crate) fn delay_exit() -> Option<impl Drop> {
    struct Delay {
        _guard: RwLockReadGuard<'static, ()>,
    }
    impl Drop for Delay {
        fn drop(&mut self) {
            DELAYS_EXIT.set(false);
        }
    }
    let delay = || Delay { _guard: BACKGROUND.read().unwrap_or_else(PoisonError::into_inner) };
    (!DELAYS_EXIT.replace(true)).then(delay)
}

#[inline]
pub(crate) fn is_running() -> bool {
    STATE.load(Ordering::Relaxed) == RUNNING
}

/// Call this before taking any lock: in a forked child, its holder may not exist.
#[inline]
pub(crate) fn check() -> Result<()> {
    if is_running() { Ok(()) } else { Err(refusal()) }
}

#[cold]
fn refusal() -> Error {
    let message = if STATE.load(Ordering::Relaxed) == FORKED {
        "CUDA does not work in a child forked after the parent began to use it; \
         fork first, or start the child with `std::process::Command`"
    } else {
        "the process is exiting and CUDA is shutting down; \
         join the threads that use a device before `main` returns"
    };
    Error::new(ErrorKind::Process, message)
}
