//! Carrying out the directives.

use std::ops::Range;

use super::configuration::Outcome;
use super::files::Header;
use super::lines::{Line, Lines, Test};
use super::{Open, Preprocessor, system};
use crate::expression::{self, Step};
use crate::limits;
use crate::token::{Fault, Place, Sym, Token, closing, sym, sym_at};

impl Preprocessor<'_> {
    /// Carries out one line of the innermost file. `false` at the end of the source.
    pub(super) fn next_line(&mut self) -> Result<bool, Fault> {
        let Some(Open { file, lines, next }) = self.open.last_mut() else { return Ok(false) };
        let (file, lines, index) = (*file, lines.clone(), *next);
        *next += 1;
        let Some(&(at, ref line)) = lines.lines.get(index) else {
            self.open.pop();
            return Ok(true);
        };
        self.tokens += 1;
        match line {
            Line::Text(range, is_read) => {
                is_read.set(true);
                self.tokens += range.len();
                self.push(lines.tokens.clone(), range.clone(), sym::NONE, false);
            }
            Line::Define(definition) => {
                self.has_unbalanced_macro |= definition.is_unbalanced;
                self.meaning(definition.name).definition = Some(definition.clone());
            }
            Line::Undefine(name) => {
                let meaning = self.meaning(*name);
                (meaning.definition, meaning.is_settled) = (None, true);
            }
            Line::Include(operand, _) => self.include(file, &lines, operand.clone(), at)?,
            Line::Branch { is_first, .. } => {
                let next = self.branch(&lines, index, *is_first)?;
                self.open.last_mut().into_iter().for_each(|open| open.next = next);
            }
            Line::End => {}
            Line::Pack => self.has_packing = true,
            Line::Once => drop(self.read_once.insert(file)),
            Line::Push(name) => {
                let definition = self.meaning(*name).definition.clone();
                self.pushed.push((*name, definition));
            }
            Line::Pop(name) => {
                if let Some(last) = self.pushed.iter().rposition(|pushed| pushed.0 == *name) {
                    self.meaning(*name).definition = self.pushed.remove(last).1;
                }
            }
            Line::Error(why) => return Err(Fault::at(at, why)),
        }
        self.check_total(at).map(|()| true)
    }

    pub(super) fn check_total(&self, at: Place) -> Result<(), Fault> {
        if self.tokens <= limits::TOKENS {
            return Ok(());
        }
        let why = format!(
            "with its includes and macros, the source is over the limit of {} tokens; split it",
            limits::TOKENS
        );
        Err(Fault::limit(at, why))
    }

    fn include(
        &mut self,
        file: usize,
        lines: &Lines,
        operand: Range<usize>,
        at: Place,
    ) -> Result<(), Fault> {
        let mut header = Header::read(&lines.tokens[operand.clone()], &self.source.spellings);
        if header.is_none() {
            let expanded = self.within(&lines.tokens, operand, Self::rest)?;
            header = Header::read(&expanded, &self.source.spellings);
        }
        let Some(header) = header else {
            let unnamed = Fault::at(
                at,
                "this `#include` names no header; if a macro does, give that in `define = [..]`",
            );
            return if self.has_unseen_header { Ok(()) } else { Err(unnamed) };
        };
        // Looking a header up is worth many tokens.
        self.tokens += 100;
        let files = &mut self.source.files;
        match files.find(file, &header).map_err(|why| Fault::limit(at, why))? {
            Some(file) if self.read_once.contains(&file) => {}
            Some(file) if self.open.len() > limits::DEPTH => return Err(self.too_deep(file, at)),
            Some(file) => {
                let lines = files.lines(file, &mut self.source.spellings)?;
                self.open.push(Open { file, lines, next: 0 });
            }
            None if system::is_system_header(&header.name) => {
                self.source.has_host_header |= system::host_macros(&header.name).is_some();
            }
            None if header.is_quoted && !self.source.has_unknown_options => {
                let why = format!(
                    "header `{}` is not beside this file or in any `include` folder; correct the name, \
                     or add its folder, as in `include = [\"kernels/include\"]`",
                    header.name
                );
                return Err(Fault::at(at, why));
            }
            None => self.has_unseen_header = true,
        }
        Ok(())
    }

    fn too_deep(&self, file: usize, at: Place) -> Fault {
        let name = |file: usize| &*self.source.files.all[file].name;
        let Some(last) = self.open.iter().rposition(|open| open.file == file) else {
            return Fault::too_deep(at, "includes");
        };
        let cycle: Vec<_> = self.open[last..].iter().map(|open| name(open.file)).collect();
        let why = format!(
            "these files include each other without end: {} -> {}; put `#pragma once` at the top of each header",
            cycle.join(" -> "),
            name(file)
        );
        Fault::limit(at, why)
    }

    /// The line to go on with, from the branch at `index`. Unless that is the first, an earlier
    /// branch has just ended.
    fn branch(&mut self, lines: &Lines, mut index: usize, is_first: bool) -> Result<usize, Fault> {
        while let (at, Line::Branch { test, next, is_reached, .. }) = &lines.lines[index] {
            self.tokens += 1;
            is_reached.set(is_first || is_reached.get());
            if is_first && self.test(lines, index, test, *at)? {
                break;
            }
            index = *next;
        }
        Ok(index + 1)
    }

    fn test(&mut self, lines: &Lines, index: usize, test: &Test, at: Place) -> Result<bool, Fault> {
        let steps = match *test {
            Test::Else => return Ok(true),
            Test::Defined(ref range, wanted) => {
                let name = sym_at(&lines.tokens[range.clone()], 0);
                // A guard is the file's own, and so is a default, unless an unseen header got there first.
                if let (false, Some((_, Line::Define(next)))) = (wanted, lines.lines.get(index + 1))
                    && next.name == name
                    && (next.body.is_empty() || !self.has_unseen_header)
                {
                    self.meaning(name).is_settled = true;
                }
                let mut steps = vec![self.defined(name)];
                steps.extend((!wanted).then_some(Step::Unary(b'!')));
                Some(steps)
            }
            Test::Expression(ref range) => {
                self.tokens += range.len();
                self.within(&lines.tokens, range.clone(), Self::condition)?
            }
        };
        let outcome = steps
            .as_ref()
            .and_then(|steps| self.configuration.holds(steps, &self.source.spellings));
        let (Some(steps), Some(outcome)) = (steps, outcome) else {
            return Err(Fault::at(at, "this condition is not an integer constant expression"));
        };
        let is_open = steps.iter().any(|step| matches!(step, Step::Macro(_) | Step::Defined(_)));
        if is_open && !self.is_in_function {
            match self.outcomes.iter_mut().rev().take(64).find(|old| old.condition == steps) {
                Some(old) => old.places.push(at),
                None => self.outcomes.push(Outcome {
                    condition: steps,
                    holds: outcome,
                    places: vec![at],
                }),
            }
        }
        Ok(outcome)
    }

    fn defined(&self, name: Sym) -> Step {
        let (meaning, text) = (self.meanings.get(name as usize), self.source.spellings.text(name));
        match meaning {
            Some(meaning) if meaning.definition.is_some() => Step::truth(true),
            _ if system::compiler_values(text).is_some() => Step::truth(true),
            Some(meaning) if meaning.is_settled => Step::truth(false),
            _ if self.has_unseen_header || system::may_define(text) => Step::Defined(name),
            _ => Step::truth(false),
        }
    }

    /// Parses the tokens that are left.
    fn condition(&mut self) -> Result<Option<Vec<Step>>, Fault> {
        let mut tokens: Vec<Token> = Vec::new();
        loop {
            let last = |back: usize| sym_at(&tokens, tokens.len().wrapping_sub(back));
            let is_operand =
                last(1) == sym::DEFINED || (last(2), last(1)) == (sym::DEFINED, sym::OPEN);
            match if is_operand { self.unexpanded() } else { self.next() }? {
                Some(token) => tokens.push(token),
                None => break,
            }
        }
        // Whatever is called like a function, such as `__has_include(..)`, is a macro of that whole name.
        let mut index = 0;
        let mut flat = Vec::with_capacity(tokens.len());
        while let Some(&(mut token)) = tokens.get(index) {
            let is_operator =
                matches!(self.source.spellings.text(token.sym), "defined" | "not" | "and" | "or");
            if token.is_word() && !is_operator && sym_at(&tokens, index + 1) == sym::OPEN {
                let Some(end) = closing(&tokens, index + 1) else { return Ok(None) };
                let call = format!("_{}", self.source.spellings.join(&tokens[index..=end]));
                (token.sym, index) = (self.source.spellings.number(&call), end);
            }
            flat.push(token);
            index += 1;
        }
        Ok(expression::parse(&flat, &self.source.spellings, 64, &mut |tokens| match tokens {
            [word, open, name, close, ..]
                if (word.sym, open.sym, close.sym) == (sym::DEFINED, sym::OPEN, sym::CLOSE) =>
            {
                Some((self.defined(name.sym), 4))
            }
            [word, name, ..] if word.sym == sym::DEFINED => Some((self.defined(name.sym), 2)),
            [name, ..] if name.is_word() => {
                let is_open = system::compiler_values(self.source.spellings.text(name.sym))
                    .is_some()
                    || self.defined(name.sym) == Step::Defined(name.sym);
                Some((if is_open { Step::Macro(name.sym) } else { Step::truth(false) }, 1))
            }
            _ => None,
        }))
    }
}
