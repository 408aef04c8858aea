//! What one reading of a source declares, by scope and name.

use std::collections::BTreeMap;

use crate::token::{Place, Spellings, Sym, Token, sym, sym_at};

pub type ScopeId = usize;
pub const GLOBAL: ScopeId = 0;
/// Stands for a scope that holds the `extern "C"` kernels of all namespaces.
const C_NAMES: ScopeId = u32::MAX as ScopeId;

/// A namespace, a class or an enum.
#[derive(Default)]
pub struct Scope {
    pub parent: Option<ScopeId>,
    /// A named namespace's, class's or enum's.
    pub name: Option<Sym>,
    /// The namespaces whose names are visible in it: inline ones, and those of `using namespace`. Or its base.
    pub used: Vec<ScopeId>,
    pub is_class: bool,
    /// A class whose base may declare any name.
    pub has_unknown_base: bool,
    pub data: Members,
}

/// What decides a class's layout.
#[derive(Default)]
pub struct Members {
    pub base: Option<Field>,
    pub fields: Vec<Field>,
    pub alignments: Alignments,
    pub is_union: bool,
    /// It has more than public fields, so a class derived from it may use its padding.
    pub is_more_than_data: bool,
    /// It is packed, or has a virtual function, a bit field, several bases, or something not understood.
    pub is_obscure: bool,
}

/// The operands of `alignas` and its like.
pub type Alignments = Vec<Vec<Token>>;

pub struct Field {
    pub declaration: Vec<Token>,
    pub alignments: Alignments,
    /// How many entities were declared before it.
    pub before: usize,
}

pub struct Entity {
    pub name: Sym,
    pub scope: ScopeId,
    /// What stands between the angle brackets of its `template`.
    pub template: Option<Vec<Token>>,
    pub what: What,
}

pub enum What {
    Namespace(ScopeId),
    /// A type's declaration, as a parameter's would be written.
    Alias(Vec<Token>),
    /// `using a::b;` or `namespace b = a;`.
    Import(Vec<Token>),
    Class {
        members: ScopeId,
        specialization: Option<Vec<Token>>,
    },
    Enum {
        members: ScopeId,
        base: Vec<Token>,
    },
    Constant(Constant),
    Kernel(Kernel),
    /// A function that is no kernel.
    Function,
    Variable(Variable),
}

/// An expression's value plus a number. An empty expression is zero.
#[derive(Clone)]
pub struct Constant {
    /// Empty for an enumerator.
    pub declaration: Vec<Token>,
    pub value: std::rc::Rc<[Token]>,
    pub offset: i128,
}

pub struct Kernel {
    pub at: Place,
    pub params: Vec<Token>,
    /// What stands before its name.
    pub output: Vec<Token>,
    pub is_c: bool,
    pub is_defined: bool,
    /// Its `template <..>` could not be told from what follows.
    pub is_obscure: bool,
    /// Tells it from a kernel of the same name and other tokens.
    pub fingerprint: u64,
}

pub struct Variable {
    pub declaration: Vec<Token>,
    pub is_constant: bool,
    pub is_initialised: bool,
}

#[derive(Default)]
pub struct Table {
    pub scopes: Vec<Scope>,
    /// In the order of the source.
    pub entities: Vec<Entity>,
    by_name: BTreeMap<u64, Vec<usize>>,
    /// Equal for two readings whose types and constants are the same.
    pub fingerprint: u64,
    /// An alias or a forward declaration changes a layout, so no layout is known.
    pub has_aligned_alias: bool,
    /// There may be kernels and variables that are not listed.
    pub is_partial: bool,
}

/// Adds the tokens' spellings to a hash.
pub fn fingerprint(mut hash: u64, tokens: &[Token]) -> u64 {
    let mut index = 0;
    while index < tokens.len() {
        hash = (hash ^ u64::from(tokens[index].sym)).wrapping_mul(0x0100_0000_01b3);
        index += 1;
    }
    hash.rotate_left(7)
}

