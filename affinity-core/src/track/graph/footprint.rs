//! The parts of one resource that a graph reads and writes.

use std::ops::Range;

/// The reads, then the writes. Each list is sorted, and its ranges do not touch.
#[derive(Default)]
pub(in crate::track) struct Footprint([Vec<Range<u64>>; 2]);

impl Footprint {
    pub(in crate::track) fn new(uses: impl Iterator<Item = (Range<u64>, bool)>) -> Self {
        let mut lists = Self::default().0;
        for (range, write) in uses {
            lists[usize::from(write)].push(range);
        }
        for list in &mut lists {
            list.sort_unstable_by_key(|range| range.start);
            list.dedup_by(|next, kept| {
                let joins = next.start <= kept.end;
                if joins {
                    kept.end = kept.end.max(next.end);
                }
                joins
            });
            list.shrink_to_fit();
        }
        Self(lists)
    }

    /// Each range, and whether it is written.
    pub(in crate::track) fn uses(&self) -> impl Iterator<Item = (&Range<u64>, bool)> {
        let [reads, writes] = &self.0;
        reads.iter().map(|range| (range, false)).chain(writes.iter().map(|range| (range, true)))
    }

    pub(in crate::track) fn writes(&self) -> bool {
        !self.0[1].is_empty()
    }

    pub(in crate::track) fn conflicts_with(&self, range: &Range<u64>, write: bool) -> bool {
        self.0[usize::from(!write)..].iter().any(|list| {
            let first = list.partition_point(|own| own.end <= range.start);
            list.get(first).is_some_and(|own| own.start < range.end)
        })
    }

    pub(in crate::track) fn conflicts_with_graph(&self, other: &Self) -> bool {
        (self.writes() || other.writes())
            && other.uses().any(|(range, write)| self.conflicts_with(range, write))
    }
}
