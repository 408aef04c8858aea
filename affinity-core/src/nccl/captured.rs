//! A rank's collectives in a graph, which keeps the rank alive.

use std::sync::Arc;

use super::call::Call;
use super::watchdog::{Watchdog, Work};
use crate::Result;
use crate::base::lock_order::SET_UP;
use crate::base::process;
use crate::base::sync::{Mutex, lock};
use crate::queue::Queue;
use crate::track::graph::capture::{self, Participant};
use crate::track::graph::external::ExternalGraph;

/// A graph's hold on a rank.
struct Hold {
    watchdog: Arc<Watchdog>,
    is_external: bool,
}

impl Hold {
    fn new(watchdog: &Arc<Watchdog>, is_external: bool) -> Self {
        watchdog.change(|state| {
            state.graphs += 1;
            state.external_graphs += usize::from(is_external);
        });
        Self { watchdog: watchdog.clone(), is_external }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // In a forked child, a thread that is gone may have held the lock.
        if process::is_running() {
            self.watchdog.change(|state| {
                state.graphs -= 1;
                state.external_graphs -= usize::from(self.is_external);
            });
        }
    }
}

/// The groups of calls that a rank has in one of our graphs.
struct Captured {
    hold: Hold,
    groups: Mutex<Vec<Vec<Call>>, SET_UP>,
}

/// Notes a group that is about to be captured on the stream of one of our captures.
#[cold]
pub(super) fn add(watchdog: &Arc<Watchdog>, queue: &Queue, calls: &[Call]) {
    let captured = capture::participant(
        queue,
        |captured: &Captured| Arc::ptr_eq(&captured.hold.watchdog, watchdog),
        || Captured { hold: Hold::new(watchdog, false), groups: Mutex::default() },
    );
    lock(&captured.groups).push(calls.to_vec());
}

/// Notes that another library's graph is about to capture a group.
#[cold]
pub(super) fn add_external(watchdog: &Arc<Watchdog>, graph: &ExternalGraph) {
    graph.hold(&Arc::new(Hold::new(watchdog, true)));
}

impl Participant for Captured {
    fn replay(&self, queue: &Queue, launch: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let watchdog = &self.hold.watchdog;
        watchdog.start_calling()?;
        let _unmatched = watchdog.matcher.hold_off_device_syncs();
        let number = watchdog.begin(Work::Replay, None);
        let enter = |calls: &Vec<Call>| watchdog.matcher.enter(watchdog.rank, calls);
        let entered = lock(&self.groups).iter().try_for_each(enter);
        // From here on peers may wait for the replay, so a failure is the end of the rank.
        match entered.and_then(|()| launch()).and_then(|()| queue.record()) {
            Ok(end) => watchdog.end(number, Some(end)),
            Err(cause) => watchdog.fail(watchdog.slot.diagnose(cause)),
        }
        watchdog.stop_calling();
        watchdog.error.check()
    }
}
