//! Queueing a group's calls: order their buffers, start them, wait for NCCL, then note the uses.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::call::{Call, Operation};
use super::captured;
use super::detour::Detour;
use super::link::Link;
use super::rank::Rank;
use super::watchdog::{Stage, Watchdog, Work};
use crate::base::sync::lock;
use crate::queue::Queue;
use crate::queue::recorded::RecordedEvent;
use crate::track::graph::escape;
use crate::track::graph::external::ExternalGraph;
use crate::track::submit::Submission;
use crate::track::usage::Use;
use crate::{Error, ErrorKind, Result};

/// How long NCCL is polled without sleeping. It takes longer only to connect to a peer.
const SPIN: Duration = Duration::from_millis(2);
/// How long a failed launch waits for NCCL to let go of its buffers.
const ABORT_LIMIT: Duration = Duration::from_secs(30);

/// One rank's calls, which start together.
pub(super) struct Batch<'a> {
    /// The caller has the right to make its calls.
    pub(super) rank: &'a Rank,
    pub(super) queue: &'a Queue,
    pub(super) calls: &'a [Call],
    pub(super) uses: &'a [Use<'a>],
}

impl Batch<'_> {
    fn watchdog(&self) -> &Arc<Watchdog> {
        &self.rank.watchdog
    }

    /// NCCL copies from a rank to itself only if both sides are in one group.
    fn check_calls_to_self(&self) -> Result<()> {
        let me = self.watchdog().rank;
        let sides = [Operation::Send { to: me }, Operation::Receive { from: me }];
        let [sends, receives] =
            sides.map(|side| self.calls.iter().filter(move |call| call.operation == side));
        if sends.clone().count() == receives.clone().count()
            && sends.zip(receives).all(|(send, receive)| send.matches(receive))
        {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "rank {me} is its own peer, which needs a `send` and a matching `receive` in one group; \
             name another rank, or use `gpu.copy`"
        )))
    }
}

/// Where a launch goes.
pub(super) enum Destination {
    /// With an event after what it is queued behind, if that time is not to count.
    Stream(Option<RecordedEvent>),
    Graph,
    ExternalGraph(Arc<ExternalGraph>),
}

impl Destination {
    pub(super) fn of(queue: &Queue) -> Result<Self> {
        if queue.is_capture() {
            return Ok(Self::Graph);
        }
        Ok(queue.external_graph()?.map_or(Self::Stream(None), Self::ExternalGraph))
    }

    fn is_graph(&self) -> bool {
        !matches!(self, Self::Stream(_))
    }
}

/// A launch that the rank's watchdog follows, from before NCCL hears of it.
pub(super) struct Watched<'a> {
    watchdog: &'a Watchdog,
    queue: &'a Queue,
    number: u64,
    /// Whether it leaves work on a stream that runs now.
    has_end: bool,
    marker: Option<usize>,
}

impl<'a> Watched<'a> {
    /// With no calls, it is for `with_raw`. After an error the caller fails the rank.
    #[inline]
    pub(super) fn begin(
        (watchdog, queue): (&'a Arc<Watchdog>, &'a Queue),
        destination: &mut Destination,
        calls: &[Call],
    ) -> Result<Self> {
        let (is_captured, mut start, mut marker) = (destination.is_graph(), None, None);
        let is_ours = matches!(destination, Destination::Graph);
        let has_work = calls.is_empty() || has_work(calls);
        match destination {
            Destination::Stream(event) => start = event.take(),
            Destination::Graph => captured::add(watchdog, queue, calls),
            Destination::ExternalGraph(_) if !has_work => {}
            Destination::ExternalGraph(graph) => {
                captured::add_external(watchdog, graph);
                marker = Some(watchdog.markers.begin(queue, graph)?);
            }
        }
        let number =
            watchdog.begin(calls.first().map_or(Work::Raw, |&call| Work::Call(call)), start);
        // Within the process, the calls in one of our graphs are compared at each replay.
        if !is_ours {
            watchdog.matcher.enter(watchdog.rank, calls)?;
        }
        match watchdog.line.get() {
            Some(line) if calls.is_empty() => line.enter_raw(),
            Some(line) => line.enter(calls, is_captured, || watchdog.error.check())?,
            None => {}
        }
        Ok(Self { watchdog, queue, number, has_end: has_work && !is_captured, marker })
    }

