//! Telling a volatile read of a flag from one of data. Only a flag may be written while another warp reads it.

use super::uses::reads;
use crate::code::{Code, Instruction, Op, Scope, Strength, ZERO};
use crate::types::Space;

/// The registers that a branch depends on, through computations and shuffles.
fn deciding(code: &Code) -> Vec<bool> {
    let (mut sources, mut open) = (vec![Vec::new(); code.registers as usize], Vec::new());
    for instruction @ Instruction { guard, op } in &code.instructions {
        let results = match op {
            Op::Compute(compute) => vec![compute.to],
            Op::Collective(collective) => collective.to.to_vec(),
            Op::Barrier(barrier) => barrier.reduction.iter().map(|reduction| reduction.1).collect(),
            Op::Branch(_) | Op::Exit | Op::Return => {
                open.extend(guard.map(|guard| guard.0));
                continue;
            }
            _ => continue,
        };
        for to in results {
            sources[to as usize].extend(reads(instruction));
        }
    }
    let mut decides = vec![false; sources.len()];
    while let Some(register) = open.pop() {
        decides[register as usize] = true;
        open.append(&mut sources[register as usize]);
    }
    decides
}

/// A flag decides a branch, or may do so through a call. In a shared array, where volatile data is common, the kernel must
/// also have a loop that only waits for one.
pub(super) fn find(code: &mut Code) {
    let is_volatile = |instruction: &Instruction| matches!(&instruction.op, Op::Load(load) if load.strength == Strength::Volatile);
    if !code.instructions.iter().any(is_volatile) {
        return;
    }
    let decides = deciding(code);
    let loops =
        code.instructions.iter().enumerate().filter_map(|(pc, instruction)| match instruction.op {
            Op::Branch(target) if target as usize <= pc => {
                Some(&code.instructions[target as usize..pc])
            }
            _ => None,
        });
    let waits = loops.filter(|body| {
        body.len() < 256
            && !body.iter().any(
                |one| matches!(&one.op, Op::Store(store) if store.strength == Strength::Volatile),
            )
    });
    let is_awaited = waits.flatten().any(|one| is_volatile(one) && matches!(&one.op, Op::Load(load) if load.registers.iter().any(|&to| decides[to as usize])));
    for instruction in &mut code.instructions {
        if let Op::Load(load) = &mut instruction.op
            && load.strength == Strength::Volatile
            && (is_awaited || load.address.space != Space::Shared || load.address.base == ZERO)
            && (code.functions.len() > 1 && load.address.space != Space::Shared
                || load.registers.iter().any(|&to| decides[to as usize]))
        {
            load.strength = Strength::Strong(Scope::Device);
        }
    }
}
