//! Queueing a group's calls: order their buffers, start them, wait for NCCL, then note the uses.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::call::{Call, Operation};
use super::detour::Detour;
use super::rank::Calling;
use super::watchdog::{Stage, Watchdog, Work};
use super::{captured, link};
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

/// One rank's calls in a group.
pub(super) struct Batch<'a> {
    pub(super) rank: Calling<'a>,
    pub(super) queue: &'a Queue,
    pub(super) calls: SmallVec<[Call; 1]>,
    pub(super) uses: SmallVec<[Use<'a>; 2]>,
}

impl Batch<'_> {
    pub(super) fn watchdog(&self) -> &Arc<Watchdog> {
        &self.rank.0.watchdog
    }

    fn is_on_own_stream(&self) -> bool {
        self.queue.id == self.rank.0.queue.id
    }

    /// NCCL copies from a rank to itself only if both sides are in one group.
    fn check_calls_to_self(&self) -> Result<()> {
        let me = self.watchdog().rank;
        let side = |operation| self.calls.iter().filter(move |call| call.operation == operation);
        let (sends, receives) =
            (side(Operation::Send { to: me }), side(Operation::Receive { from: me }));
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
    pub(super) fn begin(
        (watchdog, queue): (&'a Arc<Watchdog>, &'a Queue),
        destination: Destination,
        calls: &[Call],
    ) -> Result<Self> {
        let (is_captured, mut start, mut marker) = (destination.is_graph(), None, None);
        let is_ours = matches!(destination, Destination::Graph);
        let has_work = calls.is_empty() || !calls.iter().all(Call::is_empty);
        match destination {
            Destination::Stream(event) => start = event,
            Destination::Graph => captured::add(watchdog, queue, calls),
            Destination::ExternalGraph(_) if !has_work => {}
            Destination::ExternalGraph(graph) => {
                captured::add_external(watchdog, &graph);
                marker = Some(watchdog.markers.begin(queue, &graph)?);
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
    pub(super) fn end(&self) -> Result<()> {
        self.marker.map_or(Ok(()), |word| self.watchdog.markers.end(self.queue, word))?;
        let end = self.has_end.then(|| self.queue.record()).transpose()?;
        self.watchdog.end(self.number, end);
        Ok(())
    }
}

/// Waits until the host's part of a rank's last call is over, for as long as `go_on` allows.
pub(super) fn await_ready(watchdog: &Watchdog, go_on: impl Fn() -> Result<()>) -> Result<()> {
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

pub(super) fn launch(batches: &[Batch<'_>]) -> Result<()> {
    let batches: SmallVec<[_; 8]> = batches.iter().filter(|one| !one.calls.is_empty()).collect();
    batches.iter().try_for_each(|batch| batch.check_calls_to_self())?;
    // Its drop may run clean-ups, so it outlives the uses.
    let _unmatched = batches.iter().find_map(|one| one.watchdog().matcher.hold_off_device_syncs());
    let mut submissions = SmallVec::<[_; 2]>::new();
    let mut destinations = SmallVec::<[_; 2]>::new();
    for batch @ Batch { queue, uses, calls, .. } in batches.iter().copied() {
        queue.slot.with(|| {
            let (call, is_own) = (calls[0].method(), batch.is_on_own_stream());
            let call =
                if is_own { escape::Call::Collective(call) } else { escape::Call::Function(call) };
            submissions.push(Submission::begin(queue, call, uses.as_slice())?);
            destinations.push(if is_own {
                let has_work = !calls.iter().all(Call::is_empty);
                Destination::Stream(has_work.then(|| queue.record()).transpose()?)
            } else {
                Destination::of(queue)?
            });
            Ok(())
        })?;
    }
    if destinations.windows(2).any(|pair| pair[0].is_graph() != pair[1].is_graph()) {
        let message = "some members of this group are being captured and some are not, which NCCL refuses; \
                       capture on every member's device, or on none";
        return Err(Error::new(ErrorKind::Capture, message));
    }

    let mut detours = Vec::new();
    if destinations.first().is_some_and(Destination::is_graph) {
        for batch in &batches {
            let has_peers = batch.watchdog().matcher.world_size > 1;
            let uses = if has_peers { batch.uses.as_slice() } else { &[] };
            detours.push(Detour::begin(batch.queue, &batch.calls, uses)?);
        }
    }

    // From here on peers may hear of the calls, so a failure is the end of the ranks.
    let outcome = start(&batches, destinations, &mut detours).map_err(|cause| {
        abort(&batches.iter().map(|batch| &**batch.watchdog()).collect::<Vec<_>>(), cause)
    });
    submissions.iter_mut().fold(outcome, |outcome, submission| submission.end(outcome))
}

/// In a capture, `detours` has an entry for each batch.
fn start(
    batches: &[&Batch<'_>],
    destinations: SmallVec<[Destination; 2]>,
    detours: &mut [Option<Detour<'_>>],
) -> Result<()> {
    let Some(first) = batches.first() else { return Ok(()) };
    let watchdogs = || batches.iter().map(|batch| batch.watchdog());
    let healthy = || watchdogs().try_for_each(|watchdog| watchdog.error.check());
    let mut watched = SmallVec::<[_; 2]>::new();
    for (batch, destination) in batches.iter().zip(destinations) {
        watched.push(Watched::begin((batch.watchdog(), batch.queue), destination, &batch.calls)?);
    }

    // A link is taken away only after its rank has failed, and not while it is locked.
    let mut links: SmallVec<[_; 8]> = watchdogs().map(|watchdog| lock(&watchdog.link)).collect();
    healthy()?;
    let is_alone = batches.len() == 1 && first.calls.len() == 1;
    let is_queued = link::together(first.queue.slot, is_alone, || {
        let links = links.iter_mut().filter_map(|link| link.as_mut()).zip(batches);
        let calls = |index: usize| match detours.get(index) {
            Some(Some(detour)) => detour.calls.as_slice(),
            _ => batches[index].calls.as_slice(),
        };
        // SAFETY: the queue is of the rank's slot and has been ordered after the buffers' other
        // uses. They stay borrowed until `launch` has noted these, after NCCL or the abort.
        // The graph holds the memory of a detour's temporaries.
        links
            .enumerate()
            .map(|(index, (link, batch))| unsafe { link.queue(batch.queue, calls(index)) })
            .try_fold(true, |all, one| Ok(one? && all))
    })?;
    drop(links);

    if !is_queued {
        watchdogs().try_for_each(|watchdog| await_ready(watchdog, healthy))?;
    }
    detours.iter_mut().flatten().try_for_each(Detour::end)?;
    // An aborted call may return as if all were well.
    watched.iter().try_for_each(Watched::end).and_then(|()| healthy())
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
