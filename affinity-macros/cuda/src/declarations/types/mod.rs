//! Resolves types and constants through typedefs, aliases, namespaces, classes and template arguments.
//! Whatever is beyond it is [`Form::Unknown`], never a guess.

mod constant;
mod declarator;
mod layout;
mod template;

use std::cell::Cell;
use std::rc::Rc;

use super::builtin::{self, Scalar};
use super::table::{GLOBAL, ScopeId, Table, What};
use crate::expression::Integer;
use crate::token::{Spellings, Sym, Token, angled, sym, sym_at};
pub use layout::{Layout, Leaf};
pub use template::pack;
use template::spelt_arguments;

/// How many tokens one question may visit, and how deep its names may lead.
const FUEL: usize = 100_000;
const DEPTH: usize = 48;

#[derive(Clone)]
pub struct Type {
    pub form: Form,
    pub is_const: bool,
    /// Without `const`, as it would stand in a template's arguments, if that is known.
    spelling: Option<String>,
}

#[derive(Clone)]
pub enum Form {
    Unknown,
    Void,
    /// One, or a vector of this many.
    Number(Scalar, usize),
    Class {
        members: ScopeId,
        bindings: Bindings,
    },
    Pointer(Rc<Type>),
    Array(Rc<Type>, Option<usize>),
}

impl Type {
    const UNKNOWN: Self = Self { form: Form::Unknown, is_const: false, spelling: None };

    fn new(form: Form, spelling: Option<String>) -> Self {
        Self { form, is_const: false, spelling: spelling.filter(|text| text.len() < 1000) }
    }

    fn spelling(&self) -> Option<String> {
        self.spelling
            .as_ref()
            .map(|text| if self.is_const { format!("{text} const") } else { text.clone() })
    }

    /// A class's name, without its namespaces and its template's arguments.
    pub fn name(&self) -> Option<&str> {
        self.spelling.as_ref()?.split('<').next()?.rsplit("::").next()
    }

    /// Itself, unless it is an array.
    pub fn innermost(&self) -> &Self {
        if let Form::Array(element, _) = &self.form { element.innermost() } else { self }
    }

    fn pointer(self) -> Self {
        let spelling = self.spelling().map(|pointee| pointee + "*");
        Self::new(Form::Pointer(Rc::new(self)), spelling)
    }
}

/// What a name can stand for.
#[derive(Clone)]
pub enum Meaning {
    Type(Type),
    Value(Integer),
    Scope(ScopeId),
    Unknown,
}

impl Meaning {
    pub fn spelling(&self) -> Option<String> {
        match self {
            Self::Type(ty) => ty.spelling(),
            Self::Value(number) => Some(number.value.to_string()),
            _ => None,
        }
    }
}

/// Template parameters and their arguments.
pub type Bindings = Rc<[(Sym, Meaning)]>;

/// Where some tokens stand.
#[derive(Clone)]
pub struct Site {
    pub scope: ScopeId,
    /// How many entities were declared before them.
    pub before: usize,
    pub bindings: Bindings,
    depth: usize,
}

impl Site {
    pub fn after_all() -> Self {
        Self { scope: GLOBAL, before: usize::MAX, bindings: Rc::new([]), depth: 0 }
    }
}

/// Why template arguments do not fit the parameters.
#[derive(Clone, Copy, PartialEq)]
pub enum Misfit {
    Count,
    /// There is something that is not followed, such as two parameter packs.
    Obscure,
}

/// One step of a qualified name, and its template arguments.
pub type Segment<'a> = (Sym, Option<&'a [Token]>);

pub struct Resolver<'a> {
    pub table: &'a Table,
    pub spellings: &'a Spellings,
    fuel: Cell<usize>,
}

/// Splits a qualified name off the tokens, and says whether it starts with `::`.
pub fn path(tokens: &[Token]) -> Option<(bool, Vec<Segment<'_>>, &[Token])> {
    let is_rooted = sym_at(tokens, 0) == sym::SCOPE;
    let (mut rest, mut segments) = (&tokens[usize::from(is_rooted)..], Vec::new());
    loop {
        rest = &rest[usize::from(sym_at(rest, 0) == sym::TEMPLATE)..];
        let name = rest.first().filter(|name| name.is_word())?;
        let arguments = angled(&rest[1..]);
        rest = arguments.map_or(&rest[1..], |found| found.1);
        segments.push((name.sym, arguments.map(|found| found.0)));
        if sym_at(rest, 0) != sym::SCOPE {
            return Some((is_rooted, segments, rest));
        }
        rest = &rest[1..];
    }
}

impl<'a> Resolver<'a> {
    pub fn new(table: &'a Table, spellings: &'a Spellings) -> Self {
        Self { table, spellings, fuel: Cell::new(FUEL) }
    }

    fn may_visit(&self, tokens: &[Token], site: &Site) -> bool {
        self.fuel.set(self.fuel.get().saturating_sub(tokens.len() + 1));
        self.fuel.get() > 0 && site.depth < DEPTH
    }

    /// Where an entity's own tokens stand. A class's member keeps the class's template arguments.
    pub fn site_of(&self, entity: usize, from: &Site) -> Site {
        let scope = self.table.entities[entity].scope;
        let bindings =
            if self.table.scopes[scope].is_class { from.bindings.clone() } else { Rc::new([]) };
        Site { scope, before: entity, bindings, depth: from.depth + 1 }
    }

