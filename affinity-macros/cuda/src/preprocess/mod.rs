//! The C preprocessor. It hands out one token at a time, so that function bodies can be passed over.

pub mod configuration;
mod definition;
mod directives;
mod expansion;
pub mod extent;
pub mod files;
pub mod lines;
pub mod system;

use std::rc::Rc;

use configuration::{Configuration, Outcome};
use definition::Macro;
use extent::Call;
use files::Files;
use lines::Lines;

use super::token::{Fault, Kind, Spellings, Sym, Token, sym};

/// What stays the same for all readings of a source.
pub struct Source {
    pub files: Files,
    pub spellings: Spellings,
    /// Options that the reader cannot follow may supply headers and macros.
    pub has_unknown_options: bool,
    /// Some reading has included a header that only the host can use.
    pub has_host_header: bool,
}

/// Tokens that are being read: some of a file's, a macro's expansion, or one argument.
#[derive(Default)]
struct Frame {
    tokens: Rc<[Token]>,
    next: usize,
    end: usize,
    /// The macro that this is an expansion of, and that is off until it ends.
    owner: Sym,
    /// Reading stops at its end, and does not go on with what is below.
    is_bounded: bool,
    /// The use of `owner`.
    call: Option<Call>,
}

/// What one name means to the preprocessor.
#[derive(Clone, Default)]
struct Meaning {
    definition: Option<Rc<Macro>>,
    is_expanding: bool,
    /// It was the subject of an `#undef`, so nothing unseen defines it.
    is_settled: bool,
}

/// The macros at the end of a reading.
#[derive(Default)]
pub struct Macros(Vec<Meaning>);

impl Macros {
    /// The tokens as they would be read after the source.
    pub fn expand(&mut self, source: &mut Source, tokens: &Rc<[Token]>) -> Option<Vec<Token>> {
        let configuration = Configuration::default();
        let mut input = Preprocessor::new(source, &configuration, &[]).ok()?;
        input.meanings = std::mem::take(&mut self.0);
        let expanded = input.within(tokens, 0..tokens.len(), Preprocessor::rest);
        *self = input.into_macros();
        expanded.ok()
    }
}

/// A file that is being read, and its next line.
struct Open {
    file: usize,
    lines: Rc<Lines>,
    next: usize,
}

/// One reading of a source.
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Preprocessor<'a> {
    pub source: &'a mut Source,
    configuration: &'a Configuration,
    open: Vec<Open>,
    /// The frame being read is kept apart from those below it, for speed.
    top: Frame,
    frames: Vec<Frame>,
    /// By spelling.
    meanings: Vec<Meaning>,
    pushed: Vec<(Sym, Option<Rc<Macro>>)>,
    read_once: std::collections::BTreeSet<usize>,
    counter: usize,
    nesting: usize,
    /// The use of a macro, in a file's text, that is being expanded, and `tokens` at its start.
    outermost: Option<(Token, usize)>,
    /// How many tokens includes and macros have produced.
    pub tokens: usize,
    pub outcomes: Vec<Outcome>,
    /// Conditions inside a function change no declaration, so their outcomes are not noted.
    pub is_in_function: bool,
    pub has_unbalanced_macro: bool,
    /// A `#pragma pack` has been met.
    pub has_packing: bool,
    /// The words that macros and headers inside a declaration have produced, for the scanner to take.
    pub produced: Vec<Sym>,
    /// The file in which the declaration being read starts.
    pub home: usize,
    /// A header was not found that may declare anything.
    pub has_unseen_header: bool,
}

