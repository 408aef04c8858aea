//! A kernel on the interpreter with no device, for generated tests. A fault ends only its own launch.

use std::cell::Cell;

use affinity_ptx::{Argument, Check, Checks, Launch};

use super::code::{Code, bad_ptx};
use crate::kernel::arguments::Arg;
use crate::kernel::function::{NOT_COOPERATIVE, narrow, within};
use crate::kernel::grid::Grid;
use crate::kernel::module::Module;
use crate::kernel::names::{self, Symbol};
use crate::kernel::outcome::{Contents, Outcome};
use crate::kernel::signature::Param;
use crate::{Error, ErrorKind, Result};

/// Those of the simulated GPU.
const CAPABILITY: (u32, u32) = (9, 0);
const MAX_BLOCKS: [usize; 3] = [(1 << 31) - 1, 65535, 65535];
const MAX_THREADS: [usize; 3] = [1024, 1024, 64];
const MAX_SHARED: usize = 227 << 10;

/// The instructions that each warp gets at first.
const FIRST_LIMIT: u64 = 32;

pub(crate) struct Rig {
    name: &'static str,
    params: &'static [Param],
    kernel: affinity_ptx::Kernel,
    checks: Checks,
    needs_cooperative: bool,
    variables: Vec<Variable>,
}

struct Variable {
    address: u64,
    /// Its name in Rust, if it is declared and can be written.
    label: Option<&'static str>,
    initial: Vec<u8>,
}

/// Each allocation with its address.
struct Memory<'a>(Vec<(u64, &'a [Cell<u8>])>);

impl affinity_ptx::Memory for Memory<'_> {
    fn allocation(&self, address: u64) -> Result<(u64, &[Cell<u8>]), String> {
        let holds =
            |&(start, bytes): &(u64, &[_])| address.wrapping_sub(start) < bytes.len() as u64;
        self.0.iter().copied().find(holds).ok_or_else(|| "in no buffer".to_owned())
    }
}

fn variables(module: &Module, code: &Code) -> Result<Vec<Variable>> {
    let addresses: Vec<_> =
        (0..code.ptx.variables().len() as u64).map(|index| (1 << 56) + (index << 36)).collect();
    let symbols: Vec<_> = code.ptx.variables().map(|one| Symbol::new(one.0.to_owned())).collect();
    let each = code.ptx.variables().enumerate().map(|(index, (symbol, bytes))| {
        let declared = module.variables.iter().find(|declared| {
            names::matching(&symbols, declared.name)
                .first()
                .is_some_and(|one| one.mangled == symbol)
        });
        if let Some(other) = declared.filter(|declared| declared.bytes != bytes) {
            let (name, declared) = (other.name, other.bytes);
            let why =
                format!("variable `{name}` has {bytes} bytes, but is declared with {declared}");
            return Err(Error::new(ErrorKind::Kernel, why));
        }
        Ok(Variable {
            address: addresses[index],
            label: declared.filter(|declared| !declared.is_fixed).map(|declared| declared.label),
            initial: code.ptx.initial_value(index, &addresses).map_err(|error| bad_ptx(&error))?,
        })
    });
    each.collect()
}

impl Rig {
    pub(crate) fn new(
        module: &'static Module,
        name: &'static str,
        params: &'static [Param],
        waived: [bool; 3],
    ) -> Result<Self> {
        let code = module.simulated.code_for(&module.source, CAPABILITY)?;
        let kernel = code.kernel(name, params, |error| {
            error.reworded(ErrorKind::Compile, |why| {
                format!("{why}; declare this kernel in a block without `tests`")
            })
        })?;
        let mut checks = Checks::ALL;
        [checks.races, checks.barriers, checks.unwritten] = waived.map(|is_waived| !is_waived);
        let needs_cooperative = code.build.needs_cooperative(name, params);
        Ok(Self {
            name,
            params,
            kernel,
            checks,
            needs_cooperative,
            variables: variables(module, code)?,
        })
    }

