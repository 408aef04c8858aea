//! A block's `__constant__` and `__device__` variables on one device.

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use super::claims::{Claims, Stamp};
use super::names::{self, Symbol};
use super::write_lock::{WriteLock, Writing};
use crate::context::slot::Slot;
use crate::ptx::listing::Listing;
use crate::queue::Queue;
use crate::track::graph::capture::{self, Participant};
use crate::track::resource::Resource;
use crate::track::usage::Use;
use crate::track::variables;
use crate::{Error, ErrorKind, Result};

/// One declared variable. What the macro could not see in the source is `false`.
pub struct Global {
    /// Its name in Rust.
    pub label: &'static str,
    /// Its name in C++.
    pub name: &'static str,
    /// The size of its Rust type.
    pub bytes: usize,
    /// It is `__constant__`, so no kernel writes it.
    pub is_constant: bool,
    /// It is `const`, so the compiler may have put its value into the kernels.
    pub is_fixed: bool,
    /// The source gives it a first value.
    pub is_initialised: bool,
}

/// A variable on a device.
pub(super) struct Found {
    pub(super) declared: &'static Global,
    pub(super) claims: Claims,
    /// A variable that is missing is an error only for those who ask for it.
    pub(super) memory: Result<Arc<Resource>>,
}

/// All the variables of a block, on one device.
pub(super) struct Globals {
    pub(super) found: Vec<Found>,
    /// Keeps conflicting uses from being queued at the same moment, as borrows do for buffers.
    queueing: RwLock<()>,
    writers: WriteLock,
}

/// A graph's launches of a block's kernels, which each replay makes anew.
struct Captured {
    globals: &'static Globals,
    /// For each variable, the value of the `write_then` that the capture was in.
    steps: Vec<Option<Stamp>>,
}

impl Participant for Captured {
    fn check(&self, queue: &Queue) -> Result<()> {
        // The replay holds the variables' replay locks, as a write does while it changes the claims.
        let mut each = self.globals.found.iter().zip(&self.steps);
        each.try_for_each(|(found, &step)| found.check_claim(queue, step))
    }
}

impl Found {
    /// Refuses a use on `queue` that would not see the value that it expects.
    #[inline]
    pub(super) fn check_claim(&self, queue: &Queue, captured: Option<Stamp>) -> Result<()> {
        if self.claims.is_overwritten(queue, captured) {
            Err(overwritten(self.declared.label))
        } else {
            Ok(())
        }
    }
}

#[cold]
fn overwritten(label: &str) -> Error {
    Error::invalid(format!(
        "variable `{label}` no longer holds the value that this stream expects: a device has one copy of it, and \
         another stream, thread or task has written it since. For a value of your own, write and launch as one \
         step, with `{label}.write_then(gpu, &value, || ..)`; if the new value is meant for everybody, write it with \
         `{label}.publish(gpu, &value)`"
    ))
}

/// The right to queue a use of a block's variables.
pub(super) type Turn<'a> = (Option<RwLockReadGuard<'a, ()>>, Option<RwLockWriteGuard<'a, ()>>);

