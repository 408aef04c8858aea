//! The simulator's record of device memory that holds no written value.
//!
//! A kernel's marks are followed by the interpreter, and a copy's are moved. Of a host body only the results can be seen,
//! so the unwritten bytes are given a pattern first. It is a NaN in every float type, which arithmetic passes on.

use std::collections::BTreeMap;
use std::ops::Range;

pub(crate) use affinity_ptx::{Parts, Unwritten};

/// Device addresses start above every host address, and none is ever used twice.
pub(crate) const FIRST_ADDRESS: u64 = 1 << 60;
pub(crate) const PATTERN: [u8; 4] = [0xf5, 0x7f, 0xf5, 0x7f];

/// How the one fault begins that is not a kernel's.
pub(crate) const UNWRITTEN: &str = "a value that was never written reaches the host";

/// Each part by its start, with its end.
#[derive(Default)]
pub(crate) struct Record(BTreeMap<u64, (u64, Unwritten)>);

impl Record {
    pub(crate) fn get(&self, range: Range<u64>) -> Parts {
        let first =
            self.0.range(..=range.start).next_back().map_or(range.start, |(&start, _)| start);
        let each = self.0.range(first..range.end.max(first));
        let cut = each
            .map(|(&start, (end, why))| (start.max(range.start)..range.end.min(*end), why.clone()));
        cut.filter(|(part, _)| !part.is_empty()).collect()
    }

    /// The parts lie in the range, of which all else is written.
    pub(crate) fn set(&mut self, range: Range<u64>, parts: Parts) {
        for cut in [range.start, range.end] {
            if let Some((_, (end, why))) =
                self.0.range_mut(..cut).next_back().filter(|(_, (end, _))| *end > cut)
            {
                let rest = (std::mem::replace(end, cut), why.clone());
                self.0.insert(cut, rest);
            }
        }
        while let Some((&start, _)) = self.0.range(range.clone()).next() {
            self.0.remove(&start);
        }
        self.0.extend(
            parts
                .into_iter()
                .filter(|(part, _)| !part.is_empty())
                .map(|(part, why)| (part.start, (part.end, why))),
        );
    }

    pub(crate) fn renew(&mut self, range: Range<u64>) {
        self.set(range.clone(), vec![(range, Unwritten::FRESH)]);
    }

    pub(crate) fn copy(&mut self, to: u64, from: u64, bytes: u64) {
        let moved =
            |(part, why): (Range<u64>, _)| (part.start - from + to..part.end - from + to, why);
        self.set(to..to + bytes, self.get(from..from + bytes).into_iter().map(moved).collect());
    }

    /// Gives the pattern to the unwritten bytes among those at `address`, and tells whether there are any.
    pub(crate) fn paint(&self, address: u64, bytes: &mut [u8]) -> bool {
        let parts = self.get(address..address + bytes.len() as u64);
        for (part, _) in parts.iter().filter(|(_, why)| why.bits == u8::MAX) {
            part.clone()
                .zip(&mut bytes[offset(part.start, address)..])
                .for_each(|(at, byte)| *byte = PATTERN[offset(at % 2, 0)]);
        }
        !parts.is_empty()
    }

    pub(crate) fn zero(&self, address: u64, bytes: &mut [u8]) {
        for (part, _) in self.get(address..address + bytes.len() as u64) {
            bytes[offset(part.start, address)..offset(part.end, address)].fill(0);
        }
    }

    /// After a host body, the words that have the pattern are unwritten, and those at whose offsets `is_doubtful` says so.
    /// Those that were not before get this reason, and if it `is_new`, so do those that have none.
    pub(crate) fn rescan(
        &mut self,
        address: u64,
        bytes: &[u8],
        is_doubtful: impl Fn(usize) -> bool,
        (why, is_new): (&Unwritten, bool),
    ) {
        let (skipped, range) = (
            offset(address.next_multiple_of(4), address).min(bytes.len()),
            address..address + bytes.len() as u64,
        );
        let (mut parts, before): (Parts, _) = (Vec::new(), self.get(range.clone()));
        for (at, _) in (address + skipped as u64..)
            .step_by(4)
            .zip(bytes[skipped..].chunks_exact(4))
            .filter(|&(at, word)| word == PATTERN || is_doubtful(offset(at, address)))
        {
            let old = before
                .get(before.partition_point(|(part, _)| part.end <= at))
                .filter(|(part, _)| part.contains(&at));
            let keeps = |old: &&Unwritten| old.cause.is_some() || old.is_padding || !is_new;
            let why = old.map(|(_, old)| old).filter(keeps).unwrap_or(why);
            match parts.last_mut() {
                Some((part, same)) if part.end == at && same == why => part.end += 4,
                _ => parts.push((at..at + 4, why.clone())),
            }
        }
        self.set(range, parts);
    }
}

fn offset(address: u64, start: u64) -> usize {
    usize::try_from(address - start).expect("it lies in this process's memory")
}
