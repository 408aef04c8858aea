//! Where simulated ranks leave data for each other.
//!
//! A rank's stream posts what it sends, waits at a barrier for its peers' posts, and takes what it receives.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use super::reduce::reduce;
use crate::base::lock_order::ANYWHERE;
use crate::base::sync::{Mutex, lock};
use crate::driver::host::{Collective, Effect, HostWork};
use crate::driver::unwritten::PATTERN;
use crate::nccl::call::{Call, Operation, Participants, Round, Rounds, Side};
use crate::nccl::matcher::Matcher;

/// The data on its way between the ranks of one communicator.
pub(super) struct Exchange {
    world_size: usize,
    board: Mutex<Board, ANYWHERE>,
}

#[derive(Default)]
struct Board {
    /// The calls that have been queued, a graph's at each replay.
    queued: Rounds,
    rounds: BTreeMap<Round, Posts>,
    /// The sides that have made or captured a call.
    connected: BTreeMap<Participants, BTreeSet<Side>>,
    aborted: BTreeSet<usize>,
}

#[derive(Default)]
struct Posts {
    data: BTreeMap<usize, Vec<u8>>,
    arrived: usize,
    departed: usize,
}

impl Exchange {
    /// The exchange of the ranks that share this matcher.
    pub(super) fn of(matcher: &Arc<Matcher>) -> Arc<Self> {
        static ALL: Mutex<Vec<(Weak<Matcher>, Weak<Exchange>)>> = Mutex::new(Vec::new());
        let (mut all, key) = (lock(&ALL), Arc::downgrade(matcher));
        all.retain(|(_, exchange)| exchange.strong_count() > 0);
        let known = all.iter().find(|(other, _)| other.ptr_eq(&key));
        known.and_then(|(_, exchange)| exchange.upgrade()).unwrap_or_else(|| {
            let new = Arc::new(Self { world_size: matcher.world_size, board: Mutex::default() });
            all.push((key, Arc::downgrade(&new)));
            new
        })
    }

    fn callers(&self, participants: Participants) -> usize {
        if participants == Participants::Everyone { self.world_size } else { 2 }
    }

    pub(super) fn connect(&self, side: Side) {
        lock(&self.board).connected.entry(side.participants).or_default().insert(side);
    }

    /// Whether the other sides of this one have connected too.
    pub(super) fn is_connected(&self, side: Side) -> bool {
        lock(&self.board).connected[&side.participants].len() == self.callers(side.participants)
    }

    /// Lets a rank's calls end without its peers.
    pub(super) fn abort(&self, rank: usize) {
        lock(&self.board).aborted.insert(rank);
    }

    /// The work of a rank's next calls, which make progress together, as those of a group do.
    pub(super) fn launch(self: &Arc<Self>, rank: usize, calls: &[Call]) -> Collective {
        let part = |&call: &Call| {
            let round = lock(&self.board).queued.next(Side::of(rank, &call));
            Part { exchange: self.clone(), rank, round, call }
        };
        stages(calls.iter().map(part).collect())
    }
}

/// One rank's part in a round.
#[derive(Clone)]
struct Part {
    exchange: Arc<Exchange>,
    rank: usize,
    round: Round,
    call: Call,
}

impl Part {
    fn callers(&self) -> usize {
        self.exchange.callers(self.round.participants)
    }

    fn post(&self, data: Option<&[u8]>) {
        let mut board = lock(&self.exchange.board);
        let posts = board.rounds.entry(self.round).or_default();
        posts.data.extend(data.map(|data| (self.rank, data.to_vec())));
        posts.arrived += 1;
    }

    fn can_end(&self) -> bool {
        let board = lock(&self.exchange.board);
        board.aborted.contains(&self.rank)
            || board.rounds.get(&self.round).is_some_and(|posts| posts.arrived == self.callers())
    }

    fn take(&self, target: Option<&mut [u8]>) {
        let mut board = lock(&self.exchange.board);
        let posts = board.rounds.entry(self.round).or_default();
        match target {
            Some(target) if posts.arrived == self.callers() => self.compute(posts, target),
            // What an aborted collective leaves is garbage on hardware too.
            Some(target) => target.fill(0xff),
            None => {}
        }
        posts.departed += 1;
        if posts.departed == self.callers() {
            board.rounds.remove(&self.round);
        }
    }

    fn compute(&self, posts: &Posts, target: &mut [u8]) {
        let mut ranks: Vec<&[u8]> = posts.data.values().map(Vec::as_slice).collect();
        match self.call.operation {
            Operation::AllReduce(how) => reduce(self.call.element, how, &ranks, target),
            Operation::ReduceScatter(how) => {
                for data in &mut ranks {
                    *data = &data[self.rank * target.len()..];
                }
                reduce(self.call.element, how, &ranks, target);
            }
            _ => return target.copy_from_slice(&ranks.concat()),
        }
        // A maximum, or a sum of integers, would lose the mark of an unwritten word.
        for data in ranks {
            let words = target.chunks_exact_mut(4).zip(data.chunks_exact(4));
            words
                .filter(|(_, word)| *word == PATTERN)
                .for_each(|(word, _)| word.copy_from_slice(&PATTERN));
        }
    }
}

fn stages(parts: Vec<Part>) -> Collective {
    let post = |part: Part| {
        let (name, source) = (part.call.symbol(), part.call.source);
        HostWork::new(name, source.as_slice(), move |memory| {
            part.post(source.map(|_| memory.slice()));
        })
    };
    let take = |part: Part| {
        let (name, target) = (part.call.symbol(), part.call.target);
        HostWork::new(name, target.as_slice(), move |memory| {
            part.take(target.map(|_| memory.slice_mut()));
        })
        .with(Effect::Received)
    };
    Collective {
        before: parts.iter().cloned().map(post).collect(),
        after: parts.iter().cloned().map(take).collect(),
        is_open: Arc::new(move || parts.iter().all(Part::can_end)),
    }
}
