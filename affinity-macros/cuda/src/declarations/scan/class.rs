//! Reads classes and enums.

use std::rc::Rc;

use super::{Context, Scanner};
use crate::declarations::head::{Head, declarations, has, position, qualifier};
use crate::declarations::table::{Constant, Field, ScopeId, What, fingerprint};
use crate::token::{Fault, Kind, Token, angled, find, items, split_value, sym, sym_at};

impl Scanner<'_, '_> {
    /// Reads the members of a class or an enum, and gives its declaration with a name in place of them.
    pub(super) fn class(
        &mut self,
        head: &Head<'_>,
        key: usize,
        brace: Token,
        mut context: Context,
    ) -> Result<Vec<Token>, Fault> {
        let (before, after) = (&head.tokens[..key], &head.tokens[key + 1..]);
        let colon = find(after, sym::COLON);
        let (title, base) = after.split_at(colon.unwrap_or(after.len()));
        let arguments = position(title, sym::LESS);
        let is_name = |token: &&Token| {
            token.is_word() && !matches!(token.sym, sym::CLASS | sym::STRUCT | sym::FINAL)
        };
        let place =
            title[..arguments.unwrap_or(title.len())].iter().rposition(|token| is_name(&token));
        let named = place.map(|at| title[at]);
        // As in `template <> struct ops::Sum<half>`.
        let home = self.table.namespace_at(context.scope, qualifier(&title[..place.unwrap_or(0)]));
        context.scope = home.unwrap_or(context.scope);
        let name = named.unwrap_or_else(|| {
            let sym = self
                .input
                .source
                .spellings
                .number(&format!("(unnamed {})", self.table.scopes.len()));
            Token { sym, kind: Kind::Word, ..brace }
        });
        let members = self.table.add_scope(context.scope, named.map(|name| name.sym));
        self.table.fingerprint = fingerprint(self.table.fingerprint, head.tokens);
        if head.tokens[key].sym == sym::ENUM {
            let base = base.get(1..).unwrap_or_default().to_vec();
            self.table.add(context.scope, name.sym, None, What::Enum { members, base });
            if matches!(sym_at(title, 0), sym::CLASS | sym::STRUCT) {
                self.enumerators(&[members])?;
            } else {
                self.enumerators(&[members, context.scope])?;
            }
        } else {
            let scope = &mut self.table.scopes[members];
            (scope.is_class, scope.data.is_union) = (true, head.tokens[key].sym == sym::UNION);
            scope.data.is_more_than_data = head.tokens[key].sym == sym::CLASS;
            let specialization =
                arguments.map(|at| angled(&title[at..]).map_or(title, |found| found.0).to_vec());
            self.table.add(
                context.scope,
                name.sym,
                head.template,
                What::Class { members, specialization },
            );
            if let [_, written @ ..] = base {
                self.base(members, written, self.table.entities.len() - 1);
            }
            self.align(members);
            self.block(Context { scope: members, ..context })?;
            self.last_class = Some(members);
        }
        Ok([before, &[name]].concat())
    }

    fn enumerators(&mut self, scopes: &[ScopeId]) -> Result<(), Fault> {
        let (level, mut tokens) = (self.open.len(), Vec::new());
        while let Some(token) = self.next()?.filter(|_| self.open.len() >= level) {
            tokens.push(token);
        }
        self.table.fingerprint = fingerprint(self.table.fingerprint, &tokens);
        let mut constant = Constant { declaration: Vec::new(), value: Rc::from([]), offset: -1 };
        for item in items(&tokens) {
            let (name, given) = split_value(item);
            match given {
                Some(given) => (constant.value, constant.offset) = (given.into(), 0),
                None => constant.offset += 1,
            }
            for &scope in scopes {
                self.table.add(scope, sym_at(name, 0), None, What::Constant(constant.clone()));
            }
        }
        Ok(())
    }

    /// Notes what follows a class's `:`. `entity` is the class's number.
    fn base(&mut self, class: ScopeId, written: &[Token], entity: usize) {
        let is_type =
            |token: &&Token| !matches!(token.sym, sym::PUBLIC | sym::PROTECTED | sym::PRIVATE);
        let declaration: Vec<_> = written.iter().filter(is_type).copied().collect();
        let table = &mut self.table;
        let plain = match (&declaration[..], &table.entities[entity].template) {
            ([name], None) => {
                table.visible(table.entities[entity].scope, name.sym, entity).and_then(<[_]>::first)
            }
            _ => None,
        };
        let known = plain.and_then(|&base| match table.entities[base].what {
            What::Class { members, .. } if !table.scopes[members].has_unknown_base => Some(members),
            _ => None,
        });
        let scope = &mut table.scopes[class];
        scope.used.extend(known);
        scope.has_unknown_base = known.is_none();
        scope.data.is_more_than_data = true;
        scope.data.is_obscure |= has(&declaration, sym::VIRTUAL) || items(&declaration).len() != 1;
        scope.data.base = Some(Field { declaration, alignments: Vec::new(), before: entity });
    }

    /// Notes a member that is a function, or looks like one.
    pub(super) fn method(&mut self, tokens: &[Token], class: ScopeId) {
        let scope = &mut self.table.scopes[class];
        // As `FIELDS(x)`, with a macro that was not found, and `decltype(a) b`.
        let may_be_data = sym_at(tokens, 1) == sym::OPEN
            && Some(tokens[0].sym) != scope.name
            && !matches!(tokens[0].sym, sym::STATIC_ASSERT | sym::OPERATOR)
            || has(tokens, sym::DECLTYPE)
                && tokens.iter().filter(|token| token.sym == sym::OPEN).count() == 1;
        scope.data.is_obscure |= may_be_data || has(tokens, sym::VIRTUAL);
        scope.data.is_more_than_data = true;
    }

    /// Notes the fields of a member's declaration, if it has any.
    pub(super) fn fields(&mut self, tokens: &[Token], class: ScopeId) {
        let is_field = match tokens {
            [] | [Token { sym: sym::STRUCT | sym::CLASS | sym::UNION | sym::ENUM, .. }, _] => false,
            // A class or an enum that was defined here. A union with no name is a field.
            [name] => self.table.own(class, name.sym, usize::MAX).first().is_none_or(|&found| {
                matches!(self.table.entities[found].what, What::Class { members, .. } if self.table.scopes[members].name.is_none())
            }),
            _ => !has(tokens, sym::FRIEND),
        };
        let (before, data) = (self.table.entities.len(), &mut self.table.scopes[class].data);
        let all = declarations(tokens);
        // The attribute may belong to one of them.
        data.is_obscure |=
            all.len() > 1 && self.alignments.as_ref().is_some_and(|asked| !asked.is_empty());
        for declaration in all.iter().filter(|_| is_field) {
            let (declaration, value) = split_value(declaration);
            data.is_more_than_data |= value.is_some();
            data.is_obscure |= self.alignments.is_none() || find(declaration, sym::COLON).is_some();
            let alignments = self.alignments.clone().unwrap_or_default();
            data.fields.push(Field { declaration: declaration.to_vec(), alignments, before });
        }
    }

    /// Applies the attributes before a class's `{`, or after its `}`.
    pub(super) fn align(&mut self, class: ScopeId) {
        let data = &mut self.table.scopes[class].data;
        data.is_obscure |= self.alignments.is_none() || self.input.has_packing;
        data.alignments.extend(self.alignments.replace(Vec::new()).unwrap_or_default());
    }
}
