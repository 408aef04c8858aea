//! A macro's definition, cut into the pieces that an expansion joins.

use std::ops::Range;
use std::rc::Rc;

use crate::token::{Fault, Place, Sym, Token, closing, sym, sym_at};

pub struct Macro {
    pub name: Sym,
    /// `None` for a macro without parentheses.
    pub params: Option<usize>,
    pub is_variadic: bool,
    pub body: Rc<[Token]>,
    pub pieces: Vec<Piece>,
    /// It opens or closes a brace, so a function's end cannot be found without expanding it.
    pub is_unbalanced: bool,
}

pub struct Piece {
    pub part: Part,
    pub spaced: bool,
    /// Whether `##` joins it to the piece before.
    pub is_pasted: bool,
}

pub enum Part {
    Text(Range<usize>),
    Argument(usize),
    /// `#argument`.
    String(usize),
    /// `__VA_OPT__(..)`: this many of the next pieces count only if there are variable arguments.
    Optional(usize),
}

impl Macro {
    /// Reads what follows `#define`.
    pub fn read(tokens: &[Token], at: Place) -> Result<Self, Fault> {
        let Some((name, mut body)) = tokens.split_first().filter(|(name, _)| name.is_word()) else {
            return Err(Fault::at(at, "`#define` needs a name"));
        };
        let (mut params, mut is_variadic) = (None, false);
        if body.first().is_some_and(|open| open.sym == sym::OPEN && !open.spaced) {
            let unclosed = || Fault::at(at, "this macro's parameters are never closed; add `)`");
            let end = closing(body, 0).ok_or_else(unclosed)?;
            is_variadic = body[end - 1].sym == sym::ELLIPSIS;
            let names =
                body[1..end].split(|token| token.sym == sym::COMMA).filter_map(<[_]>::first);
            let name_of = |first: &Token| if first.is_word() { first.sym } else { sym::VA_ARGS };
            let mut names: Vec<(Sym, usize)> = names.map(name_of).zip(0..).collect();
            names.sort_unstable();
            (params, body) = (Some(names), &body[end + 1..]);
        }
        let (pieces, is_unbalanced) = pieces(body, params.as_deref().unwrap_or_default());
        let params = params.map(|names| names.len());
        Ok(Self { name: name.sym, params, is_variadic, body: body.into(), pieces, is_unbalanced })
    }
}

/// `params` are sorted by name.
fn pieces(body: &[Token], params: &[(Sym, usize)]) -> (Vec<Piece>, bool) {
    let (lowest, highest) = params.first().zip(params.last()).map_or((1, 0), |(a, b)| (a.0, b.0));
    let param = |name: Sym| {
        let found = params.binary_search_by_key(&name, |param| param.0);
        found.ok().map(|index| params[index].1)
    };
    let mut pieces: Vec<Piece> = Vec::new();
    let (mut index, mut is_pasted, mut braces, mut dips) = (0, false, 0_isize, false);
    // The piece of the open `__VA_OPT__`, and where that ends. Text does not run on past its end.
    let (mut optional, mut sealed) = (None::<(usize, usize)>, 0);
    while index < body.len() {
        let Token { sym, spaced, .. } = body[index];
        let mut part = None;
        match (sym, optional) {
            (_, Some((piece, end))) if index == end => {
                pieces[piece].part = Part::Optional(pieces.len() - piece - 1);
                (index, optional, sealed) = (index + 1, None, pieces.len());
                continue;
            }
            (sym::PASTE, _) => {
                (index, is_pasted) = (index + 1, true);
                continue;
            }
            (sym::VA_OPT, None) if sym_at(body, index + 1) == sym::OPEN => {
                optional = Some((pieces.len(), closing(body, index + 1).unwrap_or(body.len())));
                (index, part) = (index + 1, Some(Part::Optional(0)));
            }
            (sym::HASH, _) => {
                part = param(sym_at(body, index + 1)).map(Part::String);
                index += usize::from(part.is_some());
            }
            (sym::BRACE, _) => braces += 1,
            (sym::END_BRACE, _) => (braces, dips) = (braces - 1, dips || braces == 0),
            _ if lowest <= sym && sym <= highest && body[index].is_word() => {
                part = param(sym).map(Part::Argument);
            }
            _ => {}
        }
        let may_extend = !is_pasted && pieces.len() > sealed;
        match (part, pieces.last_mut()) {
            (None, Some(Piece { part: Part::Text(text), .. })) if may_extend => {
                text.end = index + 1;
            }
            (part, _) => {
                let part = part.unwrap_or(Part::Text(index..index + 1));
                pieces.push(Piece { part, spaced, is_pasted });
            }
        }
        (index, is_pasted) = (index + 1, false);
    }
    (pieces, braces != 0 || dips)
}
