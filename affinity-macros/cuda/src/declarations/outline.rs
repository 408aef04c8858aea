//! Where each declaration of a source stands in its text, and what decides whether NVRTC needs it.

use std::collections::{BTreeMap, BTreeSet};

use super::head::{Head, declarations, declared_name, has};
use super::table::{Entity, What};
use crate::preprocess::extent::Extent;
use crate::token::{Place, Sym, Token, find, split_value, sym, sym_at};

/// Where readings differ, the later of two sorts holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sort {
    /// `template void launch<float>(float*);`
    Instantiation,
    HostVariable,
    /// The definition of a host function that is declared elsewhere: `void A::f() {}`, or a specialization.
    HostDefinition,
    HostFunction,
    Assertion,
    Kernel,
    /// An alias, a constant or a `constexpr` function.
    Named,
    /// A class or an enum, whose name comes first.
    Class,
    /// Something marked `__device__`, which the toolkit's templates may name, or something not understood.
    Needed,
}

/// A declaration outside functions. Uses of one macro can share one.
#[derive(Clone)]
pub struct Piece {
    pub sort: Sort,
    pub names: Vec<Sym>,
    /// It is found through the types among `names`: an operator, or a specialization. The first is its own name.
    pub is_found_by_type: bool,
    pub whole: Option<Extent>,
    /// With a constructor's initializers.
    pub body: Option<Extent>,
    /// The words that macros give it, up to its body and in that.
    pub produced: [Vec<Sym>; 2],
    /// A class's host functions.
    pub members: Vec<usize>,
    pub is_member: bool,
    /// Where its body has `<<<`.
    pub launch: Option<Place>,
}

/// The pieces of all readings.
#[derive(Default)]
pub struct Outline {
    pub pieces: Vec<Piece>,
    /// Each `__device__` on a lambda, which NVRTC refuses and does not need.
    pub lambda_marks: Vec<Extent>,
    /// The `__device__` functions that a later definition may complete without that mark. Each has its class, or
    /// `template` if it is a template in a namespace, or nothing.
    pub device_functions: BTreeSet<(Sym, Sym)>,
    by_extent: BTreeMap<Extent, usize>,
    /// Something is surely the host's, so the source was written for nvcc. NVRTC takes an unmarked function for the device's.
    pub has_host_code: bool,
}

impl Outline {
    /// Gives the piece's number.
    pub fn add(&mut self, new: Piece) -> usize {
        let count = self.pieces.len();
        let index = new.whole.map_or(count, |whole| *self.by_extent.entry(whole).or_insert(count));
        let Some(old) = self.pieces.get_mut(index) else {
            self.pieces.push(new);
            return index;
        };
        if old.sort < new.sort {
            old.sort = new.sort;
        }
        if old.body != new.body {
            old.body = None;
        }
        old.launch = old.launch.or(new.launch);
        let [head, body] = &mut old.produced;
        for (all, more) in
            [(&mut old.names, &new.names), (head, &new.produced[0]), (body, &new.produced[1])]
        {
            if !all.ends_with(more) {
                all.extend_from_slice(more);
            }
        }
        if !old.members.ends_with(&new.members) {
            old.members.extend(new.members);
        }
        index
    }
}

/// The marks in a declaration, up to its value.
#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a keyword")]
struct Marks {
    is_kernel: bool,
    is_device: bool,
    is_constant: bool,
    is_constexpr: bool,
    is_virtual: bool,
    is_type: bool,
    operator: Option<usize>,
}

impl Marks {
    fn of(tokens: &[Token]) -> Self {
        let (mut marks, mut index, mut depth) = (Self::default(), 0, 0_usize);
        while index < tokens.len() {
            match tokens[index].sym {
                sym::OPEN => depth += 1,
                sym::CLOSE => depth = depth.saturating_sub(1),
                _ if depth > 0 => {}
                sym::GLOBAL => marks.is_kernel = true,
                sym::DEVICE | sym::CONSTANT | sym::MANAGED | sym::SHARED => marks.is_device = true,
                sym::CONST => marks.is_constant = true,
                sym::CONSTEXPR | sym::CONSTEVAL | sym::CONCEPT => marks.is_constexpr = true,
                sym::VIRTUAL | sym::OVERRIDE | sym::FINAL => marks.is_virtual = true,
                sym::TYPEDEF | sym::USING | sym::NAMESPACE => marks.is_type = true,
                sym::OPERATOR => marks.operator = Some(index),
                _ => {}
            }
            index += 1;
        }
        marks
    }
}

fn words(tokens: &[Token]) -> Vec<Sym> {
    tokens.iter().filter(|token| token.is_word()).map(|token| token.sym).collect()
}

/// Where the name is that ends before `end`, with or without template arguments.
fn name_before(tokens: &[Token], end: usize) -> Option<usize> {
    let (mut name, mut depth) = (end.checked_sub(1)?, 0_usize);
    while depth > 0 || tokens[name].sym == sym::GREATER {
        depth = depth + usize::from(tokens[name].sym == sym::GREATER)
            - usize::from(tokens[name].sym == sym::LESS);
        name = name.checked_sub(1)?;
    }
    tokens[name].is_word().then_some(name)
}

