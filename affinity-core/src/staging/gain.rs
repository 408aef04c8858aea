//! Whether staging has lately saved more time than it cost, and pausing it while it does not.
//!
//! On a busy host the other threads come late, take the caller's core, or lose theirs in the middle
//! of a piece. The driver's own copy is then quicker.

use std::time::{Duration, Instant};

use crate::base::sync::{Mutex, lock};

/// Copies from this size on are judged apart, as they can gain where shorter ones lose.
const LONG: usize = 64 << 20;
/// What one core copies in a microsecond, roughly.
const BYTES_PER_MICROSECOND: u64 = 12 << 10;
const TIME_SLICE: Duration = Duration::from_millis(2);
/// The most time saved that counts against later losses.
const MOST_CREDIT: Duration = TIME_SLICE;
/// How many times as long as a loss the pause after it is.
const PAUSE_FACTOR: u32 = 32;
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

static BALANCES: Mutex<[Balance; 2]> = Mutex::new([Balance::EVEN; 2]);

struct Balance {
    credit: Duration,
    /// The last pause, until staging has earned full credit again. The next is four times as long.
    pause: Duration,
    paused_until: Option<Instant>,
}

impl Balance {
    const EVEN: Self = Self { credit: Duration::ZERO, pause: Duration::ZERO, paused_until: None };

    fn add(&mut self, saved: Duration, lost: Duration, now: Instant) {
        let credit = self.credit + saved;
        self.credit = credit.saturating_sub(lost).min(MOST_CREDIT);
        if let Some(loss) = lost.checked_sub(credit) {
            self.pause = (loss * PAUSE_FACTOR).max(4 * self.pause).min(LONGEST_PAUSE);
            self.paused_until = Some(now + self.pause);
        } else if self.credit == MOST_CREDIT {
            self.pause = Duration::ZERO;
        }
    }

    fn is_paused(&self, now: Instant) -> bool {
        self.paused_until.is_some_and(|end| now < end)
    }
}

/// Whether copies of this size are left to the driver for now.
pub(super) fn is_paused(bytes: usize) -> bool {
    lock(&BALANCES)[usize::from(bytes >= LONG)].is_paused(Instant::now())
}

/// How one staged copy went for its caller's thread.
pub(super) struct Tally {
    bytes: usize,
    /// The bytes that it copied itself.
    pub(super) own: usize,
    /// How long it waited for the other threads.
    pub(super) waited: Duration,
    earlier_preemptions: u32,
}

impl Tally {
    pub(super) fn start(bytes: usize) -> Self {
        let earlier_preemptions = if bytes >= LONG { preemptions() } else { 0 };
        Self { bytes, own: 0, waited: Duration::ZERO, earlier_preemptions }
    }

    pub(super) fn note(&self) {
        let time = |bytes: usize| Duration::from_micros(bytes as u64 / BYTES_PER_MICROSECOND);
        let is_long = self.bytes >= LONG;
        // A long copy's waits are mostly for page faults, which the driver would meet too.
        let delay = if is_long {
            TIME_SLICE * preemptions().saturating_sub(self.earlier_preemptions)
        } else {
            self.waited
        };
        // A staging thread is up to a quarter slower than the driver.
        let (saved, lost) = (time(self.bytes - self.own) * 3 / 4, delay + time(self.own) / 4);
        lock(&BALANCES)[usize::from(is_long)].add(saved, lost, Instant::now());
    }
}

/// How often this thread has lost its core to another.
#[cfg(all(target_os = "linux", not(miri)))]
fn preemptions() -> u32 {
    // SAFETY: zeros are a valid `rusage`, and the call only fills that.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &raw mut usage);
        usage
    };
    u32::try_from(usage.ru_nivcsw).unwrap_or(u32::MAX)
}

/// Other systems do not tell.
#[cfg(not(all(target_os = "linux", not(miri))))]
fn preemptions() -> u32 {
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn losses_beyond_recent_savings_pause_staging_ever_longer() {
        let (now, ms, mut balance) = (Instant::now(), Duration::from_millis, Balance::EVEN);
        let mut pause_after = |saved, lost| {
            balance.paused_until = None;
            balance.add(ms(saved), ms(lost), now);
            (0..1000).find(|&later| !balance.is_paused(now + ms(later))).unwrap()
        };
        assert_eq!([pause_after(1000, 1), pause_after(0, 1)], [0, 0]);
        assert_eq!([pause_after(0, 2), pause_after(0, 1), pause_after(0, 1)], [32, 128, 500]);
        assert_eq!([pause_after(1, 0), pause_after(0, 2)], [0, 500]);
        assert_eq!([pause_after(2, 0), pause_after(0, 3)], [0, 32]);
    }
}
