//! Queueing a graph's replay, which has no borrow of what it uses.

use std::sync::Arc;

use smallvec::SmallVec;

use super::capture::CapturedUse;
use super::escape::{self, Call};
use super::footprint::Footprint;
use super::last_replay::LastReplay;
use super::replay_lock::{self, Keeper, Request, Turn};
use crate::Result;
use crate::base::lock_order::LAST_REPLAY;
use crate::base::modelled::{Mutex, lock};
use crate::base::process;
use crate::queue::Queue;
use crate::track::resource::Resource;
use crate::track::submit::Submission;
use crate::track::usage::{LockHolder, Use};

/// All that a graph uses, which this keeps alive.
pub(crate) struct GraphUses {
    parts: Vec<Part>,
    /// The parts whose locks the graph does not keep. Only these cost a replay anything.
    loose: Vec<usize>,
    last: Arc<Mutex<LastReplay, LAST_REPLAY>>,
}

struct Part {
    resource: Arc<Resource>,
    footprint: Arc<Footprint>,
    /// Its lock's count at the last replay that took that.
    seen: Option<u64>,
}

impl Part {
    fn uses(&self) -> impl Iterator<Item = Use<'_>> {
        self.footprint.uses().map(|(range, write)| {
            let usage = Use::new(&self.resource, range.clone(), write);
            usage.lock_holder.set(LockHolder::Replay);
            usage
        })
    }

    fn unlock(&self) {
        self.resource.replay_lock.unlock_for_replay(&self.footprint);
    }
}

impl GraphUses {
    pub(crate) fn new(mut uses: Vec<CapturedUse>) -> Self {
        uses.sort_unstable_by_key(|one| Arc::as_ptr(&one.resource));
        let part = |same: &[CapturedUse]| Part {
            resource: same[0].resource.clone(),
            footprint: Arc::new(Footprint::new(
                same.iter().map(|one| (one.range.clone(), one.write)),
            )),
            seen: None,
        };
        let parts: Vec<_> =
            uses.chunk_by(|a, b| Arc::ptr_eq(&a.resource, &b.resource)).map(part).collect();
        Self { loose: (0..parts.len()).collect(), parts, last: Arc::default() }
    }

    pub(super) fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.parts.iter().map(|part| &*part.resource)
    }

    fn loose_parts(&self) -> impl Iterator<Item = &Part> {
        self.loose.iter().map(|&index| &self.parts[index])
    }

    /// [`Queue::submit`] for a replay.
    pub(crate) fn submit(
        &mut self,
        queue: &Queue,
        launch: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if escape::is_watching() {
            escape::note(queue, Call::Other("a replay"), self.parts.iter().flat_map(Part::uses));
        }
        queue.slot.with(|| {
            self.lock_all(queue)?;
            let uses: SmallVec<[Use<'_>; 16]> = self.loose_parts().flat_map(Part::uses).collect();
            let outcome = Submission::begin(queue, Call::Unwatched, uses.as_slice())
                .and_then(|mut submission| submission.end(launch()));
            drop(uses);
            let unlocked = self.unlock_all(queue, outcome.is_ok());
            outcome.and(unlocked)
        })
    }

    /// Takes all the locks or none, so that it never waits while it holds one.
    fn lock_all(&mut self, queue: &Queue) -> Result<()> {
        let (mut turn, mut in_line) = (Turn::new(), 0);
        let outcome = loop {
            match self.try_lock_all(queue, &turn) {
                Ok(false) if replay_lock::is_any_held() => break Err(replay_lock::inside_closure()),
                Ok(false) => turn.wait(|turn| {
                    in_line = self.loose.len();
                    for Part { resource, footprint, .. } in self.loose_parts() {
                        resource.replay_lock.line_up(Request::Replay(footprint.clone()), turn);
                    }
                }),
                outcome => break outcome.map(drop),
            }
        };
        self.loose_parts()
            .take(in_line)
            .for_each(|part| part.resource.replay_lock.leave_line(&turn));
        outcome
    }

    /// On success, `queue` also comes after the last replay, and so after all that it was ordered after.
    fn try_lock_all(&mut self, queue: &Queue, turn: &Turn) -> Result<bool> {
        let mut locked = 0;
        let outcome = loop {
            if let Some(&index) = self.loose.get(locked) {
                let Part { resource, footprint, .. } = &self.parts[index];
                match resource.replay_lock.try_lock_for_replay(resource, footprint, turn) {
                    Ok(true) => locked += 1,
                    other => break other,
                }
                continue;
            }
            let mut last = lock(&self.last);
            if last.taken.is_empty() {
                let keeps_any = self.loose.len() < self.parts.len();
                if keeps_any && let Err(error) = last.precede(queue) {
                    break Err(error);
                }
                last.is_under_way = true;
                return Ok(true);
            }
            self.loose.append(&mut last.taken);
        };
        self.loose_parts().take(locked).for_each(Part::unlock);
        outcome
    }

    fn unlock_all(&mut self, queue: &Queue, may_keep: bool) -> Result<()> {
        let Self { parts, loose, last } = self;
        loose.retain(|&index| {
            let Part { resource, footprint, seen } = &mut parts[index];
            let keeper = || Keeper { footprint: footprint.clone(), last: last.clone(), index };
            *seen = seen.filter(|_| may_keep && !resource.is_in_external_graph());
            !resource.replay_lock.end_replay(footprint, seen, keeper)
        });
        let mut state = lock(last);
        state.is_under_way = false;
        let mut outcome = if loose.len() < parts.len() { state.set(queue) } else { Ok(()) };
        let owed = std::mem::take(&mut state.owed);
        for &index in &owed {
            outcome =
                outcome.and(parts[index].resource.note_replay(&parts[index].footprint, &mut state));
        }
        drop(state);
        for index in owed {
            parts[index].unlock();
        }
        outcome
    }
}

impl Drop for GraphUses {
    fn drop(&mut self) {
        // In a forked child, a thread that is gone may have held a lock.
        if self.loose.len() < self.parts.len() && process::is_running() {
            for Part { resource, footprint, .. } in &self.parts {
                if let Err(error) = resource.replay_lock.give_up(resource, footprint) {
                    resource.slot.health.defer(error);
                }
            }
        }
    }
}
