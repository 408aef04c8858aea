//! Compares a kernel's declaration with each of its instances in the source, so that each mistake is
//! one error however many instances show it.

use std::collections::BTreeSet;

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::Error;
use syn::spanned::Spanned;

use super::names::{self, Sought};
use super::types::{self, Finding, Rule};
use super::verdict::{self, Wording, plain};
use super::{declaration, fields, launcher, order};
use crate::kernels::declared::{Kernel, Role};
use crate::kernels::kind::Kind;
use crate::kernels::literal;
use crate::syntax::{CratePath, cfgs, located, replace};
use affinity_cuda::{Form, Parameter, Signature, Unit};

/// An instance whose parameters are known.
struct Found {
    index: usize,
    name: String,
    /// Each list that it has, under some configuration or as some overload. A declaration may fit any.
    lists: Vec<Vec<Parameter>>,
    /// What a launcher returns, if it is declared in only one way.
    output: Option<Parameter>,
}

/// One parameter's type in one instance, which rustc must judge.
struct Question<'a> {
    found: &'a Found,
    param: usize,
    /// The Rust type, with the instance's types put in.
    ty: TokenStream,
    is_generic: bool,
    rules: Vec<Rule>,
    /// `None` if the type is plainly right.
    fits: Option<TokenStream>,
}