/// The name of the function that the tokens declare, and the last name of its qualifier, if it has one.
fn function_name(tokens: &[Token]) -> Option<(Sym, Option<Sym>)> {
    let (mut before, mut open) = (0, find(tokens, sym::OPEN)?);
    while open > 0 && tokens[open - 1].sym == sym::DECLTYPE {
        before = crate::token::closing(tokens, open)? + 1;
        open = before + find(&tokens[before..], sym::OPEN)?;
    }
    if sym_at(tokens, open + 1) == sym::STAR || find(&tokens[before..open], sym::EQUALS).is_some() {
        return None;
    }
    let name = name_before(tokens, open)?;
    let scope =
        name.wrapping_sub(1 + usize::from(sym_at(tokens, name.wrapping_sub(1)) == sym::TILDE));
    let outer = || name_before(tokens, scope).map_or(sym::NONE, |outer| tokens[outer].sym);
    Some((tokens[name].sym, (sym_at(tokens, scope) == sym::SCOPE).then(outer)))
}

/// What [`Outline::device_functions`] lists for a declaration in a class, or in a namespace.
pub fn device_function(tokens: &[Token], class: Option<Sym>, has_body: bool) -> Option<(Sym, Sym)> {
    let is_template = sym_at(tokens, 0) == sym::TEMPLATE;
    (class.is_some() || is_template || !has_body).then_some(())?;
    let head = Some(Head::new(tokens)).filter(|head| has(head.tokens, sym::DEVICE))?;
    let name =
        if has(head.tokens, sym::OPERATOR) { sym::OPERATOR } else { function_name(head.tokens)?.0 };
    Some((class.unwrap_or(if is_template && has_body { sym::TEMPLATE } else { sym::NONE }), name))
}

/// What a declaration in a namespace is: its sort, its names, and whether it is found by type. `entities` are those that
/// it has added there.
pub fn classify<'a>(
    tokens: &[Token],
    entities: impl Iterator<Item = &'a Entity>,
    device_functions: &BTreeSet<(Sym, Sym)>,
) -> (Sort, Vec<Sym>, bool) {
    let head = Head::new(tokens);
    let marks = Marks::of(head.tokens);
    if marks.is_device && !marks.is_kernel {
        return (Sort::Needed, Vec::new(), false);
    }
    let (mut names, mut is_specialization, mut is_class) = (Vec::new(), false, false);
    for Entity { name, what, .. } in entities {
        is_class |= names.is_empty() && matches!(what, What::Class { .. } | What::Enum { .. });
        is_specialization |= matches!(what, What::Class { specialization: Some(_), .. });
        names.extend((!matches!(what, What::Function | What::Kernel(_))).then_some(*name));
    }
    let first = sym_at(head.tokens, usize::from(sym_at(head.tokens, 0) == sym::EXTERN));
    let unknown = (Sort::Needed, Vec::new(), false);
    if first == sym::TEMPLATE && head.template.is_none() {
        return (Sort::Instantiation, names, false);
    } else if first == sym::STATIC_ASSERT {
        return (Sort::Assertion, names, false);
    } else if is_specialization {
        names.extend(words(
            &head.tokens[..find(head.tokens, sym::COLON).unwrap_or(head.tokens.len())],
        ));
        return (Sort::Named, names, true);
    } else if !names.is_empty() {
        return (if is_class { Sort::Class } else { Sort::Named }, names, false);
    } else if marks.is_type {
        return unknown;
    }
    let is_full_specialization = head.template.is_some_and(<[_]>::is_empty);
    let function = |name, outer: Option<Sym>| {
        let owners = [outer, Some(sym::NONE), is_full_specialization.then_some(sym::TEMPLATE)];
        match () {
            () if marks.is_kernel => Sort::Kernel,
            () if marks.is_constexpr => Sort::Named,
            () if owners
                .into_iter()
                .flatten()
                .any(|owner| device_functions.contains(&(owner, name))) =>
            {
                Sort::Named
            }
            () if outer.is_some() || is_full_specialization => Sort::HostDefinition,
            () => Sort::HostFunction,
        }
    };
    if let Some(at) = marks.operator {
        let scope = at.checked_sub(1).filter(|&before| head.tokens[before].sym == sym::SCOPE);
        let outer = scope
            .and_then(|scope| name_before(head.tokens, scope))
            .map(|outer| head.tokens[outer].sym);
        return (
            function(sym::OPERATOR, outer),
            [vec![sym::OPERATOR], words(head.tokens)].concat(),
            true,
        );
    }
    match function_name(head.tokens) {
        Some((sym::VOID, _)) => unknown,
        Some((name, outer)) => (function(name, outer), vec![name], false),
        None => {
            let each = declarations(head.tokens);
            names
                .extend(each.iter().filter_map(|one| Some(declared_name(split_value(one).0)?.sym)));
            let is_class = matches!(first, sym::STRUCT | sym::CLASS | sym::UNION | sym::ENUM);
            match () {
                () if names.is_empty() || marks.is_kernel => unknown,
                () if is_class => (Sort::Class, names, false),
                () if marks.is_constant || marks.is_constexpr => (Sort::Named, names, false),
                () => (Sort::HostVariable, names, false),
            }
        }
    }
}

/// The names of a class's member, if it is a host function that can do without its body. None, if it is found with no name.
pub fn host_member(tokens: &[Token], class: Option<Sym>) -> Option<Vec<Sym>> {
    let head = Head::new(tokens);
    let marks = Marks::of(head.tokens);
    if marks.is_kernel || marks.is_device || marks.is_constexpr || marks.is_virtual || marks.is_type
    {
        return None;
    }
    if marks.operator.is_some() || has(head.tokens, sym::TILDE) {
        return Some(Vec::new());
    }
    let (name, _) = function_name(head.tokens).filter(|found| found.0 != sym::STATIC_ASSERT)?;
    Some(if Some(name) == class { Vec::new() } else { vec![name] })
}
