//! The order in which a thread takes locks. While it holds one, it waits only for those of later levels.
//!
//! Debug builds check that, and write each new breach to stderr and to `sim::violations`.

use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

/// A leased library handle. Nobody waits for one, so it may be taken at any time.
pub(crate) const HANDLE: u8 = 0;
/// Adopting a context, connecting two slots, or a mesh's turn.
pub(crate) const WHOLE_CALL: u8 = 1;
#[cfg(feature = "nccl")]
pub(crate) const MESH_THREADS: u8 = 2;
/// A graph, while its replay is queued.
pub(crate) const GRAPH: u8 = 3;
/// The link of a rank to NCCL. A group takes several, as no two threads call one rank at once.
pub(crate) const LINK: u8 = 4;
/// What makes things: a module's builds, an arena, a handle pool's search, the lists of ranks and graphs.
pub(crate) const SET_UP: u8 = 5;
/// The temporaries of a capture.
pub(crate) const CAPTURE: u8 = 6;
/// Who holds a resource's replay lock.
pub(crate) const REPLAY_LOCK: u8 = 7;
pub(crate) const LAST_REPLAY: u8 = 8;
/// One resource's history.
pub(crate) const HISTORY: u8 = 9;
/// A list of events, streams or calls, whose user records or asks about events.
pub(crate) const LIST: u8 = 10;
/// The work that is listed for a stream, or for a capture.
pub(crate) const LISTED: u8 = 11;
/// Any other lock.
pub(crate) const LAST: u8 = 12;
/// What any call may need: a slot's faults, its holds, and the state of the simulator's collectives.
pub(crate) const ANYWHERE: u8 = 13;

thread_local! {
    /// How many locks of each level this thread holds.
    static HELD: Cell<[u16; ANYWHERE as usize + 1]> = const { Cell::new([0; ANYWHERE as usize + 1]) };
}

static BREACHES: Mutex<Vec<String>> = Mutex::new(Vec::new());

#[allow(dead_code, reason = "only `sim::violations` and tests ask")]
pub(crate) fn breaches() -> Vec<String> {
    BREACHES.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

/// Counts a lock as held. In a release build it is nothing.
pub(crate) struct Held(#[cfg(debug_assertions)] u8);

impl Held {
    #[inline]
    pub(super) fn new(level: u8) -> Self {
        count(level, 1);
        Self(
            #[cfg(debug_assertions)]
            level,
        )
    }

    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub(super) fn before_waiting(level: u8) -> Self {
        let first_too_late = level + u8::from(level == LINK);
        // loom's threads share one thread's counts.
        if cfg!(all(debug_assertions, not(loom)))
            && let Some(held) = HELD.get().iter().rposition(|&count| count > 0)
            && held >= usize::from(first_too_late)
        {
            let at = std::panic::Location::caller();
            let breach =
                format!("{at} takes a lock of level {level} while one of level {held} is held");
            let mut breaches = BREACHES.lock().unwrap_or_else(PoisonError::into_inner);
            if !breaches.contains(&breach) {
                eprintln!("affinity: {breach}, which could deadlock; please report this");
                breaches.push(breach);
            }
        }
        Self::new(level)
    }
}

#[inline]
fn count(level: u8, change: i16) {
    if cfg!(debug_assertions) {
        let mut held = HELD.get();
        held[usize::from(level)] = held[usize::from(level)].wrapping_add_signed(change);
        HELD.set(held);
    }
}

#[cfg(debug_assertions)]
impl Drop for Held {
    fn drop(&mut self) {
        count(self.0, -1);
    }
}

/// Runs a user's code, which may call the library anew. That is sound only under locks that no holder of
/// another lock waits for.
#[cfg(feature = "nccl")]
pub(crate) fn start_anew<R>(code: impl FnOnce() -> R) -> R {
    struct Resume([u16; ANYWHERE as usize + 1]);
    impl Drop for Resume {
        fn drop(&mut self) {
            HELD.set(self.0);
        }
    }
    let _resume = Resume(HELD.take());
    code()
}

#[cfg(all(test, debug_assertions))]
mod tests {
    use super::super::sync::{Mutex, lock};
    use super::*;

    #[test]
    fn only_a_lock_of_a_later_level_may_be_waited_for() {
        let here = || breaches().iter().filter(|breach| breach.contains(file!())).count();
        let (early, late) = (Mutex::<(), SET_UP>::default(), Mutex::<(), HISTORY>::default());
        drop((lock(&early), lock(&late)));
        drop((lock(&late), early.try_lock()));
        assert_eq!(here(), 0);
        drop((lock(&late), lock(&early)));
        drop((lock(&late), lock(&Mutex::<(), HISTORY>::default())));
        assert_eq!(here(), 2);
    }
}
