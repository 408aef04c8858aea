//! A block's barriers.

use super::fault::{Fault, Outcome, name};
use super::machine::Machine;
use super::order::Order;
use super::warp::{Path, Warp};
use crate::code::{Barrier, Op, Reduction};
use crate::error::Check;
use crate::types::{WARP, lanes};

const CURE: &str = "Let all threads of the block reach the same `__syncthreads()`";

/// One barrier, between two releases.
#[derive(Clone, Copy, Default)]
struct Gathering {
    /// The lanes of each warp that have arrived.
    arrived: [u32; WARP],
    /// The instruction of the first to arrive, and its thread.
    first: Option<(u32, usize)>,
    /// `None` for the whole block.
    threads: Option<usize>,
    /// How many have a true predicate, for a reduction.
    votes: u32,
}

#[derive(Default)]
pub(super) struct Barriers([Gathering; 16]);

fn barrier_at(machine: &Machine<'_>, pc: u32) -> Option<Barrier> {
    match machine.code.instructions[pc as usize].op {
        Op::Barrier(barrier) => Some(barrier),
        _ => None,
    }
}

#[cold]
fn not_reached(
    machine: &Machine<'_>,
    (pc, thread): (u32, usize),
    absent: usize,
    instead: &str,
) -> Fault {
    let absent = name(absent as u64, machine.launch.threads);
    Fault::new(pc, thread, "has a barrier that not all threads reach")
        .and(format_args!("Thread {absent} {instead}"))
        .and(CURE)
}

impl Barriers {
    pub(super) fn arrive(&mut self, machine: &Machine<'_>, warp: &mut Warp, path: Path) -> Outcome {
        let Some(barrier) = barrier_at(machine, path.pc) else { return Ok(()) };
        let lane = path.mask.trailing_zeros() as usize;
        let (value, thread) = (
            |register| warp.rows[register as usize][lane] as u32 as usize,
            warp.first_thread + lane,
        );
        let (id, threads) = (value(barrier.id), barrier.threads.map(value));
        let Some(gathering) =
            self.0.get_mut(id).filter(|_| threads.is_none_or(|threads| threads % WARP == 0))
        else {
            return Err(Fault::new(
                path.pc,
                thread,
                "has a barrier whose number is above 15, or whose count is not a multiple of 32",
            ));
        };
        let first = *gathering.first.get_or_insert((path.pc, thread));
        if first.0 != path.pc
            && barrier.is_aligned
            && threads.is_none()
            && machine.launch.checks.barriers
        {
            let instead = format!("waits at another, at {}", machine.code.place(path.pc));
            return Err(not_reached(machine, first, thread, &instead).found_by(Check::Barriers));
        }
        gathering.threads = threads;
        gathering.arrived[warp.first_thread / WARP] |= path.mask;
        if let Some((_, _, predicate)) = barrier.reduction {
            gathering.votes += lanes(path.mask)
                .map(|lane| warp.rows[predicate as usize][lane] as u32 & 1)
                .sum::<u32>();
        }
        if barrier.waits {
            warp.at_barrier.push((path, id));
        } else {
            warp.make_ready(Path { pc: path.pc + 1, ..path });
        }
        Ok(())
    }

    /// Releases each barrier that is complete. Threads that have exited are not waited for.
    pub(super) fn release(
        &mut self,
        machine: &mut Machine<'_>,
        warps: &mut [Warp],
        order: &mut Order,
    ) -> Outcome {
        for (id, gathering) in self.0.iter_mut().enumerate() {
            let Some(first) = gathering.first else { continue };
            let is_in = |index: usize| warps[index].alive & !gathering.arrived[index] == 0;
            let is_whole = (0..warps.len()).rev().all(is_in);
            let members =
                || (0..warps.len()).filter(|&index| is_in(index) && gathering.arrived[index] != 0);
            if !is_whole
                && gathering.threads.is_none_or(|threads| members().count() * WARP < threads)
            {
                continue;
            }
            let members = members().fold(0, |all, index| all | 1 << index);
            if gathering.threads.is_none() && machine.launch.checks.barriers {
                check_exited(machine, warps, first)?;
            }
            let waiters = resume(machine, warps, id, gathering, members);
            order.share_polls(if is_whole { u32::MAX } else { members }, waiters);
            if is_whole && waiters == members {
                order.warps.by_all = machine.time.tick();
            } else {
                order.warps.join(members, waiters, machine.time.tick());
            }
            *gathering = Gathering::default();
        }
        Ok(())
    }
}

