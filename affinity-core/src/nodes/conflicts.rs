//! Finding the earlier operations of a list that each one must come after.

use std::collections::BTreeMap;

use smallvec::{SmallVec, smallvec};

use super::kernel::Reach;
use super::list::{Operation, Touch};

/// How many chains of operations run side by side at most.
pub(super) const LANES: usize = 64;
/// A read of more parts than this joins them, or a whole paged cache would cost each of its readers every page.
const MOST_PARTS: usize = 32;

type Nodes = SmallVec<[u32; 4]>;

/// A part of a buffer, with those who wrote it last, and those who have read it since.
#[derive(Clone)]
struct Part {
    end: u64,
    writers: Nodes,
    readers: Nodes,
}

#[derive(Default)]
pub(super) struct Conflicts {
    /// By buffer and start.
    parts: BTreeMap<(u32, u64), Part>,
    last_serial: Option<u32>,
    /// The last operation that may use any memory.
    last_barrier: Option<u32>,
    found: Vec<u32>,
}

/// Keeps only the latest node of each lane, once there are many. The rest come before those anyway.
fn thin_out(nodes: &mut Nodes, lanes: &[u8]) {
    if nodes.len() > 2 * LANES {
        let mut is_taken = [false; LANES];
        nodes.sort_unstable_by(|a, b| b.cmp(a));
        nodes.retain(|node| {
            lanes
                .get(*node as usize)
                .is_none_or(|&lane| !std::mem::replace(&mut is_taken[usize::from(lane)], true))
        });
    }
}

impl Conflicts {
    /// Takes in the next operation, given the lane of each earlier one. Those that it must come after are each in the result,
    /// or before one that is. The latest is first.
    pub(super) fn add(&mut self, operation: Operation<'_>, lanes: &[u8]) -> &mut Vec<u32> {
        let (node, reach) = (super::list::index(lanes.len()), operation.reach());
        self.found.clear();
        self.found.extend(self.last_barrier);
        if reach == Reach::Anything {
            self.found.extend(self.last_barrier.replace(node).unwrap_or(0)..node);
            self.parts.clear();
        } else {
            self.found
                .extend((reach == Reach::Serial).then(|| self.last_serial.replace(node)).flatten());
            operation.touches.iter().for_each(|touch| self.touch(touch, node, lanes));
        }
        self.found.retain(|&found| found != node);
        self.found.sort_unstable_by(|a, b| b.cmp(a));
        &mut self.found
    }

    /// Ends the part that reaches across an offset there.
    fn cut(&mut self, buffer: u32, at: u64) {
        if let Some((_, part)) = self.parts.range_mut((buffer, 0)..(buffer, at)).next_back()
            && part.end > at
        {
            let rest = part.clone();
            part.end = at;
            self.parts.insert((buffer, at), rest);
        }
    }

    fn touch(&mut self, &Touch { buffer, write, ref range }: &Touch, node: u32, lanes: &[u8]) {
        let fresh = |end| Part { end, writers: Nodes::new(), readers: Nodes::new() };
        let visit = |part: &mut Part, found: &mut Vec<u32>| {
            found.extend_from_slice(&part.writers);
            if write {
                found.extend(part.readers.drain(..));
                part.writers = smallvec![node];
            } else {
                part.readers.push(node);
                thin_out(&mut part.readers, lanes);
            }
        };
        let (first, last) = ((buffer, range.start), (buffer, range.end));
        match self.parts.range_mut((buffer, 0)..last).next_back() {
            Some((&start, part)) if start == first && part.end == range.end => {
                return visit(part, &mut self.found);
            }
            Some((_, part)) if part.end > range.start => {}
            _ => {
                return visit(self.parts.entry(first).or_insert(fresh(range.end)), &mut self.found);
            }
        }
        self.cut(buffer, range.start);
        self.cut(buffer, range.end);
        let within: Vec<_> = self.parts.range(first..last).map(|(&start, _)| start).collect();
        if write || within.len() > MOST_PARTS {
            let mut joined = fresh(range.end);
            for part in within.iter().filter_map(|start| self.parts.remove(start)) {
                joined.writers.extend(part.writers);
                joined.readers.extend(part.readers);
            }
            thin_out(&mut joined.writers, lanes);
            return visit(self.parts.entry(first).or_insert(joined), &mut self.found);
        }
        let mut start = range.start;
        while start < range.end {
            let gap_end =
                within.iter().map(|next| next.1).find(|&next| next > start).unwrap_or(range.end);
            let part = self.parts.entry((buffer, start)).or_insert(fresh(gap_end));
            start = part.end;
            visit(part, &mut self.found);
        }
    }
}
