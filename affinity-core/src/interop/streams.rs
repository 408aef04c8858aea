//! Tokens for external streams.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use cudarc::driver::sys::{CUcontext, CUstream};
use cudarc::driver::{CudaContext, CudaStream};

use super::contexts::{adopt_cudarc, discard};
use crate::base::process;
use crate::base::sync::{Mutex, lock};
use crate::context::bind::relax;
use crate::driver::{Context, RawStream};
use crate::queue::{Kind, Queue, StreamObject};
use crate::registry;
use crate::registry::adopt::adopt;
use crate::{ANY, Device, Error, ErrorKind, Result, Stream};

/// `CU_STREAM_LEGACY`, which is the NULL stream.
const LEGACY: usize = 1;
/// How many streams a thread finds without a lock.
const RECENT_STREAMS: usize = 16;

/// The cudarc stream behind a queue.
enum CudarcStream {
    /// The token is borrowed from the stream.
    Lent(Weak<CudaStream>),
    /// The token keeps the stream alive. `None` only while it drops.
    Kept(Option<Arc<CudaStream>>),
}

impl CudarcStream {
    fn get(&self) -> Option<Arc<CudaStream>> {
        match self {
            Self::Lent(stream) => stream.upgrade(),
            Self::Kept(stream) => stream.clone(),
        }
    }
}

impl StreamObject for CudarcStream {
    fn keep(&self) -> Option<Box<dyn StreamObject>> {
        self.get().map(|stream| Box::new(Self::Kept(Some(stream))) as _)
    }
}

impl Drop for CudarcStream {
    fn drop(&mut self) {
        if let Self::Kept(stream) = self
            && let Some(stream) = stream.take()
        {
            // SAFETY: a stream keeps its context alive.
            unsafe { discard(Context(stream.context().cu_ctx() as usize), stream) };
        }
    }
}

/// The queue of each cudarc stream seen, at least until that stream drops.
///
/// The key is the address of the `CudaStream`, which the queue's `Weak` keeps from being used again,
/// as a `CUstream` may be. cudarc makes a new object at each call for a default stream, so that has
/// a key made from its context, and stays for good.
static QUEUES: Mutex<BTreeMap<usize, Arc<Queue>>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// Some entries of [`QUEUES`].
    static RECENT: RefCell<Vec<(usize, Arc<Queue>)>> = const { RefCell::new(Vec::new()) };
}

fn cudarc_stream(queue: &Queue) -> Option<&CudarcStream> {
    match &queue.kind {
        Kind::External(Some(cudarc_stream)) => (&**cudarc_stream as &dyn Any).downcast_ref(),
        _ => None,
    }
}

/// A cudarc object for a queue's stream, if there can be one. `context` is the queue's.
pub(super) fn as_cudarc(queue: &Queue, context: &Arc<CudaContext>) -> Option<Arc<CudaStream>> {
    match cudarc_stream(queue) {
        Some(stream) => stream.get(),
        None if queue.is_per_thread() => Some(context.per_thread_stream()),
        None => (queue.stream == RawStream::DEFAULT).then(|| context.default_stream()),
    }
}

/// The one queue that stands for a cudarc stream.
#[inline]
pub(super) fn queue_of(stream: &Arc<CudaStream>) -> Result<&Queue> {
    process::check()?;
    let key = match raw(stream.cu_stream()) {
        default if default.is_default() => context_key(stream.context()) + default.0,
        _ => Arc::as_ptr(stream) as usize,
    };
    let recent = RECENT.try_with(|recent| {
        recent.borrow().iter().find(|entry| entry.0 == key).map(|entry| Arc::as_ptr(&entry.1))
    });
    let queue = match recent {
        Ok(Some(queue)) => queue,
        _ => look_up(key, stream)?,
    };
    // SAFETY: `QUEUES` holds the queue while the stream lives, and the result borrows the stream.
    Ok(unsafe { &*queue })
}

#[inline]
fn context_key(context: &Arc<CudaContext>) -> usize {
    // A primary context can have many objects, and any other's handle may be used again after it.
    if context.is_primary() { context.cu_ctx() as usize } else { Arc::as_ptr(context) as usize }
}

#[cold]
fn look_up(key: usize, stream: &Arc<CudaStream>) -> Result<*const Queue> {
    let known = lock(&QUEUES).get(&key).cloned();
    let queue = match known {
        Some(queue) => queue,
        None => register(key, stream)?,
    };
    let address = Arc::as_ptr(&queue);
    // This fails only while the thread ends, when there is no use in remembering.
    let _ = RECENT.try_with(|recent| {
        let mut recent = recent.borrow_mut();
        recent.truncate(RECENT_STREAMS - 1);
        recent.insert(0, (key, queue));
    });
    Ok(address)
}

fn register(key: usize, stream: &Arc<CudaStream>) -> Result<Arc<Queue>> {
    /// How large [`QUEUES`] gets before dropped streams are looked for.
    static SWEEP_AT: AtomicUsize = AtomicUsize::new(0);
    let raw = raw(stream.cu_stream());
    let slot = adopt_cudarc(stream.context())?;
    let lent =
        (!raw.is_default()).then(|| Box::new(CudarcStream::Lent(Arc::downgrade(stream))) as _);
    let mut queues = lock(&QUEUES);
    if queues.len() >= SWEEP_AT.load(Ordering::Relaxed) {
        queues.retain(|_, queue| !matches!(cudarc_stream(queue), Some(CudarcStream::Lent(s)) if s.strong_count() == 0));
        SWEEP_AT.store(2 * queues.len() + RECENT_STREAMS, Ordering::Relaxed);
    }
    Ok(queues.entry(key).or_insert_with(|| Queue::wrap(slot, raw, Kind::External(lent))).clone())
}

