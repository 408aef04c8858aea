//! Telling a loop that waits for another thread from one that works.
//!
//! A *poll* is a volatile read, or an atomic whose result is used. A warp that has polled lets the other
//! warps run before it goes round a loop. Its own lanes stay together for as long as it seems to get on.

/// A warp is taken to wait once in this many loops, even if it keeps seeing something new.
const MAX_LOOPS: u32 = 256;
/// At this much idleness, a block is taken to wait for another.
const PATIENCE: u32 = 1024;
/// The idleness of a round in which nothing is written. One that polls in vain but writes has 1.
const QUIET: u32 = 32;
/// After this many rounds with no polling loop, a block is at work again.
const MAX_BUSY: u32 = 16;

/// What a warp's polls have seen.
#[derive(Default)]
pub(super) struct Polls {
    /// A digest of those since it last went round a loop, if there are any.
    seen: Option<u64>,
    before: Option<u64>,
    loops: u32,
}

impl Polls {
    pub(super) fn note(&mut self, address: u64, value: u64) {
        let mix = |digest: u64, word: u64| {
            (digest.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        self.seen = Some(mix(mix(self.seen.unwrap_or(1), address), value));
    }

    pub(super) fn has_any(&self) -> bool {
        self.seen.is_some()
    }

    /// Ends a pass of a loop, and tells whether it was in vain.
    pub(super) fn end_loop(&mut self) -> bool {
        let is_same = std::mem::replace(&mut self.before, self.seen) == self.seen.take();
        self.loops = if is_same { 0 } else { (self.loops + 1) % MAX_LOOPS };
        self.loops == 0
    }
}

/// How sure it is that a block waits for another.
#[derive(Default)]
pub(super) struct Idleness {
    level: u32,
    busy_rounds: u32,
    /// Whether it has written since the last round with a polling loop.
    pub(super) has_written: bool,
}

impl Idleness {
    /// `in_vain` tells whether all of a round's polling loops were, if it had any.
    pub(super) fn end_round(&mut self, in_vain: Option<bool>) {
        let Some(in_vain) = in_vain else {
            self.busy_rounds = self.busy_rounds.saturating_add(1);
            if self.busy_rounds > MAX_BUSY && self.has_written {
                self.level = 0;
            }
            return;
        };
        self.busy_rounds = 0;
        self.level = match (std::mem::take(&mut self.has_written), in_vain) {
            (false, _) => self.level.saturating_add(QUIET),
            (true, true) => self.level.saturating_add(1),
            (true, false) => 0,
        };
    }

    pub(super) fn waits(&self) -> bool {
        self.level >= PATIENCE
    }
}
