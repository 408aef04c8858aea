//! The edges of a graph: those that its operations' uses need, and that no others imply.
//!
//! Each operation joins a *lane*, a chain of operations, and has a vector clock over the lanes. So whether one comes before
//! another is one comparison, and time and memory grow with the list.

use smallvec::SmallVec;

use super::conflicts::{Conflicts, LANES};
use super::list::{List, index};

/// How many comparisons for each use in a list are quicker than finding all its conflicts again.
const COMPARISONS_PER_TOUCH: usize = 64;

/// For each lane, one more than its latest operation that is this one or comes before it.
type Clock = [u32; LANES];

#[derive(Default)]
pub(super) struct Schedule {
    /// For each operation, those with an edge to it.
    pub(super) edges: Vec<SmallVec<[u32; 4]>>,
    lanes: Vec<u8>,
    clocks: Vec<Clock>,
    /// The operation and the index of each use, by buffer. It is made when it is first needed.
    users: Vec<Vec<[u32; 2]>>,
}

impl Schedule {
    /// With an `earlier` one for a list of the same shape, it keeps that one's order too, so that a list which changes back and
    /// forth settles on one graph.
    pub(super) fn new(list: &List, earlier: Option<&Self>) -> Self {
        let (mut this, mut conflicts, mut tails) =
            (Self::default(), Conflicts::default(), Vec::<u32>::new());
        for (at, operation) in list.iter().enumerate() {
            let needed = conflicts.add(operation, &this.lanes);
            if let Some(earlier) = earlier {
                needed.extend_from_slice(&earlier.edges[at]);
                needed.sort_unstable_by(|a, b| b.cmp(a));
            }
            let (mut clock, mut edges) = ([0; LANES], SmallVec::new());
            for &node in &*needed {
                this.follow(node, &mut clock, &mut edges);
            }

            // The latest lane that it follows, or else a new one, or else the one that ended first.
            let followed = (0..tails.len())
                .filter(|&lane| clock[lane] > tails[lane])
                .max_by_key(|&lane| tails[lane]);
            let lane = followed.unwrap_or_else(|| {
                if tails.len() < LANES {
                    tails.push(0);
                    return tails.len() - 1;
                }
                let oldest = (0..LANES).min_by_key(|&lane| tails[lane]).unwrap_or(0);
                this.follow(tails[oldest], &mut clock, &mut edges);
                oldest
            });
            (tails[lane], clock[lane]) = (index(at), index(at + 1));
            this.lanes.push(u8::try_from(lane).expect("there are few lanes"));
            this.clocks.push(clock);
            this.edges.push(edges);
        }
        this
    }

    /// How many operations its longest path has.
    pub(super) fn depth(&self) -> usize {
        let mut depths = Vec::<usize>::with_capacity(self.edges.len());
        for edges in &self.edges {
            depths.push(1 + edges.iter().map(|&from| depths[from as usize]).max().unwrap_or(0));
        }
        depths.into_iter().max().unwrap_or(0)
    }

    /// Has the next operation come after `node`.
    fn follow(&self, node: u32, clock: &mut Clock, edges: &mut SmallVec<[u32; 4]>) {
        if !self.has(clock, node) {
            edges.push(node);
            clock
                .iter_mut()
                .zip(&self.clocks[node as usize])
                .for_each(|(own, theirs)| *own = (*own).max(*theirs));
        }
    }

    #[inline]
    fn has(&self, clock: &Clock, node: u32) -> bool {
        clock[usize::from(self.lanes[node as usize])] > node
    }

    /// Whether it orders `new` too, given that it orders `old`, from which only these operations differ.
    pub(super) fn still_holds(&mut self, old: &List, new: &List, changes: &[usize]) -> bool {
        let touches = || {
            let both =
                changes.iter().map(|&at| (index(at), old.get(at).touches, new.get(at).touches));
            both.flat_map(|(at, old, new)| {
                old.iter().zip(new).map(move |(old, new)| (at, old, new))
            })
        };
        if touches().any(|(_, old, new)| old.buffer != new.buffer) {
            self.users.clear();
            return self.holds(new);
        }
        let moved = || touches().filter(|(_, old, new)| old != new);
        if moved().next().is_some() && self.users.is_empty() {
            self.list_users(new);
        }
        let users = |buffer: u32| &self.users[buffer as usize];
        if moved().map(|(.., touch)| users(touch.buffer).len()).sum::<usize>()
            > COMPARISONS_PER_TOUCH * new.touches.len()
        {
            return self.holds(new);
        }
        moved().all(|(at, _, touch)| {
            let mut in_conflict = users(touch.buffer)
                .iter()
                .filter(|[_, other]| touch.conflicts_with(&new.touches[*other as usize]));
            in_conflict
                .all(|&[other, _]| self.has(&self.clocks[at.max(other) as usize], at.min(other)))
        })
    }

