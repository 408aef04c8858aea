//! Where each declaration of a source stands in its text, and what decides whether NVRTC needs it.

use std::collections::BTreeMap;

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
    /// A type, a constant or a `constexpr` function.
    Named,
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

/// The name of the function that the tokens declare, and whether it has template arguments or a qualifier.
fn function_name(tokens: &[Token]) -> Option<(Sym, bool)> {
    let (mut before, mut open) = (0, find(tokens, sym::OPEN)?);
    while open > 0 && tokens[open - 1].sym == sym::DECLTYPE {
        before = crate::token::closing(tokens, open)? + 1;
        open = before + find(&tokens[before..], sym::OPEN)?;
    }
    if sym_at(tokens, open + 1) == sym::STAR || find(&tokens[before..open], sym::EQUALS).is_some() {
        return None;
    }
    let (mut name, mut depth) = (open.checked_sub(1)?, 0_usize);
    while depth > 0 || tokens[name].sym == sym::GREATER {
        depth = depth + usize::from(tokens[name].sym == sym::GREATER)
            - usize::from(tokens[name].sym == sym::LESS);
        name = name.checked_sub(1)?;
    }
    let is_qualified = matches!(sym_at(tokens, name.wrapping_sub(1)), sym::SCOPE | sym::TILDE);
    tokens[name].is_word().then_some((tokens[name].sym, is_qualified || name + 1 < open))
}

/// What a declaration in a namespace is: its sort, its names, and whether it is found by type. `entities` are those that
/// it has added there.
pub fn classify<'a>(
    tokens: &[Token],
    entities: impl Iterator<Item = &'a Entity>,
) -> (Sort, Vec<Sym>, bool) {
    let head = Head::new(tokens);
    let marks = Marks::of(head.tokens);
    if marks.is_device && !marks.is_kernel {
        return (Sort::Needed, Vec::new(), false);
    }
    let (mut names, mut is_specialization) = (Vec::new(), false);
    for Entity { name, what, .. } in entities {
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
        return (Sort::Named, names, false);
    } else if marks.is_type {
        return unknown;
    }
    let host = |is_separate| match () {
        () if marks.is_kernel => Sort::Kernel,
        () if marks.is_constexpr => Sort::Named,
        () if is_separate => Sort::HostDefinition,
        () => Sort::HostFunction,
    };
    if let Some(at) = marks.operator {
        return (
            host(sym_at(head.tokens, at.wrapping_sub(1)) == sym::SCOPE),
            [vec![sym::OPERATOR], words(head.tokens)].concat(),
            true,
        );
    }
    match function_name(head.tokens) {
        Some((sym::VOID, _)) => unknown,
        Some((name, is_separate)) => {
            (host(is_separate || head.template.is_some_and(<[_]>::is_empty)), vec![name], false)
        }
        None => {
            let each = declarations(head.tokens);
            names
                .extend(each.iter().filter_map(|one| Some(declared_name(split_value(one).0)?.sym)));
            let is_class = matches!(first, sym::STRUCT | sym::CLASS | sym::UNION | sym::ENUM);
            match () {
                () if names.is_empty() || marks.is_kernel => unknown,
                () if marks.is_constant || marks.is_constexpr || is_class => {
                    (Sort::Named, names, false)
                }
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
