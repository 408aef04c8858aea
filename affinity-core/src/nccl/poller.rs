//! The thread that follows a rank's launches, and fails the rank when one has been the oldest for too long.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::markers::Sightings;
use super::watchdog::{Launch, Stage, State, Watchdog, Work};
use crate::Result;
use crate::base::process;
use crate::base::sync::lock;
use crate::queue::recorded::RecordedEvent;

/// How often it looks at a rank that is in use. It stays awake between calls, which then wake nobody.
pub(super) const TICK: Duration = Duration::from_millis(10);
/// How often it looks while a drop waits for the last launches.
const FAST_TICK: Duration = Duration::from_millis(1);
/// After how many ticks with no launch it sleeps.
const IDLE_TICKS: u32 = 100;

struct Poller<'a> {
    watchdog: &'a Watchdog,
    /// The oldest launch's number, and since when it is known to have been running.
    running: Option<(u64, Instant)>,
    sightings: Sightings,
}

pub(super) fn run(watchdog: &Arc<Watchdog>) {
    let mut poller = Poller { watchdog, running: None, sightings: Sightings::default() };
    let is_idle = |state: &State| state.launches.is_empty() && state.external_graphs == 0;
    let (mut idle_ticks, mut launched) = (0, 0);
    loop {
        let mut state = lock(&watchdog.state);
        idle_ticks = if is_idle(&state) && state.launched == launched { idle_ticks + 1 } else { 0 };
        launched = state.launched;
        state.is_poller_asleep = idle_ticks > IDLE_TICKS;
        let tick =
            if state.stage >= Stage::Dropped && state.graphs == 0 { FAST_TICK } else { TICK };
        let limit = if state.is_poller_asleep { Duration::MAX } else { tick };
        let mut state = state.wait_while(&watchdog.work, limit, |state| {
            !watchdog.is_over(state) && (!state.is_poller_asleep || is_idle(state))
        });
        if watchdog.is_over(&state) {
            return watchdog.news.notify_all();
        }
        state.is_poller_asleep = false;
        if is_idle(&state) {
            continue;
        }
        drop(state);

        let exit_delayed = process::delay_exit();
        if !process::is_running() {
            return;
        }
        let outcome = poller.follow_launches().and_then(|()| poller.follow_markers());
        drop(exit_delayed);
        if let Err(cause) = outcome {
            watchdog.fail(cause);
        }
    }
}

impl Poller<'_> {
    /// Forgets the launches that have ended, of those that there are now.
    fn follow_launches(&mut self) -> Result<()> {
        let count = lock(&self.watchdog.state).launches.len();
        for _ in 0..count {
            let mut state = lock(&self.watchdog.state);
            let Some(launch) = state.launches.front().cloned() else { break };
            state.asking_since = Some(Instant::now());
            drop(state);
            let has_ended = self.has_ended(&launch);
            lock(&self.watchdog.state).asking_since = None;
            if !has_ended? {
                break;
            }
            self.watchdog.end(launch.number, None);
        }
        Ok(())
    }

    /// It is an error if it never will.
    fn has_ended(&mut self, launch: &Launch) -> Result<bool> {
        let since = self.running.filter(|(number, _)| *number == launch.number);
        // Read first, so that a pause of this thread cannot count against the launch.
        let is_overdue = since.is_some_and(|(_, since)| since.elapsed() > launch.timeout);
        match &launch.end {
            Some(end) if end.is_done()? => return Ok(true),
            Some(_) => _ = self.watchdog.is_ready()?,
            None => self.watchdog.matcher.check()?,
        }
        if is_overdue {
            return Err(self.watchdog.timed_out(launch.work, launch.end.is_some(), launch.timeout));
        }
        if since.is_none() && launch.start.as_ref().map_or(Ok(true), RecordedEvent::is_done)? {
            self.running = Some((launch.number, Instant::now()));
        }
        Ok(false)
    }

    fn follow_markers(&mut self) -> Result<()> {
        let Some(running_for) = self.watchdog.markers.look(&mut self.sightings) else {
            return Ok(());
        };
        self.watchdog.is_ready()?;
        let timeout = lock(&self.watchdog.state).timeout;
        if running_for > timeout {
            return Err(self.watchdog.timed_out(Work::ExternalReplay, true, timeout));
        }
        Ok(())
    }
}
