//! A file as directives and the text between them, parsed once for all the readings of a source.

use std::ops::Range;
use std::rc::Rc;

use super::definition::Macro;
use crate::lex::{Lexed, Span};
use crate::token::{Fault, Place, Spellings, Sym, Token, sym_at};

pub struct Lines {
    pub tokens: Rc<[Token]>,
    pub lines: Vec<(Place, Line)>,
}

pub enum Line {
    Text(Range<usize>),
    Define(Rc<Macro>),
    Undefine(Sym),
    /// The tokens and the bytes of its operand.
    Include(Range<usize>, Range<usize>),
    /// `#if` or `#elif`, and the line of the next branch or of the `#endif`.
    Branch {
        test: Test,
        is_first: bool,
        next: usize,
    },
    End,
    Once,
    Push(Sym),
    Pop(Sym),
    /// `#error`, or a directive that is malformed. Either counts only if it is reached.
    Error(String),
}

pub enum Test {
    Expression(Range<usize>),
    Defined(Sym, bool),
    Else,
}

impl Lines {
    pub fn new(lexed: Lexed, spellings: &mut Spellings) -> Result<Self, Fault> {
        let Lexed { tokens, directives } = lexed;
        let (mut lines, mut open, mut text_start) = (Vec::new(), Vec::<usize>::new(), 0);
        for span in &directives {
            if text_start < span.tokens.start {
                lines.push((tokens[text_start].at, Line::Text(text_start..span.tokens.start)));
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
            lines.push((tokens[text_start].at, Line::Text(text_start..tokens.len())));
        }
        Ok(Self { tokens: tokens.into(), lines })
    }
}

/// `None` for a directive that changes no declaration.
fn directive(tokens: &[Token], span: &Span, spellings: &mut Spellings) -> Option<Line> {
    let [hash, name, operand @ ..] = &tokens[span.tokens.clone()] else { return None };
    let (range, first) = (span.tokens.start + 2..span.tokens.end, sym_at(operand, 0));
    let branch = |test, is_first| Line::Branch { test, is_first, next: 0 };
    Some(match spellings.text(name.sym) {
        "define" => match Macro::read(operand, hash.at) {
            Ok(definition) => Line::Define(Rc::new(definition)),
            Err(fault) => Line::Error(fault.why),
        },
        "undef" => Line::Undefine(first),
        "include" => Line::Include(range, span.operand.clone()),
        word @ ("if" | "elif") => branch(Test::Expression(range), word == "if"),
        word @ ("ifdef" | "elifdef") => branch(Test::Defined(first, true), word == "ifdef"),
        word @ ("ifndef" | "elifndef") => branch(Test::Defined(first, false), word == "ifndef"),
        "else" => branch(Test::Else, false),
        "endif" => Line::End,
        "error" => Line::Error(format!(
            "the source stops at `#error {}`; if it expects a macro, give that in `define = [..]`",
            spellings.join(operand)
        )),
        "pragma" => {
            let line: fn(Sym) -> Line = match spellings.text(first) {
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
