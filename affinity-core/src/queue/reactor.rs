//! Waiting for the GPU without blocking: one thread polls events, and wakes futures.
//!
//! Polling is as quick as a stream synchronize. A host callback is twice as slow, and is skipped
//! after a fault, which would leave its future hanging.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Condvar;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::recorded::RecordedEvent;
use crate::Result;
use crate::base::process;
use crate::base::sync::{Mutex, lock};
use crate::base::threads::spawn;

/// How long after the last news the thread polls without sleeping.
const SPIN: Duration = Duration::from_micros(200);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

struct Job {
    event: RecordedEvent,
    finish: Box<dyn FnOnce(Result<()>) + Send>,
}

struct Inbox {
    jobs: Vec<Job>,
    has_thread: bool,
}

static INBOX: Mutex<Inbox> = Mutex::new(Inbox { jobs: Vec::new(), has_thread: false });
static NEWS: Condvar = Condvar::new();

/// Runs `then` once `event` has passed, whatever becomes of the future that gives its result.
///
/// `then` owns whatever the GPU uses until that moment. After an error it is dropped instead, and
/// only when the GPU has stopped.
pub(crate) fn after<R: Send + 'static>(
    event: RecordedEvent,
    then: impl FnOnce() -> R + Send + 'static,
) -> Completion<R> {
    let (complete, completion) = completion();
    when(event, move |passed| complete(passed.map(|()| then())));
    completion
}

/// Runs `finish` once `event` has passed, or with an error once the GPU has stopped. It must be
/// quick, as it runs on this thread or on the one that wakes all futures.
pub(crate) fn when(event: RecordedEvent, finish: impl FnOnce(Result<()>) + Send + 'static) {
    match poll(&event) {
        Some(passed) => finish(passed),
        None => hand_over(Job { event, finish: Box::new(finish) }),
    }
}

/// `None` while the work before the event may still touch memory.
pub(crate) fn poll(event: &RecordedEvent) -> Option<Result<()>> {
    match event.is_done() {
        Ok(done) => done.then_some(Ok(())),
        Err(error) => {
            // Unless the device is lost, the work may still be running.
            drop(event.synchronize());
            Some(Err(error))
        }
    }
}

fn hand_over(job: Job) {
    let mut inbox = lock(&INBOX);
    if !inbox.has_thread {
        inbox.has_thread = spawn("affinity waits", poll_events).is_ok();
    }
    if inbox.has_thread {
        inbox.jobs.push(job);
        NEWS.notify_one();
    } else {
        drop(inbox);
        (job.finish)(job.event.synchronize());
    }
}

fn poll_events() {
    let mut jobs: Vec<Job> = Vec::new();
    let mut last_news = Instant::now();
    loop {
        let mut inbox = lock(&INBOX);
        let idle_for = last_news.elapsed();
        if inbox.jobs.is_empty() && idle_for > SPIN {
            let limit =
                if jobs.is_empty() { Duration::MAX } else { (idle_for / 32).min(LONGEST_SLEEP) };
            inbox = inbox.wait_for(&NEWS, limit);
        }
        if !inbox.jobs.is_empty() {
            last_news = Instant::now();
            jobs.append(&mut inbox.jobs);
        }
        drop(inbox);

        let exit_delayed = process::delay_exit();
        if !process::is_running() {
            return std::mem::forget(jobs);
        }
        // A stream finishes its events in order, so those after an unfinished one are not asked.
        let mut unfinished = BTreeMap::<u64, RecordedEvent>::new();
        let mut outcomes = Vec::new();
        let passed = |job: &mut Job| {
            let stream = job.event.stream_id();
            if unfinished.get(&stream).is_some_and(|earlier| earlier.precedes(&job.event)) {
                return false;
            }
            let outcome = poll(&job.event);
            if outcome.is_none() {
                unfinished.insert(stream, job.event.clone());
            }
            outcome.map(|outcome| outcomes.push(outcome)).is_some()
        };
        let finished: Vec<Job> = jobs.extract_if(.., passed).collect();
        drop(unfinished);
        // A waker is foreign code, and may even call `exit`.
        drop(exit_delayed);

        for (job, outcome) in finished.into_iter().zip(outcomes) {
            last_news = Instant::now();
            // One executor's panic must not strand the other futures.
            drop(catch_unwind(AssertUnwindSafe(|| (job.finish)(outcome))));
        }
        std::thread::yield_now();
    }
}

/// A future, and the means to give it its result from any thread.
pub(crate) fn completion<R>() -> (impl FnOnce(Result<R>), Completion<R>) {
    let (sender, receiver) = oneshot::async_channel();
    (|result| drop(sender.send(result)), Completion(receiver))
}

pub(crate) struct Completion<R>(oneshot::AsyncReceiver<Result<R>>);

impl<R> Future for Completion<R> {
    type Output = Result<R>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<R>> {
        // A forked child has no thread to wake it.
        process::check()?;
        Pin::new(&mut self.0)
            .poll(context)
            .map(|sent| sent.expect("no job is dropped before its end"))
    }
}
