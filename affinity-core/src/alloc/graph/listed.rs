//! The buffers that are allocated in `graphed`.
//!
//! One that the closure drops is a *temporary*: it lies in the cache's arena, at the same address in every call. One that
//! outlives the closure must be an ordinary buffer. Which it will be is not known when it is made, so the nth allocation
//! of a call is guessed to end as the nth of earlier calls did. A wrong guess is safe, and costs the cache its arena.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use super::arena::Arena;
use super::pieces::Pieces;
use super::{mapped, ring};
use crate::alloc::buffers;
use crate::base::sanitizer;
use crate::context::slot::Slot;
use crate::queue::Queue;
use crate::track::graph::escape;
use crate::track::graph::last_replay::LastReplay;
use crate::track::graph::listing::Paused;
use crate::track::resource::{Release, Resource, Temporary};
use crate::{ErrorKind, Result};

/// Later allocations of a call are ordinary ones.
const MOST_GUESSES: usize = 100_000;
const MOST_PENALTY: u16 = 4096;

/// What a cache keeps between calls.
#[derive(Default)]
pub(crate) struct Temporaries {
    guesses: Vec<Guess>,
    arena: Arena,
    /// The arena's, once it has been asked for.
    id: Option<u64>,
    /// The last call that had the arena.
    last: LastReplay,
    /// For how many calls it makes no guess after a wrong one, and how many of those are left. Each wrong guess keeps a piece
    /// of an arena for as long as its buffer lives.
    pause: u16,
    paused: u16,
}

struct Guess {
    /// In how many more calls in a row it must be dropped, before it is a temporary.
    wait: u16,
    /// What that is set to when it is not dropped.
    penalty: u16,
    /// It is a temporary of the call under way, and has not come back.
    is_out: bool,
    spare: Spare,
}

impl Guess {
    fn distrust(&mut self) {
        self.penalty = MOST_PENALTY.min(4 * self.penalty);
        self.wait = self.penalty;
    }
}

/// The resource of a temporary that has come back. Making one anew would be half of what a call costs the host.
#[derive(Default)]
struct Spare(Option<Arc<Resource>>);

impl Drop for Spare {
    #[inline]
    fn drop(&mut self) {
        // Its uses are those of the arena's last call.
        if let Some(resource) = self.0.as_mut().and_then(Arc::get_mut) {
            resource.release = Release::Nothing;
        }
    }
}

struct Open {
    stream: u64,
    kept: Temporaries,
    /// How many buffers it has allocated, and how many temporaries have not come back.
    count: usize,
    out: usize,
    has_temporaries: bool,
    /// Its ordinary buffers, by their numbers.
    watched: Vec<(usize, Weak<()>)>,
}

thread_local! {
    /// This thread's calls, the innermost last.
    static CALLS: RefCell<Vec<Open>> = const { RefCell::new(Vec::new()) };
}

struct Place {
    arena: u64,
    number: usize,
    pieces: Pieces,
}

