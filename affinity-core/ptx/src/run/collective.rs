//! Shuffles, votes and the like, which the lanes of a mask execute together.

use super::fault::Outcome;
use super::warp::{Path, Running};
use crate::arithmetic::integer::rank;
use crate::code::{Collective, Exchange, Op};
use crate::types::{Values, WARP, lanes, lanes_where};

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
            self.exchange(&[(collective, path.mask)]);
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
                self.exchange(&parts);
                for Path { pc, mask } in std::mem::take(&mut self.warp.in_collective) {
                    self.warp.make_ready(Path { pc: pc + 1, mask: mask & group });
                    self.warp
                        .in_collective
                        .extend((mask & !group != 0).then_some(Path { pc, mask: mask & !group }));
                }
            }
        }
    }

    fn exchange(&mut self, parts: &[(&Collective, u32)]) {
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
