//! Operations that have not been queued yet, with the memory that each uses.

use std::hash::Hasher;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHasher};
use smallvec::SmallVec;

use super::kernel::{NodeKernel, Reach};
use super::template::Template;
use crate::Result;
use crate::context::slot::Slot;
use crate::driver::shape::Shape;
use crate::driver::{
    DeviceCopy, Launch, Mode, Node, Pattern, Place, RawNode, RawStream, Simulated,
};

/// The number that a list's own temporaries share, as they may reuse each other's addresses.
pub(crate) const TEMPORARIES: u32 = 0;
/// How many words a launch's grid takes.
const GRID: usize = 4;

/// A use of a part of a buffer.
#[derive(Clone, PartialEq)]
pub(crate) struct Touch {
    /// Buffers are numbered in the order of their first uses, so one that replaces another gets its number.
    pub(crate) buffer: u32,
    pub(crate) write: bool,
    /// From the buffer's start. For a temporary, its addresses.
    pub(crate) range: Range<u64>,
}

impl Touch {
    pub(super) fn conflicts_with(&self, other: &Self) -> bool {
        (self.write || other.write)
            && self.range.start < other.range.end
            && other.range.start < self.range.end
    }
}

/// Nodes that other code has put into a capture: the first of them, and the last.
pub(super) struct Span {
    pub(super) heads: Vec<RawNode>,
    pub(super) tails: Vec<RawNode>,
}

/// What no patch can change.
pub(super) enum Kind {
    Launch(&'static NodeKernel, Simulated),
    Copy,
    /// Of elements of this size.
    Memset(u32),
    Child(Arc<Template>),
    Span(Box<Span>, Reach),
}

impl Kind {
    #[inline]
    fn identity(&self) -> usize {
        match self {
            Self::Launch(kernel, _) => std::ptr::from_ref(*kernel).addr(),
            Self::Copy => 0,
            Self::Memset(size) => *size as usize,
            Self::Child(template) => Arc::as_ptr(template).addr(),
            Self::Span(span, _) => std::ptr::from_ref(&**span).addr(),
        }
    }
}

struct Entry {
    name: &'static str,
    kind: Kind,
    runs_alone: bool,
    /// Where its words and its touches end.
    ends: [u32; 2],
}

/// One operation of a list.
#[derive(Clone, Copy)]
pub(super) struct Operation<'a> {
    pub(super) name: &'static str,
    pub(super) kind: &'a Kind,
    runs_alone: bool,
    /// Its grid, addresses and numbers.
    pub(super) words: &'a [u64],
    pub(super) touches: &'a [Touch],
}

#[derive(Default)]
pub(crate) struct List {
    entries: Vec<Entry>,
    words: Vec<u64>,
    pub(super) touches: Vec<Touch>,
    /// By the address of what stands for a buffer.
    numbers: FxHashMap<usize, u32>,
    /// A hash of what no patch can change, and one of the grids.
    hashes: [FxHasher; 2],
    reaches_anything: bool,
    /// Whether the next operations may use more than they declare, as they can inside `with_raw`.
    pub(super) runs_alone: bool,
}

#[inline]
pub(super) fn index(len: usize) -> u32 {
    u32::try_from(len).expect("a graph of that size would not fit into memory")
}

impl List {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn reaches_anything(&self) -> bool {
        self.reaches_anything
    }

    /// Equal for lists that one graph can serve, and for lists with the same grids.
    pub(super) fn hashes(&self) -> [u64; 2] {
        self.hashes.each_ref().map(Hasher::finish)
    }

    pub(crate) fn clear(&mut self) {
        self.entries.clear();
        self.words.clear();
        self.touches.clear();
        self.numbers.clear();
        (self.hashes, self.reaches_anything) = Default::default();
    }

    /// Changes places with another list's operations. Each keeps its table of buffers, which a graph has no use for.
    pub(super) fn swap_operations(&mut self, other: &mut Self) {
        std::mem::swap(self, other);
        std::mem::swap(&mut self.numbers, &mut other.numbers);
    }

    /// The number of the buffer that `address` stands for. If it is new here, `keep` must keep that so.
    #[inline]
    pub(crate) fn number(&mut self, address: usize, keep: impl FnOnce()) -> u32 {
        let next = index(self.numbers.len()) + 1;
        *self.numbers.entry(address).or_insert_with(|| {
            keep();
            next
        })
    }

    /// Adds a use to the next operation.
    #[inline]
    pub(crate) fn touch(&mut self, touch: Touch) {
        self.touches.push(touch);
    }

    /// Gives the next operation the uses of the last.
    pub(crate) fn touch_again(&mut self) {
        let uses = self.len().checked_sub(1).map_or(0, |last| self.get(last).touches.len());
        self.touches.extend_from_within(self.touches.len() - uses..);
    }

