//! The shapes of a declaration's tokens, up to its body or its `;`.

use crate::token::{Sym, Token, angled, closing, find, items, split_value, sym, sym_at};

pub fn has(tokens: &[Token], wanted: Sym) -> bool {
    position(tokens, wanted).is_some()
}

pub fn position(tokens: &[Token], wanted: Sym) -> Option<usize> {
    let (mut index, len) = (0, tokens.len());
    while index < len {
        if tokens[index].sym == wanted {
            return Some(index);
        }
        index += 1;
    }
    None
}

/// Whether a word begins something in parentheses that changes no type.
pub fn is_attribute(word: Sym) -> bool {
    matches!(
        word,
        sym::ATTRIBUTE
            | sym::LAUNCH_BOUNDS
            | sym::CLUSTER_DIMS
            | sym::MAX_REGISTERS
            | sym::BLOCK_SIZE
            | sym::ALIGN
            | sym::ALIGNAS
            | sym::DECLSPEC
            | sym::PRAGMA
    )
}

pub fn without_attributes(tokens: &[Token]) -> Vec<Token> {
    let (mut kept, mut index) = (Vec::with_capacity(tokens.len()), 0);
    while index < tokens.len() {
        let end = match (tokens[index].sym, sym_at(tokens, index + 1)) {
            (word, sym::OPEN) if is_attribute(word) => closing(tokens, index + 1),
            (sym::BRACKET, sym::BRACKET) => closing(tokens, index),
            _ => None,
        };
        kept.extend(end.is_none().then_some(tokens[index]));
        index = end.unwrap_or(index) + 1;
    }
    kept
}

/// The operands of the attributes that raise an alignment. `None` if one changes a layout in another way.
pub fn alignments(tokens: &[Token]) -> Option<Vec<Vec<Token>>> {
    let mut all = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        match (token.sym, sym_at(tokens, index + 1)) {
            (sym::ALIGN | sym::ALIGNAS | sym::ALIGNED | sym::LONG_ALIGNED, sym::OPEN) => {
                all.push(tokens[index + 2..closing(tokens, index + 1)?].to_vec());
            }
            (
                sym::ALIGNED | sym::LONG_ALIGNED | sym::PACKED | sym::LONG_PACKED,
                sym::CLOSE | sym::COMMA | sym::END_BRACKET,
            )
            | (
                sym::NO_UNIQUE_ADDRESS | sym::DECLSPEC | sym::VECTOR_SIZE | sym::LONG_VECTOR_SIZE,
                _,
            ) => return None,
            _ => {}
        }
    }
    Some(all)
}

/// A declaration, apart from its `template <..>`.
pub struct Head<'a> {
    /// What stands between those angle brackets.
    pub template: Option<&'a [Token]>,
    pub tokens: &'a [Token],
}

/// The name and the parameters in a function's declaration.
pub struct Function<'a> {
    pub before: &'a [Token],
    pub name: Token,
    pub params: &'a [Token],
}

impl<'a> Head<'a> {
    /// Whatever precedes `template`, such as a macro that could not be expanded, is dropped.
    pub fn new(tokens: &'a [Token]) -> Self {
        let start = position(tokens, sym::TEMPLATE).filter(|&at| {
            !tokens[..at].iter().any(|token| matches!(token.sym, sym::SCOPE | sym::GLOBAL))
        });
        match start.and_then(|at| angled(&tokens[at + 1..])) {
            Some((template, tokens)) => Self { template: Some(template), tokens },
            None => Self { template: None, tokens },
        }
    }

