//! A capture's operations, and their uses, which are collected instead of ordered.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, Weak};

use super::escape::Call;
use super::listing;
use crate::base::lock_order::{LISTED, SET_UP};
use crate::base::sync::{Mutex, lock};
use crate::nodes::kernel::Reach;
use crate::nodes::list::{List, Touch};
use crate::nodes::recording::{self, Recording};
use crate::queue::{Kind, Queue};
use crate::track::resource::{Release, Resource};
use crate::track::usage::Use;
use crate::{Error, ErrorKind, Result};

/// A use that a graph repeats at each replay. It keeps the resource alive.
pub(crate) struct CapturedUse {
    pub(in crate::track) resource: Arc<Resource>,
    pub(in crate::track) range: Range<u64>,
    pub(in crate::track) write: bool,
}

/// Something with work in a graph that must know of each replay, such as a rank with collectives.
pub(crate) trait Participant: Any + Send + Sync {
    /// Refuses a replay on `queue`, before any participant has begun it.
    fn check(&self, _: &Queue) -> Result<()> {
        Ok(())
    }

    /// Calls `launch`, which queues the graph on `queue`.
    fn replay(&self, _: &Queue, launch: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        launch()
    }
}

/// The value of a [`Kind::Capture`].
struct Collected {
    /// The id of the stream whose token began the capture.
    origin: u64,
    /// The allocator's state.
    temporaries: Weak<dyn Any + Send + Sync>,
    /// `None` once the capture has ended.
    uses: Mutex<Option<Vec<CapturedUse>>>,
    participants: Mutex<Vec<Arc<dyn Participant>>, SET_UP>,
    /// It is there while the driver captures the stream.
    recording: Mutex<Option<Recording>, LISTED>,
}

fn collected(queue: &Queue) -> Option<&Collected> {
    match &queue.kind {
        Kind::Capture(value) => value.downcast_ref(),
        _ => None,
    }
}

/// Makes a stream whose uses are collected.
pub(crate) fn create_stream<T: Any + Send + Sync>(
    origin: &Queue,
    temporaries: &Arc<T>,
) -> Result<Arc<Queue>> {
    let temporaries = Arc::<T>::downgrade(temporaries);
    let collected = Collected {
        origin: origin.id,
        temporaries,
        uses: Mutex::new(Some(Vec::new())),
        participants: Mutex::default(),
        recording: Mutex::default(),
    };
    Queue::create(origin.slot, 0, Kind::Capture(Box::new(collected)))
}

/// What [`create_stream`] was given for a capture that is open.
pub(crate) fn temporaries<T: Any + Send + Sync>(queue: &Queue) -> Arc<T> {
    let any = collected(queue).and_then(|collected| collected.temporaries.upgrade());
    any.and_then(|any| any.downcast().ok()).expect("a capture's token ends with its closure")
}

/// For a capture's stream, the id of the one whose token began it.
pub(crate) fn origin(queue: &Queue) -> Option<u64> {
    collected(queue).map(|collected| collected.origin)
}

/// Whether this is the stream of a capture that has not ended.
pub(crate) fn is_open(queue: &Queue) -> bool {
    collected(queue).is_some_and(|collected| lock(&collected.uses).is_some())
}

/// Gives a capture the recording of its operations, or takes that.
pub(crate) fn replace_recording(queue: &Queue, new: Option<Recording>) -> Option<Recording> {
    std::mem::replace(&mut *lock(&collected(queue)?.recording), new)
}

/// Lends the recording of a capture that is open, with the context current.
pub(crate) fn record<R>(
    queue: &Queue,
    body: impl FnOnce(&mut Recording) -> Result<R>,
) -> Result<R> {
    let collected = collected(queue).expect("only `create_stream` makes a capture's stream");
    queue.slot.with(|| {
        body(lock(&collected.recording).as_mut().expect("a capture's token ends with its closure"))
    })
}

