//! A launcher's host body, in place of its C function.

use std::any::Any;
use std::sync::Arc;

use super::arguments::{Given, HostArgs};
use crate::base::sync::{Mutex, lock};
use crate::driver::host::{Host, HostWork};
use crate::kernel::arguments::Arg;
use crate::queue::Queue;
use crate::{Error, ErrorKind, Result};

/// What a launcher's host body has returned.
pub struct Returned(Box<dyn Any + Send>);

impl Returned {
    /// Holds a value of the launcher's return type.
    pub fn new<R: Send + 'static>(value: R) -> Self {
        Self(Box::new(value))
    }

    fn take<R: 'static>(self) -> Option<R> {
        self.0.downcast().ok().map(|value| *value)
    }
}

type Body = fn(&mut HostArgs<'_>) -> Returned;

pub(in crate::kernel) struct Launcher {
    name: &'static str,
    body: Option<Body>,
}

impl Launcher {
    pub(in crate::kernel) const fn new(name: &'static str, body: Option<Body>) -> Self {
        Self { name, body }
    }

    /// The outcome of a call, or `None` on a GPU. A captured call gives `if_captured`.
    #[inline]
    pub(in crate::kernel) fn call<const N: usize, R: 'static>(
        &self,
        queue: &Queue,
        args: &[Arg<'_, N>],
        if_captured: Option<R>,
    ) -> Option<Result<R>> {
        queue.slot.driver.host().map(|host| self.simulate(host, queue, args, if_captured))
    }

    /// Queues the host body, and waits for it if its result is needed.
    #[cold]
    fn simulate<const N: usize, R: 'static>(
        &self,
        host: &dyn Host,
        queue: &Queue,
        args: &[Arg<'_, N>],
        if_captured: Option<R>,
    ) -> Result<R> {
        let error = |why| Error::new(ErrorKind::Kernel, format!("launcher `{}` {why}", self.name));
        let body = self.body.ok_or_else(|| {
            error(
                "has no host body, so the simulator cannot run it; give it a body in `#[launchers]` that does \
                 its work in plain Rust, or run on a GPU",
            )
        })?;
        let known = match Returned::new(()).take() {
            None if queue.is_capture() || queue.is_externally_captured()? => Some(if_captured.ok_or_else(|| {
                error("returns a value, which its host body cannot give in a capture; call it before the capture")
            })?),
            unit => unit,
        };
        let (given, accesses) = Given::all(args);
        let returned = Arc::new(Mutex::new(None));
        let shared = returned.clone();
        let work = HostWork::new(self.name, accesses, move |memory| {
            *lock(&shared) = Some(body(&mut HostArgs::new(&given, memory.rest())));
        });
        host.enqueue(queue.stream, work)?;
        if let Some(known) = known {
            return Ok(known);
        }
        queue.record()?.synchronize()?;
        let value = lock(&returned).take().and_then(Returned::take);
        Ok(value.expect("the body has run, and has the launcher's return type"))
    }
}
