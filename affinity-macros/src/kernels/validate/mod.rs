//! Checks that each declaration describes a kernel that can be launched, or a variable.

mod arithmetic;
mod attributes;
mod params;

use quote::quote;
use syn::{Error, GenericParam, Result, ReturnType, Signature, Type};

use super::declared::{Facts, Instance, Item, Kernel, Variable};
use super::kind::Kind;
use super::parse::{Block, Declaration, Function, Static};
use crate::syntax::{Faults, ends_in};
use attributes::{argument, take};
pub use params::THROUGH_RAW;

pub fn block(kind: Kind, block: &Block, faults: &mut Faults) {
    if block.unsafety.is_none() {
        faults.at(
            block.abi.extern_token,
            format!("write `unsafe extern`: you vouch that these declarations match the {kind}s"),
        );
    }
    if let Some(name) = block.abi.name.as_ref().filter(|name| name.value() != "C") {
        faults.at(name, format!("{kind}s are declared `extern \"C\"`"));
    }
    for attr in &block.attrs {
        if ends_in(attr.path(), "kernels") || ends_in(attr.path(), "launchers") {
            faults.at(
                attr,
                format!("a block takes one `#[{kind}s]`; give each source a block of its own"),
            );
        } else if attributes::OF_ITEMS.iter().any(|name| attr.path().is_ident(name)) {
            faults.at(attr, format!("this attribute goes on a {kind}, not on the block"));
        }
    }
}

pub fn item(kind: Kind, declaration: Declaration) -> Result<Item> {
    match declaration {
        Declaration::Function(function) => kernel(kind, *function).map(Item::Kernel),
        Declaration::Static(declared) if kind == Kind::Launcher => Err(Error::new(
            declared.keyword.span,
            "a linked library's device variables cannot be reached from here; set it through a launcher",
        )),
        Declaration::Static(declared) => variable(*declared).map(Item::Variable),
    }
}

/// Refuses each kernel that has a parameter with a variable's name, as Rust would in more words.
pub fn names(items: &mut [Result<Item>]) {
    let variables = items.iter().flatten().filter_map(|item| match item {
        Item::Variable(variable) => Some(variable.name.clone()),
        Item::Kernel(_) => None,
    });
    let variables: Vec<_> = variables.collect();
    for item in items {
        if let Ok(Item::Kernel(kernel)) = item
            && let Some(param) = kernel.params.iter().find(|param| variables.contains(&param.name))
        {
            let name = &param.name;
            let message = format!(
                "in Rust a parameter cannot have the name of a `static`; call this one `{name}_`, which still \
                 matches `{name}` in the kernel"
            );
            *item = Err(Error::new(name.span(), message));
        }
    }
}

fn variable(declared: Static) -> Result<Variable> {
    let Static { mut attrs, vis, keyword, mutability, name, ty, value, end } = declared;
    let mut faults = Faults::default();
    if let Some(word) = mutability {
        faults.at(word, "remove `mut`: kernels and `write` can change the variable without it");
    }
    if !value.is_empty() {
        faults
            .at(value, format!("a declaration has no value; set it with `{name}.write(gpu, ..)`"));
    }
    let symbol = attributes::symbol(&mut attrs, &name, &mut faults);
    let (waived, facts) = (attributes::waived(&mut attrs, false, &mut faults).0, Facts::default());
    faults.finish(Ok(Variable { attrs, vis, keyword, name, symbol, ty, waived, end, facts }))
}