    /// Why a launch with this grid would run nothing.
    fn objection_to(&self, grid: &Grid) -> Option<String> {
        let mut in_clusters = grid.blocks.iter().zip(grid.mode.cluster);
        let fits = within(grid.blocks, MAX_BLOCKS)
            && within(grid.threads, MAX_THREADS)
            && (1..=self.kernel.max_threads()).contains(&grid.threads.iter().product())
            && grid.shared <= MAX_SHARED.saturating_sub(self.kernel.static_shared())
            && in_clusters.all(|(blocks, cluster)| blocks.checked_rem(cluster.into()) == Some(0));
        let why = if grid.is_empty() {
            "has a grid with no blocks"
        } else if !fits {
            "has a grid that does not fit it or the GPU"
        } else if self.needs_cooperative && !grid.mode.is_cooperative {
            NOT_COOPERATIVE
        } else {
            return None;
        };
        Some(format!("kernel `{}` {why}", self.name))
    }

    /// Launches it, if that takes at most about `most` instructions. Also gives a bound on how many it took, which
    /// is the same in every run.
    pub(crate) fn run(
        &self,
        grid: &Grid,
        args: &[Arg<'_, 0>],
        contents: &[Contents<'_>],
        most: u64,
    ) -> (Outcome, u64) {
        if let Some(why) = self.objection_to(grid) {
            return (Outcome::Skipped(why), 0);
        }
        let blocks = grid.blocks.iter().map(|&size| size as u64).product::<u64>();
        let warps = grid.threads.iter().product::<usize>().div_ceil(32) as u64;
        let (mut limit, mut work) = (warps * FIRST_LIMIT, 0);
        while limit <= most / blocks {
            let Err(error) = self.launch(grid, args, contents, limit) else {
                return (Outcome::Ended, work + limit * blocks);
            };
            work += limit;
            let why = error.to_string();
            // The first two stop a GPU's kernel before it does harm, and the driver refuses the third.
            let harmless = ["` fails the assertion `", "` traps: ", "` must have blocks of "];
            match error.check() {
                Some(Check::InstructionLimit) => limit *= 4,
                None if harmless.iter().any(|words| why.contains(words)) => {
                    return (Outcome::Skipped(why), work);
                }
                _ => return (Outcome::Fault(why), work),
            }
        }
        let why = format!("kernel `{}` needs more than {most} instructions", self.name);
        (Outcome::Skipped(why), work)
    }

    /// One launch on a copy of the contents.
    fn launch(
        &self,
        grid: &Grid,
        args: &[Arg<'_, 0>],
        contents: &[Contents<'_>],
        limit: u64,
    ) -> affinity_ptx::Result<()> {
        let buffers: Vec<_> = contents.iter().filter_map(|one| Some((one.address?, one))).collect();
        let variables = self.variables.iter().map(|Variable { address, label, initial }| {
            let given =
                contents.iter().find(|one| one.address.is_none() && Some(one.name) == *label);
            (*address, given.map_or(&initial[..], |given| given.bytes).to_vec())
        });
        let copies = buffers.iter().map(|(address, one)| (*address, one.bytes.to_vec()));
        let mut copies: Vec<_> = copies.chain(variables).collect();
        let cells = copies.iter_mut();
        let memory = Memory(
            cells
                .map(|(at, bytes)| (*at, Cell::from_mut(&mut bytes[..]).as_slice_of_cells()))
                .collect(),
        );

        let mut each = buffers.iter().zip(&memory.0);
        let mut buffer = |arg: &Arg<'_, 0>| {
            let ((_, own), (_, cells)) = each.next().expect("each buffer has contents");
            let address = bytemuck::pod_read_unaligned(arg.value);
            let buffer = if own.write { Argument::buffer_mut } else { Argument::buffer };
            buffer(own.name, address, cells, own.element)
        };
        let mut arguments = Vec::new();
        for (param, arg) in self.params.iter().zip(args) {
            arguments.push(if param.is_buffer {
                match arg.elements() {
                    Some(_) => buffer(arg),
                    None => Argument::buffer(param.name, 0, &[], param.element),
                }
            } else {
                Argument::value(param.name, arg.value)
            });
            let fields = Arg::buffers(arg.fields());
            arguments.extend(fields.map(|field| buffer(field).in_struct(field.offset())));
        }

        let addresses: Vec<_> = self.variables.iter().map(|variable| variable.address).collect();
        let mut launch =
            Launch::new(self.name, grid.blocks.map(narrow), grid.threads.map(narrow), &arguments);
        (launch.shared, launch.variables) = (narrow(grid.shared), &addresses);
        launch.memory = Some(&memory);
        (launch.checks, launch.is_cooperative) = (self.checks, grid.mode.is_cooperative);
        launch.checks.instruction_limit = limit;
        self.kernel.run(&launch, &mut String::new())
    }
}
