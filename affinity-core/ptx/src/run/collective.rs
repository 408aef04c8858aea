//! Shuffles, votes and the like, which the lanes of a mask execute together.

use super::fault::Outcome;
use super::marks::{COMPUTED, Mark};
use super::warp::{Path, Running};
use crate::arithmetic::integer::rank;
use crate::code::{Collective, Exchange, Op};
use crate::types::{Register, Values, WARP, lanes, lanes_where};

/// The lane that a shuffle reads, if it is in range.
fn source(exchange: Exchange, lane: usize, b: u64, c: u64) -> Option<usize> {
    let (b, clamp, segment) = (b as usize & 31, c as usize & 31, (c >> 8) as usize & 31);
    let bound = lane & segment | clamp & !segment;
    match exchange {
        Exchange::Up => lane.checked_sub(b).filter(|&source| source >= bound),
        Exchange::Down => Some(lane + b).filter(|&source| source <= bound),
        Exchange::Butterfly => Some(lane ^ b).filter(|&source| source <= bound),
        _ => Some(lane & segment | b & !segment).filter(|&source| source <= bound),
    }
}

/// What all lanes of `group` get from the values `a`: a value and a predicate.
fn reduce(exchange: Exchange, group: u32, a: &Values) -> (u64, bool) {
    let votes = || group & lanes_where(a, |value| value & 1 == 1);
    let (values, first) = (lanes(group).map(|lane| a[lane]), a[group.trailing_zeros() as usize]);
    let value = match exchange {
        Exchange::All => (votes() == group).into(),
        Exchange::Any => (votes() != 0).into(),
        Exchange::Uniform => (votes() == 0 || votes() == group).into(),
        Exchange::Ballot => votes().into(),
        Exchange::MatchAll(ty) => {
            let is_same = group & !lanes_where(a, |value| ty.truncate(value ^ first) == 0) == 0;
            return (if is_same { group.into() } else { 0 }, is_same);
        }
        Exchange::Add => values.fold(0, u64::wrapping_add),
        Exchange::Min(ty) => values.min_by_key(|&value| rank(value, ty)).unwrap_or(first),
        Exchange::Max(ty) => values.max_by_key(|&value| rank(value, ty)).unwrap_or(first),
        Exchange::And => values.fold(first, |all, value| all & value),
        Exchange::Or => values.fold(0, |all, value| all | value),
        Exchange::Xor => values.fold(0, |all, value| all ^ value),
        _ => group.trailing_zeros().into(),
    };
    (value, false)
}

