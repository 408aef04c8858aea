//! The code of one `#[kernels]` block, built once per architecture and loaded once per device.

use std::ffi::CString;
use std::sync::Arc;

use once_cell::sync::OnceCell;

use super::build::Build;
use super::globals::{Global, Globals};
#[cfg(feature = "sim")]
use super::interpreted;
use super::ptx::Entry;
use super::signature::Param;
use super::source::Source;
use crate::Result;
use crate::base::by_slot::BySlot;
use crate::base::lock_order::SET_UP;
use crate::base::sync::{Mutex, lock};
use crate::context::slot::Slot;
use crate::driver::{Program, RawFunction, RawModule, StandIn};

/// The code of one `#[kernels]` block.
pub struct Module {
    source: Source,
    /// The C++ names of the declared kernels.
    kernels: &'static [&'static str],
    variables: &'static [Global],
    builds: Mutex<Vec<Arc<Build>>, SET_UP>,
    loaded: BySlot<Loaded>,
    #[cfg(feature = "sim")]
    interpreted: interpreted::Module,
}

/// A module on one device.
pub(super) struct Loaded {
    raw: RawModule,
    build: Arc<Build>,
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
            #[cfg(feature = "sim")]
            interpreted: interpreted::Module::new(),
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
            // Kernels and host bodies share the variables, which have their first values if there is PTX.
            #[cfg(feature = "sim")]
            if slot.driver.host().is_some()
                && !self.variables.is_empty()
                && let Ok(code) = self.interpreted(slot)
            {
                return code.globals(slot, self.variables);
            }
            // SAFETY: modules are never unloaded, and the context is current.
            let locate = |symbol: &_, stand_in: StandIn<'_>| unsafe {
                slot.driver.find_variable(loaded.raw, symbol, stand_in)
            };
            Globals::find(slot, locate, &loaded.build.listing, self.variables)
        })
    }

    /// The code for the simulator's interpreter.
    #[cfg(feature = "sim")]
    pub(super) fn interpreted(&self, slot: &Slot) -> Result<&interpreted::Code> {
        self.interpreted.code(&self.source, self.kernels, slot.properties.capability)
    }

    #[cfg(feature = "sim")]
    pub(super) fn is_image(&self) -> bool {
        self.source.is_image()
    }

    fn build(&self, slot: &Slot) -> Result<Arc<Build>> {
        let capability = slot.properties.capability;
        let mut builds = lock(&self.builds);
        if let Some(build) = builds.iter().find(|build| build.capability == capability) {
            return Ok(build.clone());
        }
        let compiler = |program: &Program<'_>| slot.driver.compile(program, capability);
        let build = Arc::new(Build::new(&self.source, self.kernels, capability, compiler)?);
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