    /// The last parentheses that follow a name, before any `=`, `->` or `:`.
    pub fn function(&self) -> Option<Function<'a>> {
        let (tokens, mut index, mut found) = (self.tokens, 0, None);
        while index < tokens.len() {
            match tokens[index].sym {
                sym::OPEN => {
                    let end = closing(tokens, index)?;
                    let name = index.checked_sub(1).map(|before| tokens[before]).filter(|name| {
                        name.is_word()
                            && !matches!(name.sym, sym::NOEXCEPT | sym::DECLTYPE | sym::REQUIRES)
                    });
                    if let Some(name) = name {
                        let (before, params) = (&tokens[..index - 1], &tokens[index + 1..end]);
                        found = Some(Function { before, name, params });
                    }
                    index = end;
                }
                sym::BRACKET => index = closing(tokens, index)?,
                sym::MINUS | sym::COLON | sym::REQUIRES if found.is_some() => break,
                _ => {}
            }
            index += 1;
        }
        found
    }

    /// The length of a template's leading `requires` clause, if a `{` after this belongs to it.
    pub fn open_constraint(&self) -> Option<usize> {
        let last = self.tokens.iter().rposition(|token| token.sym == sym::REQUIRES)?;
        let ends_it = last + 1 == self.tokens.len()
            || sym_at(self.tokens, last + 1) == sym::OPEN
                && closing(self.tokens, last + 1)? + 1 == self.tokens.len();
        (last > 0
            && self.tokens[0].sym == sym::REQUIRES
            && ends_it
            && matches!(self.tokens[last - 1].sym, sym::REQUIRES | sym::AMPERSAND | sym::BAR))
        .then_some(self.tokens.len())
    }

    /// Whether a `{` after this begins a value, and not a body.
    pub fn has_value(&self) -> bool {
        find(self.tokens, sym::EQUALS).is_some() && !has(self.tokens, sym::OPERATOR)
    }

    /// Where `struct`, `class`, `union` or `enum` is, if a `{` after this begins its members.
    pub fn class_key(&self) -> Option<usize> {
        let is_key =
            |token: &Token| matches!(token.sym, sym::STRUCT | sym::CLASS | sym::UNION | sym::ENUM);
        let key = self.tokens.iter().position(is_key)?;
        let name = &self.tokens[key..];
        let name = &name[..find(name, sym::COLON).unwrap_or(name.len())];
        (find(name, sym::OPEN).is_none() && find(self.tokens, self.tokens[key].sym) == Some(key))
            .then_some(key)
    }
}

/// The name that a declarator declares: the last word before its brackets, or the one in `(*name)`.
pub fn declared_name(declarator: &[Token]) -> Option<Token> {
    let within = match find(declarator, sym::OPEN) {
        Some(open) if sym_at(declarator, open + 1) == sym::STAR => {
            &declarator[open + 1..closing(declarator, open)?]
        }
        Some(open) if open == 0 || declarator[open - 1].sym != sym::DECLTYPE => &declarator[..open],
        _ => declarator,
    };
    let end = find(within, sym::BRACKET).unwrap_or(within.len());
    within[..end].last().copied().filter(Token::is_word)
}

/// The `a::b::` with which the tokens end, if any.
pub fn qualifier(tokens: &[Token]) -> &[Token] {
    let mut start = tokens.len();
    while start > 0 && tokens[start - 1].sym == sym::SCOPE {
        let is_named =
            start > 1 && tokens[start - 2].is_word() && tokens[start - 2].sym != sym::VOID;
        start -= 1 + usize::from(is_named);
    }
    &tokens[start..]
}

/// `int a, *b` as `int a` and `int *b`.
pub fn declarations(tokens: &[Token]) -> Vec<Vec<Token>> {
    let items = items(tokens);
    let Some((first, others)) = items.split_first() else { return Vec::new() };
    let declarator = split_value(first).0;
    let starts = [sym::STAR, sym::AMPERSAND, sym::OPEN].map(|mark| find(declarator, mark));
    let name = find(declarator, sym::BRACKET).unwrap_or(declarator.len()).saturating_sub(1);
    let specifiers = &first[..starts.into_iter().flatten().fold(name, usize::min).min(64)];
    std::iter::once(first.to_vec())
        .chain(others.iter().map(|other| [specifiers, other].concat()))
        .collect()
}
