//! One launch on the interpreter, alone or beside its host body.

use std::cell::Cell;
use std::ops::Range;

use affinity_ptx::{Argument, Check, Checks, Parts};

use super::arguments::Given;
use super::difference;
use crate::driver::host::{HostMemory, KernelMemory};
use crate::kernel::function::narrow;
use crate::kernel::grid::Grid;
use crate::kernel::signature::Param;

pub(super) struct Launch {
    pub(super) name: &'static str,
    pub(super) params: &'static [Param],
    pub(super) kernel: &'static affinity_ptx::Kernel,
    pub(super) grid: Grid,
    pub(super) variables: &'static [u64],
    /// The name, the type and the size of an element, for each access that may be written.
    pub(super) outputs: Vec<Option<(&'static str, &'static str, usize)>>,
    pub(super) checks: Checks,
}

impl affinity_ptx::Memory for KernelMemory<'_> {
    fn allocation(&self, address: u64) -> Result<(u64, &[Cell<u8>]), String> {
        self.allocation(address)
    }

    fn unwritten(&self, range: Range<u64>) -> Parts {
        self.unwritten().borrow().get(range)
    }

    fn set_unwritten(&self, range: Range<u64>, parts: Parts) {
        self.unwritten().borrow_mut().set(range, parts);
    }
}

impl Launch {
    /// The error is the device's fault.
    pub(super) fn run(&self, given: &[Given], memory: &KernelMemory<'_>) -> Result<(), String> {
        let (Self { name, params, grid, .. }, mut accesses) =
            (self, memory.accesses.iter().copied());
        let is_passed = |given: &&Given| given.field.is_none() || given.buffer.is_some();
        let arguments = given.iter().filter(is_passed).map(|given| {
            let param = &params[given.param];
            if !param.is_buffer && given.field.is_none() {
                return Argument::value(param.name, &given.value);
            }
            let bytes = given.buffer.and_then(|_| accesses.next()).unwrap_or_default();
            let buffer = if given.buffer.is_some_and(|(access, _)| access.write) {
                Argument::buffer_mut
            } else {
                Argument::buffer
            };
            let address = bytemuck::pod_read_unaligned(&given.value);
            let buffer = buffer(
                param.name,
                address,
                bytes,
                if given.field.is_some() { given.element() } else { param.element },
            );
            given.field.into_iter().fold(buffer, Argument::in_struct)
        });
        let (arguments, mut output): (Vec<_>, _) = (arguments.collect(), String::new());
        let mut launch = affinity_ptx::Launch::new(
            name,
            grid.blocks.map(narrow),
            grid.threads.map(narrow),
            &arguments,
        );
        (launch.shared, launch.variables, launch.checks) =
            (narrow(grid.shared), self.variables, self.checks);
        launch.memory = Some(memory);
        launch.is_cooperative = grid.mode.is_cooperative;
        let outcome = self.kernel.run(&launch, &mut output);
        print!("{output}");
        // Only a struct has padding.
        for given in given.iter().filter(|given| {
            given.field.is_none() && difference::is_numbers(params[given.param].data())
        }) {
            let Some((access, _)) = given.buffer.filter(|(access, _)| access.write) else {
                continue;
            };
            let (mut record, range) = (
                memory.unwritten().borrow_mut(),
                access.address..access.address + access.bytes as u64,
            );
            let mut parts = record.get(range.clone());
            for (_, why) in &mut parts {
                why.is_padding = false;
            }
            record.set(range, parts);
        }
        outcome.map_err(|fault| {
            let advice = match fault.check() {
                Some(Check::Races) => ". If the race is meant, mark the declaration `#[unchecked(races)]`",
                Some(Check::Barriers) => ". If that is meant, mark the declaration `#[unchecked(barriers)]`",
                Some(Check::Unwritten) => ". Write it first, or if that is meant, mark the declaration `#[unchecked(unwritten)]`",
                Some(Check::InstructionLimit) => {
                    ". Its threads may be waiting for each other, at `grid.sync()` or in a loop, and at most 132 blocks run at once. If it does end, raise the limit with AFFINITY_INSTRUCTION_LIMIT or `sim::set_instruction_limit`"
                }
                _ => "",
            };
            format!("{fault}{advice}")
        })
    }

    /// Runs the kernel, then the host body on the same inputs, whose results stay in the buffers that it is given.
    pub(super) fn compare(
        &self,
        given: &[Given],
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
        self.run(given, &lent)?;
        let mut of_kernel = contents(&lent);
        for (cells, bytes) in lent.accesses.iter().zip(before) {
            cells.iter().zip(bytes).for_each(|(cell, byte)| cell.set(byte));
        }
        memory.lend(body);
        let mut of_body = contents(&memory.for_kernel());
        // What the kernel has left unwritten may hold anything.
        for ((body, kernel), access) in of_body
            .iter_mut()
            .zip(&mut of_kernel)
            .zip(given.iter().filter_map(|given| given.buffer))
        {
            for bytes in [body, kernel] {
                memory.unwritten().borrow().zero(access.0.address, bytes);
            }
        }
        let mut each = self.outputs.iter().zip(of_kernel.iter().zip(&of_body));
        let found =
            each.find_map(|(&output, (kernel, body))| difference::describe(output?, kernel, body));
        found.map_or(Ok(()), |found| {
            Err(format!("kernel `{}` differs from its host body {found}. If they may differ, as in the order of atomics, in a workspace or in a long sum, mark the declaration `#[unchecked(body)]`", self.name))
        })
    }
}
