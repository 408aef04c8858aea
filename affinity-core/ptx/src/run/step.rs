//! The loop over a warp's instructions.

use super::fault::{Fault, Outcome, coordinates};
use super::marks::{COMPUTED, Mark};
use super::warp::{Path, Running};
use crate::code::{Instruction, Op, Special, ZERO, window};
use crate::error::Check;
use crate::types::{Register, WARP, lanes};

/// How far the clock goes for each instruction. It is fast, so that a kernel that waits for it ends soon.
const TICK: u64 = 1024;
const BRANCH: &str = "a branch, which may be inside a math function or a division";

/// Why a warp lets the others run.
pub(super) enum Pause {
    /// No lane can go on.
    Blocked,
    /// It goes round a loop that polls, and so may be waiting for memory to change.
    Loops { in_vain: bool },
    /// These lanes are at a barrier.
    Barrier(Path),
}

impl Running<'_, '_> {
    pub(super) fn run(&mut self) -> Outcome<Pause> {
        // Lanes in a call come first, so that the others wait for them to return.
        let kernel_end = self.machine.code.functions[0].instructions.end;
        let rank = |pc: u32| pc.wrapping_sub(kernel_end);
        while let Some((path, rival)) = self.warp.take_ready(rank) {
            let budget = self.block.budget;
            let pause = self.follow(path, |pc| rank(pc) >= rival);
            self.machine.clock =
                self.machine.clock.wrapping_add((budget - self.block.budget) * TICK);
            if let Some(pause) = pause? {
                return Ok(pause);
            }
        }
        Ok(Pause::Blocked)
    }

    /// Runs one path until it splits, stops or `passes` another.
    fn follow(
        &mut self,
        Path { mut pc, mask }: Path,
        passes: impl Fn(u32) -> bool,
    ) -> Outcome<Option<Pause>> {
        let (code, budget) = (self.machine.code, self.block.budget);
        loop {
            if self.block.budget == 0 {
                return Err(self.endless(Path { pc, mask }));
            }
            self.block.budget -= 1;
            let instruction = &code.instructions[pc as usize];
            let active = match instruction.guard {
                None => mask,
                Some((predicate, _)) if self.warp.rows[predicate as usize].marked & mask != 0 => {
                    self.under_marked_guard(instruction, predicate, Path { pc, mask })?
                }
                Some((predicate, wanted)) => {
                    let set = self.warp.rows[predicate as usize].truths();
                    mask & if wanted { set } else { !set }
                }
            };
            let (path, mut next) = (Path { pc, mask: active }, pc + 1);
            match &instruction.op {
                _ if active == 0 => {}
                Op::Compute(compute) => {
                    match compute.marked(&self.warp.rows) & active {
                        0 => {}
                        marked => self.spread(compute, marked),
                    }
                    compute.run(&mut self.warp.rows, active);
                }
                Op::Product(product) => self.product(product),
                &Op::Require(predicate, what) => {
                    self.must_be_written(predicate, path, "an address")?;
                    if let Some(lane) =
                        lanes(!(active & self.warp.rows[predicate as usize].truths())).next()
                    {
                        return Err(self.fault(pc, lane, what));
                    }
                }
                Op::Special(to, special) => self.special(*to, *special, active, budget),
                Op::Load(transfer) => self.load(transfer, path)?,
                Op::Store(transfer) => self.store(transfer, path)?,
                Op::Atomic(atomic) => self.atomic(atomic, path)?,
                Op::AsyncCopy(copy) => self.start_copy(copy, path)?,
                Op::CommitCopies => {
                    lanes(active).for_each(|lane| self.warp.lanes[lane].groups += 1);
                }
                Op::WaitForCopies(groups) => self.finish_copies(*groups, active)?,
                Op::Fence(scope) => self.machine.time.fence(self.block.number as u32, *scope),
                Op::Sleep(time) => {
                    let time =
                        self.warp.rows[*time as usize][active.trailing_zeros() as usize] as u32;
                    self.machine.clock = self.machine.clock.wrapping_add(time.into());
                }
                Op::Branch(target)
                    if active == mask && !(*target <= pc && self.warp.polls.has_any()) =>
                {
                    next = *target;
                }
                Op::Collective(collective) if self.try_at_once(collective, path)? => {}
                op => {
                    self.warp.make_ready(Path { pc: next, mask: mask & !active });
                    return self.divert(op, path);
                }
            }
            pc = next;
            if passes(pc) {
                self.warp.make_ready(Path { pc, mask });
                return Ok(None);
            }
        }
    }

