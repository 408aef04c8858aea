//! The standing threads that copy between plain host memory and staging chunks.
//!
//! One core copies memory several times slower than the bus moves it, and the driver uses one. These
//! threads only copy memory: whoever posts a job queues the device's side of it.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar};
use std::thread;
use std::time::{Duration, Instant};

use super::uncached;
use crate::base::sync::{Mutex, MutexGuard, lock};
use crate::base::threads::spawn;
use crate::driver::shape::Shape;

const DEFAULT_THREADS: usize = 8;
const UNSET: usize = usize::MAX;
/// How long a thread looks for more work before it sleeps. Waking one takes about as long as a small job.
const SPIN: Duration = Duration::from_micros(200);

static THREADS: AtomicUsize = AtomicUsize::new(UNSET);
static POOL: Mutex<Pool> =
    Mutex::new(Pool { jobs: VecDeque::new(), started: 0, asleep: 0, busy: 0, wanted: 0 });
static WAKE: Condvar = Condvar::new();
/// Counts the jobs, so that a thread can look for new ones without the lock.
static POSTED: AtomicUsize = AtomicUsize::new(0);

struct Pool {
    jobs: VecDeque<Arc<Job>>,
    started: usize,
    asleep: usize,
    busy: usize,
    /// How many threads should be awake, until the first one to wake has woken the others.
    wanted: usize,
}

/// Sets how many threads one large [`upload`](crate::Device::upload) or
/// [`download`](crate::Device::download) may use, the caller's included.
///
/// The default is 8, or the number of cores if that is less. With 1 no thread is started, and with 0
/// those copies are left to the driver and use no staging memory. A large
/// [`download_async`](crate::Device::download_async) does not use its caller's thread, and so always
/// gets at least one other.
///
/// The threads start on first need, serve all copies of the process, and sleep when there are none.
/// While the host is too busy for them to gain anything, copies are left to the driver.
pub fn set_copy_threads(threads: usize) {
    THREADS.store(threads.min(UNSET - 1), Ordering::Relaxed);
}

pub(crate) fn count() -> usize {
    if THREADS.load(Ordering::Relaxed) == UNSET {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let _ = THREADS.compare_exchange(
            UNSET,
            cores.min(DEFAULT_THREADS),
            Ordering::Relaxed,
            Ordering::Relaxed,
        );
    }
    THREADS.load(Ordering::Relaxed)
}

/// A copy within host memory, and how to share it out.
#[derive(Clone, Copy)]
pub(crate) struct Memcpy {
    pub(crate) to: *mut u8,
    pub(crate) from: *const u8,
    /// It is not empty.
    pub(crate) shape: Shape,
    /// Whether the GPU reads the target next.
    pub(crate) is_for_device: bool,
    /// The most bytes that a thread takes at a time.
    pub(crate) piece: usize,
    /// The most threads of the pool that may work on it.
    pub(crate) threads: usize,
}

// SAFETY: it only describes a copy. Whoever starts that vouches for the memory, on any thread.
unsafe impl Send for Memcpy {}
// SAFETY: as for `Send`, and each piece goes to one thread.
unsafe impl Sync for Memcpy {}

impl Memcpy {
    /// Does it all on this thread.
    ///
    /// # Safety
    /// The two sides are valid, and do not overlap.
    pub(crate) unsafe fn run(self) {
        // SAFETY: the caller vouches for both.
        unsafe { self.shape.copy_on_host(self.to, self.from) };
    }
}

type Then = Box<dyn FnOnce() + Send>;

struct Job {
    copy: Memcpy,
    pieces: usize,
    claimed: AtomicUsize,
    copied: AtomicUsize,
    /// For the thread that copies the last piece.
    then: Mutex<Option<Then>>,
    ended: Condvar,
}

impl Job {
    /// Also tells whether the pool has a thread for it.
    fn post(copy: Memcpy, then: Option<Then>) -> (Arc<Self>, bool) {
        let job = Arc::new(Self {
            copy,
            pieces: copy.shape.count(copy.piece),
            claimed: AtomicUsize::new(0),
            copied: AtomicUsize::new(0),
            then: Mutex::new(then),
            ended: Condvar::new(),
        });
        if copy.threads == 0 {
            return (job, false);
        }
        let mut pool = with_threads(copy.threads);
        let has_threads = pool.started > 0;
        if has_threads {
            pool.jobs.retain(|job| job.has_unclaimed());
            pool.jobs.push_back(job.clone());
            POSTED.fetch_add(1, Ordering::Relaxed);
            wake_one(pool, copy.threads);
        }
        (job, has_threads)
    }

    fn has_unclaimed(&self) -> bool {
        self.claimed.load(Ordering::Relaxed) < self.pieces
    }

    fn is_done(&self) -> bool {
        self.copied.load(Ordering::Acquire) == self.pieces
    }

