//! The thread that gives back what users have dropped, when they make no further call.
//!
//! Its jobs may block, so they are kept from tasks and from the thread that wakes futures.

use std::sync::LazyLock;
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use crate::base::process;
use crate::base::threads::spawn;

/// A job is tried again after an eighth of its age, within these limits.
const SHORTEST_PAUSE: Duration = Duration::from_micros(250);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

struct Job {
    attempt: Box<dyn FnMut() -> bool + Send>,
    due: Instant,
    since: Instant,
}

/// Calls `attempt` on that thread, soon and then now and again, until it returns true.
pub(crate) fn keep_trying(attempt: impl FnMut() -> bool + Send + 'static) {
    static SENDER: LazyLock<Sender<Job>> = LazyLock::new(|| {
        let (sender, news) = channel::<Job>();
        let run = move || {
            let mut jobs = Vec::<Job>::new();
            loop {
                let next =
                    jobs.iter().map(|job| job.due.saturating_duration_since(Instant::now())).min();
                jobs.extend(news.recv_timeout(next.unwrap_or(Duration::MAX)));
                jobs.extend(news.try_iter());
                jobs.retain_mut(|job| job.due > Instant::now() || !job.is_done_now());
            }
        };
        drop(spawn("affinity frees", run));
        sender
    });
    if process::is_running() {
        // With no thread to receive it, the job comes back in the error, and is dropped here.
        drop(SENDER.send(Job {
            attempt: Box::new(attempt),
            due: Instant::now(),
            since: Instant::now(),
        }));
    }
}

impl Job {
    fn is_done_now(&mut self) -> bool {
        let _exit_delayed = process::delay_exit();
        let is_done = process::is_running() && (self.attempt)();
        self.due = Instant::now() + (self.since.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        is_done
    }
}

/// Drops `value` soon, on another thread if one can be had.
pub(crate) fn drop_later(value: impl Send + 'static) {
    let mut value = Some(value);
    keep_trying(move || value.take().is_some());
}