    /// A computation under such a predicate is a choice between two values, and no branch. Gives the lanes that are to
    /// execute the instruction.
    #[cold]
    fn under_marked_guard(
        &mut self,
        Instruction { guard, op }: &Instruction,
        predicate: Register,
        path: Path,
    ) -> Outcome<u32> {
        let row = &self.warp.rows[predicate as usize];
        let (marked, holds) = (
            row.marked & path.mask,
            if guard.is_some_and(|guard| guard.1) { row.truths() } else { !row.truths() },
        );
        let results = match op {
            Op::Compute(compute) => vec![(compute.to, compute.width)],
            // The decoder has given such a load the condition of the choice that uses it.
            Op::Load(load) if load.address.base == ZERO => {
                load.registers.iter().map(|&to| (to, load.ty.bits() as u8)).collect()
            }
            _ => return self.must_be_written(predicate, path, BRANCH).map(|()| 0),
        };
        for lane in lanes(marked) {
            let cause = self.mark(predicate, lane).cause | COMPUTED;
            for &(to, width) in &results {
                self.set_mark(to, lane, Mark { bits: u64::MAX >> (64 - width), cause });
            }
        }
        Ok(path.mask & holds & !marked)
    }

    /// Executes an instruction that takes its lanes off their path.
    fn divert(&mut self, op: &Op, path @ Path { pc, mask }: Path) -> Outcome<Option<Pause>> {
        let first = mask.trailing_zeros() as usize;
        match op {
            &Op::Branch(target) => {
                self.warp.make_ready(Path { pc: target, mask });
                if target <= pc && self.warp.polls.has_any() {
                    let in_vain = self.warp.polls.end_loop();
                    self.warp.spinning |= if in_vain { mask } else { 0 };
                    return Ok(Some(Pause::Loops { in_vain }));
                }
            }
            Op::BranchTable(index, targets) => {
                self.must_be_written(*index, path, BRANCH)?;
                for lane in lanes(mask) {
                    let target = targets.get(self.warp.rows[*index as usize][lane] as u32 as usize);
                    let pc = *target
                        .ok_or_else(|| self.fault(pc, lane, "branches past the end of a table"))?;
                    self.warp.make_ready(Path { pc, mask: 1 << lane });
                }
            }
            Op::Call(call) => {
                self.must_be_written(call.target, path, BRANCH)?;
                lanes(mask).try_for_each(|lane| self.call(call, pc, lane))?;
            }
            Op::Return => lanes(mask).for_each(|lane| self.leave(lane)),
            Op::Exit => {
                self.warp.alive &= !mask;
                self.complete_collectives();
            }
            Op::Collective(_) => {
                self.warp.in_collective.push(path);
                self.complete_collectives();
            }
            Op::Barrier(barrier) => {
                if let Some((_, to, predicate)) = barrier.reduction {
                    self.must_be_written(predicate, path, "a barrier's result")?;
                    self.warp.rows[to as usize].marked &= !mask;
                }
                return Ok(Some(Pause::Barrier(path)));
            }
            _ => return Err(self.fault(pc, first, "traps")),
        }
        Ok(None)
    }

    #[cold]
    fn endless(&self, Path { pc, mask }: Path) -> Fault {
        let limit = self.machine.launch.checks.instruction_limit;
        let what = format!("has not ended after {limit} instructions in one block");
        self.fault(pc, mask.trailing_zeros() as usize, what).found_by(Check::InstructionLimit)
    }

    /// `budget` is the block's when the clock was last set.
    fn special(&mut self, to: Register, special: Special, mask: u32, budget: u64) {
        let (launch, first) = (self.machine.launch, self.warp.first_thread as u64);
        let row = &mut self.warp.rows[to as usize];
        row.marked &= !mask;
        let mut each = |value: &dyn Fn(u64) -> u64| {
            lanes(mask).for_each(|lane| row[lane] = value(lane as u64));
        };
        let value = match special {
            Special::Thread(axis) if launch.threads[axis] == 1 => 0,
            // The common case: the warp lies within a row of its block.
            Special::Thread(axis) if launch.threads[0] % WARP as u32 == 0 && mask == u32::MAX => {
                let own = coordinates(first, launch.threads)[axis];
                if axis == 0 {
                    return row.iter_mut().zip(own..).for_each(|(value, x)| *value = x);
                }
                own
            }
            Special::Thread(axis) => {
                return each(&|lane| coordinates(first + lane, launch.threads)[axis]);
            }
            Special::Lane => return each(&|lane| lane),
            Special::Lanes(of) => return each(&|lane| of(1 << lane).into()),
            Special::Threads(axis) => launch.threads[axis].into(),
            Special::Block(axis) => self.block.index[axis],
            Special::Blocks(axis) => launch.blocks[axis].into(),
            Special::Warp => first / WARP as u64,
            Special::ActiveMask => mask.into(),
            Special::Clock => self.machine.clock.wrapping_add((budget - self.block.budget) * TICK),
            Special::Grid => u64::from(launch.is_cooperative) * (window::GRID >> 32),
            Special::DynamicShared => launch.shared.into(),
        };
        row.set(mask, value);
    }
}