    /// Call it once the launch is on the stream.
    #[inline]
    pub(super) fn end(&self) -> Result<()> {
        self.marker.map_or(Ok(()), |word| self.watchdog.markers.end(self.queue, word))?;
        let end = self.has_end.then(|| self.queue.record()).transpose()?;
        self.watchdog.end(self.number, end);
        Ok(())
    }
}

/// Waits until the host's part of a rank's last call is over, for as long as `go_on` allows.
#[inline(never)]
pub(super) fn await_ready(watchdog: &Watchdog, go_on: &dyn Fn() -> Result<()>) -> Result<()> {
    let since = Instant::now();
    while !watchdog.is_ready()? {
        watchdog.slot.check()?;
        go_on()?;
        match since.elapsed() {
            spent if spent < SPIN => thread::yield_now(),
            spent => thread::sleep((spent / 16).min(SPIN)),
        }
    }
    Ok(())
}

/// A batch whose stream has been ordered after the other uses of its buffers.
struct Ordered<'a> {
    batch: &'a Batch<'a>,
    destination: Destination,
    detour: Option<Detour<'a>>,
    watched: Option<Watched<'a>>,
    submission: Submission<'a, &'a [Use<'a>]>,
}

impl<'a> Ordered<'a> {
    #[inline]
    fn new(batch: &'a Batch<'a>) -> Result<Self> {
        let Batch { rank, queue, calls, uses } = *batch;
        let (name, is_own) = (calls[0].method(), queue.id == rank.queue.id);
        let call =
            if is_own { escape::Call::Collective(name) } else { escape::Call::Function(name) };
        queue.slot.with(|| {
            let submission = Submission::begin(queue, call, uses)?;
            let destination = if is_own {
                Destination::Stream(has_work(calls).then(|| queue.record()).transpose()?)
            } else {
                Destination::of(queue)?
            };
            Ok(Self { batch, destination, detour: None, watched: None, submission })
        })
    }

    /// Hands the calls to NCCL, and says whether they are known to be queued.
    #[inline]
    fn queue(&self, link: Option<&mut Box<dyn Link>>) -> Result<bool> {
        let Batch { queue, calls, .. } = *self.batch;
        let calls = self.detour.as_ref().map_or(calls, |detour| &detour.calls);
        let Some(link) = link.filter(|_| has_work(calls)) else { return Ok(true) };
        // SAFETY: `with` binds, and the queue is of the rank's slot and has been ordered after the buffers'
        // other uses. They stay borrowed until `run` has noted these, after NCCL or the abort. The graph
        // holds the memory of a detour's temporaries.
        queue.slot.with(|| unsafe { link.queue(calls, queue.stream) })
    }
}

fn has_work(calls: &[Call]) -> bool {
    !calls.iter().all(Call::is_empty)
}

