//! Templates' arguments and specializations.

use super::{Meaning, Misfit, Resolver, Site};
use crate::declarations::head::has;
use crate::declarations::table::What;
use crate::token::{Sym, Token, items, split_value, sym};

impl Resolver<'_> {
    /// A class template's instance: a full specialization, or else the template, if nothing else could apply.
    pub(super) fn instance(
        &self,
        entities: &[usize],
        bound: &[(Sym, Meaning)],
        spelling: Option<String>,
        home: &Site,
    ) -> Meaning {
        let first = &self.table.entities[entities[0]];
        let (What::Class { members, specialization: None }, Some(params)) =
            (&first.what, &first.template)
        else {
            return Meaning::Unknown;
        };
        let wanted = spelt_arguments(bound);
        // A specialization counts wherever it stands.
        for &index in &self.table.own(first.scope, first.name, usize::MAX)[1..] {
            let other = &self.table.entities[index];
            let (What::Class { members, specialization: Some(arguments) }, Some([])) =
                (&other.what, other.template.as_deref())
            else {
                return Meaning::Unknown;
            };
            let own = self.bind(params, arguments, &self.site_of(index, home), home).ok();
            match own.and_then(|own| spelt_arguments(&own)).zip(wanted.as_ref()) {
                Some((own, wanted)) if own == *wanted => {
                    return Self::class(*members, home.bindings.clone(), spelling);
                }
                Some(_) => {}
                None => return Meaning::Unknown,
            }
        }
        Self::class(*members, [&home.bindings[..], bound].concat().into(), spelling)
    }

    /// Pairs a template's parameters, which stand at `home`, with arguments that stand at `site`.
    pub fn bind(
        &self,
        params: &[Token],
        arguments: &[Token],
        site: &Site,
        home: &Site,
    ) -> Result<Vec<(Sym, Meaning)>, Misfit> {
        let site = &Site { depth: site.depth + 1, ..site.clone() };
        let has_pack = pack(params).is_some();
        if has(params, sym::ELLIPSIS) && !has_pack
            || has(arguments, sym::ELLIPSIS)
            || !self.may_visit(params, site)
            || !self.may_visit(arguments, site)
        {
            return Err(Misfit::Obscure);
        }
        let (mut params, arguments) = (items(params), items(arguments));
        if let Some(last) = params.pop_if(|_| has_pack) {
            params.resize(params.len().max(arguments.len()), last);
        }
        if arguments.len() > params.len() {
            return Err(Misfit::Count);
        }
        let mut bound = Vec::new();
        for (index, param) in params.into_iter().enumerate() {
            let (declared, default) = split_value(param);
            let (tokens, site) = match (arguments.get(index), default) {
                (Some(argument), _) => (*argument, site.clone()),
                (None, Some(default)) => (
                    default,
                    Site { bindings: [&home.bindings[..], &bound].concat().into(), ..home.clone() },
                ),
                (None, None) => return Err(Misfit::Count),
            };
            let meaning = match declared {
                [keyword] | [keyword, _] | [keyword, Token { sym: sym::ELLIPSIS, .. }, _]
                    if matches!(keyword.sym, sym::TYPENAME | sym::CLASS) =>
                {
                    Meaning::Type(self.declaration(tokens, &site).0)
                }
                _ => self.value(tokens, &site).map_or(Meaning::Unknown, |number| {
                    Meaning::Value(self.converted(number, declared, home).unwrap_or(number))
                }),
            };
            let name = declared.last().filter(|_| declared.len() > 1);
            bound.push((name.map_or(sym::NONE, |name| name.sym), meaning));
        }
        Ok(bound)
    }
}

/// The name of a template's pack, if its last parameter is the only one.
pub fn pack(params: &[Token]) -> Option<Sym> {
    match params {
        [others @ .., Token { sym: sym::ELLIPSIS, .. }, name] if !has(others, sym::ELLIPSIS) => {
            Some(name.sym)
        }
        _ => None,
    }
}

/// `<float, 4>`, if each argument is known.
pub(super) fn spelt_arguments(bound: &[(Sym, Meaning)]) -> Option<String> {
    let each: Option<Vec<_>> = bound.iter().map(|(_, meaning)| meaning.spelling()).collect();
    each.map(|each| format!("<{}>", each.join(", ")))
}