    /// Copies a piece that no thread has claimed, if there is one, and gives its size.
    fn copy_piece(&self) -> Option<usize> {
        let index = self.has_unclaimed().then(|| self.claimed.fetch_add(1, Ordering::Relaxed));
        let Memcpy { to, from, shape, piece, is_for_device, .. } = self.copy;
        let part = shape.part(piece, index.filter(|&index| index < self.pieces)?);
        // SAFETY: the memory is valid until each piece has been copied, and this one is ours alone.
        unsafe {
            let (to, from) = (to.add(part.to), from.add(part.from));
            if is_for_device {
                uncached::copy_rows(to, from, part.shape);
            } else {
                part.shape.copy_on_host(to, from);
            }
        }
        if self.copied.fetch_add(1, Ordering::AcqRel) + 1 == self.pieces {
            let then = lock(&self.then).take();
            match then {
                // One executor's panic must not strand the other futures.
                Some(then) => drop(catch_unwind(AssertUnwindSafe(then))),
                None => self.ended.notify_one(),
            }
        }
        Some(part.shape.bytes())
    }
}

/// The pool, with this many threads if they can be started.
fn with_threads(threads: usize) -> MutexGuard<'static, Pool> {
    let mut pool = lock(&POOL);
    while pool.started < threads && spawn("affinity copies", serve).is_ok() {
        pool.started += 1;
    }
    pool
}

/// Waking a thread takes microseconds of the waker's time, so the first one wakes the others.
fn wake_one(mut pool: MutexGuard<'_, Pool>, threads: usize) {
    if pool.asleep > 0 && pool.started - pool.asleep < threads {
        let is_first = pool.wanted == 0;
        pool.wanted = pool.wanted.max(threads);
        drop(pool);
        if is_first {
            WAKE.notify_one();
        }
    }
}

/// Wakes this many threads, for jobs that are about to come.
pub(crate) fn prepare(threads: usize) {
    wake_one(with_threads(threads), threads);
}

fn serve() {
    let mut last_work = Instant::now();
    let mut pool = lock(&POOL);
    loop {
        pool.jobs.retain(|job| job.has_unclaimed());
        if let Some(job) = pool.jobs.iter().find(|job| pool.busy < job.copy.threads).cloned() {
            pool.busy += 1;
            drop(pool);
            while job.copy_piece().is_some() {}
            last_work = Instant::now();
            pool = lock(&POOL);
            pool.busy -= 1;
        } else if last_work.elapsed() < SPIN {
            let seen = POSTED.load(Ordering::Relaxed);
            drop(pool);
            while POSTED.load(Ordering::Relaxed) == seen && last_work.elapsed() < SPIN {
                thread::yield_now();
            }
            pool = lock(&POOL);
        } else {
            pool.asleep += 1;
            pool = pool.wait_for(&WAKE, Duration::MAX);
            pool.asleep -= 1;
            let missing =
                std::mem::take(&mut pool.wanted).saturating_sub(pool.started - pool.asleep);
            drop(pool);
            (0..missing).for_each(|_| WAKE.notify_one());
            last_work = Instant::now();
            pool = lock(&POOL);
        }
    }
}

/// Has the pool do a copy, and call `then` after it. If no thread can be started, this one does.
///
/// # Safety
/// The two sides are valid, and nothing else writes either or reads the target, until `then` runs.
pub(crate) unsafe fn detach(copy: Memcpy, then: impl FnOnce() + Send + 'static) {
    let (job, has_threads) = Job::post(copy, Some(Box::new(then)));
    while !has_threads && job.copy_piece().is_some() {}
}

/// A copy that its holder shares with the pool. It is over once this has dropped.
pub(crate) struct SharedCopy(Arc<Job>);

impl SharedCopy {
    /// # Safety
    /// The two sides are valid, and nothing else writes either or reads the target, until the result
    /// is done or has dropped. It is not forgotten.
    pub(crate) unsafe fn start(copy: Memcpy) -> Self {
        Self(Job::post(copy, None).0)
    }

    pub(crate) fn is_done(&self) -> bool {
        self.0.is_done()
    }

    /// Copies a piece on this thread, if one is left, and gives its size.
    pub(crate) fn copy_piece(&self) -> Option<usize> {
        self.0.copy_piece()
    }

    /// Copies the pieces that are left, and waits for those that other threads have.
    pub(crate) fn finish(&self) {
        while self.copy_piece().is_some() {}
        let start = Instant::now();
        // Yielding would give the core away for a whole time slice on a busy host.
        while !self.is_done() && start.elapsed() < SPIN {
            std::hint::spin_loop();
        }
        if !self.is_done() {
            drop(lock(&self.0.then).wait_while(&self.0.ended, Duration::MAX, |_| !self.is_done()));
        }
    }
}

impl Drop for SharedCopy {
    fn drop(&mut self) {
        if !self.is_done() {
            self.finish();
        }
    }
}