    /// The entities that a path's last segment names, and the site of what is in their scope.
    /// `None` if that scope is unknown.
    pub fn entities(
        &self,
        is_rooted: bool,
        segments: &[Segment<'_>],
        site: &Site,
    ) -> Option<(&'a [usize], Site)> {
        let (&(name, _), outer) = segments.split_last().filter(|_| segments.len() < DEPTH)?;
        let (scope, bindings, before) = match outer {
            [] if is_rooted => (GLOBAL, Rc::from([]), site.before),
            [] => return Some((self.table.visible(site.scope, name, site.before)?, site.clone())),
            _ => match self.resolve(is_rooted, outer, site) {
                Meaning::Scope(scope) => (scope, Rc::from([]), site.before),
                Meaning::Type(Type { form: Form::Class { members, bindings, .. }, .. }) => {
                    (members, bindings, usize::MAX)
                }
                _ => return None,
            },
        };
        Some((self.table.member(scope, name, before), Site { bindings, ..site.clone() }))
    }

    fn resolve(&self, is_rooted: bool, segments: &[Segment<'_>], site: &Site) -> Meaning {
        let Some((&(name, arguments), outer)) = segments.split_last() else {
            return Meaning::Unknown;
        };
        if let (false, [], Some(bound)) =
            (is_rooted, outer, site.bindings.iter().rfind(|one| one.0 == name))
        {
            return if arguments.is_none() { bound.1.clone() } else { Meaning::Unknown };
        }
        // An enum is a type, and also the scope of its enumerators.
        let enumeration = self.entities_of_enum(is_rooted, outer, site);
        let found =
            enumeration.map(|members| (self.table.member(members, name, usize::MAX), site.clone()));
        let found = found.or_else(|| self.entities(is_rooted, segments, site));
        let is_std =
            outer.iter().all(|segment| matches!(self.spellings.text(segment.0), "std" | "cuda"));
        match found {
            Some((entities @ [_, ..], inner)) => self.meaning(entities, arguments, site, &inner),
            None if outer.is_empty() => Meaning::Unknown,
            _ => match builtin::named(self.spellings.text(name)) {
                Some((scalar, lanes, spelling)) if is_std && arguments.is_none() => {
                    Meaning::Type(Type::new(Form::Number(scalar, lanes), Some(spelling.into())))
                }
                _ => Meaning::Unknown,
            },
        }
    }

    fn entities_of_enum(
        &self,
        is_rooted: bool,
        path: &[Segment<'_>],
        site: &Site,
    ) -> Option<ScopeId> {
        if path.is_empty() || !self.may_visit(&[], site) {
            return None;
        }
        self.entities(is_rooted, path, site)?.0.iter().find_map(|&entity| {
            match self.table.entities[entity].what {
                What::Enum { members, .. } => Some(members),
                _ => None,
            }
        })
    }

    /// `arguments` stand at `site`, and the entities were found from `inner`.
    fn meaning(
        &self,
        entities: &[usize],
        arguments: Option<&[Token]>,
        site: &Site,
        inner: &Site,
    ) -> Meaning {
        // In `typedef struct A {..} A;`, the class comes first and means the same.
        let (index, entity) = (entities[0], &self.table.entities[entities[0]]);
        let mut home = self.site_of(index, inner);
        let mut spelling = Some(self.table.qualified_name(index, self.spellings))
            .filter(|name| !name.contains('('));
        match (&entity.template, arguments) {
            (None, None) => {}
            (Some(params), Some(arguments)) if pack(params).is_none() => {
                let Ok(bound) = self.bind(params, arguments, site, &home) else {
                    return Meaning::Unknown;
                };
                spelling = spelling
                    .zip(spelt_arguments(&bound))
                    .map(|(name, arguments)| name + &arguments);
                if let What::Class { .. } = entity.what {
                    return self.instance(entities, &bound, spelling, &home);
                }
                home.bindings = [&home.bindings[..], &bound].concat().into();
            }
            _ => return Meaning::Unknown,
        }
        match &entity.what {
            What::Namespace(scope) => Meaning::Scope(*scope),
            What::Import(tokens) => match path(tokens).filter(|_| self.may_visit(tokens, &home)) {
                Some((is_rooted, segments, [])) => self.resolve(is_rooted, &segments, &home),
                _ => Meaning::Unknown,
            },
            What::Alias(tokens) => {
                let ty = self.declaration(tokens, &home).0;
                // An unnamed class takes the name of its typedef.
                let is_unnamed = matches!(ty.form, Form::Class { .. }) && ty.spelling.is_none();
                Meaning::Type(if is_unnamed && arguments.is_none() {
                    Type { spelling, ..ty }
                } else {
                    ty
                })
            }
            What::Class { members, .. } => Self::class(*members, home.bindings, spelling),
            What::Enum { members, base } => {
                Meaning::Type(Type::new(self.enumeration(index, *members, base, &home), spelling))
            }
            What::Constant(constant) => {
                self.constant(constant, &home).map_or(Meaning::Unknown, Meaning::Value)
            }
            What::Kernel(_) | What::Function | What::Variable(_) => Meaning::Unknown,
        }
    }

    fn class(members: ScopeId, bindings: Bindings, spelling: Option<String>) -> Meaning {
        Meaning::Type(Type::new(Form::Class { members, bindings }, spelling))
    }
}
