//! A block, whose warps take turns.

use std::cell::Cell;

use super::barrier::{self, Barriers};
use super::fault::{Outcome, coordinates};
use super::machine::Machine;
use super::marks::Marks;
use super::order::Order;
use super::shadow::Shadow;
use super::step::Pause;
use super::waiting::{Idleness, Polls};
use super::warp::{Common, Lane, POISON, Path, Running, Warp};
use crate::code::{SHARED_SPACING, window};
use crate::error::Result;
use crate::types::WARP;

pub(super) struct Block {
    common: Common,
    warps: Vec<Warp>,
    barriers: Barriers,
}

impl Block {
    pub(super) fn new(machine: &Machine<'_>) -> Self {
        let sizes = [machine.launch.shared as usize]
            .into_iter()
            .chain(machine.code.shared.iter().map(|one| one.1));
        let shared = sizes.zip(1..).map(|(bytes, index)| {
            (
                vec![Cell::new(0); bytes],
                Shadow::new(window::SHARED + index * SHARED_SPACING),
                Marks::default(),
            )
        });
        let warps: Vec<_> = (0..machine.threads())
            .step_by(WARP)
            .map(|first_thread| Warp { first_thread, ..Warp::default() })
            .collect();
        let order = Order::new(warps.len());
        let common = Common { shared: shared.collect(), order, ..Common::default() };
        Self { common, warps, barriers: Barriers::default() }
    }

    /// Whether it seems to wait for another block.
    pub(super) fn waits(&self) -> bool {
        self.common.idleness.waits()
    }

    /// The memory that its registers and its stacks take.
    pub(super) fn bytes(&self) -> usize {
        let stack = |lane: &Lane| {
            3 * lane.local.len() + 24 * lane.calls.last().map_or(0, |call| call.all_saved)
        };
        self.warps
            .iter()
            .map(|warp| size_of_val(&warp.rows[..]) + warp.lanes.iter().map(stack).sum::<usize>())
            .sum()
    }

    /// Makes it the block with this number, at its start.
    pub(super) fn start(&mut self, number: u64, machine: &mut Machine<'_>) {
        let common = &mut self.common;
        (common.number, common.index) = (number, coordinates(number, machine.launch.blocks));
        (common.budget, common.order.polled) =
            (machine.launch.checks.instruction_limit, Default::default());
        for (index, (bytes, _, marks)) in common.shared.iter_mut().enumerate() {
            let is_reserved = machine.code.reserved.is_some_and(|reserved| reserved + 1 == index);
            bytes.fill(Cell::new(if is_reserved { 0 } else { POISON }));
            marks.renew_from(0, if is_reserved { 0 } else { bytes.len() });
        }
        (self.barriers, common.idleness) = (Barriers::default(), Idleness::default());
        machine.time.tick();
        for warp in &mut self.warps {
            warp.alive = u32::MAX >> (WARP - (machine.threads() - warp.first_thread).min(WARP));
            (warp.spinning, warp.polls, warp.last_write) = (0, Polls::default(), [0; WARP]);
            warp.make_ready(Path { pc: 0, mask: warp.alive });
        }
    }

    /// Gives each warp a turn, and tells whether the block has ended.
    pub(super) fn round(&mut self, machine: &mut Machine<'_>) -> Result<bool> {
        self.try_round(machine)
            .map_err(|fault| fault.into_error(machine.code, machine.launch, self.common.number))
    }

    fn try_round(&mut self, machine: &mut Machine<'_>) -> Outcome<bool> {
        let mut all_in_vain = None;
        for index in 0..self.warps.len() {
            let warp = &mut self.warps[index];
            if warp.ready.is_empty() {
                continue;
            }
            let mut running = Running { machine, block: &mut self.common, warp };
            if running.warp.rows.is_empty() {
                running.begin();
            }
            match running.run()? {
                Pause::Barrier(path) => self.barriers.arrive(machine, warp, path)?,
                Pause::Loops { in_vain } => *all_in_vain.get_or_insert(true) &= in_vain,
                Pause::Blocked => {}
            }
            if warp.alive == 0 {
                if std::mem::take(&mut warp.marks).has_been_used() {
                    warp.rows.iter_mut().for_each(|row| row.marked = 0);
                }
                machine.spare.push(std::mem::take(&mut warp.rows));
            }
            self.barriers.release(machine, &mut self.warps, &mut self.common.order)?;
        }
        self.common.idleness.end_round(all_in_vain);
        match self.warps.iter().all(|warp| warp.alive == 0) {
            false if self.warps.iter().all(|warp| warp.ready.is_empty()) => {
                Err(barrier::deadlock(machine, &self.warps))
            }
            has_ended => Ok(has_ended),
        }
    }
}

impl Running<'_, '_> {
    /// Gives a warp what it needs for its first turn.
    fn begin(&mut self) {
        let code = self.machine.code;
        self.warp.rows = self.machine.registers();
        // Most kernels have neither local memory nor calls.
        let has_frames = code.functions[0].frame.bytes > 0 || code.functions.len() > 1;
        for lane in 0..WARP {
            let state = &mut self.warp.lanes[lane];
            state.copies.clear();
            if has_frames {
                state.local.clear();
                state.calls.clear();
                self.push_frame(&code.functions[0], lane);
            }
        }
    }
}
