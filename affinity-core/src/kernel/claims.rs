//! Who has written a variable, and whether what they wrote is still there.
//!
//! A write leaves a *claim* for its stream, and one for its caller on that stream. A use is judged by its caller's
//! claim, or if there is none by its stream's. With neither it takes what the variable holds, unless a *step* (`write_then`) has
//! put a private value in the place of one that it expects.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use super::caller::Caller;
use crate::base::sync::{Mutex, lock};
use crate::queue::Queue;

/// Stands for what a write left in the variable. Writes with equal stamps can take each other's place.
pub(super) type Stamp = u64;

/// A stream's id, and a caller's unless the claim is the whole stream's.
type Key = (u64, Option<usize>);

struct Claim {
    stamp: Stamp,
    stream: Weak<Queue>,
    caller: Option<Caller>,
}

impl Claim {
    fn is_alive(&self) -> bool {
        self.stream.strong_count() > 0 && self.caller.as_ref().is_none_or(Caller::is_alive)
    }
}

#[derive(Default)]
struct State {
    current: Stamp,
    /// Whether a step wrote the current value.
    is_private: bool,
    /// The latest value that no step wrote.
    shared: Option<Stamp>,
    claims: BTreeMap<Key, Claim>,
    /// With this many claims, those of streams and callers that have ended are removed.
    prune_at: usize,
}

/// Whom a write is meant for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Audience {
    Step,
    /// Its stream, and those that have written nothing.
    Stream,
    /// Every claim becomes one on it.
    All,
}

/// The claims on one variable of one device.
#[derive(Default)]
pub(super) struct Claims {
    state: Mutex<State>,
    /// Whether any claim may have been overwritten. Until then a use takes no lock.
    is_contested: AtomicBool,
}

/// The claims that a write has taken the place of.
pub(super) struct Replaced(Vec<(Key, Option<Claim>)>);

impl Claims {
    pub(super) fn new(is_initialised: bool) -> Self {
        let state = State { shared: is_initialised.then_some(0), ..State::default() };
        Self { state: Mutex::new(state), is_contested: AtomicBool::new(false) }
    }

    /// Notes a write that has been queued on `queue`. The caller still keeps replays out.
    pub(super) fn write(&self, queue: &Queue, stamp: Stamp, audience: Audience) -> Replaced {
        let (stream, mut state) = (Arc::downgrade(&queue.share()), lock(&self.state));
        if state.claims.len() >= state.prune_at {
            state.claims.retain(|_, claim| claim.is_alive());
            state.prune_at = 2 * state.claims.len() + 16;
        }
        state.is_private = audience == Audience::Step;
        if audience == Audience::All {
            state.claims.values_mut().for_each(|claim| claim.stamp = stamp);
            self.is_contested.store(false, Ordering::SeqCst);
        } else if state.is_private || state.current != stamp && !state.claims.is_empty() {
            self.is_contested.store(true, Ordering::SeqCst);
        }
        state.current = stamp;
        state.shared = if state.is_private { state.shared } else { Some(stamp) };
        // A task's write is its thread's too, which may go on to launch once the task has ended.
        let replaced = [None, Some(Caller::thread()), Some(Caller::current())].map(|caller| {
            let key = (queue.id, caller.as_ref().map(Caller::id));
            (key, state.claims.insert(key, Claim { stamp, stream: stream.clone(), caller }))
        });
        Replaced(replaced.into())
    }

    /// Takes a write's claims back. Its value stays.
    pub(super) fn withdraw(&self, Replaced(replaced): &mut Replaced) {
        let mut state = lock(&self.state);
        for (key, earlier) in replaced.drain(..).rev() {
            state.claims.remove(&key);
            if let Some(earlier) = earlier {
                self.is_contested.fetch_or(earlier.stamp != state.current, Ordering::SeqCst);
                state.claims.insert(key, earlier);
            }
        }
    }

    /// The value that this caller's open step on `queue` has written.
    pub(super) fn step(&self, queue: u64) -> Option<Stamp> {
        let state = lock(&self.state);
        let own = state.claims.get(&(queue, Some(Caller::current().id())));
        own.map(|own| own.stamp).filter(|&stamp| state.is_private && stamp == state.current)
    }

    /// Whether a use by this caller on `queue` expects a value that is no longer there. A replay also expects
    /// that of the step that it was `captured` in.
    #[inline]
    pub(super) fn is_overwritten(&self, queue: &Queue, captured: Option<Stamp>) -> bool {
        self.is_contested.load(Ordering::SeqCst) && {
            let (caller, state) = (Caller::current(), lock(&self.state));
            let claim = |caller| state.claims.get(&(queue.id, caller)).map(|own| own.stamp);
            let unclaimed = captured.or(state.shared).filter(|_| state.is_private);
            let expected = claim(Some(caller.id())).or_else(|| claim(None)).or(unclaimed);
            expected.is_some_and(|stamp| stamp != state.current)
        }
    }
}

#[cfg(all(test, feature = "sim"))]
mod tests {
    use super::*;
    use crate::{Device, configure};

    #[test]
    fn claims_end_with_their_streams_and_threads() {
        configure("sim:3").unwrap();
        let (device, claims) = (Device::<0>::open().unwrap(), Claims::default());
        claims.write(device.queue(), 0, Audience::Stream);
        for stamp in 1..200 {
            claims.write(device.new_stream().unwrap().queue(), stamp, Audience::Stream);
            std::thread::scope(|scope| {
                scope
                    .spawn(|| claims.write(device.queue(), stamp, Audience::Stream))
                    .join()
                    .unwrap();
            });
        }
        assert!(lock(&claims.state).claims.len() < 40);
        assert!(claims.is_overwritten(device.queue(), None));
    }
}
