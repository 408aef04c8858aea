//! Compares the number and the order of a kernel's parameters.

use syn::Error;
use syn::ext::IdentExt;

use super::types;
use crate::kernels::declared::{Kernel, Param};
use affinity_cuda::{Parameter, Unit};

/// For each declared parameter, the position of the C parameter with its name. Case and outer
/// underscores count only where they tell two apart.
fn positions(unit: &Unit, declared: &[Param], found: &[Parameter]) -> Vec<Option<usize>> {
    let theirs: Vec<_> =
        found.iter().map(|param| unit.name_of(param).unwrap_or_default()).collect();
    let is_alike = |a: &str, b: &str| a.trim_matches('_').eq_ignore_ascii_case(b.trim_matches('_'));
    let position = |(index, param): (usize, &Param)| {
        let name = param.name.unraw().to_string();
        if theirs.get(index).is_some_and(|own| *own == name) {
            return Some(index);
        }
        let mut alike = (0..theirs.len()).filter(|&other| is_alike(theirs[other], &name));
        let only = alike.next().filter(|_| alike.next().is_none());
        only.or_else(|| theirs.iter().position(|other| *other == name))
    };
    declared.iter().enumerate().map(position).collect()
}

/// The same, with each parameter whose name says nothing at the next free position that its type may fit.
pub fn likely_positions(
    unit: &Unit,
    declared: &[Param],
    found: &[Parameter],
) -> Vec<Option<usize>> {
    let (mut positions, is_complete) =
        (positions(unit, declared, found), declared.len() == found.len());
    for index in (0..declared.len()).filter(|&index| declared[index].waived.name && is_complete) {
        positions[index] = None;
    }
    for index in 0..declared.len() {
        let start = positions[..index].iter().flatten().last().map_or(0, |before| before + 1);
        let mut free =
            (start..found.len()).chain(0..start).filter(|at| !positions.contains(&Some(*at)));
        let fitting = || {
            free.find(|&at| is_complete || !types::is_plainly_wrong(&declared[index], &found[at]))
        };
        positions[index] = positions[index].or_else(fitting);
    }
    positions
}

/// The error for a declaration with another number of parameters than `found`.
pub fn count(unit: &Unit, kernel: &Kernel, name: &str, found: &[Parameter], right: &str) -> Error {
    let (declared, positions) = (&kernel.params, likely_positions(unit, &kernel.params, found));
    let plural = if found.len() == 1 { "" } else { "s" };
    let counts = format!(
        "{} `{name}` has {} parameter{plural}, but is declared with {}",
        kernel.kind,
        found.len(),
        declared.len()
    );
    // The names show which it is, if enough of them agree. Otherwise it is taken to be at the end.
    if declared.len() > found.len() {
        let strangers: Vec<_> =
            (0..declared.len()).filter(|&index| positions[index].is_none()).collect();
        let extra = if strangers.len() == declared.len() - found.len() {
            strangers[0]
        } else {
            found.len()
        };
        let last = match (extra.checked_sub(1).and_then(|before| found.get(before)), found.first())
        {
            (Some(before), _) => format!(": it has nothing like this after {}", unit.quote(before)),
            (None, Some(first)) => format!(": it starts with {}", unit.quote(first)),
            (None, None) => String::new(),
        };
        let Param { name, declared, .. } = &declared[extra];
        return Error::new_spanned(
            quote::quote!(#name #declared),
            format!("{counts}{last}; remove `{name}`\n{right}"),
        );
    }
    let mut missing: Vec<_> =
        (0..found.len()).filter(|index| !positions.contains(&Some(*index))).collect();
    if missing.len() != found.len() - declared.len() {
        missing = (declared.len()..found.len()).collect();
    }
    let first = &found[missing[0]];
    let own = format!("{}: {}", unit.name_of(first).unwrap_or("_"), types::rust_parameter(first));
    let quotes: Vec<_> = missing.iter().map(|&index| unit.quote(&found[index])).collect();
    let message =
        format!("{counts}: it also takes {}; add `{own}` here\n{right}", quotes.join(", "));
    Error::new(
        declared.get(missing[0]).map_or(kernel.close_paren, |next| next.name.span()),
        message,
    )
}

/// The groups of parameters that have each other's names: two that are swapped, or more in a ring.
pub fn swaps(unit: &Unit, declared: &[Param], found: &[Parameter]) -> Vec<Vec<usize>> {
    let positions = positions(unit, declared, found);
    let ring = |start: usize| {
        let mut ring = vec![start];
        loop {
            match positions[ring[ring.len() - 1]]? {
                next if next == start => return Some(ring),
                next if next < start || ring.contains(&next) => return None,
                next => ring.push(next),
            }
        }
    };
    let counts = |ring: &Vec<usize>| {
        ring.len() > 1 && ring.iter().all(|&index| !declared[index].waived.name)
    };
    (0..declared.len()).filter_map(ring).filter(counts).collect()
}

pub fn swapped(
    unit: &Unit,
    kernel: &Kernel,
    name: &str,
    found: &[Parameter],
    ring: &[usize],
    right: &str,
) -> Error {
    let mut ring = ring.to_vec();
    ring.sort_unstable();
    let theirs: Vec<_> = ring.iter().map(|&index| unit.quote(&found[index])).collect();
    let ours: Vec<_> =
        ring.iter().map(|&index| format!("`{}`", kernel.params[index].name)).collect();
    let message = format!(
        "{} are swapped: {} `{name}` takes {}; put them in that order, or mark one `#[unchecked(name)]` \
         if the names differ on purpose\n{right}",
        ours.join(" and "),
        kernel.kind,
        theirs.join(" before "),
    );
    Error::new_spanned(&kernel.params[ring[0]].name, message)
}
