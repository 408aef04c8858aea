//! The values of constants and enumerators.

use super::{Form, Meaning, Resolver, Site, path};
use crate::declarations::builtin::Scalar;
use crate::declarations::head::has;
use crate::declarations::table::{Constant, ScopeId, What};
use crate::expression::{self, Integer, Step, Width};
use crate::token::{Token, closing, sym, sym_at};

impl Resolver<'_> {
    pub(super) fn value(&self, tokens: &[Token], site: &Site) -> Option<Integer> {
        let site = &Site { depth: site.depth + 1, ..site.clone() };
        let steps = expression::parse(tokens, self.spellings, 32, &mut |tokens| {
            if (sym_at(tokens, 0), sym_at(tokens, 1)) == (sym::SIZEOF, sym::OPEN) {
                let end = closing(tokens, 1)?;
                let (ty, None) = self.declaration(&tokens[2..end], site) else { return None };
                let bytes = self.layout(&ty, site).bytes?;
                let bytes = Integer::of(bytes as i128, Width { bits: 64, is_signed: false });
                return Some((Step::Value(bytes), end + 1));
            }
            // Here a `<` after a name is more likely a comparison.
            let len = tokens.iter().position(|token| !token.is_word() && token.sym != sym::SCOPE);
            let (is_rooted, segments, rest) = path(&tokens[..len.unwrap_or(tokens.len())])?;
            match self.may_visit(tokens, site).then(|| self.resolve(is_rooted, &segments, site))? {
                Meaning::Value(value) if rest.is_empty() => {
                    Some((Step::Value(value), len.unwrap_or(tokens.len())))
                }
                _ => None,
            }
        })?;
        expression::evaluate(&steps, &|_| None)
    }

    /// A value as the constant or the template parameter of this declaration holds it.
    pub(super) fn converted(
        &self,
        number: Integer,
        declaration: &[Token],
        site: &Site,
    ) -> Option<Integer> {
        match self.declaration(declaration, site).0.form {
            _ if has(declaration, sym::AUTO) => Some(number),
            Form::Number(Scalar::Bool, 1) => Some(Integer::plain((number.value != 0).into())),
            Form::Number(Scalar::Integer { bytes: bytes @ ..=8, is_signed }, 1) => {
                let bits = 8 * u32::try_from(bytes).ok()?;
                Some(is_signed.map_or(number, |is_signed| {
                    Integer::of(number.value, Width { bits, is_signed })
                }))
            }
            _ => None,
        }
    }

    pub(super) fn constant(&self, constant: &Constant, home: &Site) -> Option<Integer> {
        let Constant { declaration, value, offset } = constant;
        let number = if value.is_empty() { Integer::plain(0) } else { self.value(value, home)? };
        match declaration[..] {
            [] => Some(Integer::plain(number.value + offset)),
            _ => self.converted(number, declaration, home),
        }
    }

    /// An enum has the size of its base. Without one that is an `int`'s, if its values fit.
    pub(super) fn enumeration(
        &self,
        entity: usize,
        members: ScopeId,
        base: &[Token],
        home: &Site,
    ) -> Form {
        let int = Scalar::Integer { bytes: 4, is_signed: Some(true) };
        let fits = |index: usize| match &self.table.entities[index].what {
            What::Constant(constant) if self.may_visit(&[], home) => self
                .constant(constant, &self.site_of(index, home))
                .is_some_and(|number| (-(1 << 31)..1 << 32).contains(&number.value)),
            _ => false,
        };
        let after = (entity + 1..self.table.entities.len())
            .take_while(|&index| matches!(&self.table.entities[index].what, What::Constant(one) if one.declaration.is_empty()));
        let scalar = match self.declaration(base, home).0.form {
            Form::Number(base, 1) => base,
            _ if base.is_empty()
                && after.filter(|&index| self.table.entities[index].scope == members).all(fits) =>
            {
                int
            }
            _ => return Form::Unknown,
        };
        // Nobody means a sign by the default base.
        Form::Number(
            if scalar == int { Scalar::Integer { bytes: 4, is_signed: None } } else { scalar },
            1,
        )
    }
}
