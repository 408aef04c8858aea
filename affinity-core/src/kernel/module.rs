//! The code of one `#[kernels]` block, built once per architecture and loaded once per device.

use std::ffi::CString;
use std::sync::Arc;

use once_cell::sync::OnceCell;

use super::build::Build;
use super::globals::{Global, Globals};
use super::signature::Param;
use super::simulated;
use super::source::Source;
use crate::Result;
use crate::base::by_slot::BySlot;
use crate::base::lock_order::SET_UP;
use crate::base::sync::{Mutex, lock};
use crate::context::slot::Slot;
use crate::driver::{RawFunction, RawModule};
use crate::nvrtc::compiler;
use crate::ptx::listing::Entry;

/// The code of one `#[kernels]` block.
pub struct Module {
    pub(super) source: Source,
    /// The C++ names of the declared kernels.
    kernels: &'static [&'static str],
    pub(super) variables: &'static [Global],
    builds: Mutex<Vec<Arc<Build>>, SET_UP>,
    loaded: BySlot<Loaded>,
    pub(super) simulated: simulated::Module,
}

/// A module on one device.
pub(super) struct Loaded {
    raw: RawModule,
    pub(super) build: Arc<Build>,
    globals: OnceCell<Globals>,
}

impl Module {
    /// Code that nothing has compiled or loaded yet.
    pub const fn new(
        source: Source,
        kernels: &'static [&'static str],
        variables: &'static [Global],
    ) -> Self {
        Self {
            source,
            kernels,
            variables,
            builds: Mutex::ranked(Vec::new()),
            loaded: BySlot::new(),
            simulated: simulated::Module::new(kernels),
        }
    }

    /// The module on a slot.
    ///
    /// # Safety
    /// An image whose header is whole is well formed. The slot's context is current.
    pub(super) unsafe fn on(&self, slot: &Slot) -> Result<&Loaded> {
        self.loaded.get_or_try_init(slot.index, || {
            let build = self.build(slot)?;
            // SAFETY: the driver parses PTX, NVRTC's output is well formed, and the caller vouches
            // for other images.
            let raw = unsafe { slot.driver.load_module(&build.image) }?;
            Ok(Loaded { raw, build, globals: OnceCell::new() })
        })
    }

    /// The block's variables on a slot.
    ///
    /// # Safety
    /// As for [`Module::on`].
    pub(super) unsafe fn globals(&self, slot: &'static Slot) -> Result<&Globals> {
        // SAFETY: the caller's duties are the same.
        let loaded = unsafe { self.on(slot) }?;
        loaded.globals.get_or_try_init(|| {
            let (listing, variables) = (&loaded.build.listing, self.variables);
            self.simulated
                .globals(&self.source, slot, loaded.raw, listing, variables)
                .unwrap_or_else(|| {
                    let locate = |symbol: &str, _: &Global| match CString::new(symbol) {
                        // SAFETY: modules are never unloaded, and the context is current.
                        Ok(symbol) => unsafe { slot.driver.find_variable(loaded.raw, &symbol) },
                        Err(_) => Ok(None),
                    };
                    Globals::find(slot, locate, listing, variables)
                })
        })
    }

    fn build(&self, slot: &Slot) -> Result<Arc<Build>> {
        let capability = slot.properties.capability;
        let mut builds = lock(&self.builds);
        if let Some(build) = builds.iter().find(|build| build.capability == capability) {
            return Ok(build.clone());
        }
        let compiled = self.source.build(self.kernels, |program| {
            simulated::compile(slot, program)
                .unwrap_or_else(|| compiler::compile(program, capability))
        })?;
        let build = Arc::new(Build::new(compiled, capability));
        builds.push(build.clone());
        Ok(build)
    }
}

impl Loaded {
    /// Finds a kernel by its C++ name or its symbol, with its PTX if there is any. `params` choose
    /// among overloads.
    ///
    /// # Safety
    /// The slot is the module's, and its context is current.
    pub(super) unsafe fn kernel(
        &self,
        slot: &Slot,
        name: &str,
        params: &[Param],
    ) -> Result<(RawFunction, Option<&Entry>)> {
        // SAFETY: modules are never unloaded, and the context is current.
        let listed = || unsafe { slot.driver.function_names(self.raw) };
        let (symbol, missing) =
            (self.build.symbol(name, params, listed)?, || self.build.missing(name, "", listed));
        let c_symbol = CString::new(symbol).map_err(|_| missing())?;
        // SAFETY: modules are never unloaded, and the context is current.
        let function = unsafe { slot.driver.find_function(self.raw, &c_symbol) }?;
        Ok((function.ok_or_else(missing)?, self.build.listing.entry(symbol)))
    }
}
