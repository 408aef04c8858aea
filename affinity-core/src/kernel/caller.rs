//! Who is calling: the outermost `#[on_device]` future that is being polled, or else the thread.
//!
//! Callers that share a stream must be told apart, and a task must stay the same caller when it changes threads.

use std::cell::Cell;
use std::sync::{Arc, Weak};

thread_local! {
    static THREAD: Arc<()> = Arc::new(());
    static IS_IN_TASK: Cell<bool> = const { Cell::new(false) };
    /// The identity of the task that is being polled, once it has been asked for.
    static TASK: Cell<Option<Arc<()>>> = const { Cell::new(None) };
}

/// A thread or a task, which this does not keep alive.
#[derive(Clone, Default)]
pub(super) struct Caller(Weak<()>);

impl Caller {
    pub(super) fn thread() -> Self {
        Self(THREAD.try_with(Arc::downgrade).unwrap_or_default())
    }

    pub(super) fn current() -> Self {
        if !IS_IN_TASK.get() {
            return Self::thread();
        }
        let identify = |task: &Cell<Option<Arc<()>>>| {
            let identity = task.take().unwrap_or_default();
            let caller = Self(Arc::downgrade(&identity));
            task.set(Some(identity));
            caller
        };
        TASK.try_with(identify).unwrap_or_default()
    }

    /// No other caller has this number while this value exists.
    pub(super) fn id(&self) -> usize {
        self.0.as_ptr().addr()
    }

    pub(super) fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }
}

/// What a future keeps between its polls, to be one caller in all of them.
#[derive(Default)]
pub(crate) struct TaskIdentity(Option<Arc<()>>);

impl TaskIdentity {
    /// Makes this task the caller until the result drops, unless it is polled inside another task.
    #[inline]
    pub(crate) fn assume(&mut self) -> Option<Polling<'_>> {
        if IS_IN_TASK.replace(true) {
            return None;
        }
        // This fails only while the thread ends.
        let _ = TASK.try_with(|task| task.set(self.0.take()));
        Some(Polling(self))
    }
}

pub(crate) struct Polling<'a>(&'a mut TaskIdentity);

impl Drop for Polling<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.0 = TASK.try_with(Cell::take).ok().flatten();
        IS_IN_TASK.set(false);
    }
}
