//! A warp's registers, where each of its lanes is, and what it shares with its block.

use std::cell::Cell;
use std::collections::VecDeque;

use super::fault::Fault;
use super::machine::Machine;
use super::marks::{Mark, Marks, RegisterMarks};
use super::order::Order;
use super::shadow::Shadow;
use super::waiting::{Idleness, Polls};
use crate::types::{Row, WARP};

/// Fresh local and shared memory reads as NaN in every float type.
pub(super) const POISON: u8 = 0xff;

/// Lanes that are at the same instruction.
#[derive(Clone, Copy)]
pub(super) struct Path {
    pub(super) pc: u32,
    pub(super) mask: u32,
}

/// A call that a lane is in.
pub(super) struct Activation {
    pub(super) call: u32,
    pub(super) function: usize,
    /// How much local memory the lane had before it.
    pub(super) local_before: usize,
    /// The function's registers in the call of it that this one is inside, if any.
    pub(super) saved: Vec<(u64, Mark)>,
    /// How many registers this call and those around it have saved.
    pub(super) all_saved: usize,
}

/// A `cp.async` that has been read, and is written when it is waited for.
pub(super) struct PendingCopy {
    pub(super) pc: u32,
    pub(super) address: u64,
    pub(super) bytes: [u8; 16],
    /// For each four of them.
    pub(super) marks: [Mark; 4],
    /// How many groups had been committed before it.
    pub(super) group: usize,
}

/// What only some kernels need of a thread.
#[derive(Default)]
pub(super) struct Lane {
    pub(super) local: Vec<Cell<u8>>,
    pub(super) calls: Vec<Activation>,
    pub(super) copies: VecDeque<PendingCopy>,
    pub(super) groups: usize,
    /// The [`Lane::outer_call`] of its last write.
    pub(super) wrote_in: Option<u32>,
}

impl Lane {
    /// The kernel's own call instruction that it is inside.
    pub(super) fn outer_call(&self) -> Option<u32> {
        self.calls.first().map(|outer| outer.call)
    }
}

#[derive(Default)]
pub(super) struct Warp {
    /// The index in the block of lane 0's thread.
    pub(super) first_thread: usize,
    /// Empty until it first runs.
    pub(super) rows: Vec<Row>,
    pub(super) marks: RegisterMarks,
    pub(super) lanes: [Lane; WARP],
    /// Those of each lane's local memory.
    pub(super) local_marks: [Marks; WARP],
    /// The lanes that have not exited.
    pub(super) alive: u32,
    /// Those that can run, but for those that are running.
    pub(super) ready: Vec<Path>,
    /// The lanes that spin on memory, and so let the others go first.
    pub(super) spinning: u32,
    pub(super) polls: Polls,
    /// Those that wait for the rest of a shuffle, a vote or the like.
    pub(super) in_collective: Vec<Path>,
    /// Those that wait at a barrier, with its number.
    pub(super) at_barrier: Vec<(Path, usize)>,
    /// One more than the instruction of each lane's last write since the last barrier, or 0.
    pub(super) last_write: [u32; WARP],
}

impl Warp {
    pub(super) fn make_ready(&mut self, path: Path) {
        match self.ready.iter_mut().find(|ready| ready.pc == path.pc) {
            Some(ready) => ready.mask |= path.mask,
            None if path.mask != 0 => self.ready.push(path),
            None => {}
        }
    }

    /// Takes the path to run: the first in the order of `rank`, so that lanes that fell behind catch up
    /// and rejoin. Also gives the rank at which another comes first.
    pub(super) fn take_ready(&mut self, rank: impl Fn(u32) -> u32) -> Option<(Path, u32)> {
        if self.ready.iter().all(|path| path.mask & !self.spinning == 0) {
            self.spinning = 0;
        }
        let eager = |ready: &[Path], spinning: u32| {
            let paths = ready.iter().enumerate().filter(|(_, path)| path.mask & !spinning != 0);
            paths.map(|(index, path)| (rank(path.pc), index)).min()
        };
        let path = self.ready.swap_remove(eager(&self.ready, self.spinning)?.1);
        Some((path, eager(&self.ready, self.spinning).map_or(u32::MAX, |next| next.0)))
    }

    /// The instruction at which a lane waits, or that it runs next.
    pub(super) fn pc_of(&self, lane: usize) -> Option<u32> {
        let mut paths = self
            .ready
            .iter()
            .chain(&self.in_collective)
            .chain(self.at_barrier.iter().map(|one| &one.0));
        paths.find(|path| path.mask >> lane & 1 == 1).map(|path| path.pc)
    }
}

/// What the threads of a block share.
#[derive(Default)]
pub(super) struct Common {
    pub(super) number: u64,
    pub(super) index: [u64; 3],
    /// Dynamic shared memory, then each static variable.
    pub(super) shared: Vec<(Vec<Cell<u8>>, Shadow, Marks)>,
    pub(super) order: Order,
    /// How many more instructions it may execute.
    pub(super) budget: u64,
    pub(super) idleness: Idleness,
}

/// A warp while it runs.
pub(super) struct Running<'r, 'a> {
    pub(super) machine: &'r mut Machine<'a>,
    pub(super) block: &'r mut Common,
    pub(super) warp: &'r mut Warp,
}

impl Running<'_, '_> {
    #[cold]
    pub(super) fn fault(&self, pc: u32, lane: usize, what: impl Into<String>) -> Fault {
        Fault::new(pc, self.warp.first_thread + lane, what)
    }
}
