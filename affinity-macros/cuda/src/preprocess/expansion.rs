//! Expanding one use of a macro.

use std::rc::Rc;

use super::Preprocessor;
use super::definition::{Macro, Part};
use super::extent::Call;
use crate::lex::lex;
use crate::limits;
use crate::token::{Fault, Kind, Token, sym};

impl Preprocessor<'_> {
    /// Puts a macro's expansion in place of its `name`. Otherwise gives `false`, and `name` stands.
    pub(super) fn expand(&mut self, name: &mut Token) -> Result<bool, Fault> {
        if self.frames.len() <= 1 && self.top.owner == sym::NONE {
            self.outermost = Some((*name, self.tokens));
        }
        let Some(definition) = self.meaning(name.sym).definition.clone() else {
            let line = self.origin(name).line;
            let number = if name.sym == sym::LINE { line } else { self.counter };
            self.counter += usize::from(name.sym == sym::COUNTER);
            (name.sym, name.kind) =
                (self.source.spellings.number(&number.to_string()), Kind::Number);
            return Ok(false);
        };
        if self.meaning(name.sym).is_expanding {
            name.kind = Kind::Painted;
            return Ok(false);
        }
        let (mut arguments, start, depth) = (Vec::new(), self.spot(name), self.frames.len());
        let is_first = self.top.next == 1;
        if let Some(count) = definition.params {
            if !self.refill()? || self.top.tokens[self.top.next].sym != sym::OPEN {
                return Ok(false);
            }
            self.top.next += 1;
            arguments = self.arguments(name, count, definition.is_variadic)?;
        }
        let mut tokens = self.substitute(name, &definition, &arguments)?;
        if let Some(first) = tokens.first_mut() {
            first.spaced = name.spaced;
        }
        let len = tokens.len();
        let call =
            Call { start, end: self.last_spot(), is_first: is_first && depth == self.frames.len() };
        self.push(tokens.into(), 0..len, name.sym, false);
        self.top.call = Some(call);
        self.meaning(name.sym).is_expanding = true;
        Ok(true)
    }

    /// Counts tokens that are about to be produced.
    pub(super) fn spend(&mut self, tokens: usize, name: &Token) -> Result<(), Fault> {
        self.tokens += tokens;
        let (outermost, start) = self.outermost.unwrap_or((*name, self.tokens));
        if self.tokens - start > limits::MACRO_TOKENS {
            let name = self.source.spellings.text(outermost.sym);
            return Err(Fault::limit(
                outermost.at,
                format!(
                    "macro `{name}` expands to over the limit of {} tokens; make it smaller",
                    limits::MACRO_TOKENS
                ),
            ));
        }
        self.check_total(outermost.at)
    }

    fn arguments(
        &mut self,
        name: &Token,
        count: usize,
        is_variadic: bool,
    ) -> Result<Vec<Rc<[Token]>>, Fault> {
        let (mut arguments, mut argument, mut depth) =
            (Vec::<Rc<[Token]>>::new(), Vec::new(), 0_usize);
        let fault = |this: &Self, why: &str| {
            Fault::at(name.at, format!("macro `{}` {why}", this.source.spellings.text(name.sym)))
        };
        loop {
            let Some(mut token) = self.unexpanded()? else {
                return Err(fault(self, "has arguments that are never closed; add `)`"));
            };
            match token.sym {
                sym::CLOSE if depth == 0 => break,
                sym::COMMA if depth == 0 && !(is_variadic && arguments.len() + 1 == count) => {
                    arguments.push(std::mem::take(&mut argument).into());
                    continue;
                }
                sym::OPEN => depth += 1,
                sym::CLOSE => depth -= 1,
                // Its macro may have ended by the time that the argument is expanded.
                word if matches!(token.kind, Kind::Word) && self.meaning(word).is_expanding => {
                    token.kind = Kind::Painted;
                }
                _ => {}
            }
            argument.push(token);
        }
        if count > 0 || !argument.is_empty() || !arguments.is_empty() {
            arguments.push(argument.into());
        }
        if is_variadic && arguments.len() + 1 == count {
            arguments.push(Rc::new([]));
        }
        if arguments.len() != count {
            let (plural, given) = (if count == 1 { "" } else { "s" }, arguments.len());
            let why =
                format!("takes {count} argument{plural}, but is given {given}; correct this use");
            return Err(fault(self, &why));
        }
        self.spend(arguments.iter().map(|argument| argument.len()).sum(), name)?;
        Ok(arguments)
    }

    /// Runs `read` on these tokens alone.
    pub(super) fn within<R>(
        &mut self,
        tokens: &Rc<[Token]>,
        range: std::ops::Range<usize>,
        read: impl FnOnce(&mut Self) -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        if let (limits::DEPTH, Some(first)) = (self.nesting, tokens.get(range.start)) {
            return Err(Fault::too_deep(first.at, "macro calls"));
        }
        self.nesting += 1;
        self.push(tokens.clone(), range, sym::NONE, true);
        let result = read(self)?;
        self.pop();
        self.nesting -= 1;
        Ok(result)
    }

    /// All the tokens that are left, with macros expanded.
    pub(super) fn rest(&mut self) -> Result<Vec<Token>, Fault> {
        let mut tokens = Vec::new();
        while let Some(token) = self.next()? {
            tokens.push(token);
        }
        Ok(tokens)
    }

    fn substitute(
        &mut self,
        name: &Token,
        definition: &Macro,
        arguments: &[Rc<[Token]>],
    ) -> Result<Vec<Token>, Fault> {
        let Macro { body, pieces, is_variadic, .. } = definition;
        let mut output: Vec<Token> = Vec::with_capacity(body.len());
        let mut expanded: Vec<Option<Vec<Token>>> = vec![None; arguments.len()];
        let has_no_rest = arguments.last().is_none_or(|rest| rest.is_empty());
        // Whether the output ends in a token that a `##` would join, and whether one is due.
        let (mut index, mut has_left, mut is_pasted) = (0, false, false);
        while index < pieces.len() {
            let piece = &pieces[index];
            index += 1;
            is_pasted |= piece.is_pasted;
            let string;
            let tokens: &[Token] = match piece.part {
                Part::Text(ref text) => &body[text.start..text.end],
                Part::Optional(len) if has_no_rest => {
                    index += len;
                    &[]
                }
                Part::Optional(_) => continue,
                Part::String(argument) => {
                    string = [self.stringify(name, &arguments[argument])?];
                    &string
                }
                Part::Argument(argument) if is_pasted => {
                    // In GNU's `, ## __VA_ARGS__`, the comma goes if there are none.
                    let is_rest = *is_variadic && argument + 1 == arguments.len();
                    if is_rest && output.last().is_some_and(|last| last.sym == sym::COMMA) {
                        output.truncate(output.len() - usize::from(has_no_rest));
                        has_left = false;
                    }
                    &arguments[argument]
                }
                Part::Argument(argument) if index < pieces.len() && pieces[index].is_pasted => {
                    &arguments[argument]
                }
                Part::Argument(argument) => match &mut expanded[argument] {
                    Some(tokens) => tokens,
                    empty => {
                        let tokens = &arguments[argument];
                        empty.insert(self.within(tokens, 0..tokens.len(), Self::rest)?)
                    }
                },
            };
            self.spend(tokens.len() + 1, name)?;
            let (start, joins) = (output.len(), is_pasted && has_left);
            match (tokens, output.pop_if(|_| joins && !tokens.is_empty())) {
                ([], _) => {}
                ([right, rest @ ..], Some(left)) => {
                    output.extend(self.paste(name, &left, right)?);
                    output.extend_from_slice(rest);
                }
                (_, None) => {
                    output.extend_from_slice(tokens);
                    output[start].spaced = piece.spaced;
                }
            }
            (has_left, is_pasted) = (joins || !tokens.is_empty(), false);
        }
        self.spend(1, name).map(|()| output)
    }

    fn stringify(&mut self, name: &Token, argument: &[Token]) -> Result<Token, Fault> {
        let bytes = argument.iter().map(|token| self.source.spellings.text(token.sym).len()).sum();
        self.spend(bytes, name)?;
        let text = self.source.spellings.join(argument).replace('\\', "\\\\").replace('"', "\\\"");
        let sym = self.source.spellings.number(&format!("\"{text}\""));
        Ok(Token { sym, kind: Kind::Quoted, ..*name })
    }

    /// Two tokens as one, or as two marks again, since `+=` and its like are two tokens here.
    fn paste(&mut self, name: &Token, left: &Token, right: &Token) -> Result<Vec<Token>, Fault> {
        let text = [left, right].map(|half| self.source.spellings.text(half.sym)).concat();
        self.spend(text.len(), name)?;
        let mut tokens = lex(&text, left.at.file, &mut self.source.spellings)
            .map_or_else(|_| vec![*left, *right], |lexed| lexed.tokens);
        for (index, token) in tokens.iter_mut().enumerate() {
            (token.at, token.index, token.spaced) =
                (left.at, left.index, left.spaced && index == 0);
        }
        Ok(tokens)
    }
}
