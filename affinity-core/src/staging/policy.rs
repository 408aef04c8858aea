//! Which plain copies are staged, and in parts of what size.

use super::chunks::{CHUNK_BYTES, Chunk};
use super::gain;
use super::host_copy::HostCopy;
use super::threads::{self, Memcpy};

// Below these, staging loses to the driver if the threads have to be woken.
const SMALLEST_UPLOAD: usize = 2 << 20;
const SMALLEST_DOWNLOAD: usize = 1 << 20;
/// From here on a copy is staged even if it may use only one thread.
pub(crate) const LARGE: usize = 24 << 20;
const SMALLEST_PART: usize = 512 << 10;
const SMALLEST_PIECE: usize = 128 << 10;

/// Whether a blocking copy of pageable memory is likely to be quicker staged than left to the driver.
#[inline]
pub(crate) fn pays(copy: HostCopy) -> bool {
    let bytes = copy.bytes();
    bytes >= if copy.to_device { SMALLEST_UPLOAD } else { SMALLEST_DOWNLOAD }
        && match threads::count() {
            0 => false,
            1 => bytes >= LARGE,
            _ => !gain::is_paused(bytes),
        }
}

/// How one copy is shared out.
#[derive(Clone, Copy)]
pub(crate) struct Plan {
    whole: HostCopy,
    /// The most bytes in one chunk.
    part: usize,
    piece: usize,
    /// How many threads of the pool it uses.
    pub(crate) helpers: usize,
    /// How many chunks it may hold.
    pub(crate) chunks: usize,
}

impl Plan {
    /// `callers` is 1 if the caller's thread copies too, or else 0.
    pub(crate) fn new(whole: HostCopy, callers: usize) -> Self {
        let (bytes, threads) = (whole.bytes(), threads::count().max(1));
        let share =
            |count: usize, least| (bytes / count).clamp(least, CHUNK_BYTES).next_power_of_two();
        // The bus and the threads work side by side only on different parts.
        let part = share(4, SMALLEST_PART);
        // Threads that share a huge page of a download's new memory would each fault on it.
        let piece = if whole.to_device {
            SMALLEST_PIECE
        } else {
            share(threads.saturating_mul(4), SMALLEST_PIECE).min(part)
        };
        let threads = threads.min(bytes.div_ceil(piece).max(1));
        // Two chunks a thread: it fills or empties one while the other is on the bus.
        Self { whole, part, piece, helpers: threads - callers, chunks: 2 * threads }
    }

    pub(crate) fn parts(self) -> impl ExactSizeIterator<Item = HostCopy> + Send {
        (0..self.whole.shape.count(self.part)).map(move |index| self.part(index))
    }

    fn part(self, index: usize) -> HostCopy {
        self.whole.part(self.whole.shape.part(self.part, index))
    }

    /// The host's step of a part that goes through `chunk`.
    pub(crate) fn memcpy(self, part: HostCopy, chunk: &Chunk) -> Memcpy {
        let (_, (to, from, shape)) = part.through(chunk.start());
        Memcpy {
            to,
            from,
            shape,
            is_for_device: part.to_device,
            piece: self.piece,
            threads: self.helpers,
        }
    }
}