#[inline]
fn raw(stream: CUstream) -> RawStream {
    if stream.addr() == LEGACY { RawStream::DEFAULT } else { RawStream(stream as usize) }
}

/// Refuses an external stream on slot `have`, if `N` is another.
#[inline]
fn check_fixed<const N: usize>(have: usize) -> Result<()> {
    #[cold]
    fn mismatch(have: usize, want: usize) -> Error {
        let message = format!(
            "this stream is on device {have}, but device {want} is needed; \
             use a stream of that device, or ask for `ANY`"
        );
        Error::new(ErrorKind::WrongDevice, message)
    }
    if N == ANY || N == have { Ok(()) } else { Err(mismatch(have, N)) }
}

/// # Work with cudarc and raw memory
impl<const N: usize> Device<N> {
    /// A token whose work goes to a cudarc stream, if that is on device `N` or `N` is [`ANY`].
    ///
    /// After the first call for a stream it takes no lock and makes no driver call, so each ported
    /// function can ask anew. The stream's context gets [a slot](crate::interop#slots).
    ///
    /// For the [per-thread stream](crate::interop#the-per-thread-stream), work goes to the calling thread's.
    ///
    /// ```no_run
    /// # use affinity_core::{Device, cudarc::driver::CudaContext};
    /// let stream = CudaContext::new(0)?.new_stream()?;
    /// let x = Device::<0>::from_cudarc(&stream)?.run(|gpu| gpu.upload(&[1.0f32, 2.0]))?;
    /// assert_eq!(stream.clone_dtoh(&x.into_cudarc(&stream)?)?, [1.0, 2.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn from_cudarc(stream: &Arc<CudaStream>) -> Result<&Self> {
        let queue = queue_of(stream)?;
        check_fixed::<N>(queue.slot.index).map(|()| Self::from_queue(queue))
    }

    /// [`from_cudarc`](Self::from_cudarc) for a context's default stream. The token is `'static`, so the
    /// context stays alive for good.
    pub fn from_cudarc_context(context: &Arc<CudaContext>) -> Result<&'static Self> {
        process::check()?;
        let stream = context.default_stream();
        let token = Self::from_cudarc(&stream).inspect(|token| token.queue().slot.keep_for_good());
        let token = token.map(std::ptr::from_ref);
        // SAFETY: a stream keeps its context alive.
        unsafe { discard(Context(context.cu_ctx() as usize), stream) };
        // SAFETY: a default stream's queue stays in `QUEUES` for good.
        token.map(|token| unsafe { &*token })
    }
}

impl<const N: usize> Stream<N> {
    /// [`Device::from_cudarc`] as a value that keeps the stream alive, to store in a struct.
    pub fn from_cudarc(stream: &Arc<CudaStream>) -> Result<Self> {
        let lent = Device::<N>::from_cudarc(stream)?.queue();
        let kept = Kind::External(Some(Box::new(CudarcStream::Kept(Some(stream.clone())))));
        Ok(Self::new(Queue::wrap(lent.slot, lent.stream, kept)))
    }

    /// A token whose work goes to someone else's stream, if that is on device `N` or `N` is [`ANY`].
    /// Neither the stream nor the context is ever destroyed here.
    ///
    /// A `cudaStream_t` is a `CUstream`, and null is the legacy default stream. A null `context`
    /// means the stream's own, or for the default and the per-thread stream the current one. A stream of
    /// another context is refused. The context gets
    /// [a slot](crate::interop#slots).
    ///
    /// # Safety
    /// - `stream` is null or live, and stays so while this value and its clones are used.
    /// - `context` is null or live. Unless it is a primary context, which the slot retains, it is
    ///   not destroyed while the process still uses this crate.
    pub unsafe fn from_raw(context: CUcontext, stream: CUstream) -> Result<Self> {
        let (map, stream) = (registry::map()?, raw(stream));
        let slot_of = |context| {
            // SAFETY: the caller keeps it alive, as the one named or as the stream's.
            unsafe { adopt(map, context) }
        };
        let named = Context(context as usize);
        let own = match (stream, named) {
            (_, Context::NONE) if stream.is_default() => map.driver.current()?,
            (_, named) if stream.is_default() => named,
            _ => {
                let _relaxed = relax(map.driver)?;
                // SAFETY: the caller keeps the stream alive.
                unsafe { map.driver.stream_context(stream) }?
            }
        };
        if own == Context::NONE {
            return Err(Error::invalid(
                "the default stream belongs to the current context, and this thread has none; \
                 pass the context, or a created stream",
            ));
        }
        let slot = slot_of(own)?;
        if named != Context::NONE && named != own {
            let message = format!(
                "this stream is on device {}, but the context is device {}'s; \
                 pass the stream's own context, or null",
                slot.index,
                slot_of(named)?.index,
            );
            return Err(Error::new(ErrorKind::WrongDevice, message));
        }
        check_fixed::<N>(slot.index)?;
        Ok(Self::new(Queue::wrap(slot, stream, Kind::External(None))))
    }
}