    fn holds(&self, list: &List) -> bool {
        let mut conflicts = Conflicts::default();
        list.iter().enumerate().all(|(at, operation)| {
            conflicts
                .add(operation, &self.lanes[..at])
                .iter()
                .all(|&node| self.has(&self.clocks[at], node))
        })
    }

    fn list_users(&mut self, list: &List) {
        let owners = list
            .iter()
            .enumerate()
            .flat_map(|(at, operation)| std::iter::repeat_n(at, operation.touches.len()));
        for (place, (at, touch)) in owners.zip(&list.touches).enumerate() {
            let buffer = touch.buffer as usize;
            self.users.resize_with(self.users.len().max(buffer + 1), Vec::new);
            self.users[buffer].push([index(at), index(place)]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driver::Pattern;
    use crate::nodes::list::Touch;

    fn list_of(operations: &[Vec<Touch>]) -> List {
        let mut list = List::default();
        for touches in operations {
            for touch in touches {
                list.touch(touch.clone());
            }
            list.memset("", 0, Pattern::U8(0), 1);
        }
        list
    }

    /// Whether the edges alone give a path between every two operations that conflict.
    fn orders(schedule: &Schedule, operations: &[Vec<Touch>]) -> bool {
        let mut before: Vec<Vec<bool>> = Vec::new();
        for (at, edges) in schedule.edges.iter().enumerate() {
            let through = |node, &from: &u32| {
                from as usize == node || before[from as usize].get(node) == Some(&true)
            };
            before.push((0..at).map(|node| edges.iter().any(|from| through(node, from))).collect());
        }
        let conflict = |a: &[Touch], b: &[Touch]| {
            a.iter().any(|a| b.iter().any(|b| a.buffer == b.buffer && a.conflicts_with(b)))
        };
        (0..operations.len()).all(|at| {
            (0..at).all(|node| before[at][node] || !conflict(&operations[node], &operations[at]))
        })
    }

    #[test]
    fn conflicts_have_paths_and_a_change_that_needs_another_is_noticed() {
        let mut seed = 1_u64;
        let mut below = move |limit: u64| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) % limit
        };
        let mut verdicts = [0; 2];
        for round in 0..if cfg!(miri) { 0 } else { 60 } {
            let (buffers, writes) = (1 + round % 3 * 4, 2 + round % 5 * 20);
            let mut touch = || {
                let (start, longest) =
                    (below(300), [1, 1, 1, 4, 4, 300][usize::try_from(below(6)).unwrap()]);
                Touch {
                    buffer: u32::try_from(below(buffers)).unwrap(),
                    write: below(writes) == 0,
                    range: start..start + 1 + below(longest),
                }
            };
            let mut operations: Vec<_> = (0..300).map(|_| vec![touch(), touch()]).collect();
            let mut schedule = Schedule::new(&list_of(&operations), None);
            for at in [20, 150, 299] {
                assert!(orders(&schedule, &operations));
                let (old, before) = (list_of(&operations), operations.clone());
                operations[at][0] = touch();
                let new = list_of(&operations);
                let holds = schedule.still_holds(&old, &new, &new.changes(&old));
                verdicts[usize::from(holds)] += 1;
                if !holds {
                    schedule = Schedule::new(&new, Some(&schedule));
                    assert!(orders(&schedule, &before));
                }
            }
        }
        assert!(cfg!(miri) || verdicts.iter().all(|&count| count > 10), "{verdicts:?}");
    }

    #[test]
    fn no_edge_is_implied_by_others() {
        let touch = |buffer, write| Touch { buffer, write, range: 0..1 };
        let diamond = [
            vec![touch(1, true)],
            vec![touch(1, false), touch(2, true)],
            vec![touch(1, false), touch(3, true)],
            vec![touch(1, true), touch(2, false), touch(3, false)],
        ];
        let edges = Schedule::new(&list_of(&diamond), None).edges;
        assert_eq!(
            edges.iter().map(|edges| edges.to_vec()).collect::<Vec<_>>(),
            [vec![], vec![0], vec![0], vec![2, 1]]
        );
    }
}
