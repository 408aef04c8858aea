//! The twin of `simulated/` for a build without the simulator. Host bodies compile against it, and never run.
#![expect(missing_docs, clippy::unused_self, reason = "each item mirrors its twin")]

use std::convert::Infallible;
use std::marker::PhantomData;

use super::arguments::Arg;
use super::build::Build;
use super::globals::{Global, Globals};
use super::grid::Grid;
use super::outcome::{Contents, Outcome};
use super::signature::Param;
use super::source::Source;
use crate::Result;
use crate::context::slot::Slot;
use crate::driver::{HostWork, RawModule};
use crate::nvrtc::program::{Compiled, Program};
use crate::ptx::listing::Listing;
use crate::queue::Queue;

pub struct HostArgs<'a>(Infallible, PhantomData<&'a mut ()>);

impl<'a> HostArgs<'a> {
    pub fn is_some(&mut self) -> bool {
        match self.0 {}
    }

    pub(crate) fn enter_struct(&mut self) {
        match self.0 {}
    }

    pub(crate) fn scalar<T>(&mut self) -> T {
        match self.0 {}
    }

    pub(crate) fn slice<T>(&mut self) -> &'a [T] {
        match self.0 {}
    }

    pub(crate) fn slice_mut<T>(&mut self) -> &'a mut [T] {
        match self.0 {}
    }
}

pub struct Returned;

impl Returned {
    pub fn new<R: Send + 'static>(_: R) -> Self {
        Self
    }
}

pub(super) fn compile(_: &Slot, _: &Program<'_>) -> Option<Result<Compiled>> {
    None
}

pub(super) struct Module;

impl Module {
    pub(super) const fn new(_: &[&str]) -> Self {
        Self
    }

    pub(super) fn globals(
        &self,
        _: &Source,
        _: &Slot,
        _: RawModule,
        _: &Listing,
        _: &[Global],
    ) -> Option<Result<Globals>> {
        None
    }
}

pub(super) struct Kernel;

impl Kernel {
    pub(super) const fn new(
        _: &Module,
        _: &Source,
        _: &str,
        _: &[Param],
        _: Option<fn(&mut HostArgs<'_>)>,
    ) -> Self {
        Self
    }

    pub(super) const fn waive(&mut self, _: [bool; 4]) {}

    pub(super) fn build(&self, _: &Slot) -> Option<&Build> {
        None
    }
}

pub(super) struct Switch;

impl Switch {
    pub(super) fn of(_: &Slot) -> Self {
        Self
    }

    pub(super) fn is_on(&self) -> bool {
        false
    }

    #[inline]
    #[expect(clippy::unnecessary_wraps)]
    pub(super) fn work<const N: usize>(
        &self,
        _: &Kernel,
        _: &Queue,
        _: &Grid,
        _: &[Arg<'_, N>],
        _: &Globals,
    ) -> Result<Option<Box<HostWork>>> {
        Ok(None)
    }
}

pub(crate) struct Rig(Infallible);

impl Rig {
    pub(crate) fn new(_: &super::Module, _: &str, _: &[Param], _: [bool; 3]) -> Result<Self> {
        let why = "the interpreter is not built in; turn on affinity-core's feature `sim` in `[dev-dependencies]`";
        Err(crate::Error::new(crate::ErrorKind::Kernel, why))
    }

    pub(crate) fn run(
        &self,
        _: &Grid,
        _: &[Arg<'_, 0>],
        _: &[Contents<'_>],
        _: u64,
    ) -> (Outcome, u64) {
        match self.0 {}
    }
}

pub(super) struct Launcher;

impl Launcher {
    pub(super) const fn new(_: &str, _: Option<fn(&mut HostArgs<'_>) -> Returned>) -> Self {
        Self
    }

    #[inline]
    pub(super) fn call<const N: usize, R>(
        &self,
        _: &Queue,
        _: &[Arg<'_, N>],
        _: Option<R>,
    ) -> Option<Result<R>> {
        None
    }
}