    #[inline]
    pub(super) fn push(&mut self, name: &'static str, kind: Kind) {
        let ends = [index(self.words.len()), index(self.touches.len())];
        self.hashes[0].write_usize(kind.identity() ^ (ends[1] as usize) << 48);
        self.entries.push(Entry { name, kind, runs_alone: self.runs_alone, ends });
    }

    /// `grid` is the blocks, the threads, the shared memory and the mode. `values` have the kernel's sizes.
    #[inline]
    pub(crate) fn launch<'a>(
        &mut self,
        name: &'static str,
        kernel: &'static NodeKernel,
        (blocks, threads, shared, mode): ([u32; 3], [u32; 3], u32, Mode),
        values: impl Iterator<Item = &'a [u8]>,
        simulated: Simulated,
    ) {
        let grid: [u64; GRID] = bytemuck::cast([
            blocks[0],
            blocks[1],
            blocks[2],
            threads[0],
            threads[1],
            threads[2],
            shared,
            mode.to_bits(),
        ]);
        self.words.extend_from_slice(&grid);
        self.hashes[1].write_u64(grid[0] ^ grid[1].rotate_left(16));
        for value in values {
            match value.len() {
                4 => {
                    self.words
                        .push(bytemuck::cast([bytemuck::pod_read_unaligned::<u32>(value), 0]));
                }
                8 => self.words.push(bytemuck::pod_read_unaligned(value)),
                _ => {
                    let start = self.words.len();
                    self.words.resize(start + value.len().div_ceil(8), 0);
                    bytemuck::cast_slice_mut(&mut self.words[start..])[..value.len()]
                        .copy_from_slice(value);
                }
            }
        }
        self.reaches_anything |= kernel.reach == Reach::Anything;
        self.push(name, Kind::Launch(kernel, simulated));
    }

    /// It is not empty.
    pub(crate) fn copy(&mut self, name: &'static str, DeviceCopy { to, from, bytes }: DeviceCopy) {
        self.words.extend([to, from, bytes as u64]);
        self.hashes[1].write_usize(bytes);
        self.push(name, Kind::Copy);
    }

    /// It is not empty.
    pub(crate) fn memset(&mut self, name: &'static str, to: u64, value: Pattern, count: usize) {
        let (size, value) = value.parts();
        self.words.extend([to, value.into(), count as u64]);
        self.hashes[1].write_usize(count);
        self.push(name, Kind::Memset(size));
    }

    /// A library's call. Only this list launches the template, or makes it a child.
    #[cfg_attr(not(feature = "_library"), expect(dead_code))]
    pub(crate) fn child(&mut self, name: &'static str, template: Arc<Template>) {
        self.push(name, Kind::Child(template));
    }

    /// Puts a copy to a temporary before each of these positions, which are in order.
    pub(super) fn insert_copies(&mut self, name: &'static str, copies: &[(usize, DeviceCopy)]) {
        let (old, mut copies, mut starts) =
            (std::mem::take(self), copies.iter().peekable(), [0; 2]);
        for (at, entry) in old.entries.into_iter().map(Some).chain([None]).enumerate() {
            while let Some(&(_, copy)) = copies.next_if(|(position, _)| *position == at) {
                self.touch(Touch {
                    buffer: TEMPORARIES,
                    write: true,
                    range: copy.to..copy.to + copy.bytes as u64,
                });
                self.copy(name, copy);
            }
            let Some(Entry { name, kind, runs_alone, ends }) = entry else { break };
            self.runs_alone = runs_alone;
            let ends = ends.map(|end| end as usize);
            self.words.extend_from_slice(&old.words[starts[0]..ends[0]]);
            self.touches.extend_from_slice(&old.touches[starts[1]..ends[1]]);
            self.push(name, kind);
            starts = ends;
        }
    }

    #[inline]
    pub(super) fn get(&self, at: usize) -> Operation<'_> {
        let starts = at.checked_sub(1).map_or([0; 2], |before| self.entries[before].ends);
        let &Entry { name, ref kind, runs_alone, ends } = &self.entries[at];
        let [words, touches] = [0, 1].map(|which| starts[which] as usize..ends[which] as usize);
        Operation {
            name,
            kind,
            runs_alone,
            words: &self.words[words],
            touches: &self.touches[touches],
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Operation<'_>> {
        (0..self.len()).map(|at| self.get(at))
    }

    /// The first place at which no patch can turn one list into the other.
    pub(super) fn first_difference(&self, other: &Self) -> Option<usize> {
        let differs =
            |(a, b): (&Entry, &Entry)| a.kind.identity() != b.kind.identity() || a.ends != b.ends;
        let shorter = (self.len() != other.len()).then(|| self.len().min(other.len()));
        self.entries.iter().zip(&other.entries).position(differs).or(shorter)
    }

    /// The operations whose words or touches differ from those of a list with no [`List::first_difference`].
    pub(super) fn changes(&self, other: &Self) -> Vec<usize> {
        /// Comparing many at once is quicker, and mostly finds them equal.
        const STRIDE: usize = 32;
        fn differing<'a, T: PartialEq>(a: &'a [T], b: &'a [T]) -> impl Iterator<Item = usize> {
            let strides =
                a.chunks(STRIDE).zip(b.chunks(STRIDE)).enumerate().filter(|(_, (a, b))| a != b);
            strides.flat_map(|(stride, (a, b))| {
                (0..a.len()).filter(|&at| a[at] != b[at]).map(move |at| stride * STRIDE + at)
            })
        }
        let mut changes = Vec::new();
        let mut add = |which: usize, places: &mut dyn Iterator<Item = usize>| {
            let mut owner = 0;
            for place in places {
                owner += self.entries[owner..]
                    .iter()
                    .take_while(|it| it.ends[which] as usize <= place)
                    .count();
                changes.extend(Some(owner).filter(|owner| changes.last() != Some(owner)));
            }
        };
        add(0, &mut differing(&self.words, &other.words));
        add(1, &mut differing(&self.touches, &other.touches));
        changes.sort_unstable();
        changes.dedup();
        changes
    }

    /// Queues the operations one by one.
    ///
    /// # Safety
    /// The seam's contract holds for the stream and for every operation. None is a span.
    pub(super) unsafe fn queue(&self, slot: &Slot, stream: RawStream) -> Result<()> {
        // SAFETY: the caller's duties are the same.
        self.iter().try_for_each(|operation| unsafe {
            operation.with_node(|node| match (node, operation.kind) {
                (_, Kind::Child(template)) => template.launch(stream),
                (Node::Launch(launch), _) => slot.driver.launch(&launch, stream),
                (Node::Copy(DeviceCopy { to, from, bytes }), _) => slot.driver.copy(
                    Place::Device(to),
                    Place::Device(from),
                    Shape::contiguous(bytes),
                    stream,
                ),
                (Node::Memset { to, value, count }, _) => {
                    slot.driver.memset(to, value, count, stream)
                }
                (Node::Child(_), _) => unreachable!("the first arm has it"),
            })
        })
    }
}

