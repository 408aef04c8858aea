//! One launch on the interpreter, alone or beside its host body.

use std::cell::Cell;

use affinity_ptx::{Argument, Check, Checks};
use once_cell::sync::OnceCell;

use super::code::Code;
use super::difference;
use crate::context::slot::Slot;
use crate::driver::host::{HostMemory, KernelMemory};
use crate::driver::sim::kernels::instruction_limit;
use crate::kernel::arguments::Arg;
use crate::kernel::function::narrow;
use crate::kernel::globals::Globals;
use crate::kernel::grid::Grid;
use crate::kernel::signature::{self, Param};
use crate::{Error, ErrorKind, Result};

/// A kernel as `#[kernels]` declares it.
#[derive(Clone, Copy)]
pub(in crate::kernel) struct Declared {
    pub(in crate::kernel) name: &'static str,
    pub(in crate::kernel) params: &'static [Param],
    pub(in crate::kernel) has_host_body: bool,
}

impl Declared {
    fn cannot_run(self, error: Error) -> Error {
        let (name, kind) = (self.name, error.kind());
        error.reworded(kind, |why| if self.has_host_body { format!("kernel `{name}` is to be compared with its host body, but the simulator cannot run it: {why}") } else { format!(
            "kernel `{name}` has no host body, and the simulator cannot run it: {why}\n\
             With a body in `#[kernels]` that does the whole launch in plain Rust, the simulator runs that instead"
        ) })
    }

    fn decode(self, code: &Code) -> Result<affinity_ptx::Kernel> {
        let (Self { name, params, .. }, unlisted) = (self, || Ok(Vec::new()));
        let symbol = code.build.symbol(name, params, unlisted)?;
        if !code.ptx.kernels().any(|kernel| kernel == symbol) {
            return Err(code.build.missing(name, "", unlisted));
        }
        let kernel = code.ptx.kernel(symbol);
        let kernel = kernel
            .map_err(|why| self.cannot_run(Error::new(ErrorKind::Compile, why.to_string())))?;
        let sizes: Vec<_> = kernel.parameters().collect();
        signature::check(name, params, code.build.listing.entry(symbol), Some(&sizes))?;
        Ok(kernel)
    }
}

/// A kernel's code, once a launch has needed it. It serves every device.
pub(in crate::kernel) struct Kernel {
    decoded: OnceCell<affinity_ptx::Kernel>,
    checks: Checks,
}

/// One argument, for as long as the launch is queued.
struct Given {
    value: Vec<u8>,
    /// Whether its buffer may be written, if it has one.
    is_written: Option<bool>,
}

pub(in crate::kernel) struct Launch {
    declared: Declared,
    kernel: &'static affinity_ptx::Kernel,
    grid: Grid,
    given: Vec<Given>,
    variables: &'static [u64],
    /// The name and the type of each access that may be written.
    outputs: Vec<Option<(&'static str, &'static str, usize)>>,
    checks: Checks,
}

impl Kernel {
    pub(in crate::kernel) const fn new() -> Self {
        Self { decoded: OnceCell::new(), checks: Checks::ALL }
    }

    pub(in crate::kernel) const fn waive(&mut self, races: bool, barriers: bool) {
        (self.checks.races, self.checks.barriers) = (!races, !barriers);
    }

