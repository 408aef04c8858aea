//! Where in a file's text a run of expanded tokens comes from.

use super::Preprocessor;
use crate::token::{Token, sym, sym_at};

/// Some tokens of a file: of its text, or of one `#define`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Extent {
    pub file: usize,
    pub start: usize,
    pub end: usize,
}

impl Extent {
    pub fn of(token: &Token) -> Self {
        Self { file: token.at.file, start: token.index as usize, end: token.index as usize + 1 }
    }
}

/// In order, with none that overlap.
pub struct Extents(Vec<Extent>);

impl Extents {
    pub fn new(mut all: Vec<Extent>) -> Self {
        all.sort_unstable();
        all.dedup_by(|next, last| {
            let overlaps = next.file == last.file && next.start < last.end;
            last.end = if overlaps { last.end.max(next.end) } else { last.end };
            overlaps
        });
        Self(all)
    }

    pub fn overlap(&self, extent: Extent) -> bool {
        let next = self.0.partition_point(|own| (own.file, own.end) <= (extent.file, extent.start));
        self.0.get(next).is_some_and(|own| (own.file, own.start) < (extent.file, extent.end))
    }
}

/// A token of a file.
#[derive(Clone, Copy)]
pub struct Spot {
    file: usize,
    index: usize,
    /// It was read from a macro's expansion.
    is_expanded: bool,
}

/// One use of a macro, from its name to its `)`.
#[derive(Clone, Copy)]
pub struct Call {
    pub start: Spot,
    pub end: Option<Spot>,
    /// Nothing comes before it in the frame below.
    pub is_first: bool,
}

impl Preprocessor<'_> {
    pub(super) fn spot(&self, token: &Token) -> Spot {
        Spot {
            file: token.at.file,
            index: token.index as usize,
            is_expanded: self.top.owner != sym::NONE,
        }
    }

    pub(super) fn last_spot(&self) -> Option<Spot> {
        (self.top.next > 0).then(|| self.spot(&self.top.tokens[self.top.next - 1]))
    }

    /// What begins with the token just read: itself, and then each use of a macro, the innermost first.
    pub fn starts(&self, token: &Token) -> Vec<Spot> {
        let (mut all, mut is_first) = (vec![self.spot(token)], self.top.next == 1);
        if self.top.owner != sym::NONE {
            for frame in std::iter::once(&self.top).chain(self.frames.iter().rev()) {
                let Some(call) = frame.call.filter(|_| is_first) else { break };
                all.push(call.start);
                is_first = call.is_first;
            }
        }
        all
    }

    /// The outermost text that gives just the tokens from one of `starts` to the one just read, if any does.
    pub fn extent(&self, starts: &[Spot]) -> Option<Extent> {
        let (first, last) = (*starts.last()?, self.last_spot()?);
        if !first.is_expanded && !last.is_expanded {
            return self.between(first, last);
        }
        let frames = std::iter::once(&self.top).chain(self.frames.iter().rev());
        let calls = frames.map_while(|frame| frame.call.filter(|_| frame.next == frame.end)?.end);
        let ends: Vec<_> = std::iter::once(last).chain(calls).collect();
        starts
            .iter()
            .rev()
            .find_map(|&start| ends.iter().rev().find_map(|&end| self.between(start, end)))
    }

    fn between(&self, first: Spot, last: Spot) -> Option<Extent> {
        if first.file != last.file
            || first.index > last.index
            || first.is_expanded != last.is_expanded
        {
            return None;
        }
        if first.is_expanded {
            // Outside a `#define`, it is a macro's argument.
            let lines = self.source.files.all[first.file].lines.as_ref()?;
            let is_whole = lines.directive_at(first.index)? == lines.directive_at(last.index)?
                && sym_at(&lines.tokens, last.index + 1) != sym::PASTE;
            is_whole.then_some(())?;
        }
        Some(Extent { file: first.file, start: first.index, end: last.index + 1 })
    }
}
