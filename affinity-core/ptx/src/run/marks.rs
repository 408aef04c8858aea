//! Which bits of memory and of registers come from memory that nothing has written, and from which read.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::types::{Register, Row, WARP};
use crate::unwritten::{Parts, Unwritten};

/// The number of an entry in [`Causes`], with [`COMPUTED`] or without.
pub(super) type Cause = u8;

/// Nothing has written the bits.
pub(super) const FRESH: Cause = 0;
/// They have been computed with, and not just copied.
pub(super) const COMPUTED: Cause = 0x80;

/// The bits of a value that are not determined.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Mark {
    pub(super) bits: u64,
    pub(super) cause: Cause,
}

/// The reads that a launch's marks come from.
#[derive(Default)]
pub(super) struct Causes {
    sentences: Vec<Arc<str>>,
    by_instruction: HashMap<u32, Cause>,
}

impl Causes {
    fn add(&mut self, sentence: Arc<str>) -> Cause {
        const MOST: usize = COMPUTED as usize - 1;
        let known = self.sentences.iter().position(|known| *known == sentence);
        let index = known.unwrap_or_else(|| {
            let is_last = self.sentences.len() + 1 >= MOST;
            self.sentences.push(if is_last {
                "It is one of very many such values".into()
            } else {
                sentence
            });
            self.sentences.truncate(MOST);
            self.sentences.len() - 1
        });
        index as Cause + 1
    }

    pub(super) fn known(&self, pc: u32) -> Option<Cause> {
        self.by_instruction.get(&pc).copied()
    }

    pub(super) fn add_for(&mut self, pc: u32, sentence: String) -> Cause {
        let cause = self.add(sentence.into());
        self.by_instruction.insert(pc, cause);
        cause
    }

    pub(super) fn sentence(&self, cause: Cause) -> Option<&Arc<str>> {
        self.sentences.get(usize::from(cause & !COMPUTED).checked_sub(1)?)
    }
}

/// For each byte of a region, its bits and their cause.
#[derive(Default)]
pub(super) struct Marks {
    /// Empty until it has one.
    cells: Vec<[u8; 2]>,
    /// How many bytes have one.
    count: usize,
}

impl Marks {
    pub(super) fn of(parts: Parts, region: Range<u64>, causes: &mut Causes) -> Self {
        let mut marks = Self::default();
        for (range, Unwritten { bits, cause, is_padding }) in parts {
            let cause = cause.map_or(FRESH, |sentence| {
                causes.add(sentence) | (COMPUTED * u8::from(!is_padding))
            });
            let range = (range.start.max(region.start) - region.start) as usize
                ..(range.end.min(region.end) - region.start) as usize;
            marks.cells.resize((region.end - region.start) as usize, [0; 2]);
            marks.count += range.len();
            marks.cells[range].fill([bits, cause]);
        }
        marks
    }

    /// What they amount to, in a region of such elements.
    pub(super) fn parts(&self, start: u64, element: usize, causes: &Causes) -> Parts {
        let mut parts: Vec<(Range<u64>, [u8; 2], bool)> = Vec::new();
        for (index, cells) in self.cells.chunks(element).enumerate().take_while(|_| self.has_any())
        {
            let has_written = cells.iter().any(|cell| cell[0] != u8::MAX);
            for (at, cell) in
                (start + (index * element) as u64..).zip(cells).filter(|(_, cell)| cell[0] != 0)
            {
                let is_padding = has_written && cell[1] & COMPUTED == 0;
                match parts.last_mut() {
                    Some((range, same, was_padding))
                        if (range.end, *same, *was_padding) == (at, *cell, is_padding) =>
                    {
                        range.end += 1;
                    }
                    _ => parts.push((at..at + 1, *cell, is_padding)),
                }
            }
        }
        let public = |(range, [bits, cause], is_padding): (_, [u8; 2], _)| {
            (range, Unwritten { bits, cause: causes.sentence(cause).cloned(), is_padding })
        };
        parts.into_iter().map(public).collect()
    }

    #[inline]
    pub(super) fn has_any(&self) -> bool {
        self.count > 0
    }

    /// Makes the region this long, with fresh bytes from `start` on.
    pub(super) fn renew_from(&mut self, start: usize, len: usize) {
        self.count = if start == 0 {
            0
        } else {
            self.count - self.cells.iter().skip(start).filter(|cell| cell[0] != 0).count()
        };
        self.cells.resize(start, [0; 2]);
        self.cells.resize(len, [u8::MAX, FRESH]);
        self.count += len - start;
    }

    /// Which of some bytes is the first with a mark.
    #[inline]
    pub(super) fn first(&self, at: usize, bytes: usize) -> Option<usize> {
        self.cells.get(at..at + bytes)?.iter().position(|cell| cell[0] != 0)
    }

    /// That of a value of up to 8 bytes.
    #[inline]
    pub(super) fn get(&self, at: usize, bytes: usize) -> Mark {
        let cells = self.cells.get(at..at + bytes).unwrap_or_default();
        cells.iter().rev().fold(Mark::default(), |mark, cell| {
            let [bits, cause] = *cell;
            Mark { bits: mark.bits << 8 | u64::from(bits), cause: mark.cause.max(cause) }
        })
    }

    /// `len` is the region's.
    #[inline]
    pub(super) fn set(&mut self, at: usize, bytes: usize, mark: Mark, len: usize) {
        if self.cells.len() < len {
            if mark.bits == 0 {
                return;
            }
            self.cells.resize(len, [0; 2]);
        }
        for (cell, bits) in self.cells[at..at + bytes].iter_mut().zip(mark.bits.to_le_bytes()) {
            let old = std::mem::replace(cell, if bits == 0 { [0; 2] } else { [bits, mark.cause] });
            self.count = self.count + usize::from(bits != 0) - usize::from(old[0] != 0);
        }
    }
}

/// Those of a warp's registers, for the lanes that are [`Row::marked`].
#[derive(Default)]
pub(super) struct RegisterMarks(Vec<Option<Box<[Mark; WARP]>>>);

impl RegisterMarks {
    pub(super) fn has_been_used(&self) -> bool {
        !self.0.is_empty()
    }

    #[inline]
    pub(super) fn get(&self, rows: &[Row], register: Register, lane: usize) -> Mark {
        if rows[register as usize].marked >> lane & 1 == 0 {
            return Mark::default();
        }
        self.0[register as usize].as_ref().map_or_else(Mark::default, |marks| marks[lane])
    }

    #[inline]
    pub(super) fn set(&mut self, rows: &mut [Row], register: Register, lane: usize, mark: Mark) {
        rows[register as usize].marked &= !(1 << lane);
        if mark.bits != 0 {
            rows[register as usize].marked |= 1 << lane;
            self.0.resize_with(rows.len(), || None);
            self.0[register as usize].get_or_insert_default()[lane] = mark;
        }
    }
}
