//! The graphs of one `GraphCache`, and choosing how to launch each list: replay, patch, build, or queue it directly.

use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{Built, Unfit};
use super::list::List;
use super::template::Template;
use crate::Result;
use crate::context::slot::Slot;
use crate::driver::RawStream;

const MOST_GRAPHS: usize = 1024;
const MOST_NODES: usize = 100_000;
/// How many shapes with no graph are remembered.
const MOST_SEEN: usize = 4 * MOST_GRAPHS;
/// One operation is quicker to queue than a graph of it.
const SHORTEST: usize = 2;

// A build costs as much as several direct calls. So a call that builds is paid for by earlier ones, and a closure whose
// graphs are seldom used again is little slower than without them.
const COST_OF_BUILDING: u32 = 64;
const GAIN_OF_REPLAYING: u32 = 16;
const GAIN_OF_QUEUEING: u32 = 1;
const MOST_DEBT: u32 = 32 * COST_OF_BUILDING;

/// What the calls with one [`GraphCache`](crate::GraphCache) have done. Each call counts once, under the slowest thing that it did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GraphStats {
    /// The calls that launched a graph as it was.
    pub replayed: u64,
    /// The calls that put other numbers or addresses into a graph.
    pub patched: u64,
    /// The calls that built a graph.
    pub rebuilt: u64,
    /// The calls that queued their operations one by one, as the first call with each shape does.
    pub direct: u64,
    /// Why the latest call that rebuilt or was direct had no graph that fitted.
    pub reason: Option<String>,
    /// What first divided the latest call's operations among several launches, if anything did.
    pub split_by: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Outcome {
    Replayed,
    Patched,
    Direct,
    Rebuilt,
}

struct Cached {
    built: Built,
    /// The call that last launched it, and as which of its lists.
    call: u64,
    part: u64,
}

#[derive(Default)]
pub(crate) struct Graphs {
    /// By a hash of their shape and their part. Those with the same hash differ in their grids.
    by_shape: FxHashMap<u64, Vec<Cached>>,
    count: usize,
    nodes: usize,
    seen: FxHashSet<u64>,
    debt: u32,
    pub(crate) stats: GraphStats,
    call: u64,
    /// For the call under way: how many lists it has launched, what ended the last, and the slowest outcome.
    parts: u64,
    ended_by: Option<&'static str>,
    outcome: Option<Outcome>,
    /// It has captured a library's call that it has seen before, so its lists are not as new as they look.
    pub(crate) has_new_child: bool,
}

impl Graphs {
    pub(crate) fn begin_call(&mut self) {
        self.call += 1;
        (self.parts, self.ended_by, self.outcome, self.has_new_child, self.stats.split_by) =
            Default::default();
    }

    /// `why` is the reason if it has launched no list that could be a graph.
    pub(crate) fn end_call(&mut self, why: &str) {
        let outcome = self.outcome.unwrap_or_else(|| {
            self.stats.reason = Some(why.to_owned());
            Outcome::Direct
        });
        let (count, debt) = match outcome {
            Outcome::Replayed => {
                (&mut self.stats.replayed, self.debt.saturating_sub(GAIN_OF_REPLAYING))
            }
            Outcome::Patched => {
                (&mut self.stats.patched, self.debt.saturating_sub(GAIN_OF_REPLAYING))
            }
            Outcome::Direct => (&mut self.stats.direct, self.debt.saturating_sub(GAIN_OF_QUEUEING)),
            Outcome::Rebuilt => (&mut self.stats.rebuilt, self.debt + COST_OF_BUILDING),
        };
        (*count, self.debt) = (*count + 1, debt);
    }

