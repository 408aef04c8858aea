//! Running a launch. Blocks run one after another, and a warp's lanes execute each instruction together.

mod access;
mod barrier;
mod block;
mod calls;
mod collective;
mod fault;
mod global;
mod machine;
mod marks;
mod order;
mod origins;
mod printf;
mod shadow;
mod spread;
mod step;
mod transfers;
mod waiting;
mod warp;

use std::cell::Cell;
use std::collections::VecDeque;

use crate::code::Code;
use crate::error::{Error, Result};
use crate::launch::{Launch, Value};
use block::Block;
use machine::Machine;

/// How many blocks may be under way while they wait for each other: one for each of an H100's multiprocessors.
const MAX_RESIDENT: usize = 132;
/// How much memory the registers and the stacks of such blocks may take.
const MAX_WAITING_BYTES: usize = 1 << 30;
/// While any block works, those that wait have a turn once in this many passes.
const WAITERS_PERIOD: u64 = 64;
const MAX_SHARED: usize = 256 << 10;

fn check(code: &Code, launch: &Launch<'_>) -> Result<(), String> {
    let arguments = launch.arguments.iter().filter(|argument| argument.field.is_none());
    let (wanted, given) = (code.parameters.len(), arguments.clone().count());
    if wanted != given {
        return Err(format!("has {wanted} parameters, but is given {given}"));
    }
    for (argument, bytes) in arguments.zip(&code.parameters) {
        let given = if let Value::Bytes(value) = argument.value { value.len() } else { 8 };
        if given != bytes.len() {
            return Err(format!(
                "takes {} bytes for `{}`, but is given {given}",
                bytes.len(),
                argument.name
            ));
        }
    }
    let threads @ [x, y, z] = launch.threads.map(u64::from);
    if !(1..=code.max_threads as u64).contains(&(x * y).saturating_mul(z)) {
        return Err(format!(
            "cannot have blocks of {x} x {y} x {z} threads; use from 1 to {} in all",
            code.max_threads
        ));
    }
    if let Some([x, y, z]) = code.required_threads.filter(|&required| required != threads) {
        return Err(format!("must have blocks of {x} x {y} x {z} threads"));
    }
    if launch.shared as usize > MAX_SHARED {
        return Err(format!("cannot have {} bytes of dynamic shared memory", launch.shared));
    }
    Ok(())
}

pub(crate) fn launch(code: &Code, launch: &Launch<'_>, output: &mut String) -> Result<()> {
    let refusal = |why| Error::new(format_args!("kernel `{}` {why}", launch.name));
    check(code, launch).map_err(refusal)?;
    let workspace = vec![Cell::new(0); 8];
    let mut machine = Machine::new(code, launch, &workspace).map_err(refusal)?;
    let outcome = blocks(&mut machine);
    machine.global.hand_back(&machine.causes);
    output.push_str(&machine.output);
    outcome
}

fn blocks(machine: &mut Machine<'_>) -> Result<()> {
    let total =
        machine.launch.blocks.iter().fold(1_u64, |total, &size| total.saturating_mul(size.into()));
    let (mut waiting, mut resident, mut spare) = (0..total, VecDeque::<Block>::new(), None);
    let (mut passes, mut bytes) = (0_u64, 0);
    let most = if machine.launch.is_cooperative { usize::MAX } else { MAX_RESIDENT };
    loop {
        let mut is_stuck = resident.iter().all(Block::waits);
        if is_stuck
            && resident.len() < most
            && let Some(number) = waiting.next()
        {
            bytes = resident.back().map_or(0, |last| bytes.max(last.bytes()));
            if bytes * resident.len() > MAX_WAITING_BYTES {
                let (name, count) = (machine.launch.name, resident.len());
                return Err(Error::new(format_args!(
                    "kernel `{name}` has {count} blocks that wait for others, and the interpreter has no room for more; launch fewer blocks"
                )));
            }
            let mut block: Block = spare.take().unwrap_or_else(|| Block::new(machine));
            block.start(number, machine);
            resident.push_back(block);
            is_stuck = false;
        }
        if resident.is_empty() {
            return Ok(());
        }
        passes += 1;
        let has_waiters = is_stuck || passes.is_multiple_of(WAITERS_PERIOD);
        // If all wait, the oldest runs between each two others, so that it reaches the limit soon if none ends.
        let turns = (0..resident.len())
            .rev()
            .flat_map(|index| std::iter::once(index).chain((is_stuck && index > 1).then_some(0)));
        for index in turns {
            if (has_waiters || !resident[index].waits()) && resident[index].round(machine)? {
                spare = resident.remove(index);
                break;
            }
        }
    }
}
