//! Collectives on the simulator.
//!
//! A rank's stream posts what it sends, waits at a barrier for its peers' posts, and takes what it
//! receives. As with NCCL, the first call among some ranks holds the host until all have made theirs.

use std::sync::Arc;

use super::call::{Call, Operation, Participants, Round, Side};
use super::exchange::Posts;
use super::matcher::Matcher;
use crate::Result;
use crate::base::sync::lock;
use crate::driver::RawStream;
use crate::driver::host::{Collective, Host, HostWork};

/// One rank's part in a round.
#[derive(Clone)]
struct Part {
    matcher: Arc<Matcher>,
    rank: usize,
    round: Round,
    call: Call,
}

fn callers(matcher: &Matcher, participants: Participants) -> usize {
    if participants == Participants::Everyone { matcher.world_size } else { 2 }
}

impl Part {
    fn callers(&self) -> usize {
        callers(&self.matcher, self.round.participants)
    }

    fn post(&self, data: Option<&[u8]>) {
        let mut board = lock(&self.matcher.exchange.0);
        let posts = board.rounds.entry(self.round).or_default();
        posts.data.extend(data.map(|data| (self.rank, data.to_vec())));
        posts.arrived += 1;
    }

    fn can_end(&self) -> bool {
        let board = lock(&self.matcher.exchange.0);
        board.aborted.contains(&self.rank)
            || board.rounds.get(&self.round).is_some_and(|posts| posts.arrived == self.callers())
    }

    fn take(&self, target: Option<&mut [u8]>) {
        let mut board = lock(&self.matcher.exchange.0);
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
            Operation::AllReduce(how) => (self.call.element.reduce)(how, &ranks, target),
            Operation::ReduceScatter(how) => {
                for data in &mut ranks {
                    *data = &data[self.rank * target.len()..];
                }
                (self.call.element.reduce)(how, &ranks, target);
            }
            _ => target.copy_from_slice(&ranks.concat()),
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
    };
    Collective {
        before: parts.iter().cloned().map(post).collect(),
        after: parts.iter().cloned().map(take).collect(),
        is_open: Arc::new(move || parts.iter().all(Part::can_end)),
    }
}

/// A simulated communicator.
pub(super) struct Handle {
    host: &'static dyn Host,
    pub(super) object: usize,
    matcher: Arc<Matcher>,
    rank: usize,
    /// Those of the last launch.
    participants: Vec<Participants>,
}

impl Handle {
    pub(super) fn join(
        host: &'static dyn Host,
        matcher: Arc<Matcher>,
        rank: usize,
    ) -> Result<Self> {
        let object = host.create_object("ncclCommInitRankConfig")?;
        Ok(Self { host, object, matcher, rank, participants: Vec::new() })
    }

    pub(super) fn is_ready(&self) -> bool {
        let is_connected = |participants: &Participants| {
            lock(&self.matcher.exchange.0).connected[participants].len()
                == callers(&self.matcher, *participants)
        };
        self.matcher.has_everyone() && self.participants.iter().all(is_connected)
    }

    /// Queues calls that make progress together, as those of a group do.
    pub(super) fn queue(&mut self, calls: Vec<Call>, stream: RawStream) -> Result<()> {
        let (matcher, rank) = (self.matcher.clone(), self.rank);
        let buffers = calls.iter().flat_map(|call| [call.source, call.target]).flatten();
        let shared: Vec<_> = buffers.filter(|_| matcher.world_size > 1).collect();
        self.participants.clear();
        for side in calls.iter().map(|call| Side::of(rank, call)) {
            lock(&matcher.exchange.0).connected.entry(side.participants).or_default().insert(side);
            self.participants.push(side.participants);
        }
        let name = calls[0].symbol();
        let next_launch = move || {
            let part = |&call: &Call| {
                let round = lock(&matcher.exchange.0).queued.next(Side::of(rank, &call));
                Part { matcher: matcher.clone(), rank, round, call }
            };
            stages(calls.iter().map(part).collect())
        };
        self.host.enqueue_collective(name, stream, &shared, Arc::new(next_launch))
    }

    pub(super) fn release(self, abort: bool) -> Result<()> {
        self.matcher.exchange.abort(self.rank);
        let name = if abort { "ncclCommAbort" } else { "ncclCommDestroy" };
        self.host.destroy_object(name, self.object)
    }
}
