//! Changes to a source's text that leave each line where it is.

use std::ops::Range;

use crate::preprocess::extent::{Extent, Extents};
use crate::preprocess::files::Files;
use crate::token::{Spellings, sym_at};

pub struct Edits<'a> {
    files: &'a Files,
    spellings: &'a Spellings,
    /// For each file.
    all: Vec<Vec<Edit>>,
    removed: Vec<Extent>,
}

struct Edit {
    bytes: Range<usize>,
    text: String,
    is_in_directive: bool,
}

impl<'a> Edits<'a> {
    pub fn new(files: &'a Files, spellings: &'a Spellings) -> Self {
        Self {
            files,
            spellings,
            all: files.all.iter().map(|_| Vec::new()).collect(),
            removed: Vec::new(),
        }
    }

    /// Replaces the end of a directive.
    pub fn replace(&mut self, file: usize, bytes: Range<usize>, text: String) {
        self.all[file].push(Edit { bytes, text, is_in_directive: false });
    }

    /// Removes the tokens, but for the directives among them that bear on the rest. A `;` takes the place of a body.
    pub fn remove(&mut self, extent: Extent, is_body: bool) {
        let Some(lines) = &self.files.all[extent.file].lines else { return };
        let is_in_directive = lines.directive_at(extent.start).is_some();
        let first = lines.directives.partition_point(|span| span.tokens.start <= extent.start);
        let inside =
            lines.directives[first..].iter().take_while(|span| span.tokens.start < extent.end);
        let stays = |tokens: &Range<usize>| {
            let word = |at| self.spellings.text(sym_at(&lines.tokens[tokens.clone()], at));
            word(1) != "include"
                && (word(1) != "pragma" || matches!(word(2), "push_macro" | "pop_macro" | "pack"))
        };
        let (mut start, mut text) = (extent.start, if is_body { ";" } else { " " });
        for directive in inside
            .map(|span| span.tokens.clone())
            .filter(stays)
            .chain(std::iter::once(extent.end..extent.end))
        {
            if start < directive.start {
                let [first, last] = [start, directive.start - 1]
                    .map(|at| lines.offsets.bytes(&lines.tokens[at], self.spellings));
                self.all[extent.file].push(Edit {
                    bytes: first.start..last.end,
                    text: text.into(),
                    is_in_directive,
                });
            }
            (start, text) = (directive.end, " ");
        }
        self.removed.push(extent);
    }

    pub fn removed(&self) -> Extents {
        Extents::new(self.removed.clone())
    }

    /// The name and the text of each file from `main` on.
    pub fn apply(self, main: usize) -> Vec<(String, String)> {
        let files = self.files;
        let rewrite = |(index, mut edits): (usize, Vec<Edit>)| {
            let file = &files.all[index];
            edits.sort_unstable_by_key(|edit| (edit.bytes.start, usize::MAX - edit.bytes.end));
            let (mut rewritten, mut done) = (files.line_directive(index).unwrap_or_default(), 0);
            for Edit { bytes, text, is_in_directive } in edits {
                if bytes.end <= done {
                    continue;
                }
                let start = bytes.start.max(done);
                let lines = file.text[start..bytes.end].matches('\n').count();
                rewritten.extend([
                    &file.text[done..start],
                    &text,
                    &if is_in_directive { " \\\n" } else { "\n" }.repeat(lines),
                ]);
                done = bytes.end;
            }
            (file.name.clone(), rewritten + &file.text[done..] + "\n")
        };
        self.all.into_iter().enumerate().skip(main).map(rewrite).collect()
    }
}