fn key(scope: ScopeId, name: Sym) -> u64 {
    (scope as u64) << 32 | u64::from(name)
}

impl Table {
    pub fn new() -> Self {
        Self { scopes: vec![Scope::default()], fingerprint: 1, ..Self::default() }
    }

    pub fn add(&mut self, scope: ScopeId, name: Sym, template: Option<&[Token]>, what: What) {
        if scope != GLOBAL && matches!(what, What::Kernel(Kernel { is_c: true, .. })) {
            self.by_name.entry(key(C_NAMES, name)).or_default().push(self.entities.len());
        }
        self.by_name.entry(key(scope, name)).or_default().push(self.entities.len());
        self.entities.push(Entity { name, scope, template: template.map(<[_]>::to_vec), what });
    }

    pub fn add_scope(&mut self, parent: ScopeId, name: Option<Sym>) -> ScopeId {
        self.scopes.push(Scope { parent: Some(parent), name, ..Scope::default() });
        self.scopes.len() - 1
    }

    /// What a scope itself calls `name`, among the first `before` entities.
    pub fn own(&self, scope: ScopeId, name: Sym, before: usize) -> &[usize] {
        let all = self.by_name.get(&key(scope, name)).map_or(&[][..], Vec::as_slice);
        &all[..all.partition_point(|&entity| entity < before)]
    }

    /// The `extern "C"` kernels of this name in namespaces.
    pub fn c_kernels(&self, name: Sym) -> &[usize] {
        self.own(C_NAMES, name, usize::MAX)
    }

    /// The meanings of `scope::name`.
    pub fn member(&self, scope: ScopeId, name: Sym, before: usize) -> &[usize] {
        let (mut scopes, mut next) = (vec![scope], 0);
        while let Some(&scope) = scopes.get(next).filter(|_| next < crate::limits::DEPTH) {
            let found = self.own(scope, name, before);
            if !found.is_empty() {
                return found;
            }
            let unseen: Vec<_> =
                self.scopes[scope].used.iter().filter(|used| !scopes.contains(used)).collect();
            scopes.extend(unseen);
            next += 1;
        }
        &[]
    }

    /// The meanings of a bare `name` in a scope. `None` if a base class may have one.
    pub fn visible(&self, mut scope: ScopeId, name: Sym, before: usize) -> Option<&[usize]> {
        loop {
            match (self.member(scope, name, before), &self.scopes[scope]) {
                ([], Scope { has_unknown_base: true, .. }) => return None,
                ([], Scope { parent: Some(parent), .. }) => scope = *parent,
                (found, _) => return Some(found),
            }
        }
    }

    /// The scope that an entity is, if it is one.
    pub fn namespace(&self, entity: usize) -> Option<ScopeId> {
        match self.entities[entity].what {
            What::Namespace(scope) => Some(scope),
            _ => None,
        }
    }

    /// The namespace that a path without template arguments names, seen from a scope.
    pub fn namespace_at(&self, scope: ScopeId, path: &[Token]) -> Option<ScopeId> {
        let mut names = path.iter().filter(|token| token.is_word());
        let from = if sym_at(path, 0) == sym::SCOPE { GLOBAL } else { scope };
        let Some(first) = names.next() else { return Some(from) };
        let first = self.namespace(*self.visible(from, first.sym, usize::MAX)?.first()?)?;
        names.try_fold(first, |outer, name| {
            self.namespace(*self.member(outer, name.sym, usize::MAX).first()?)
        })
    }

    /// The names of an entity's scopes, outermost first, and then its own.
    pub fn qualified_name(&self, entity: usize, spellings: &Spellings) -> String {
        let Entity { name, scope, .. } = self.entities[entity];
        let scopes = std::iter::successors(Some(scope), |&scope| self.scopes[scope].parent);
        let mut path: Vec<_> = scopes.filter_map(|scope| self.scopes[scope].name).collect();
        path.reverse();
        path.push(name);
        path.into_iter().map(|name| spellings.text(name)).collect::<Vec<_>>().join("::")
    }
}