    /// Queues a list that is not empty, and may leave any operations in it. `ended_by` is what could not be listed.
    ///
    /// # Safety
    /// The seam's contract holds for the stream and for every operation. None is a span.
    pub(crate) unsafe fn launch(
        &mut self,
        (slot, stream): (&'static Slot, RawStream),
        list: &mut List,
        ended_by: &'static str,
    ) -> Result<()> {
        self.stats.split_by = self.stats.split_by.or(self.ended_by.replace(ended_by));
        self.parts += 1;
        let graph = if list.len() < SHORTEST { None } else { self.graph_for(slot, list) };
        // SAFETY: the caller vouches for the operations, which are the graph's now if there is one.
        unsafe { graph.map_or_else(|| list.queue(slot, stream), |graph| graph.launch(stream)) }
    }

    fn note(&mut self, outcome: Outcome, reason: Option<String>) {
        if self.outcome < Some(outcome) {
            self.outcome = Some(outcome);
            self.stats.reason = reason.or(self.stats.reason.take());
        }
    }

    /// Whether this is not the first time.
    fn has_seen(&mut self, hash: u64) -> bool {
        if self.seen.len() == MOST_SEEN {
            self.seen.clear();
        }
        !self.seen.insert(hash)
    }

    /// A graph that does what the list does, if there is one or it pays to build one.
    fn graph_for(&mut self, slot: &'static Slot, list: &mut List) -> Option<&Template> {
        let [shape, grids] = list.hashes();
        let key = shape.wrapping_add(self.parts);
        let alike = self.by_shape.get(&key).into_iter().flatten().enumerate();
        let nearest = alike.max_by_key(|(_, one)| (one.built.list.hashes()[1] == grids, one.call));
        let nearest = nearest.filter(|(_, one)| one.built.list.first_difference(list).is_none());
        let may_build = self.debt < MOST_DEBT;

        let (why, earlier) = if let Some((at, Cached { built, .. })) = nearest {
            let changes = list.changes(&built.list);
            let resized =
                changes.iter().filter(|&&at| list.get(at).size() != built.list.get(at).size());
            // Another batch size that comes again is worth a graph of its own.
            if 4 * resized.count() > list.len() && self.has_seen(key ^ grids) && may_build {
                ("the grids of most operations have changed".to_owned(), None)
            } else {
                let built = &mut self.by_shape.get_mut(&key)?[at].built;
                match if changes.is_empty() { Ok(()) } else { built.patch(list, &changes) } {
                    Ok(()) => {
                        self.note(
                            if changes.is_empty() { Outcome::Replayed } else { Outcome::Patched },
                            None,
                        );
                        return self.take_for_launch(key, at);
                    }
                    Err(unfit) => (unfit.to_string(), Some(self.remove(key, at))),
                }
            }
        } else {
            let has_seen = self.has_seen(key) | self.has_seen(key ^ grids) | self.has_new_child;
            let why = self.difference(list);
            if !has_seen {
                self.note(Outcome::Direct, Some(why));
                return None;
            }
            (why, None)
        };
        if !may_build {
            self.note(
                Outcome::Direct,
                Some(format!("{why}, and recent graphs were used too seldom to build another")),
            );
            return None;
        }
        if !self.make_room(list.len()) {
            self.note(
                Outcome::Direct,
                Some(format!("{why}, and this call's other graphs fill the cache")),
            );
            return None;
        }
        match Template::empty(slot)
            .and_then(|template| Built::new(template, list, earlier.as_ref()))
        {
            Ok(built) => {
                self.note(Outcome::Rebuilt, Some(why));
                (self.count, self.nodes) = (self.count + 1, self.nodes + built.list.len());
                let alike = self.by_shape.entry(key).or_default();
                alike.push(Cached { built, call: 0, part: self.parts });
                let at = alike.len() - 1;
                self.take_for_launch(key, at)
            }
            Err(error) => {
                self.debt += COST_OF_BUILDING;
                self.note(Outcome::Direct, Some(format!("its graph could not be built: {error}")));
                None
            }
        }
    }

    fn take_for_launch(&mut self, key: u64, at: usize) -> Option<&Template> {
        let cached = &mut self.by_shape.get_mut(&key)?[at];
        cached.call = self.call;
        Some(&cached.built.template)
    }

    fn remove(&mut self, key: u64, at: usize) -> Built {
        let alike = self.by_shape.entry(key).or_default();
        let Cached { built, .. } = alike.swap_remove(at);
        if alike.is_empty() {
            self.by_shape.remove(&key);
        }
        (self.count, self.nodes) = (self.count - 1, self.nodes - built.list.len());
        built
    }

    /// Drops the graphs that have gone unused for longest, but none of this call's.
    fn make_room(&mut self, nodes: usize) -> bool {
        while self.count == MOST_GRAPHS || self.nodes + nodes > MOST_NODES {
            let all = self.by_shape.iter().flat_map(|(&key, alike)| {
                alike.iter().enumerate().map(move |(at, one)| (one.call, key, at))
            });
            let Some((_, key, at)) = all.min().filter(|oldest| oldest.0 < self.call) else {
                return false;
            };
            self.remove(key, at);
        }
        true
    }

    /// In words, how a list differs from the latest graph in its place. Only the first reason of a call is kept.
    fn difference(&self, list: &List) -> String {
        let in_place = self.by_shape.values().flatten().filter(|one| one.part == self.parts);
        let latest = (self.outcome < Some(Outcome::Rebuilt))
            .then(|| in_place.max_by_key(|one| one.call))
            .flatten();
        let Some((old, at)) =
            latest.and_then(|one| Some((&one.built.list, one.built.list.first_difference(list)?)))
        else {
            return "the cache had no graph yet".to_owned();
        };
        let ([was, is], number) =
            ([old, list].map(|list| (at < list.len()).then(|| list.get(at).name)), at + 1);
        match was.zip(is) {
            Some((was, is)) if was == is => {
                format!("operation {number}, `{is}`, has changed in a way that cannot be patched")
            }
            Some((was, is)) => {
                format!("operation {number} is `{is}`, where the last graph has `{was}`")
            }
            None => format!(
                "there are {} operations, where the last graph has {}",
                list.len(),
                old.len()
            ),
        }
    }

    /// Those of the latest call that launched any.
    pub(crate) fn to_dot(&self) -> String {
        let latest = self.by_shape.values().flatten().map(|one| one.call).max();
        let mut graphs: Vec<_> =
            self.by_shape.values().flatten().filter(|one| Some(one.call) == latest).collect();
        graphs.sort_by_key(|one| one.part);
        Built::to_dot(graphs.into_iter().map(|one| &one.built))
    }
}

impl std::fmt::Display for Unfit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Order => write!(f, "operations that were independent now use the same memory"),
            Self::Grid(name) => {
                write!(f, "the grid of `{name}` has changed in a way that no patch allows")
            }
            Self::Refused(error) => write!(f, "the driver refused a patch: {error}"),
        }
    }
}