impl Operation<'_> {
    pub(super) fn reach(self) -> Reach {
        match self.kind {
            _ if self.runs_alone => Reach::Anything,
            Kind::Launch(kernel, _) if self.mode().is_cooperative => {
                kernel.reach.max(Reach::Serial)
            }
            Kind::Launch(kernel, _) => kernel.reach,
            Kind::Copy | Kind::Memset(_) => Reach::Declared,
            Kind::Child(_) => Reach::Serial,
            Kind::Span(_, reach) => *reach,
        }
    }

    #[inline]
    pub(super) fn mode(self) -> Mode {
        let Kind::Launch(..) = self.kind else { return Mode::PLAIN };
        Mode::from_bits(bytemuck::cast::<_, [u32; 2]>(self.words[GRID - 1])[1])
    }

    /// A launch's grid, or the length of a copy or a memset.
    pub(super) fn size(&self) -> &[u64] {
        if let Kind::Launch(..) = self.kind {
            &self.words[..GRID]
        } else {
            self.words.get(2..).unwrap_or_default()
        }
    }

    /// Lends it as the driver takes it. It is no span.
    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "each word was made from such a value")]
    pub(super) fn with_node<R>(self, body: impl FnOnce(Node<'_>) -> R) -> R {
        let mut parameters = SmallVec::<[*const u8; 16]>::new();
        body(match (self.kind, self.words) {
            (Kind::Launch(kernel, simulated), words) => {
                let mut next = GRID;
                for size in &kernel.sizes {
                    parameters.push(words[next..].as_ptr().cast());
                    next += size.div_ceil(8);
                }
                let grid: &[u32] = bytemuck::cast_slice(&words[..GRID]);
                Node::Launch(Launch {
                    function: kernel.function,
                    blocks: [grid[0], grid[1], grid[2]],
                    threads: [grid[3], grid[4], grid[5]],
                    shared: grid[6],
                    mode: self.mode(),
                    parameters: &parameters,
                    simulated: simulated.as_deref(),
                })
            }
            (Kind::Copy, &[to, from, bytes]) => {
                Node::Copy(DeviceCopy { to, from, bytes: bytes as usize })
            }
            (Kind::Memset(size), &[to, value, count]) => {
                let value = match size {
                    1 => Pattern::U8(value as u8),
                    2 => Pattern::U16(value as u16),
                    _ => Pattern::U32(value as u32),
                };
                Node::Memset { to, value, count: count as usize }
            }
            (Kind::Child(template), _) => Node::Child(template.raw),
            _ => unreachable!("a span has its nodes already"),
        })
    }
}
