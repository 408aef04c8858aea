//! The primitives of the code that is model-checked: std's, or loom's in this crate's own tests.

#[cfg(not(all(loom, test)))]
pub(crate) use std::{
    sync::atomic::{AtomicBool, AtomicU64},
    thread::{sleep, yield_now},
    thread_local,
};

#[cfg(not(all(loom, test)))]
pub(crate) use super::sync::{Mutex, lock};
#[cfg(all(loom, test))]
pub(crate) use with_loom::*;

#[cfg(all(loom, test))]
mod with_loom {
    pub(crate) use loom::sync::atomic::{AtomicBool, AtomicU64};
    pub(crate) use loom::thread::yield_now;

    #[derive(Default)]
    pub(crate) struct Mutex<T, const LEVEL: u8>(loom::sync::Mutex<T>);

    impl<T, const LEVEL: u8> Mutex<T, LEVEL> {
        pub(crate) fn ranked(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn get_mut(&mut self) -> &mut T {
            self.0.get_mut().unwrap()
        }
    }

    pub(crate) fn lock<T, const LEVEL: u8>(
        mutex: &Mutex<T, LEVEL>,
    ) -> loom::sync::MutexGuard<'_, T> {
        mutex.0.lock().unwrap()
    }

    pub(crate) fn sleep(_: std::time::Duration) {
        yield_now();
    }

    /// loom's macro does not know `const` initialisers.
    macro_rules! local {
        ($(#[$meta:meta])* static $name:ident: $type:ty = const $value:block;) => {
            loom::thread_local! { static $name: $type = $value; }
        };
    }
    pub(crate) use local as thread_local;
}
