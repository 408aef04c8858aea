//! The memory of small temporaries. A block that takes a dropped one's place must wait for that one's uses, which would
//! keep independent work from running side by side. So each gets new memory, until the ring is full.

use std::ops::Range;
use std::sync::Arc;

use crate::Result;
use crate::alloc::{buffers, usage};
use crate::queue::Queue;
use crate::track::resource::Resource;

/// A kernel with a larger result keeps most of the GPU busy by itself.
pub(super) const LARGEST_BLOCK: usize = 512 << 10;
const LARGEST_CHUNK: usize = 1 << 20;
/// It fits into the L2 cache of the GPUs that have the most room for overlap.
const MOST_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Ring {
    chunks: Vec<Chunk>,
    /// The chunk that blocks are taken from, and where its next one starts.
    cursor: Option<(usize, u64)>,
}

struct Chunk {
    piece: Arc<Resource>,
    /// How many of its blocks are in use.
    live: usize,
    /// Where its memory begins that no block has had.
    untouched: u64,
}

impl Ring {
    /// Has the same allocations as last time get the same addresses.
    pub(super) fn restart(&mut self) {
        self.cursor = None;
    }

    /// The start of `size` bytes, and whether an earlier block had any of them. `None` if no chunk is free.
    /// New memory is allocated on `queue`, an internal stream.
    #[inline]
    pub(super) fn allocate(&mut self, queue: &Queue, size: usize) -> Result<Option<(u64, bool)>> {
        let fits =
            |&(at, start): &(usize, u64)| start + size as u64 <= self.chunks[at].piece.extent.end;
        let (at, start) = match self.cursor.filter(fits) {
            Some(cursor) => cursor,
            None => match self.next_chunk(queue, size)? {
                Some(at) => (at, self.chunks[at].piece.extent.start),
                None => return Ok(None),
            },
        };
        let (chunk, end) = (&mut self.chunks[at], start + size as u64);
        let is_reused = start < chunk.untouched;
        (chunk.live, chunk.untouched, self.cursor) =
            (chunk.live + 1, chunk.untouched.max(end), Some((at, end)));
        Ok(Some((start, is_reused)))
    }

    /// The next one that is free, or else a new one, or else the first that is free.
    fn next_chunk(&mut self, queue: &Queue, size: usize) -> Result<Option<usize>> {
        let is_free =
            |&at: &usize| self.chunks[at].live == 0 && self.chunks[at].piece.bytes() >= size;
        let (next, len) = (self.cursor.map_or(0, |(at, _)| at + 1), self.chunks.len());
        let bytes: usize = self.chunks.iter().map(|chunk| chunk.piece.bytes()).sum();
        let new = bytes.clamp(size, LARGEST_CHUNK);
        let later = (next..len).find(is_free);
        if later.is_some() || bytes + new > MOST_BYTES {
            return Ok(later.or_else(|| (0..next).find(is_free)));
        }
        let piece = buffers::allocate(queue, new)?;
        usage::leave_to_graphs(&piece);
        self.chunks.push(Chunk { untouched: piece.extent.start, live: 0, piece });
        Ok(Some(len))
    }

    /// Takes a block back, if it is one of the ring's.
    #[inline]
    pub(super) fn free(&mut self, extent: &Range<u64>) -> bool {
        let (recent, old) = self.chunks.split_at_mut(self.cursor.map_or(0, |(at, _)| at + 1));
        let chunk = recent
            .iter_mut()
            .rev()
            .chain(old)
            .find(|chunk| chunk.piece.extent.contains(&extent.start));
        chunk.map(|chunk| chunk.live -= 1).is_some()
    }

    pub(super) fn pieces(&self) -> impl ExactSizeIterator<Item = &Arc<Resource>> {
        self.chunks.iter().map(|chunk| &chunk.piece)
    }

    /// Takes out the pieces that nothing else holds.
    pub(super) fn take_unused(&mut self) -> Vec<Arc<Resource>> {
        let unused = self.chunks.extract_if(.., |chunk| Arc::strong_count(&chunk.piece) == 1);
        let unused: Vec<_> = unused.map(|chunk| chunk.piece).collect();
        self.cursor = self.cursor.filter(|_| unused.is_empty());
        unused
    }
}