impl<'a> Preprocessor<'a> {
    /// Starts to read these files, one after the other.
    pub fn new(
        source: &'a mut Source,
        configuration: &'a Configuration,
        files: &[usize],
    ) -> Result<Self, Fault> {
        let open = |&file| {
            Ok(Open { file, lines: source.files.lines(file, &mut source.spellings)?, next: 0 })
        };
        Ok(Self {
            open: files.iter().rev().map(open).collect::<Result<_, _>>()?,
            has_unseen_header: source.has_unknown_options,
            source,
            configuration,
            top: Frame { owner: sym::NONE, ..Frame::default() },
            frames: Vec::new(),
            meanings: Vec::new(),
            pushed: Vec::new(),
            read_once: std::collections::BTreeSet::new(),
            counter: 0,
            nesting: 0,
            outermost: None,
            tokens: 0,
            outcomes: Vec::new(),
            is_in_function: false,
            has_unbalanced_macro: false,
            has_packing: false,
            produced: Vec::new(),
            home: 0,
        })
    }

    pub fn into_macros(mut self) -> Macros {
        while self.pop() {}
        Macros(self.meanings)
    }

    fn meaning(&mut self, name: Sym) -> &mut Meaning {
        if self.meanings.len() <= name as usize {
            self.meanings.resize(name as usize + 1, Meaning::default());
        }
        &mut self.meanings[name as usize]
    }

    fn push(
        &mut self,
        tokens: Rc<[Token]>,
        range: std::ops::Range<usize>,
        owner: Sym,
        is_bounded: bool,
    ) {
        let frame =
            Frame { tokens, next: range.start, end: range.end, owner, is_bounded, call: None };
        self.frames.push(std::mem::replace(&mut self.top, frame));
    }

    fn pop(&mut self) -> bool {
        let Some(below) = self.frames.pop() else { return false };
        let owner = std::mem::replace(&mut self.top, below).owner;
        self.meaning(owner).is_expanding = false;
        true
    }

    /// Makes sure that the top frame has a token left, unless there are no more.
    fn refill(&mut self) -> Result<bool, Fault> {
        while self.top.next == self.top.end {
            if self.top.is_bounded || !(self.pop() || self.next_line()?) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The next token as it stands.
    fn unexpanded(&mut self) -> Result<Option<Token>, Fault> {
        if self.top.next == self.top.end && !self.refill()? {
            return Ok(None);
        }
        self.top.next += 1;
        Ok(Some(self.top.tokens[self.top.next - 1]))
    }

    /// The next token, with macros expanded.
    pub fn next(&mut self) -> Result<Option<Token>, Fault> {
        loop {
            if self.top.next == self.top.end && !self.refill()? {
                return Ok(None);
            }
            let mut token = self.top.tokens[self.top.next];
            self.top.next += 1;
            let meanings = &*self.meanings;
            let is_macro = matches!(token.kind, Kind::Word)
                && (matches!(token.sym, sym::LINE | sym::COUNTER)
                    || (token.sym as usize) < meanings.len()
                        && matches!(
                            meanings[token.sym as usize],
                            Meaning { definition: Some(_), .. }
                        ));
            if !is_macro || !self.expand(&mut token)? {
                if (self.top.owner != sym::NONE || token.at.file != self.home)
                    && !matches!(token.kind, Kind::Mark | Kind::Number)
                {
                    self.produced.push(token.sym);
                }
                return Ok(Some(token));
            }
        }
    }

    /// Passes over what is left of a `{ .. }` without expanding macros. `false` if it has no end.
    pub fn skip_braces(&mut self) -> Result<bool, Fault> {
        let mut depth = 1_usize;
        while depth > 0 && self.refill()? {
            let (tokens, mut next, end) = (&*self.top.tokens, self.top.next, self.top.end);
            while depth > 0 && next < end {
                match tokens[next].sym {
                    sym::BRACE => depth += 1,
                    sym::END_BRACE => depth -= 1,
                    _ => {}
                }
                next += 1;
            }
            self.top.next = next;
        }
        Ok(depth == 0)
    }

    /// The line in a file's text that the last token comes from, itself or through macros.
    pub fn origin(&self, last: &Token) -> super::token::Place {
        self.outermost.filter(|_| self.top.owner != sym::NONE).map_or(last.at, |(name, _)| name.at)
    }
}
