//! Noticing work that a capture's closure queues through another token. It runs once, and no replay
//! repeats it. That is an error if it leaves a result, or has to do with what was captured.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use crate::queue::{Kind, Queue};
use crate::track::range_tree::RangeTree;
use crate::track::resource::{Release, Resource};
use crate::track::usage::Use;
use crate::{Error, ErrorKind, Result};

/// What queues some work.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Call {
    /// A copy from or to the host. No graph can hold one, so it may leave a result, and may fill a new buffer that
    /// the graph then only reads.
    HostCopy(&'static str),
    /// Clearing a new buffer, which a graph may then read.
    Zeros,
    Kernel(&'static str),
    /// With whether it is declared `safe`, and so uses only its buffers.
    Launcher(&'static str, bool),
    /// A method of ours, or a library's function.
    Function(&'static str),
    /// A method of ours that no graph can hold.
    Uncapturable(&'static str),
    /// A call on a communicator's own stream.
    #[cfg_attr(not(feature = "nccl"), expect(dead_code))]
    Collective(&'static str),
    /// In words.
    Other(&'static str),
    /// It moves no data, or has been noted already.
    Unwatched,
}

impl Call {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::HostCopy(name)
            | Self::Kernel(name)
            | Self::Launcher(name, _)
            | Self::Function(name)
            | Self::Uncapturable(name)
            | Self::Collective(name)
            | Self::Other(name) => name,
            Self::Zeros => "zeros",
            Self::Unwatched => "a call that no graph can hold",
        }
    }
}

/// One use of a buffer, on the capturing thread.
struct Seen {
    /// Stands for the resource, without keeping it alive.
    buffer: Weak<()>,
    range: Range<u64>,
    write: bool,
    /// `None` if it was captured.
    escape: Option<Escape>,
}

#[derive(Clone, Copy)]
struct Escape {
    call: Call,
    /// The outermost `#[on_device]` function on another token.
    function: Option<&'static str>,
    /// It writes borrowed memory on the external stream that `capture` was called on.
    is_ported: bool,
    /// The memory was there before the capture.
    is_old: bool,
}

struct Watch {
    /// The capture's stream, and the token's that began it.
    capture: u64,
    origin: Arc<Queue>,
    epoch: u64,
    function: Option<&'static str>,
    seen: Vec<Seen>,
    /// Where the latest call's uses start.
    latest: usize,
    prune_at: usize,
}

thread_local! {
    /// Whether `WATCHES` has any. It has no destructor, so reading it is one instruction.
    static IS_WATCHING: Cell<bool> = const { Cell::new(false) };
    /// This thread's open captures, the innermost last.
    static WATCHES: RefCell<Vec<Watch>> = const { RefCell::new(Vec::new()) };
}

#[inline]
pub(crate) fn is_watching() -> bool {
    IS_WATCHING.get()
}

/// `None` while the thread ends.
fn watches<R>(body: impl FnOnce(&mut Vec<Watch>) -> R) -> Option<R> {
    let with = |watches: &RefCell<Vec<Watch>>| {
        let watches = &mut *watches.borrow_mut();
        let value = body(watches);
        IS_WATCHING.set(!watches.is_empty());
        value
    };
    WATCHES.try_with(with).ok()
}

/// Notes uses that are about to be queued. A later call may add to them.
#[cold]
pub(in crate::track) fn note<'a, U: std::borrow::Borrow<Use<'a>>>(
    queue: &Queue,
    call: Call,
    uses: impl Iterator<Item = U>,
) {
    // What another library captures does not run either.
    if call == Call::Unwatched || queue.is_externally_captured().unwrap_or(false) {
        return;
    }
    let buffer = |usage: U| {
        let usage = usage.borrow();
        let resource =
            usage.resource().filter(|resource| !matches!(resource.release, Release::Handle(..)))?;
        let is_borrowed = matches!(resource.release, Release::External(_));
        // A variable is shared even if its module was loaded in the capture.
        let epoch = if matches!(resource.release, Release::Module) { 0 } else { resource.epoch };
        Some((Resource::identity(resource), usage.range.clone(), usage.write, is_borrowed, epoch))
    };
    let buffers: Vec<_> = uses.filter_map(buffer).collect();
    watches(|watches| {
        for watch in &mut *watches {
            watch.latest = watch.seen.len();
        }
        // Another capture's work does not run.
        for watch in
            watches.iter_mut().filter(|watch| !queue.is_capture() || watch.capture == queue.id)
        {
            if watch.seen.len() >= watch.prune_at {
                watch.seen.retain(|seen| {
                    seen.buffer.strong_count() > 0 || seen.escape.is_some_and(|one| one.is_ported)
                });
                watch.prune_at = 64 + 2 * watch.seen.len();
            }
            watch.latest = watch.seen.len();
            let is_on_origin = queue.slot.index == watch.origin.slot.index
                && queue.stream == watch.origin.stream
                && matches!(watch.origin.kind, Kind::External(_));
            for (buffer, range, write, is_borrowed, epoch) in buffers.iter().cloned() {
                let is_ported = is_on_origin && is_borrowed && write;
                let escape = Escape {
                    call,
                    function: watch.function,
                    is_ported,
                    is_old: epoch < watch.epoch,
                };
                watch.seen.push(Seen {
                    buffer,
                    range,
                    write,
                    escape: (!queue.is_capture()).then_some(escape),
                });
            }
        }
    });
}

/// Names the library function for which the latest uses were noted.
#[inline]
#[cfg(feature = "_library")]
pub(crate) fn name_latest(function: &'static str) {
    #[cold]
    fn name(watches: &mut [Watch], function: &'static str) {
        let latest = watches.iter_mut().flat_map(|watch| &mut watch.seen[watch.latest..]);
        latest
            .filter_map(|seen| seen.escape.as_mut())
            .for_each(|one| one.call = Call::Function(function));
    }
    if is_watching() {
        watches(|watches| name(watches, function));
    }
}

/// While it lives, escapes are known to be in an annotated function. It has the captures that it told.
#[derive(Default)]
pub(crate) struct InFunction(usize);

impl InFunction {
    #[inline]
    pub(crate) fn enter(queue: &Queue, function: &'static str) -> Self {
        Self(if is_watching() { Self::tell(queue, function) } else { 0 })
    }

    #[cold]
    fn tell(queue: &Queue, function: &'static str) -> usize {
        let tell = |watches: &mut Vec<Watch>| {
            let unnamed = watches.iter_mut().rev().take_while(|watch| watch.function.is_none());
            unnamed.map(|watch| watch.function = Some(function)).count()
        };
        if queue.is_capture() { 0 } else { watches(tell).unwrap_or(0) }
    }

    #[cold]
    fn leave(told: usize) {
        watches(|watches| {
            watches.iter_mut().rev().take(told).for_each(|watch| watch.function = None);
        });
    }
}

impl Drop for InFunction {
    #[inline]
    fn drop(&mut self) {
        if self.0 > 0 {
            Self::leave(self.0);
        }
    }
}

/// Runs set-up that is meant to happen once, whichever capture first needs it.
pub(crate) fn unwatched<R>(set_up: impl FnOnce() -> R) -> R {
    struct Resume(Vec<Watch>);
    impl Drop for Resume {
        fn drop(&mut self) {
            watches(|watches| *watches = std::mem::take(&mut self.0));
        }
    }
    let _resume = is_watching().then(|| Resume(watches(std::mem::take).unwrap_or_default()));
    set_up()
}

/// Watches this thread until it drops.
pub(crate) struct Watching(());

impl Watching {
    pub(crate) fn start(origin: &Queue, capture: &Queue, epoch: u64) -> Self {
        let (capture, origin) = (capture.id, origin.share());
        let watch = Watch {
            capture,
            origin,
            epoch,
            function: None,
            seen: Vec::new(),
            latest: 0,
            prune_at: 64,
        };
        watches(|watches| watches.push(watch));
        Self(())
    }

    /// An error if a replay would not do what the closure did. The capture still holds its buffers.
    pub(crate) fn check(self) -> Result<()> {
        let found = watches(|watches| watches.last().and_then(Watch::find_escape));
        drop(self);
        found.flatten().map_or(Ok(()), |(escape, why)| Err(escape.error(why)))
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        drop(watches(Vec::pop));
    }
}

impl Watch {
    fn find_escape(&self) -> Option<(Escape, &'static str)> {
        let escapes = || self.seen.iter().filter_map(|seen| Some((seen, seen.escape?)));
        // For each buffer that an escape used, the captured reads and writes.
        let mut captured: BTreeMap<_, [RangeTree<()>; 2]> =
            escapes().map(|(seen, _)| (seen.buffer.as_ptr(), Default::default())).collect();
        let conflict = |trees: &[RangeTree<()>; 2], seen: &Seen, call: Call| {
            let [is_read, is_written] =
                trees.each_ref().map(|tree| tree.latest(&seen.range).is_some());
            match (is_written, seen.write) {
                (true, true) => Some("it writes a buffer that the graph writes too"),
                (true, false) => Some("it reads a buffer that the graph writes"),
                (false, true) if is_read && call != Call::Zeros => {
                    Some("it writes a buffer that the graph reads")
                }
                _ => None,
            }
        };
        for seen in &self.seen {
            let Some(trees) = captured.get_mut(&seen.buffer.as_ptr()) else { continue };
            match seen.escape {
                None => trees[usize::from(seen.write)].insert(seen.range.clone(), ()),
                Some(escape @ Escape { call: Call::HostCopy(_), .. }) => {
                    if let Some(why) = conflict(trees, seen, escape.call) {
                        return Some((escape, why));
                    }
                }
                Some(_) => {}
            }
        }
        escapes().find_map(|(seen, escape)| {
            let trees = &captured[&seen.buffer.as_ptr()];
            let why = if let Call::HostCopy(_) = escape.call {
                let is_changed = seen.write && trees[1].latest(&seen.range).is_some();
                is_changed
                    .then_some("the graph changes what it wrote, so the next replay would go on from there")
                    .or(conflict(trees, seen, escape.call).filter(|_| escape.is_old || !seen.write))
            } else {
                let has_result =
                    seen.write && seen.buffer.strong_count() > 0 && escape.call != Call::Zeros;
                conflict(trees, seen, escape.call)
                    .or(escape
                        .is_ported
                        .then_some("it is on the stream that `capture` was called on"))
                    .or(has_result.then_some("it writes a buffer that outlives the closure"))
            };
            Some((escape, why?))
        })
    }
}

impl Escape {
    fn error(self, why: &str) -> Error {
        let call = match self.call {
            Call::Kernel(name) => format!("kernel `{name}`"),
            Call::Launcher(name, _) => format!("launcher `{name}`"),
            Call::Function(name) | Call::Uncapturable(name) | Call::Collective(name) => {
                format!("`{name}`")
            }
            Call::HostCopy(words) | Call::Other(words) => words.to_owned(),
            Call::Zeros | Call::Unwatched => "`zeros`".to_owned(),
        };
        let place = self.function.map(|function| format!(" in `{function}`")).unwrap_or_default();
        let fix = match self.call {
            Call::HostCopy(_) => "do it before the capture, or between replays",
            Call::Uncapturable(_) => {
                "it cannot be captured, so do it between the replays of two graphs"
            }
            Call::Collective(_) => {
                "make the call through `gpu.nccl(&communicator)`, with the closure's token and without `.overlapped()`"
            }
            _ if self.is_ported => {
                "borrowed memory cannot be in our graphs, so capture with the stream's owner, or move the data \
                 into a `DeviceVec` and pass the closure's token"
            }
            _ => "pass it the closure's token, or do it outside the capture",
        };
        let message = format!(
            "{call}{place} escaped the capture: it was queued through another token than the closure's, so it ran \
             once and no replay would repeat it, but {why}; {fix}"
        );
        Error::new(ErrorKind::Capture, message)
    }
}
