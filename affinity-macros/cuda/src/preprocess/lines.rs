//! A file as directives and the text between them, parsed once for all the readings of a source.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use super::definition::Macro;
use crate::lex::{Lexed, Offsets, Span};
use crate::token::{Fault, Place, Spellings, Sym, Token, sym_at};

#[expect(clippy::struct_field_names, reason = "the other fields serve that one")]
pub struct Lines {
    pub tokens: Rc<[Token]>,
    pub lines: Vec<(Place, Line)>,
    pub directives: Vec<Span>,
    pub offsets: Offsets,
}

pub enum Line {
    /// Its tokens, and whether any reading has reached them.
    Text(Range<usize>, Cell<bool>),
    Define(Rc<Macro>),
    Undefine(Sym),
    /// The tokens and the bytes of its operand.
    Include(Range<usize>, Range<usize>),
    /// `#if` or `#elif`, and the line of the next branch or of the `#endif`.
    Branch {
        test: Test,
        is_first: bool,
        next: usize,
        /// Whether any reading has tested it.
        is_reached: Cell<bool>,
    },
    End,
    Once,
    /// `#pragma pack`.
    Pack,
    Push(Sym),
    Pop(Sym),
    /// `#error`, or a directive that is malformed. Either counts only if it is reached.
    Error(String),
}

pub enum Test {
    Expression(Range<usize>),
    Defined(Range<usize>, bool),
    Else,
}

impl Lines {
    pub fn new(lexed: Lexed, spellings: &mut Spellings) -> Result<Self, Fault> {
        let Lexed { tokens, directives, offsets } = lexed;
        let (mut lines, mut open, mut text_start) = (Vec::new(), Vec::<usize>::new(), 0);
        for span in &directives {
            if text_start < span.tokens.start {
                lines.push((
                    tokens[text_start].at,
                    Line::Text(text_start..span.tokens.start, Cell::new(false)),
                ));
            }
            text_start = span.tokens.end;
            let at = tokens[span.tokens.start].at;
            let Some(line) = directive(&tokens, span, spellings) else { continue };
            let here = lines.len();
            if let Line::Branch { is_first: false, .. } | Line::End = line {
                let stray = || Fault::at(at, "this directive has no `#if` before it");
                if let (_, Line::Branch { next, .. }) = &mut lines[open.pop().ok_or_else(stray)?] {
                    *next = here;
                }
            }
            if let Line::Branch { .. } = line {
                open.push(here);
            }
            lines.push((at, line));
        }
        if let Some(&branch) = open.last() {
            return Err(Fault::at(
                lines[branch].0,
                "this conditional is never closed; add `#endif`",
            ));
        }
        if text_start < tokens.len() {
            lines.push((
                tokens[text_start].at,
                Line::Text(text_start..tokens.len(), Cell::new(false)),
            ));
        }
        Ok(Self { tokens: tokens.into(), lines, directives, offsets })
    }

    /// The number of the directive that a token is in.
    pub fn directive_at(&self, token: usize) -> Option<usize> {
        let next = self.directives.partition_point(|span| span.tokens.end <= token);
        self.directives.get(next).filter(|span| span.tokens.start <= token).map(|_| next)
    }
}

/// `None` for a directive that changes no declaration.
fn directive(tokens: &[Token], span: &Span, spellings: &mut Spellings) -> Option<Line> {
    let [hash, name, operand @ ..] = &tokens[span.tokens.clone()] else { return None };
    let (range, first) = (span.tokens.start + 2..span.tokens.end, sym_at(operand, 0));
    let branch =
        |test, is_first| Line::Branch { test, is_first, next: 0, is_reached: Cell::new(false) };
    Some(match spellings.text(name.sym) {
        "define" => match Macro::read(operand, hash.at) {
            Ok(definition) => Line::Define(Rc::new(definition)),
            Err(fault) => Line::Error(fault.why),
        },
        "undef" => Line::Undefine(first),
        "include" => Line::Include(range, span.operand.clone()),
        word @ ("if" | "elif") => branch(Test::Expression(range), word == "if"),
        word @ ("ifdef" | "elifdef") => branch(Test::Defined(range, true), word == "ifdef"),
        word @ ("ifndef" | "elifndef") => branch(Test::Defined(range, false), word == "ifndef"),
        "else" => branch(Test::Else, false),
        "endif" => Line::End,
        "error" => Line::Error(format!(
            "the source stops at `#error {}`; if it expects a macro, give that in `define = [..]`",
            spellings.join(operand)
        )),
        "pragma" => {
            let line: fn(Sym) -> Line = match spellings.text(first) {
                "pack" => return Some(Line::Pack),
                "once" => return Some(Line::Once),
                "push_macro" => Line::Push,
                "pop_macro" => Line::Pop,
                _ => return None,
            };
            let name = spellings.text(sym_at(operand, 2)).trim_matches('"').to_owned();
            line(spellings.number(&name))
        }
        _ => return None,
    })
}
