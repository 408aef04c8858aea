//! Counting what needs an adopted context, so that it can be released once nothing does.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::base::lock_order::ANYWHERE;
use crate::base::process;
use crate::base::sync::{Mutex, lock};

#[derive(Default)]
pub(crate) struct Holds {
    counts: Mutex<Counts, ANYWHERE>,
    has_static_token: AtomicBool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Counts {
    /// The tokens with which more work can be queued.
    pub(crate) tokens: usize,
    /// Buffers, streams, events, graphs, handles and pinned memory: users' own, or kept for reuse.
    pub(crate) objects: usize,
}

/// Keeps a context from being released. The default is for a context that never is.
#[derive(Default)]
pub(crate) struct Hold<const IS_TOKEN: bool = false>(Option<&'static Holds>);

impl Holds {
    fn change<const IS_TOKEN: bool>(&self, by: isize) {
        // In a forked child, a thread that is gone may have held the lock.
        if process::is_running() {
            let counts = &mut *lock(&self.counts);
            let count = if IS_TOKEN { &mut counts.tokens } else { &mut counts.objects };
            *count = count.wrapping_add_signed(by);
        }
    }

    #[inline(never)]
    pub(super) fn take<const IS_TOKEN: bool>(&'static self) -> Hold<IS_TOKEN> {
        self.change::<IS_TOKEN>(1);
        Hold(Some(self))
    }

    pub(super) fn keep_for_good(&self) {
        if !self.has_static_token() {
            self.change::<true>(1);
            self.has_static_token.store(true, Ordering::Release);
        }
    }

    pub(crate) fn has_static_token(&self) -> bool {
        self.has_static_token.load(Ordering::Acquire)
    }

    pub(crate) fn counts(&self) -> Counts {
        *lock(&self.counts)
    }

    /// Runs `give_up` if there is no hold, before any new one is taken.
    pub(crate) fn if_none(&self, give_up: impl FnOnce()) -> bool {
        let counts = lock(&self.counts);
        (*counts == Counts::default()).then(give_up).is_some()
    }
}

impl<const IS_TOKEN: bool> Clone for Hold<IS_TOKEN> {
    fn clone(&self) -> Self {
        self.0.map(Holds::take).unwrap_or_default()
    }
}

impl<const IS_TOKEN: bool> Drop for Hold<IS_TOKEN> {
    #[inline]
    fn drop(&mut self) {
        if let Some(holds) = self.0 {
            holds.change::<IS_TOKEN>(-1);
        }
    }
}
