//! A thread for each rank of this process but the first, which launches its graphs.
//!
//! A graph's launch may block until the graph has run in part, and so until its peers' graphs are launched.
//! NVIDIA warns that one thread cannot launch them all.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use smallvec::SmallVec;

use crate::base::lock_order::MESH_THREADS;
use crate::base::process;
use crate::base::sync::{Mutex, lock};
use crate::base::threads::spawn;
use crate::nccl::Communicator;
use crate::{ANY, Graph, Result};

type Rank = Arc<Communicator<ANY>>;

/// They are started by the first replay, and end with this.
#[derive(Default)]
pub(super) struct Replayers(Mutex<Vec<Replayer>, MESH_THREADS>);

struct Replayer {
    graphs: SyncSender<(Rank, Graph<ANY>)>,
    outcomes: Receiver<(Graph<ANY>, Result<()>)>,
}

/// The peers' graphs would wait for one that fails.
fn replay(rank: &Rank, graph: &mut Graph<ANY>) -> Result<()> {
    rank.device()
        .try_run(|gpu| gpu.replay(graph))
        .inspect_err(|error| rank.abort(error.duplicate()))
}

impl Replayer {
    fn start() -> Result<Self> {
        let (graphs, given) = sync_channel::<(Rank, Graph<ANY>)>(1);
        let (answers, outcomes) = sync_channel(1);
        let serve = move || {
            for (rank, mut graph) in given {
                let outcome = replay(&rank, &mut graph);
                // The mesh's drop must be the last.
                drop(rank);
                drop(answers.send((graph, outcome)));
            }
        };
        spawn("mesh replays", serve).map(|()| Self { graphs, outcomes })
    }
}

impl Replayers {
    /// Replays each rank's graph, all at once.
    pub(super) fn replay(
        &self,
        ranks: &[Rank],
        graphs: &mut SmallVec<[Graph<ANY>; 1]>,
    ) -> Result<()> {
        const ALIVE: &str = "a replay does not panic, so its thread lives as long as the mesh";
        process::check()?;
        let mut threads = lock(&self.0);
        while threads.len() + 1 < ranks.len() {
            threads.push(Replayer::start()?);
        }
        for ((thread, rank), graph) in threads.iter().zip(&ranks[1..]).zip(graphs.drain(1..)) {
            thread.graphs.send((rank.clone(), graph)).expect(ALIVE);
        }
        let mut first_error = replay(&ranks[0], &mut graphs[0]);
        for thread in &*threads {
            let (graph, outcome) = thread.outcomes.recv().expect(ALIVE);
            graphs.push(graph);
            first_error = first_error.and(outcome);
        }
        first_error
    }
}
