//! Writes out the declaration that fits a kernel, for an error to show.

use quote::ToTokens;

use super::{launcher, order, types};
use crate::kernels::declared::{Kernel, Param, Role};
use crate::kernels::kind::Kind;
use crate::kernels::literal::shown;
use affinity_cuda::{Form, Parameter, Unit};

/// The width at which each parameter gets a line of its own.
const WIDTH: usize = 100;

/// It keeps all that is not plainly wrong in `kernel`'s own, apart from the type of the `blamed` parameter.
pub fn right(unit: &Unit, kernel: &Kernel, theirs: &[Parameter], blamed: Option<usize>) -> String {
    named(unit, kernel, &kernel.name.to_string(), theirs, blamed)
}

/// The same, under another name.
pub fn named(
    unit: &Unit,
    kernel: &Kernel,
    name: &str,
    theirs: &[Parameter],
    blamed: Option<usize>,
) -> String {
    let positions = order::likely_positions(unit, &kernel.params, theirs);
    let each = theirs.iter().enumerate().map(|(index, param)| {
        match positions.iter().position(|&at| at == Some(index)) {
            Some(own) => mended(unit, kernel, &kernel.params[own], param, blamed == Some(own)),
            None => fresh(unit, kernel, index, param),
        }
    });
    let each: Vec<_> = each.collect();
    let safe = if kernel.safe { "safe " } else { "" };
    let start =
        format!("{} {safe}fn {}{}(", tight(&kernel.vis), rust_name(name), tight(&kernel.generics));
    let output = kernel.output.as_ref().map(|ty| format!(" -> {}", tight(ty))).unwrap_or_default();
    let (start, end) = (start.trim_start(), if kernel.body.is_some() { " { .. }" } else { ";" });
    let line = each.join(", ");
    let list = if start.len() + line.len() < WIDTH {
        line
    } else {
        format!("\n        {},\n    ", each.join(",\n        "))
    };
    format!("the whole declaration is:\n    {start}{list}){output}{end}")
}

/// Tokens as rustfmt would space them.
fn tight(tokens: &impl ToTokens) -> String {
    let spaced = [
        ("& ", "&"),
        (" < ", "<"),
        ("< ", "<"),
        (" >", ">"),
        ("# [", "#["),
        (" (", "("),
        (" : ", ": "),
        ("* ", "*"),
    ];
    spaced
        .iter()
        .fold(shown(&tokens.to_token_stream()), |text, (loose, close)| text.replace(loose, close))
}

pub fn rust_name(name: &str) -> String {
    let spellings = [name.to_owned(), format!("r#{name}")];
    spellings
        .into_iter()
        .find(|one| syn::parse_str::<syn::Ident>(one).is_ok())
        .unwrap_or_else(|| format!("{name}_"))
}

fn fresh(unit: &Unit, kernel: &Kernel, index: usize, param: &Parameter) -> String {
    let name = unit.name_of(param).map_or_else(|| format!("arg{index}"), rust_name);
    if kernel.kind == Kind::Launcher && unit.is_stream(param) {
        return format!("#[stream] {name}: usize");
    }
    format!("{name}: {}", rust_type(param))
}

fn rust_type(param: &Parameter) -> String {
    let has_pointer =
        param.layout.leaves.iter().any(|leaf| matches!(leaf.ty.form, Form::Pointer(_)));
    let arguments =
        if has_pointer && matches!(param.ty.form, Form::Class { .. }) { "<'_, N>" } else { "" };
    types::rust_parameter(param) + arguments
}

fn mended(
    unit: &Unit,
    kernel: &Kernel,
    own: &Param,
    theirs: &Parameter,
    is_blamed: bool,
) -> String {
    let stream =
        (kernel.kind == Kind::Launcher).then(|| launcher::stream(unit, own, theirs)).flatten();
    if let Some(types::Finding::Wrong(_)) = stream {
        return fresh(unit, kernel, 0, theirs);
    }
    let is_wrong = stream.is_none()
        && (is_blamed && !kernel.is_generic(&own.data) || types::is_plainly_wrong(own, theirs));
    let mut ty = if is_wrong { rust_type(theirs) } else { tight(&own.declared) };
    match own.role {
        Role::Buffer { optional: true, .. } if is_wrong && ty.starts_with('&') => {
            ty = format!("Option<{ty}>");
        }
        _ if !is_wrong && types::may_be_written(own, &theirs.ty) => {
            ty = ty.replacen('&', "&mut ", 1);
        }
        _ => {}
    }
    if let (true, Role::Buffer { write: false, .. }, true) =
        (is_wrong, &own.role, own.waived.constness)
    {
        ty = ty.replacen("&mut ", "&", 1);
    }
    let mark = match &own.role {
        Role::Length(buffers) if !ty.starts_with('&') => {
            format!("#[len({})] ", tight(&quote::quote!(#(#buffers),*)))
        }
        Role::Stream => "#[stream] ".to_owned(),
        _ => String::new(),
    };
    let waiver = own.waiver.as_ref().map(|attr| tight(attr) + " ").unwrap_or_default();
    format!("{mark}{waiver}{}: {ty}", own.name)
}