impl<'a> Running<'_, 'a> {
    fn collective_at(&self, pc: u32) -> Option<&'a Collective> {
        match &self.machine.code.instructions[pc as usize].op {
            Op::Collective(collective) => Some(collective),
            _ => None,
        }
    }

    /// Executes it, if these lanes are all that it waits for.
    pub(super) fn try_at_once(&mut self, collective: &Collective, path: Path) -> Outcome<bool> {
        let members = &self.warp.rows[collective.members as usize];
        let first = members[path.mask.trailing_zeros() as usize] as u32;
        if first & self.warp.alive == path.mask
            && (members.is_uniform() || lanes(path.mask).all(|lane| members[lane] as u32 == first))
        {
            self.exchange(&[(collective, path.mask)], path.pc);
            return Ok(true);
        }
        match lanes(path.mask).find(|&lane| members[lane] >> lane & 1 == 0) {
            None => Ok(false),
            Some(lane) => {
                let what = format!(
                    "has a shuffle, vote or `__syncwarp` whose mask {:#x} lacks the lane that executes it",
                    members[lane] as u32
                );
                Err(self.fault(path.pc, lane, what))
            }
        }
    }

    /// Executes each that all its lanes have reached. They may be at different instructions.
    pub(super) fn complete_collectives(&mut self) {
        let mut unseen = self.warp.in_collective.iter().fold(0, |all, path| all | path.mask);
        while let Some(lane) = lanes(unseen).next()
            && let Some(own) = self.warp.pc_of(lane).and_then(|pc| self.collective_at(pc))
        {
            let members = self.warp.rows[own.members as usize][lane] as u32;
            let parts: Vec<_> = (self.warp.in_collective.iter())
                .filter_map(|path| {
                    let other = self
                        .collective_at(path.pc)
                        .filter(|other| other.exchange == own.exchange)?;
                    let agree = lanes_where(&self.warp.rows[other.members as usize], |mask| {
                        mask as u32 == members
                    });
                    Some((other, path.mask & agree))
                })
                .collect();
            let group = parts.iter().fold(0, |all, part| all | part.1);
            unseen &= !group;
            if group == members & self.warp.alive {
                self.exchange(&parts, self.warp.pc_of(lane).unwrap_or(0));
                for Path { pc, mask } in std::mem::take(&mut self.warp.in_collective) {
                    self.warp.make_ready(Path { pc: pc + 1, mask: mask & group });
                    self.warp
                        .in_collective
                        .extend((mask & !group != 0).then_some(Path { pc, mask: mask & !group }));
                }
            }
        }
    }

    /// The results that will be marked, each with its lane.
    fn exchanged_marks(
        &mut self,
        parts: &[(&Collective, u32)],
        pc: u32,
    ) -> Vec<(Register, usize, Mark)> {
        let (exchange, group) =
            (parts[0].0.exchange, parts.iter().fold(0, |all, part| all | part.1));
        let is_shuffle = matches!(
            exchange,
            Exchange::Up | Exchange::Down | Exchange::Butterfly | Exchange::Index
        );
        let is_marked = |(own, _): &(&Collective, u32)| {
            own.from.iter().any(|&from| self.warp.rows[from as usize].marked != 0)
        };
        if !self.machine.launch.checks.unwritten
            || (!is_shuffle || group == u32::MAX) && !parts.iter().any(is_marked)
        {
            return Vec::new();
        }
        let each =
            || parts.iter().flat_map(|&(own, mask)| lanes(mask).map(move |lane| (own, lane)));
        let (mut given, mut votes) = ([Mark::default(); WARP], [0; 2]);
        for (own, lane) in each() {
            given[lane] = self.mark(own.from[0], lane);
            votes[self.warp.rows[own.from[0] as usize][lane] as usize & 1] |=
                u32::from(given[lane].bits == 0) << lane;
        }
        let (marked, cause) = (
            group & !(votes[0] | votes[1]),
            given.iter().fold(0, |cause, mark| mark.cause.max(cause)) | COMPUTED,
        );
        let mut results = Vec::new();
        for (own, lane) in each() {
            let [b, c] = [1, 2].map(|index| self.warp.rows[own.from[index] as usize][lane]);
            let mark = match (exchange, source(exchange, lane, b, c).unwrap_or(lane) % WARP) {
                _ if is_shuffle && self.mark(own.from[1], lane).bits != 0 => {
                    Mark { bits: u32::MAX.into(), ..self.mark(own.from[1], lane) }
                }
                (_, source) if is_shuffle && group >> source & 1 == 1 => given[source],
                (_, source) if is_shuffle => {
                    let cause = self.cause_at(pc, |_| {
                        format!("shuffled from lane {source}, which took no part")
                    });
                    Mark { bits: u32::MAX.into(), cause: cause | COMPUTED }
                }
                (Exchange::Ballot, _) => Mark { bits: marked.into(), cause },
                (Exchange::All, _) if votes[0] != 0 => continue,
                (Exchange::Any, _) if votes[1] != 0 => continue,
                (Exchange::All | Exchange::Any | Exchange::Uniform, _) => {
                    Mark { bits: (marked != 0).into(), cause }
                }
                _ => Mark { bits: u64::from(marked != 0) * u64::from(u32::MAX), cause },
            };
            results.push((own.to[0], lane, mark));
        }
        results
    }

    fn exchange(&mut self, parts: &[(&Collective, u32)], pc: u32) {
        let marks = self.exchanged_marks(parts, pc);
        let (rows, first) = (&mut self.warp.rows, parts[0].0);
        let (exchange, mut group) = (first.exchange, parts[0].1);
        // A shuffle from a lane that takes no part gets what that lane's register holds.
        let mut a = *rows[first.from[0] as usize];
        for &(other, mask) in &parts[1..] {
            lanes(mask).for_each(|lane| a[lane] = rows[other.from[0] as usize][lane]);
            group |= mask;
        }
        let common = reduce(exchange, group, &a);
        for &(&Collective { to, from: [_, b, c], .. }, mask) in
            parts.iter().filter(|_| exchange != Exchange::Sync)
        {
            for &to in &to {
                rows[to as usize].marked &= !mask;
            }
            for lane in lanes(mask) {
                let (value, predicate) = match exchange {
                    Exchange::Up | Exchange::Down | Exchange::Butterfly | Exchange::Index => {
                        let source =
                            source(exchange, lane, rows[b as usize][lane], rows[c as usize][lane]);
                        (a[source.unwrap_or(lane) % WARP], source.is_some())
                    }
                    Exchange::MatchAny(ty) => (
                        (group & lanes_where(&a, |value| ty.truncate(value ^ a[lane]) == 0)).into(),
                        false,
                    ),
                    Exchange::Elect => (common.0, common.0 == lane as u64),
                    _ => common,
                };
                rows[to[1] as usize][lane] = predicate.into();
                rows[to[0] as usize][lane] = value;
            }
        }
        for (to, lane, mark) in marks {
            self.set_mark(to, lane, mark);
        }
        if self.machine.launch.checks.races {
            let (seen, time) = (
                &mut self.block.order.lanes[self.warp.first_thread / WARP],
                self.machine.time.tick(),
            );
            if group == self.warp.alive {
                seen.by_all = time;
            } else {
                seen.join(group, group, time);
            }
        }
    }
}