/// Queues batches, each of which has a call.
pub(super) fn launch(batches: &[Batch<'_>]) -> Result<()> {
    batches.iter().try_for_each(Batch::check_calls_to_self)?;
    // Its drop may run clean-ups, so it outlives the uses.
    let _unmatched = batches.iter().find_map(|one| one.watchdog().matcher.hold_off_device_syncs());
    match batches {
        [] => Ok(()),
        [batch] => run(&mut [Ordered::new(batch)?]),
        _ => run_several(batches),
    }
}

#[inline(never)]
fn run_several(batches: &[Batch<'_>]) -> Result<()> {
    let mut all = batches.iter().map(Ordered::new).collect::<Result<SmallVec<[_; 8]>>>()?;
    if all.iter().any(|one| one.destination.is_graph() != all[0].destination.is_graph()) {
        let message = "some members of this group are being captured and some are not, which NCCL refuses; \
                       capture on every member's device, or on none";
        return Err(Error::new(ErrorKind::Capture, message));
    }
    run(&mut all)
}

#[expect(clippy::inline_always, reason = "one rank's launch then has no loops and no lists")]
#[inline(always)]
fn run(all: &mut [Ordered<'_>]) -> Result<()> {
    for Ordered { batch, destination, detour, .. } in &mut *all {
        if destination.is_graph() && batch.watchdog().matcher.world_size > 1 {
            *detour = Detour::begin(batch.queue, batch.calls, batch.uses)?;
        }
    }
    // From here on peers may hear of the calls, so a failure is the end of the ranks.
    let outcome = start(all).map_err(|cause| {
        abort(&all.iter().map(|one| &**one.batch.watchdog()).collect::<Vec<_>>(), cause)
    });
    all.iter_mut().fold(outcome, |outcome, one| one.submission.end(outcome))
}

#[expect(clippy::inline_always, reason = "as for `run`")]
#[inline(always)]
fn start(all: &mut [Ordered<'_>]) -> Result<()> {
    let healthy =
        |all: &[Ordered<'_>]| all.iter().try_for_each(|one| one.batch.watchdog().error.check());
    for Ordered { batch, destination, watched, .. } in &mut *all {
        *watched = Some(Watched::begin((batch.watchdog(), batch.queue), destination, batch.calls)?);
    }

    // A link is taken away only after its rank has failed, and not while it is locked.
    let first = all[0].batch;
    let is_queued = if all.len() == 1 && first.calls.len() == 1 {
        let mut link = lock(&first.watchdog().link);
        healthy(all).and_then(|()| all[0].queue(link.as_mut()))?
    } else {
        queue_together(all, &|| healthy(all))?
    };
    if !is_queued {
        all.iter().try_for_each(|one| await_ready(one.batch.watchdog(), &|| healthy(all)))?;
    }
    all.iter_mut().filter_map(|one| one.detour.as_mut()).try_for_each(Detour::end)?;
    all.iter().filter_map(|one| one.watched.as_ref()).try_for_each(Watched::end)?;
    // An aborted call may return as if all were well.
    healthy(all)
}

#[inline(never)]
fn queue_together(all: &[Ordered<'_>], healthy: &dyn Fn() -> Result<()>) -> Result<bool> {
    let mut links: SmallVec<[_; 8]> =
        all.iter().map(|one| lock(&one.batch.watchdog().link)).collect();
    healthy()?;
    let first = all[0].batch.watchdog();
    first.backend.together(first.slot, &mut || {
        let mut queued = all.iter().zip(&mut links).map(|(one, link)| one.queue(link.as_mut()));
        queued.try_fold(true, |all, one| Ok(one? && all))
    })
}

/// Fails every rank of a launch, and waits until NCCL can queue no more of it.
#[cold]
pub(super) fn abort(watchdogs: &[&Watchdog], cause: Error) -> Error {
    // If the cause is one rank's failure, it is already in its final words.
    let known = watchdogs.iter().find_map(|watchdog| watchdog.error.check().err());
    for watchdog in watchdogs {
        watchdog.fail(match &known {
            Some(known) => Error::new(known.kind(), "another rank of its group failed"),
            None => cause.duplicate(),
        });
    }
    for watchdog in watchdogs {
        if !watchdog.await_stage(Stage::Stopped, ABORT_LIMIT) {
            // A lost device frees no memory, so whatever NCCL still does is harmless.
            watchdog
                .slot
                .health
                .lose(Error::new(ErrorKind::Library, "NCCL does not return from an abort"));
        }
    }
    let told: Vec<Error> =
        watchdogs.iter().filter_map(|watchdog| watchdog.error.check().err()).collect();
    known.into_iter().chain(told).next().unwrap_or(cause)
}