/// Gives the statements that report each mismatch, and puts in `kernel` the names to load.
pub fn check(
    unit: &mut Unit,
    kernel: &mut Kernel,
    krate: &CratePath,
    is_prebuilt: bool,
) -> TokenStream {
    let mut errors = Vec::new();
    let mut all: Vec<_> = (0..kernel.instances.len())
        .filter_map(|index| find(unit, kernel, index, is_prebuilt, &mut errors))
        .collect();
    // Which parameters there are is not known until rustc has applied their `#[cfg]`s.
    if kernel.params.iter().any(|param| !cfgs(&param.attrs).is_empty()) {
        all.clear();
    }
    compare_counts(unit, kernel, &mut all, &mut errors);
    let mut reported = BTreeSet::new();
    for found in &mut all {
        keep_nearest(kernel, found);
        compare_order(unit, kernel, found, &mut reported, &mut errors);
    }
    let swapped = reported.clone();
    let mut questions = Vec::new();
    for found in &all {
        for param in (0..kernel.params.len()).filter(|param| !swapped.contains(param)) {
            let (rules, error) = compare_parameter(unit, kernel, found, param);
            errors.extend(error.filter(|_| reported.insert(param)));
            questions.extend(rules.map(|rules| question(krate, kernel, found, param, rules)));
        }
    }
    let structs = structs(unit, krate, kernel, &all, &swapped);
    kernel.has_open_elements = all.len() < kernel.instances.len()
        || all.iter().flat_map(|found| &found.lists).any(|list| {
            kernel
                .params
                .iter()
                .zip(list)
                .any(|(declared, theirs)| types::has_open_elements(declared, theirs))
        });
    let errors = errors.into_iter().map(Error::into_compile_error);
    let judgements = judgements(unit, kernel, &questions);
    let outputs = all.iter().filter_map(|found| {
        Some(launcher::output(
            unit,
            krate,
            kernel,
            (found.index, &found.name),
            found.output.as_ref()?,
        ))
    });
    // One mistake is one error, unless the type depends on the instance.
    let is_generic = kernel.output.as_deref().is_some_and(|ty| kernel.is_generic(ty));
    let most = if is_generic { usize::MAX } else { 1 };
    let outputs = outputs.filter(|output| !output.is_empty()).take(most);
    quote!(#(#errors;)* #judgements #structs #(#outputs)*)
}

fn find(
    unit: &mut Unit,
    kernel: &mut Kernel,
    index: usize,
    is_prebuilt: bool,
    errors: &mut Vec<Error>,
) -> Option<Found> {
    let instance = &mut kernel.instances[index];
    let name = literal::string(&instance.symbol, "in a checked block, a name")
        .map_err(|e| errors.push(e))
        .ok()?;
    let sought = Sought::Function { kind: kernel.kind, is_instance: !instance.types.is_empty() };
    let signatures = unit.kernel(&name);
    let mut signatures = match signatures {
        Ok(signatures) => signatures,
        Err(miss) => {
            let symbol = instance.symbol.clone();
            errors.extend(
                names::error(unit, &symbol, &name, miss, sought)
                    .map(|error| with_nearest(unit, kernel, &name, &error)),
            );
            return None;
        }
    };
    // NVRTC resolves a template's arguments itself. A symbol has them resolved, defaults included.
    let agreed = signatures[0]
        .name
        .as_ref()
        .filter(|first| signatures.iter().all(|one| one.name.as_ref() == Some(first)));
    if let Some(resolved) = agreed.filter(|_| is_prebuilt || !name.contains('<')) {
        instance.symbol = literal::at(resolved, &instance.symbol);
    }
    let is_alike = |one: &Signature| one.output.as_ref().map(types::rust_parameter);
    let is_agreed = signatures.iter().all(|one| is_alike(one) == is_alike(&signatures[0]));
    let output = signatures[0].output.take().filter(|_| is_agreed);
    let lists =
        signatures.into_iter().map(|Signature { params, .. }| params).collect::<Option<_>>()?;
    Some(Found { index, name, lists, output })
}

/// Adds the declaration of the kernel that `name` most likely means.
fn with_nearest(unit: &mut Unit, kernel: &Kernel, name: &str, error: &Error) -> Error {
    let nearest = names::nearest(unit, name).filter(|_| kernel.generics.params.is_empty());
    let found = nearest
        .and_then(|nearest| Some((unit.kernel(&nearest).ok()?.swap_remove(0).params?, nearest)));
    let Some((params, nearest)) = found else { return error.clone() };
    let right = if kernel.name == name && !nearest.contains("::") {
        declaration::named(unit, kernel, &nearest, &params, None)
    } else {
        declaration::right(unit, kernel, &params, None).replacen(
            '\n',
            &format!("\n    #[link_name = \"{nearest}\"]\n"),
            1,
        )
    };
    Error::new_spanned(&kernel.instances[0].symbol, format!("{error}\nfor `{nearest}`, {right}"))
}

/// The declared type of a parameter, with an instance's types put in.
fn instance_type(kernel: &Kernel, instance: usize, param: usize) -> TokenStream {
    replace(kernel.params[param].data.to_token_stream(), &|word| {
        Some(located(kernel.type_argument(instance, word)?.to_token_stream(), word.span()))
    })
}

/// A struct is compared once for each Rust type, if all of an instance's lists agree on its layout.
fn structs(
    unit: &Unit,
    krate: &CratePath,
    kernel: &Kernel,
    all: &[Found],
    swapped: &BTreeSet<usize>,
) -> TokenStream {
    let (mut statements, mut seen) = (TokenStream::new(), BTreeSet::new());
    for (found, index) in
        all.iter().flat_map(|found| (0..kernel.params.len()).map(move |index| (found, index)))
    {
        let shape = |list: &Vec<Parameter>| {
            let Parameter { layout, ty, .. } = &list[index];
            let leaves =
                layout.leaves.iter().map(|leaf| (leaf.offset, types::rust_parameter(&leaf.into())));
            matches!(ty.form, Form::Class { .. })
                .then(|| (layout.bytes, leaves.collect::<Vec<_>>()))
        };
        let Some(first) = shape(&found.lists[0]).filter(|_| !swapped.contains(&index)) else {
            continue;
        };
        let (theirs, ty) = (&found.lists[0][index], instance_type(kernel, found.index, index));
        if found.lists[1..].iter().all(|list| shape(list).as_ref() == Some(&first))
            && seen.insert((index, ty.to_string(), first))
        {
            let takes = format!("{} `{}` takes {}", kernel.kind, found.name, unit.quote(theirs));
            statements.extend(fields::check(
                unit,
                krate,
                &takes,
                (&kernel.params[index], &ty),
                theirs,
            ));
        }
    }
    statements
}

/// Keeps the instances, and their lists, that have the declared number of parameters.
fn compare_counts(unit: &Unit, kernel: &Kernel, all: &mut Vec<Found>, errors: &mut Vec<Error>) {
    let (count, kind) = (kernel.params.len(), kernel.kind);
    let wrong: Vec<_> =
        all.extract_if(.., |found| found.lists.iter().all(|list| list.len() != count)).collect();
    for Found { index, name, lists, .. } in wrong {
        let nearest = lists
            .iter()
            .min_by_key(|list| list.len().abs_diff(count))
            .map_or(&[][..], Vec::as_slice);
        if all.is_empty() {
            return errors.push(order::count(
                unit,
                kernel,
                &name,
                nearest,
                &declaration::right(unit, kernel, nearest, None),
            ));
        }
        let takes: Vec<_> = nearest.iter().map(|param| unit.quote(param)).collect();
        let message = format!(
            "{kind} `{name}` has {} parameters, but the other instances have {count}: it takes {}; name the \
             right {kind}, or declare this one by itself",
            nearest.len(),
            takes.join(", ")
        );
        errors.push(Error::new_spanned(&kernel.instances[index].symbol, message));
    }
    for found in all {
        found.lists.retain(|list| list.len() == count);
    }
}

/// Drops the lists that the declaration plainly does not fit, unless that leaves none. Otherwise each
/// parameter could be right for a different one.
fn keep_nearest(kernel: &Kernel, found: &mut Found) {
    let mistakes = |list: &[Parameter]| {
        let pairs = kernel.params.iter().zip(list);
        pairs.filter(|(declared, param)| types::is_plainly_wrong(declared, param)).count()
    };
    if found.lists.len() > 1 {
        found.lists.sort_by_cached_key(|list| mistakes(list));
        let fitting = found.lists.partition_point(|list| mistakes(list) == 0);
        found.lists.truncate(fitting.max(1));
    }
}

fn compare_order(
    unit: &Unit,
    kernel: &Kernel,
    found: &mut Found,
    reported: &mut BTreeSet<usize>,
    errors: &mut Vec<Error>,
) {
    let swaps = |list: &[Parameter]| order::swaps(unit, &kernel.params, list);
    if found.lists.iter().any(|list| swaps(list).is_empty()) {
        return found.lists.retain(|list| swaps(list).is_empty());
    }
    for ring in swaps(&found.lists[0]) {
        if ring.iter().all(|param| !reported.contains(param)) {
            let right = declaration::right(unit, kernel, &found.lists[0], None);
            errors.push(order::swapped(unit, kernel, &found.name, &found.lists[0], &ring, &right));
            reported.extend(ring);
        }
    }
}

/// The rules of which the parameter's type must meet one, and what is wrong whatever that type is.
fn compare_parameter(
    unit: &Unit,
    kernel: &Kernel,
    found: &Found,
    index: usize,
) -> (Option<Vec<Rule>>, Option<Error>) {
    let (declared, theirs) = (&kernel.params[index], found.lists.iter().map(|list| &list[index]));
    let error = |why: String| {
        let (name, quote) = (&found.name, unit.quote(&found.lists[0][index]));
        Error::new_spanned(
            &declared.declared,
            format!(
                "{} `{name}` takes {quote}, {why}\n{}",
                kernel.kind,
                declaration::right(unit, kernel, &found.lists[0], None)
            ),
        )
    };
    let (mut rules, mut wrong, mut is_free) = (Vec::new(), None, false);
    for param in theirs.clone() {
        let stream = (kernel.kind == Kind::Launcher)
            .then(|| launcher::stream(unit, declared, param))
            .flatten();
        match stream.unwrap_or_else(|| types::compare(declared, param)) {
            Finding::Nothing => is_free = true,
            Finding::Wrong(why) => wrong = wrong.or(Some(why)),
            Finding::Judge(rule) if !rules.contains(&rule) => rules.push(rule),
            Finding::Judge(_) => {}
        }
    }
    if let Some(why) = wrong.filter(|_| !is_free && rules.is_empty()) {
        return (None, Some(error(why)));
    }
    let is_written = theirs.clone().all(|param| types::may_be_written(declared, &param.ty));
    let constness = is_written.then(|| {
        error(format!(
            "which it may write through, but `{}` is declared as only read; write `&mut [{}]`, or make the pointer \
             const. If the {} never writes there, mark the parameter `#[unchecked(const)]`",
            declared.name,
            literal::shown(&declared.data.to_token_stream()),
            kernel.kind
        ))
    });
    // These are refused with a better reason.
    let is_refused = match (&declared.role, &*declared.data.to_token_stream().to_string()) {
        (Role::Length(_), spelt) => spelt == "f32" || spelt == "f64",
        (role, spelt) => matches!(role, Role::Buffer { .. }) && spelt == "bool",
    };
    ((!is_free && !is_refused).then_some(rules), constness)
}

fn question<'a>(
    krate: &CratePath,
    kernel: &Kernel,
    found: &'a Found,
    param: usize,
    rules: Vec<Rule>,
) -> Question<'a> {
    let is_generic = kernel.is_generic(&kernel.params[param].data);
    let ty = instance_type(kernel, found.index, param);
    Question { found, param, fits: verdict::fits(krate, &ty, &rules), ty, is_generic, rules }
}