/// The uses have been added to the capture's, which keeps their buffers alive.
fn touches(queue: &Queue, list: &mut List, uses: &[Use<'_>]) -> Vec<Touch> {
    uses.iter().filter_map(|usage| listing::touch((list, queue.id), usage, |_| {})).collect()
}

/// Lists an operation of ours, whose uses have been added.
pub(in crate::track) fn list(
    queue: &Queue,
    uses: &[Use<'_>],
    add: impl FnOnce(&mut List),
) -> Result<()> {
    record(queue, |recording| {
        let list = recording.list()?;
        for touch in touches(queue, list, uses) {
            list.touch(touch);
        }
        add(list);
        Ok(())
    })
}

/// Notes that other code is about to queue work, whose uses have been added. [`Recording::end_call`] follows.
#[cold]
pub(in crate::track) fn begin_call(queue: &Queue, call: Call, uses: &[Use<'_>]) -> Result<()> {
    let is_unbounded = matches!(call, Call::Launcher(_, false) | Call::Function("with_raw"));
    let (name, reach) = (call.name(), if is_unbounded { Reach::Anything } else { Reach::Serial });
    record(queue, |recording| {
        recording.begin_call(|list| recording::Call {
            name,
            reach,
            touches: touches(queue, list, uses),
        })
    })
}

/// Adds a use to a capture's.
pub(in crate::track) fn add(
    queue: &Queue,
    resource: &Arc<Resource>,
    range: Range<u64>,
    write: bool,
) -> Result<()> {
    if matches!(resource.release, Release::External(_)) {
        let message = "a borrowed buffer cannot be captured, as the graph could not keep it alive; \
                       copy it into a `DeviceVec`, or take it over";
        return Err(Error::new(ErrorKind::Capture, message));
    }
    if let Release::Temporary(place) = &resource.release
        && place.capture(queue, resource, write)?
    {
        return Ok(());
    }
    push(queue, resource, range, write);
    Ok(())
}

/// Makes all of a resource one of a capture's uses.
pub(crate) fn hold(queue: &Queue, resource: &Arc<Resource>, write: bool) {
    push(queue, resource, resource.extent.clone(), write);
}

fn push(queue: &Queue, resource: &Arc<Resource>, range: Range<u64>, write: bool) {
    resource.replay_lock.require();
    let uses = &collected(queue).expect("only `create_stream` makes a capture's stream").uses;
    lock(uses).get_or_insert_default().push(CapturedUse {
        resource: resource.clone(),
        range,
        write,
    });
}

/// Ends the collecting, and gives the uses.
pub(crate) fn take_uses(queue: &Queue) -> Vec<CapturedUse> {
    collected(queue).and_then(|collected| lock(&collected.uses).take()).unwrap_or_default()
}

/// The capture's participant that `is_it` picks, or a new one.
pub(crate) fn participant<T: Participant>(
    queue: &Queue,
    is_it: impl Fn(&T) -> bool,
    make: impl FnOnce() -> T,
) -> Arc<T> {
    let collected = collected(queue).expect("only `create_stream` makes a capture's stream");
    let mut all = lock(&collected.participants);
    let typed =
        |one: &Arc<dyn Participant>| (one.clone() as Arc<dyn Any + Send + Sync>).downcast().ok();
    let known = all.iter().filter_map(typed).find(|one: &Arc<T>| is_it(one));
    known.unwrap_or_else(|| {
        let new = Arc::new(make());
        all.push(new.clone());
        new
    })
}

pub(crate) fn take_participants(queue: &Queue) -> Vec<Arc<dyn Participant>> {
    collected(queue)
        .map(|collected| std::mem::take(&mut *lock(&collected.participants)))
        .unwrap_or_default()
}

/// Calls `launch` through each of a graph's participants.
#[inline]
pub(crate) fn replay_through(
    participants: &[Arc<dyn Participant>],
    queue: &Queue,
    launch: &mut dyn FnMut() -> Result<()>,
) -> Result<()> {
    match participants {
        [] => launch(),
        [first, rest @ ..] => first.replay(queue, &mut || replay_through(rest, queue, launch)),
    }
}
