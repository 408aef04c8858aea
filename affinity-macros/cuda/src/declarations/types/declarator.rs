//! The type that a declaration spells.

use std::rc::Rc;

use super::{DEPTH, Form, Meaning, Resolver, Site, Type, path};
use crate::declarations::builtin;
use crate::token::{Token, closing, sym, sym_at};

impl Resolver<'_> {
    /// The type and the name in a parameter's declaration, or in one like it.
    pub fn declaration(&self, tokens: &[Token], site: &Site) -> (Type, Option<Token>) {
        let parsed = self.may_visit(tokens, site).then(|| self.specifiers(tokens, site)).flatten();
        parsed
            .and_then(|(ty, rest)| self.declarator(ty, rest, site))
            .unwrap_or((Type::UNKNOWN, None))
    }

    #[expect(clippy::match_same_arms, reason = "each line is one sort of word")]
    fn specifiers<'t>(&self, mut rest: &'t [Token], site: &Site) -> Option<(Type, &'t [Token])> {
        let (mut words, mut named, mut is_const) = (Vec::new(), None, false);
        while let [token, after @ ..] = rest {
            match token.sym {
                sym::CONST | sym::CONSTEXPR => is_const = true,
                sym::VOLATILE | sym::RESTRICT | sym::SHORT_RESTRICT | sym::GRID_CONSTANT => {}
                sym::STATIC
                | sym::MUTABLE
                | sym::REGISTER
                | sym::INLINE
                | sym::EXTERN
                | sym::C_LINKAGE => {}
                sym::DEVICE | sym::CONSTANT | sym::MANAGED | sym::TYPENAME | sym::TYPEDEF => {}
                sym::STRUCT | sym::CLASS | sym::UNION | sym::ENUM => {}
                word if builtin::is_keyword(word) => words.push(word),
                _ if named.is_some() || !words.is_empty() => break,
                _ => {
                    let (is_rooted, segments, after) = path(rest)?;
                    named = Some(match self.resolve(is_rooted, &segments, site) {
                        Meaning::Type(ty) => ty,
                        _ => Type::UNKNOWN,
                    });
                    rest = after;
                    continue;
                }
            }
            rest = after;
        }
        let ty = match (named, &words[..]) {
            (Some(ty), []) => ty,
            (None, [sym::VOID]) => Type::new(Form::Void, Some("void".into())),
            (None, [_, ..]) => builtin::spelt(&words)
                .map(|(scalar, text)| Type::new(Form::Number(scalar, 1), Some(text)))?,
            _ => return None,
        };
        Some((Type { is_const: ty.is_const || is_const, ..ty }, rest))
    }

    fn declarator(
        &self,
        mut ty: Type,
        mut rest: &[Token],
        site: &Site,
    ) -> Option<(Type, Option<Token>)> {
        let mut levels = 0..8;
        while let [token, after @ ..] = rest {
            match token.sym {
                sym::STAR | sym::AMPERSAND => ty = levels.next().map(|_| ty.pointer())?,
                sym::CONST => ty.is_const = true,
                sym::VOLATILE | sym::RESTRICT | sym::SHORT_RESTRICT => {}
                _ => break,
            }
            rest = after;
        }
        let (mut name, mut inner) = (None, None);
        match rest {
            [word, after @ ..] if word.is_word() => (name, rest) = (Some(*word), after),
            [Token { sym: sym::OPEN, .. }, Token { sym: sym::STAR, .. }, ..] => {
                let end = closing(rest, 0)?;
                (inner, rest) = (Some(&rest[1..end]), &rest[end + 1..]);
            }
            _ => {}
        }
        let mut lengths = Vec::new();
        while sym_at(rest, 0) == sym::BRACKET {
            let end = levels.next().and(closing(rest, 0))?;
            lengths.push(
                self.value(&rest[1..end], site).and_then(|length| length.value.try_into().ok()),
            );
            rest = &rest[end + 1..];
        }
        for length in lengths.into_iter().rev() {
            ty =
                Type { is_const: ty.is_const, ..Type::new(Form::Array(Rc::new(ty), length), None) };
        }
        match inner {
            _ if !rest.is_empty() || site.depth >= DEPTH => None,
            Some(inner) => {
                self.declarator(ty, inner, &Site { depth: site.depth + 1, ..site.clone() })
            }
            None => Some((ty, name)),
        }
    }
}