impl Globals {
    /// `locate` gives the address and the size of a symbol, in a module that stays loaded on the slot.
    /// It is also told what the declaration and the PTX say of the variable.
    pub(super) fn find(
        slot: &'static Slot,
        locate: impl Fn(&str, &Global) -> Result<Option<(u64, usize)>>,
        listing: &Listing,
        declared: &'static [Global],
    ) -> Result<Self> {
        let listed = &listing.variables;
        let symbols: Vec<_> = listed.iter().map(|one| Symbol::new(one.name.clone())).collect();
        let (mut found, mut taken) = (Vec::new(), Vec::new());
        for declared in declared {
            let Global { label, name, bytes, .. } = *declared;
            let symbol = names::matching(&symbols, name).first().map(|one| one.mangled.clone());
            let symbol = symbol.unwrap_or_else(|| names::mangle_variable(name));
            let in_ptx = listed.iter().find(|one| one.name == symbol);
            let compiled = Global {
                bytes: in_ptx.and_then(|one| one.bytes).unwrap_or(bytes),
                is_initialised: declared.is_initialised
                    || in_ptx.is_some_and(|one| one.is_initialised),
                ..*declared
            };
            let place = locate(&symbol, &compiled)?;
            let memory = match place {
                None => Err(format!(
                    "is not in its module; name it as C++ does, as in `#[link_name = \"ops::{label}\"]`. {}",
                    names::list("variables", &symbols, name)
                )),
                Some(_) if taken.contains(&symbol) => {
                    Err("is declared twice in one block; remove one".to_owned())
                }
                Some((_, size)) if size != bytes => Err(format!(
                    "has {size} bytes, but is declared with {bytes}; make the declaration in `#[kernels]` match"
                )),
                Some((address, _)) => {
                    let extent = address..address + bytes as u64;
                    Ok(variables::new(slot, extent))
                }
            };
            taken.push(symbol);
            found.push(Found {
                declared,
                claims: Claims::new(compiled.is_initialised),
                memory: memory.map_err(|why| {
                    Error::new(ErrorKind::Kernel, format!("variable `{name}` {why}"))
                }),
            });
        }
        Ok(Self { found, queueing: RwLock::new(()), writers: WriteLock::default() })
    }

    /// The variable that has this name in Rust.
    pub(super) fn get(&self, label: &str) -> Result<(&Found, &Arc<Resource>)> {
        let found = self.found.iter().find(|found| found.declared.label == label);
        let found = found.ok_or_else(|| Error::invalid(format!("no variable `{label}`")))?;
        Ok((found, found.memory.as_ref().map_err(Error::duplicate)?))
    }

    /// What any launch of the block's kernels may do with them.
    pub(super) fn uses(&self) -> impl Iterator<Item = Use<'_>> + Clone {
        self.found.iter().filter_map(|found| {
            let memory = found.memory.as_ref().ok()?;
            Some(Use::new(memory, memory.extent.clone(), !found.declared.is_constant))
        })
    }

    /// Refuses a launch on `queue` whose own write of any variable was overwritten. A captured launch is
    /// checked at each replay instead.
    pub(super) fn check_launch(&'static self, queue: &Queue) -> Result<()> {
        if let Some(origin) = capture::origin(queue).filter(|_| !self.found.is_empty()) {
            let steps = self.found.iter().map(|found| found.claims.step(origin));
            capture::participant(
                queue,
                |it: &Captured| std::ptr::eq(it.globals, self),
                || Captured { globals: self, steps: steps.collect() },
            );
            return Ok(());
        }
        self.found.iter().try_for_each(|found| found.check_claim(queue, None))
    }

    /// Keeps other threads from writing any of them. `label` is the one that this thread will write.
    pub(super) fn keep_writers_out(&self, label: &str) -> Result<Writing<'_>> {
        const PATIENCE: Duration = Duration::from_secs(30);
        self.writers.take(PATIENCE).ok_or_else(|| {
            let message = format!(
                "variable `{label}` cannot be written, as another thread has been inside `write_then` on its block \
                 for {PATIENCE:?}; in that closure wait for no other thread, and nest the calls for different blocks \
                 in the same order everywhere"
            );
            Error::new(ErrorKind::Timeout, message)
        })
    }

    pub(super) fn kernels_write(&self) -> bool {
        self.found.iter().any(|found| !found.declared.is_constant)
    }

    pub(super) fn turn(&self, write: bool) -> Turn<'_> {
        if write {
            (None, Some(self.queueing.write().unwrap_or_else(PoisonError::into_inner)))
        } else {
            (Some(self.queueing.read().unwrap_or_else(PoisonError::into_inner)), None)
        }
    }
}