    /// Readies a launch on a slot, whose context is current.
    pub(in crate::kernel) fn launch<const N: usize>(
        &'static self,
        declared: Declared,
        code: Result<&'static Code>,
        slot: &Slot,
        grid: &Grid,
        args: &[Arg<'_, N>],
        globals: &Globals,
    ) -> Result<Launch> {
        let code = code.map_err(|error| declared.cannot_run(error))?;
        let kernel = self.decoded.get_or_try_init(|| declared.decode(code))?;
        check_grid(declared.name, kernel, slot, grid)?;
        let mut checks = self.checks;
        checks.instruction_limit = instruction_limit()?.unwrap_or(checks.instruction_limit);
        let given = args.iter().map(|arg| Given {
            value: arg.value.to_vec(),
            is_written: arg.resource().map(|_| arg.usage().access().write),
        });
        let given: Vec<_> = given.collect();
        let buffers = given.iter().zip(declared.params).filter_map(|(given, param)| {
            given
                .is_written
                .map(|is_written| is_written.then(|| (param.name, param.data(), param.element)))
        });
        let outputs = buffers.chain(globals.labels().map(|label| Some((label, "u8", 1)))).collect();
        Ok(Launch {
            declared,
            kernel,
            grid: *grid,
            given,
            variables: code.variables(slot)?,
            outputs,
            checks,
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

impl affinity_ptx::Memory for KernelMemory<'_> {
    fn allocation(&self, address: u64) -> Result<(u64, &[Cell<u8>]), String> {
        self.allocation(address)
    }
}

impl Launch {
    /// The error is the device's fault.
    pub(in crate::kernel) fn run(&self, memory: &KernelMemory<'_>) -> Result<(), String> {
        let (Self { declared, grid, .. }, mut accesses) = (self, memory.accesses.iter().copied());
        let arguments = self.given.iter().zip(declared.params).map(|(given, param)| {
            if !param.is_buffer {
                return Argument::value(param.name, &given.value);
            }
            let bytes = given.is_written.and_then(|_| accesses.next()).unwrap_or_default();
            let buffer = if given.is_written == Some(true) {
                Argument::buffer_mut
            } else {
                Argument::buffer
            };
            buffer(param.name, bytemuck::pod_read_unaligned(&given.value), bytes, param.element)
        });
        let (arguments, mut output): (Vec<_>, _) = (arguments.collect(), String::new());
        let mut launch = affinity_ptx::Launch::new(
            declared.name,
            grid.blocks.map(narrow),
            grid.threads.map(narrow),
            &arguments,
        );
        (launch.shared, launch.variables, launch.checks) =
            (narrow(grid.shared), self.variables, self.checks);
        launch.memory = Some(memory);
        let outcome = self.kernel.run(&launch, &mut output);
        print!("{output}");
        outcome.map_err(|fault| {
            let advice = match fault.check() {
                Some(Check::Races) => ". If the race is meant, mark the declaration `#[unchecked(races)]`",
                Some(Check::Barriers) => ". If that is meant, mark the declaration `#[unchecked(barriers)]`",
                Some(Check::InstructionLimit) => {
                    ". If it does end, raise the limit with AFFINITY_INSTRUCTION_LIMIT or `sim::set_instruction_limit`"
                }
                _ => "",
            };
            format!("{fault}{advice}")
        })
    }

    /// Runs the kernel, then the host body on the same inputs, whose results stay in the buffers that it is given.
    pub(in crate::kernel) fn compare(
        &self,
        memory: &mut HostMemory<'_>,
        body: impl Fn(&mut HostMemory<'_>),
    ) -> Result<(), String> {
        let contents = |memory: &KernelMemory<'_>| -> Vec<Vec<u8>> {
            let each = memory.accesses.iter().zip(&self.outputs);
            each.map(|(bytes, output)| {
                output.map_or(Vec::new(), |_| bytes.iter().map(Cell::get).collect())
            })
            .collect()
        };
        let lent = memory.for_kernel();
        let before = contents(&lent);
        self.run(&lent)?;
        let of_kernel = contents(&lent);
        for (cells, bytes) in lent.accesses.iter().zip(before) {
            cells.iter().zip(bytes).for_each(|(cell, byte)| cell.set(byte));
        }
        memory.lend(body);
        let of_body = contents(&memory.for_kernel());
        let mut each = self.outputs.iter().zip(of_kernel.iter().zip(&of_body));
        let found =
            each.find_map(|(&output, (kernel, body))| difference::describe(output?, kernel, body));
        found.map_or(Ok(()), |found| {
            Err(format!("kernel `{}` differs from its host body {found}", self.declared.name))
        })
    }
}
