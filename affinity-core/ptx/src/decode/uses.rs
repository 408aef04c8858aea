//! What depends on how a result is used.
//!
//! A compiler turns `if (lane == 0) sum += total;` into a load by every thread and a `selp`, as reading a
//! variable cannot fault. The source has no race there, so such a load gets its condition back.

use std::collections::HashSet;

use crate::code::{Code, Constant, Instruction, Op, SINK, Strength, ZERO};
use crate::types::{Register, Space};

/// How many instructions after a load its last use may be.
const REACH: usize = 64;

/// An instruction whose result may not depend on one of its operands.
#[derive(Clone, Copy)]
pub(super) enum Choice {
    Select,
    And,
    Or,
}

type Guard = (Register, bool);

/// The registers that an instruction reads.
pub(super) fn reads(instruction: &Instruction) -> Vec<Register> {
    let mut all = match &instruction.op {
        Op::Compute(compute) => compute.from.to_vec(),
        Op::Load(load) => vec![load.address.base],
        Op::Store(store) => [&store.registers[..], &[store.address.base]].concat(),
        Op::Atomic(atomic) => vec![atomic.address.base, atomic.from[0], atomic.from[1]],
        Op::AsyncCopy(copy) => vec![copy.to.base, copy.from.base, copy.read],
        Op::Product(product) => product
            .factors
            .iter()
            .chain([&product.addend])
            .flat_map(|one| &one.registers)
            .copied()
            .collect(),
        &(Op::Sleep(register) | Op::Require(register, _) | Op::BranchTable(register, _)) => {
            vec![register]
        }
        Op::Call(call) => {
            call.arguments.iter().map(|slot| slot.register).chain([call.target]).collect()
        }
        Op::Barrier(barrier) => {
            let predicate = barrier.reduction.map(|reduction| reduction.2);
            [Some(barrier.id), barrier.threads, predicate].into_iter().flatten().collect()
        }
        Op::Collective(collective) => [&collective.from[..], &[collective.members]].concat(),
        Op::Special(..)
        | Op::CommitCopies
        | Op::WaitForCopies(_)
        | Op::Fence(_)
        | Op::Branch(_)
        | Op::Return
        | Op::Exit
        | Op::Trap => Vec::new(),
    };
    all.extend(instruction.guard.map(|guard| guard.0));
    all
}

/// The registers that an instruction writes, if that is all that it does.
fn results(op: &Op) -> Option<&[Register]> {
    match op {
        Op::Compute(compute) => Some(std::slice::from_ref(&compute.to)),
        Op::Special(to, _) => Some(std::slice::from_ref(to)),
        Op::Load(load) if load.strength == Strength::Plain => Some(&load.registers),
        _ => None,
    }
}

/// When a choice depends on the operands that pass a test, if it is not always.
fn condition(choice: Choice, op: &Op, test: impl Fn(Register) -> bool) -> Option<Guard> {
    let Op::Compute(compute) = op else { return None };
    let [a, b, predicate, _] = compute.from;
    let other = if test(a) { b } else { a };
    match choice {
        _ if test(a) == test(b) || test(predicate) => None,
        Choice::Select => Some((predicate, test(a))),
        Choice::And => Some((other, true)),
        Choice::Or => Some((other, false)),
    }
}

/// The condition under which the first of some instructions, a load, makes a difference. Also tells which of
/// those before its first choice depend on it. The others can go before those.
fn guard_of(
    instructions: &[Instruction],
    choices: &[Option<Choice>],
    read_counts: &[usize],
) -> Option<(Guard, Vec<bool>)> {
    let mut loaded = results(&instructions[0].op)?.to_vec();
    loaded.retain(|&to| to != SINK);
    let mut reads_left: usize = loaded.iter().map(|&to| read_counts[to as usize]).sum();
    let (mut guard, mut depends, mut inputs) = (None, vec![true], Vec::new());
    for (instruction, choice) in instructions.iter().zip(choices).skip(1) {
        let (from, to) = (reads(instruction), results(&instruction.op)?);
        let uses = from.iter().filter(|from| loaded.contains(from)).count();
        if to.iter().any(|to| loaded.contains(to) || inputs.contains(to)) {
            return None;
        }
        reads_left = reads_left.checked_sub(uses)?;
        if uses > 0 {
            if instruction.guard.is_some() || !matches!(instruction.op, Op::Compute(_)) {
                return None;
            }
            match choice.and_then(|choice| {
                condition(choice, &instruction.op, |from| loaded.contains(&from))
            }) {
                Some(own) if *guard.get_or_insert(own) != own => return None,
                Some(_) => {}
                None if to == [SINK] => {}
                None => {
                    loaded.push(to[0]);
                    reads_left += read_counts[to[0] as usize];
                }
            }
            inputs.extend(if guard.is_none() { from } else { Vec::new() });
        }
        match guard {
            None => depends.push(uses > 0),
            Some(guard) if reads_left == 0 => return Some((guard, depends)),
            Some((predicate, _)) if to.contains(&predicate) => return None,
            Some(_) => {}
        }
    }
    None
}

/// Marks the atomics whose results are used, and guards the loads whose results only some threads use.
pub(super) fn follow(code: &mut Code, choices: &mut [Option<Choice>]) {
    let mut read_counts = vec![0; code.registers as usize];
    let returned = code.functions.iter().flat_map(|function| &function.results);
    for register in
        code.instructions.iter().flat_map(reads).chain(returned.map(|slot| slot.register))
    {
        read_counts[register as usize] += 1;
    }
    let mut targets = HashSet::new();
    for instruction in &mut code.instructions {
        match &mut instruction.op {
            Op::Atomic(atomic) => atomic.polls = read_counts[atomic.to as usize] > 0,
            Op::Branch(target) => targets.extend([*target]),
            Op::BranchTable(_, all) => targets.extend(all.iter().copied()),
            _ => {}
        }
    }
    let variables: HashSet<_> = (code.constants.iter())
        .filter_map(|&(register, constant)| {
            matches!(constant, Constant::Variable(_)).then_some(register)
        })
        .collect();
    let reads_variable = |instruction: &Instruction| match instruction {
        Instruction { guard: None, op: Op::Load(load) } => {
            (load.address.space, load.address.base) == (Space::Shared, ZERO)
                || variables.contains(&load.address.base)
        }
        _ => false,
    };
    for start in 0..code.instructions.len() {
        let most = (start + REACH).min(code.instructions.len());
        while reads_variable(&code.instructions[start])
            && let end =
                (start + 1..most).find(|&pc| targets.contains(&(pc as u32))).unwrap_or(most)
            && let Some((guard, depends)) =
                guard_of(&code.instructions[start..end], &choices[start..end], &read_counts)
        {
            code.instructions[start].guard = Some(guard);
            read_counts[guard.0 as usize] += 1;
            // The predicate may be computed after the load.
            let others = (start..).zip(depends).filter(|&(_, depends)| !depends);
            for (to, (from, _)) in (start..).zip(others) {
                code.instructions[to..=from].rotate_right(1);
                code.lines[to..=from].rotate_right(1);
                choices[to..=from].rotate_right(1);
            }
        }
    }
}