/// Lets the lanes at a barrier go on, and gives the warps among `members` that had any.
fn resume(
    machine: &Machine<'_>,
    warps: &mut [Warp],
    id: usize,
    gathering: &Gathering,
    members: u32,
) -> u32 {
    let (votes, mut waiters) = (gathering.votes, 0);
    let arrived: u32 = gathering.arrived.iter().map(|mask| mask.count_ones()).sum();
    for (index, warp) in warps.iter_mut().enumerate() {
        while let Some(found) = warp.at_barrier.iter().position(|one| one.1 == id) {
            let (path, _) = warp.at_barrier.swap_remove(found);
            if let Some((reduction, to, _)) =
                barrier_at(machine, path.pc).and_then(|barrier| barrier.reduction)
            {
                let result = match reduction {
                    Reduction::Count => votes.into(),
                    Reduction::All => (votes == arrived).into(),
                    Reduction::Any => (votes != 0).into(),
                };
                lanes(path.mask).for_each(|lane| warp.rows[to as usize][lane] = result);
            }
            warp.make_ready(Path { pc: path.pc + 1, ..path });
            waiters |= 1 << index & members;
        }
    }
    waiters
}

/// A thread may return before a barrier. One that did work that comes after it has gone round it.
fn check_exited(
    machine: &Machine<'_>,
    warps: &mut [Warp],
    first @ (barrier, thread): (u32, usize),
) -> Outcome {
    let (code, mut innocent) = (machine.code, Vec::new());
    let waits_in = warps[thread / WARP].lanes[thread % WARP].outer_call();
    for warp in warps {
        let last_write = std::mem::take(&mut warp.last_write);
        for lane in lanes(!warp.alive) {
            let Some(write) = last_write[lane].checked_sub(1) else { continue };
            // Unless both are inside one call, it is their calls that have an order.
            let (from, to) = match warp.lanes[lane].wrote_in {
                wrote_in if wrote_in == waits_in => (barrier, write),
                wrote_in => (waits_in.unwrap_or(barrier), wrote_in.unwrap_or(write)),
            };
            if innocent.contains(&(from, to)) {
                continue;
            }
            if code.reaches(from, to) && !code.reaches(to, from) {
                let instead = format!(
                    "went past it to {}, or returned early with a write that the compiler merged with that one",
                    code.place(write)
                );
                return Err(not_reached(machine, first, warp.first_thread + lane, &instead)
                    .found_by(Check::Barriers));
            }
            innocent.push((from, to));
        }
    }
    Ok(())
}

/// Why no thread of a block can go on.
#[cold]
pub(super) fn deadlock(machine: &Machine<'_>, warps: &[Warp]) -> Fault {
    let position =
        |warp: &Warp, lane: usize| (warp.pc_of(lane).unwrap_or(0), warp.first_thread + lane);
    for warp in warps {
        if let Some(&Path { pc, mask }) = warp.in_collective.first()
            && let Op::Collective(collective) = &machine.code.instructions[pc as usize].op
        {
            let (lane, masks) =
                (mask.trailing_zeros() as usize, &warp.rows[collective.members as usize]);
            let mut members = lanes(masks[lane] as u32 & warp.alive);
            let other = members
                .find(|&other| mask >> other & 1 == 0 || masks[other] as u32 != masks[lane] as u32);
            let (elsewhere, absent) = position(warp, other.unwrap_or(lane));
            let what = format!(
                "has a shuffle, vote or `__syncwarp` that not all lanes of its mask {:#x} reach",
                masks[lane] as u32
            );
            return Fault::new(pc, warp.first_thread + lane, what).and(format_args!(
                "Thread {} waits for something else, at {}",
                name(absent as u64, machine.launch.threads),
                machine.code.place(elsewhere)
            ));
        }
    }
    let mut waiting =
        warps.iter().flat_map(|warp| lanes(warp.alive).map(move |lane| position(warp, lane)));
    let first = waiting.next().unwrap_or_default();
    match waiting.find(|other| other.0 != first.0) {
        Some((pc, other)) => not_reached(
            machine,
            first,
            other,
            &format!("waits at another, at {}", machine.code.place(pc)),
        ),
        None => {
            Fault::new(first.0, first.1, "has a barrier that waits for more threads than reach it")
        }
    }
}