fn kernel(kind: Kind, function: Function) -> Result<Kernel> {
    let Function { mut attrs, vis, safe, sig, body, end } = function;
    let mut faults = Faults::default();
    check_signature(kind, &sig, &mut faults);

    let grid = take(&mut attrs, "grid", &mut faults);
    let status = take(&mut attrs, "status", &mut faults);
    let output = match &sig.output {
        ReturnType::Type(_, ty) if !matches!(&**ty, Type::Tuple(unit) if unit.elems.is_empty()) => {
            Some(ty.clone())
        }
        _ => None,
    };
    if let Some(attr) = status.as_ref().filter(|_| output.is_none()) {
        faults.at(
            attr,
            "`#[status]` is for a launcher that returns an integer, as in `fn name(..) -> i32;`",
        );
    }
    if let Some(attr) = grid.as_ref().filter(|_| kind == Kind::Launcher) {
        faults.at(attr, "a launcher chooses its own grid; remove this");
    }
    if let Some(safe) = safe.filter(|_| grid.is_none() && kind == Kind::Kernel) {
        faults.add(Error::new(
            safe,
            "a `safe fn` must declare its grid, since a caller's grid could make it race; \
             add one, as in `#[grid(Grid::for_len(y.len()))]`",
        ));
    }
    let usage = "expected one grid, as in `#[grid(Grid::for_len(y.len()))]`";
    let mut grid = grid.and_then(|attr| argument(&attr, usage, &mut faults));
    let usage = "expected one condition, as in `#[requires(y.len() == 3 * x.len())]`";
    let requires = attrs.extract_if(.., |attr| attr.path().is_ident("requires"));
    let mut requires: Vec<_> =
        requires.filter_map(|attr| argument(&attr, usage, &mut faults)).collect();
    let each = grid.iter_mut().map(|grid| ("grid", grid));
    for (attribute, expr) in each.chain(requires.iter_mut().map(|one| ("requires", one))) {
        arithmetic::check(attribute, expr, &mut faults);
    }
    let usage = format!(
        "name the function that gives the {}, as in `#[raw({}_function)]`",
        if kind == Kind::Kernel { "`CUfunction`" } else { "address" },
        sig.ident
    );
    let raw =
        take(&mut attrs, "raw", &mut faults).and_then(|attr| argument(&attr, &usage, &mut faults));
    let max_blocks = max_blocks(kind, &mut attrs, &sig, &mut faults);
    let large = take(&mut attrs, "large", &mut faults);
    if let Some(attr) = large.as_ref().filter(|attr| attr.meta.require_path_only().is_err()) {
        faults.at(attr, "write just `#[large]`");
    }
    let (waived, unchecked) = attributes::waived(&mut attrs, kind == Kind::Kernel, &mut faults);
    let (instances, takes_any_type) = instances(kind, &mut attrs, &sig, &mut faults);
    let params = params::all(kind, sig.inputs, waived, &mut faults);
    faults.finish(Ok(Kernel {
        kind,
        takes_any_type,
        output,
        is_status: status.is_some(),
        attrs,
        vis,
        safe: safe.is_some(),
        fn_token: sig.fn_token,
        name: sig.ident,
        generics: sig.generics,
        instances,
        grid,
        requires,
        raw,
        max_blocks,
        is_large: large.is_some(),
        has_open_elements: false,
        unchecked,
        params,
        close_paren: sig.paren_token.span.close(),
        body,
        end,
    }))
}

fn max_blocks(
    kind: Kind,
    attrs: &mut Vec<syn::Attribute>,
    sig: &Signature,
    faults: &mut Faults,
) -> Option<syn::Ident> {
    let attr = take(attrs, "max_blocks", faults)?;
    if kind == Kind::Launcher {
        faults.at(&attr, "a launcher chooses its own grid; remove this");
    }
    let usage = format!(
        "name the function that gives the number of blocks, as in `#[max_blocks({}_blocks)]`",
        sig.ident
    );
    argument(&attr, &usage, faults)
}

fn instances(
    kind: Kind,
    attrs: &mut Vec<syn::Attribute>,
    sig: &Signature,
    faults: &mut Faults,
) -> (Vec<Instance>, bool) {
    let Signature { generics, ident, .. } = sig;
    let listed = take(attrs, "instances", faults);
    if let Some(other) =
        generics.params.iter().find(|param| !matches!(param, GenericParam::Type(_)))
    {
        let message = format!(
            "a {kind} can be generic over types only; declare one {kind} for each value, \
                       with `#[link_name = \"norm<float, 4>\"]`"
        );
        faults.at(other, message);
        return Default::default();
    }
    let Some(listed) = listed else {
        if !generics.params.is_empty() {
            let message = format!(
                "a {kind} cannot be generic without its compiled instances; list them, as in \
                 `#[instances(f32 = \"{ident}_f32\", f64 = \"{ident}<double>\")]`"
            );
            faults.at(generics, message);
        } else if let Some(clause) = &generics.where_clause {
            faults.at(
                clause.where_token,
                format!("this {kind} is not generic; remove the `where` clause"),
            );
        }
        let symbol = attributes::symbol(attrs, ident, faults);
        return (vec![Instance { types: Vec::new(), symbol }], false);
    };
    if let Some(attr) = take(attrs, "link_name", faults) {
        faults.at(attr, format!("`#[instances]` names each {kind}; remove `#[link_name]`"));
    }
    faults.take(attributes::instances(&listed, generics)).unwrap_or_default()
}

fn check_signature(kind: Kind, sig: &Signature, faults: &mut Faults) {
    let Signature { constness, asyncness, abi, .. } = sig;
    let qualifiers = quote!(#constness #asyncness #abi);
    if !qualifiers.is_empty() {
        faults.at(qualifiers, format!("a {kind} is a plain `fn` or a `safe fn`; remove this"));
    }
    if let Some(dots) = &sig.variadic {
        faults.at(dots, format!("a {kind} has a fixed list of parameters; declare each one"));
    }
    if let (Kind::Kernel, ReturnType::Type(_, ty)) = (kind, &sig.output) {
        faults
            .at(ty, "a kernel returns nothing; have it write its result to a `&mut [T]` parameter");
    }
}