/// An instance is to blame if none of its generic parameters fits. Otherwise a parameter is, in the
/// first instance that it does not fit.
fn judgements(unit: &Unit, kernel: &Kernel, questions: &[Question<'_>]) -> TokenStream {
    let fits =
        |question: &Question<'_>| format_ident!("FITS_{}_{}", question.found.index, question.param);
    let mut statements = TokenStream::new();
    // For each parameter, the expressions for "an earlier instance has reported it".
    let mut earlier = vec![Vec::new(); kernel.params.len()];
    for own in questions.chunk_by(|a, b| a.found.index == b.found.index) {
        let generic: Vec<_> = own.iter().filter(|question| question.is_generic).collect();
        let may_be_blamed =
            !generic.is_empty() && generic.iter().all(|question| question.fits.is_some());
        let each = generic.iter().map(|question| fits(question));
        let is_cleared = if may_be_blamed { quote!((#(#each)||*)) } else { quote!(true) };
        if may_be_blamed {
            let first = generic[0];
            let key = &kernel.instances[first.found.index].types[0];
            let ty = located(first.ty.clone(), key.span());
            statements.extend(verdict::bound(
                &ty,
                &is_cleared,
                &wording(unit, kernel, first, questions, true),
            ));
        }
        for question in own {
            let Some(value) = &question.fits else { continue };
            let (name, before) = (fits(question), &mut earlier[question.param]);
            let is_excused =
                if question.is_generic { quote!((#name || !#is_cleared)) } else { quote!(#name) };
            statements.extend(quote!(const #name: ::core::primitive::bool = #value;));
            let wording = wording(unit, kernel, question, questions, false);
            statements.extend(verdict::bound(
                &question.ty,
                &quote!(#is_excused #(|| !#before)*),
                &wording,
            ));
            before.push(is_excused);
        }
    }
    statements
}

fn wording(
    unit: &Unit,
    kernel: &Kernel,
    question: &Question<'_>,
    all: &[Question<'_>],
    blames_instance: bool,
) -> Wording {
    let Question { found, param, rules, is_generic, .. } = question;
    let (name, rule) = (&kernel.params[*param].name, &rules[0]);
    let takes = plain(&format!(
        "{} `{}` takes {}",
        kernel.kind,
        found.name,
        unit.quote(&found.lists[0][*param])
    ));
    if blames_instance {
        return Wording {
            message: format!("{takes}, but this instance declares `{name}` with `{{Self}}`"),
            label: plain(&format!("{}, or name this type's {}", rule.advice, kernel.kind)),
            notes: vec![format!(
                "each entry of `#[instances]` pairs a Rust type with the {} that was compiled for it",
                kernel.kind
            )],
        };
    }
    let varies = all.iter().any(|other| other.param == *param && other.rules != *rules);
    let right =
        (!varies).then(|| plain(&declaration::right(unit, kernel, &found.lists[0], Some(*param))));
    let label = match kernel.type_params().first() {
        Some(generic) if varies && !is_generic => {
            format!("its type differs between the instances, so write it with `{generic}`")
        }
        _ => plain(&rule.advice),
    };
    Wording {
        message: format!("{takes}, but `{name}` is declared with `{{Self}}`"),
        label,
        notes: right.into_iter().chain([verdict::waiver(rule)]).collect(),
    }
}