impl Temporaries {
    /// The [list id](Temporary::list_id) of the next call's temporaries. A buffer that has outlived its call has another.
    pub(crate) fn id(&mut self) -> u64 {
        /// No stream has such an id, which is what a capture goes by.
        static NEXT: AtomicU64 = AtomicU64::new(1 << 63);
        *self.id.get_or_insert_with(|| NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// Lends them to a call on `queue` until [`Temporaries::end`], unless this gives false.
    pub(crate) fn begin(&mut self, queue: &Queue) -> bool {
        let begin = |calls: &RefCell<Vec<Open>>| {
            let (kept, watched) = (std::mem::take(self), Vec::new());
            calls.borrow_mut().push(Open {
                stream: queue.id,
                kept,
                count: 0,
                out: 0,
                has_temporaries: false,
                watched,
            });
        };
        // compute-sanitizer knows only the bounds of whole allocations.
        !sanitizer::is_attached() && CALLS.try_with(begin).is_ok()
    }

    /// Takes them back from this thread's innermost call, whose work has been queued and which holds no buffer any more.
    pub(crate) fn end(&mut self, queue: &Queue) -> Result<()> {
        let Open { kept, out, has_temporaries, watched, .. } =
            CALLS.with_borrow_mut(Vec::pop).expect("`begin` has added it");
        *self = kept;
        for (number, buffer) in watched {
            let guess = &mut self.guesses[number];
            if buffer.strong_count() == 0 {
                guess.wait = guess.wait.saturating_sub(1);
            } else {
                guess.distrust();
            }
        }
        self.paused = self.paused.saturating_sub(1);
        let noted = if has_temporaries { self.last.set(queue) } else { Ok(()) };
        if out > 0 {
            for guess in &mut self.guesses {
                guess.spare = Spare::default();
                if std::mem::take(&mut guess.is_out) {
                    guess.distrust();
                }
            }
            (self.paused, self.pause) = (self.pause, MOST_PENALTY.min(2 * self.pause + 1));
            self.give_up_arena();
        }
        noted
    }

    /// Each piece goes when the last call has ended, and no buffer lies in it.
    fn give_up_arena(&mut self) {
        let (arena, _) = (std::mem::take(&mut self.arena), self.id.take());
        let Some(slot) =
            arena.pieces().next().map(|piece| piece.slot).filter(|slot| slot.is_usable())
        else {
            return;
        };
        let noted = slot.run_in_drop(|| {
            let end = self.last.event()?.cloned();
            arena.pieces().try_for_each(|piece| piece.note_reads(end.as_slice()))
        });
        if !noted {
            std::mem::forget(arena);
        }
    }
}

impl Drop for Temporaries {
    fn drop(&mut self) {
        self.give_up_arena();
    }
}

/// Allocates `bytes`, which is not zero. This thread lists the work of `queue`, which is not being captured.
pub(in crate::alloc) fn allocate(queue: &Queue, bytes: usize) -> Result<Arc<Resource>> {
    let allocate = |calls: &RefCell<Vec<Open>>| {
        let mut calls = calls.try_borrow_mut().ok()?;
        let open = calls.iter_mut().rfind(|open| open.stream == queue.id)?;
        (open.count < MOST_GUESSES && !Paused::is_any()).then(|| {
            match open.allocate(queue, bytes) {
                Err(error) if error.kind() == ErrorKind::OutOfMemory && open.shrink(queue)? => {
                    open.allocate(queue, bytes)
                }
                outcome => outcome,
            }
        })
    };
    CALLS.try_with(allocate).ok().flatten().unwrap_or_else(|| buffers::allocate(queue, bytes))
}

/// Takes a temporary that its owner drops inside its own call, and that only the call's stream has used. It gives any other back.
#[inline]
pub(crate) fn take_back(buffer: Arc<Resource>) -> Option<Arc<Resource>> {
    let Release::Temporary(place) = &buffer.release else { return Some(buffer) };
    let (id, number, mut buffer) = (place.list_id(), place.number(), Some(buffer));
    let _ = CALLS.try_with(|calls| {
        let mut calls = calls.try_borrow_mut().ok()?;
        let Open { stream, kept, out, .. } =
            calls.iter_mut().rfind(|open| open.kept.id == Some(id))?;
        let (guess, resource) = (&mut kept.guesses[number?], Arc::get_mut(buffer.as_mut()?)?);
        resource.forget_uses_on(*stream).then_some(())?;
        kept.arena.free(resource.extent.clone());
        (guess.is_out, guess.spare, *out) = (false, Spare(buffer.take()), *out - 1);
        Some(())
    });
    buffer
}

impl Open {
    #[inline]
    fn allocate(&mut self, queue: &Queue, bytes: usize) -> Result<Arc<Resource>> {
        queue.slot.check()?;
        let (number, Temporaries { arena, guesses, last, paused, .. }) =
            (self.count, &mut self.kept);
        if number == guesses.len() {
            guesses.push(Guess { wait: 1, penalty: 1, is_out: false, spare: Spare::default() });
        }
        let guess = &mut guesses[number];
        // Without mapping, an arena would keep a piece for each size that it has seen.
        if guess.wait > 0
            || *paused > 0
            || bytes > ring::LARGEST_BLOCK && !mapped::is_allowed(queue.slot)
        {
            let buffer = buffers::allocate(queue, bytes)?;
            self.watched.push((number, buffer.identity()));
            self.count += 1;
            return Ok(buffer);
        }
        if !self.has_temporaries {
            last.precede(queue)?;
            arena.ring.restart();
            self.has_temporaries = true;
        }
        let owner = if queue.is_internal() { queue } else { Queue::root_of(queue.slot) };
        let before = arena.grown();
        let extent = arena.allocate_apart(owner, bytes)?.extent;
        (guess.is_out, self.count, self.out) = (true, number + 1, self.out + 1);
        if owner.id != queue.id && arena.grown() != before {
            queue.wait(&owner.record()?)?;
        }
        // A capture that watches this thread must see that the buffer is new.
        let fits = |spare: &mut Arc<Resource>| {
            spare.extent == extent
                && spare.is_single_stream_on(queue)
                && !spare.was_captured()
                && !escape::is_watching()
        };
        guess.spare.0.take_if(fits).map_or_else(|| self.make(queue, number, extent), Ok)
    }

    /// Gives back the arena's pieces that no temporary lies in, and says whether there were any.
    #[cold]
    fn shrink(&mut self, queue: &Queue) -> Result<bool> {
        let Temporaries { arena, guesses, last, .. } = &mut self.kept;
        last.precede(queue)?;
        let end = [queue.record()?];
        arena.pieces().try_for_each(|piece| piece.note_reads(&end))?;
        for guess in guesses {
            guess.spare = Spare::default();
        }
        Ok(!arena.take_unused().is_empty())
    }

    #[inline(never)]
    fn make(&mut self, queue: &Queue, number: usize, extent: Range<u64>) -> Result<Arc<Resource>> {
        let place = Place {
            arena: self.kept.id(),
            number,
            pieces: Pieces::new(self.kept.arena.pieces_of(&extent)),
        };
        Resource::created_on(queue, extent, Release::Temporary(Box::new(place)))
    }
}

impl Temporary for Place {
    fn list_id(&self) -> u64 {
        self.arena
    }

    fn number(&self) -> Option<usize> {
        Some(self.number)
    }

    // To a capture it is an ordinary buffer.
    fn capture(&self, _: &Queue, _: &Resource, _: bool) -> Result<bool> {
        Ok(false)
    }

    fn check_other_use(&self, _: bool) -> Result<()> {
        Ok(())
    }

    fn may_hold_state(&self, _: &Resource) {}

    fn owner_dropped(&self, _: &Arc<Resource>) {}

    #[cfg(feature = "nccl")]
    fn is_mapped(&self) -> bool {
        self.pieces.are_mapped()
    }

    fn open_to(&self, peer: &Slot) -> Result<()> {
        self.pieces.open_to(peer)
    }

    fn free(&self, resource: &mut Resource) {
        self.pieces.outlast(resource);
    }
}
