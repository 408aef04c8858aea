//! What a kernel's launch does on the simulator: its host body, its own code, or both.

use affinity_ptx::Checks;
use once_cell::sync::OnceCell;

use super::arguments::{Given, HostArgs};
use super::code::Module;
use super::interpreted::Launch;
use crate::context::slot::Slot;
use crate::driver::host::{Effect, HostMemory, HostWork};
use crate::driver::sim::kernels::{compares_host_bodies, instruction_limit};
use crate::kernel::arguments::Arg;
use crate::kernel::build::Build;
use crate::kernel::function::NOT_COOPERATIVE;
use crate::kernel::globals::Globals;
use crate::kernel::grid::Grid;
use crate::kernel::signature::Param;
use crate::kernel::source::{Form, Source};
use crate::queue::Queue;
use crate::{Error, ErrorKind, Result};

/// Whether a slot's launches go to the simulator. It is kept, so that a launch on a GPU pays one branch.
pub(in crate::kernel) struct Switch(bool);

impl Switch {
    pub(in crate::kernel) fn of(slot: &Slot) -> Self {
        Self(slot.driver.host().is_some())
    }

    pub(in crate::kernel) fn is_on(&self) -> bool {
        self.0
    }

    /// What a launch does on the simulator, or `None` on a GPU.
    #[inline]
    pub(in crate::kernel) fn work<const N: usize>(
        &self,
        kernel: &'static Kernel,
        queue: &Queue,
        grid: &Grid,
        args: &[Arg<'_, N>],
        globals: &Globals,
    ) -> Result<Option<Box<HostWork>>> {
        if self.0 { kernel.simulate(queue, grid, args, globals).map(Some) } else { Ok(None) }
    }
}

pub(in crate::kernel) struct Kernel {
    module: &'static Module,
    source: &'static Source,
    name: &'static str,
    params: &'static [Param],
    body: Option<fn(&mut HostArgs<'_>)>,
    /// Its code, once a launch has needed that. It serves every device.
    decoded: OnceCell<affinity_ptx::Kernel>,
    can_run: OnceCell<bool>,
    checks: Checks,
    /// Whether its results need not be its host body's.
    may_differ: bool,
}

impl Kernel {
    pub(in crate::kernel) const fn new(
        module: &'static Module,
        source: &'static Source,
        name: &'static str,
        params: &'static [Param],
        body: Option<fn(&mut HostArgs<'_>)>,
    ) -> Self {
        Self {
            module,
            source,
            name,
            params,
            body,
            decoded: OnceCell::new(),
            can_run: OnceCell::new(),
            checks: Checks::ALL,
            may_differ: false,
        }
    }

    pub(in crate::kernel) const fn waive(&mut self, [races, barriers, unwritten, body]: [bool; 4]) {
        self.may_differ = body;
        (self.checks.races, self.checks.barriers, self.checks.unwritten) =
            (!races, !barriers, !unwritten);
    }

    /// The code that the simulator has run for it, if any.
    pub(in crate::kernel) fn build(&self, slot: &Slot) -> Option<&Build> {
        slot.driver.host().and(self.decoded.get())?;
        self.module.code(self.source, slot).ok().map(|code| &code.build)
    }

    #[cold]
    fn simulate<const N: usize>(
        &'static self,
        queue: &Queue,
        grid: &Grid,
        args: &[Arg<'_, N>],
        globals: &Globals,
    ) -> Result<Box<HostWork>> {
        let (given, mut accesses) = Given::all(args);
        accesses.extend(globals.uses().map(|usage| usage.access()));
        let has_code = || !matches!(self.source.form, Form::Image(_));
        let wants_code = match compares_host_bodies()? {
            _ if self.body.is_none() => true,
            Some(compares) => compares && has_code(),
            None => has_code() && *self.can_run.get_or_init(|| self.can_run(queue.slot)),
        };
        let launch =
            wants_code.then(|| self.interpreted(queue.slot, grid, &given, globals)).transpose()?;
        let effect = if launch.is_some() { Effect::Recorded } else { Effect::Unknown };
        // A host body is handed every variable.
        for found in globals.found.iter().filter(|_| self.body.is_some()) {
            found.memory.as_ref().map_err(Error::duplicate)?;
        }
        let work = HostWork::new(self.name, accesses, move |memory| {
            let given = &given;
            let body = self.body.map(|body| {
                move |memory: &mut HostMemory<'_>| body(&mut HostArgs::new(given, memory.rest()))
            });
            match (&launch, body) {
                (Some(launch), Some(body)) if !self.may_differ => {
                    memory.fault = launch.compare(given, memory, body).err();
                }
                (Some(launch), _) => {
                    memory.fault = launch.run(given, &memory.for_kernel()).err();
                }
                (None, body) => body.into_iter().for_each(|body| body(memory)),
            }
        });
        Ok(Box::new(work.with(effect)))
    }

    /// False without NVRTC or its headers, and for code that the interpreter lacks. Any other mistake is to be reported.
    fn can_run(&self, slot: &Slot) -> bool {
        // Miri cannot look for a library.
        if cfg!(miri) {
            return false;
        }
        match self.module.code(self.source, slot) {
            Ok(code) => {
                let mut is_refused = false;
                let decode = || {
                    code.kernel(self.name, self.params, |error| {
                        is_refused = true;
                        error
                    })
                };
                self.decoded.get_or_try_init(decode).is_ok() || !is_refused
            }
            Err(error) => {
                error.kind() == ErrorKind::Compile
                    && !matches!(self.source.form, Form::Ptx(_))
                    && !error.to_string().contains("cannot open source file")
            }
        }
    }

    /// Readies a launch of its own code on a slot.
    fn interpreted(
        &'static self,
        slot: &Slot,
        grid: &Grid,
        given: &[Given],
        globals: &Globals,
    ) -> Result<Launch> {
        let Self { name, params, mut checks, .. } = *self;
        let code = self.module.code(self.source, slot).map_err(|error| self.cannot_run(error))?;
        if !grid.mode.is_cooperative && code.build.needs_cooperative(name, params) {
            return Err(Error::invalid(format!("kernel `{name}` {NOT_COOPERATIVE}")));
        }
        let kernel = self
            .decoded
            .get_or_try_init(|| code.kernel(name, params, |error| self.cannot_run(error)))?;
        check_grid(name, kernel, slot, grid)?;
        checks.instruction_limit = instruction_limit()?.unwrap_or(checks.instruction_limit);
        let buffers = given.iter().filter_map(|given| {
            let param = &params[given.param];
            let (data, element) = if given.field.is_some() {
                ("", given.element())
            } else {
                (param.data(), param.element)
            };
            Some(given.buffer?.0.write.then_some((param.name, data, element)))
        });
        let variables = globals.found.iter().filter(|found| found.memory.is_ok());
        let outputs =
            buffers.chain(variables.map(|found| Some((found.declared.label, "u8", 1)))).collect();
        Ok(Launch {
            name,
            params,
            kernel,
            grid: *grid,
            variables: code.variables(slot)?,
            outputs,
            checks,
        })
    }

    fn cannot_run(&self, error: Error) -> Error {
        let (name, kind) = (self.name, error.kind());
        error.reworded(kind, |why| match self.body {
            Some(_) => format!(
                "kernel `{name}` is to be compared with its host body, but the simulator cannot run it: {why}\n\
                 With AFFINITY_COMPARE_HOST_BODIES=off, only the host body runs"
            ),
            None => format!(
                "kernel `{name}` has no host body, and the simulator cannot run it: {why}\n\
                 With a body in `#[kernels]` that does the whole launch in plain Rust, the simulator runs that instead"
            ),
        })
    }
}

/// The limits that only the kernel's code tells.
fn check_grid(name: &str, kernel: &affinity_ptx::Kernel, slot: &Slot, grid: &Grid) -> Result<()> {
    let ([x, y, z], most) = (grid.threads, kernel.max_threads());
    let room = slot.properties.max_shared.saturating_sub(kernel.static_shared());
    let why = if x * y * z > most {
        format!("blocks of {x} x {y} x {z} threads; use from 1 to {most} in all")
    } else if grid.shared > room {
        format!("{} bytes of dynamic shared memory; use at most {room}", grid.shared)
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("kernel `{name}` cannot have {why}")))
}
