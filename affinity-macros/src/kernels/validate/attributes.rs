//! The attributes that a declaration can have.

use proc_macro2::Ident;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Attribute, Error, Expr, Generics, Result, Token, Type};

use crate::kernels::declared::{Instance, Waived};
use crate::kernels::literal;
use crate::syntax::{Faults, bare_type};

/// Those that belong on a kernel or a variable, and not on the block.
pub const OF_ITEMS: [&str; 9] = [
    "status",
    "grid",
    "link_name",
    "instances",
    "requires",
    "raw",
    "unchecked",
    "large",
    "max_blocks",
];

/// Removes the attribute `name`, which may appear once.
pub fn take(attrs: &mut Vec<Attribute>, name: &str, faults: &mut Faults) -> Option<Attribute> {
    let mut found = attrs.extract_if(.., |attr| attr.path().is_ident(name));
    let first = found.next();
    for again in found {
        faults.at(again, format!("`#[{name}]` is given twice; remove one"));
    }
    first
}

/// The one argument of an attribute.
pub fn argument<T: Parse>(attr: &Attribute, usage: &str, faults: &mut Faults) -> Option<T> {
    faults.take(attr.parse_args().map_err(|_| Error::new_spanned(attr, usage)))
}

/// The name in the compiled code, of an item that is called `name` in Rust.
pub fn symbol(attrs: &mut Vec<Attribute>, name: &Ident, faults: &mut Faults) -> Expr {
    take(attrs, "link_name", faults)
        .and_then(|attr| Some(faults.take(attr.meta.require_name_value())?.value.clone()))
        .unwrap_or_else(|| literal::at(&name.unraw().to_string(), name))
}

/// What an item's `#[unchecked(..)]` waives, and whether it names `races`, `barriers`, `unwritten` and `body`, if it `is_kernel`.
pub fn waived(
    attrs: &mut Vec<Attribute>,
    is_kernel: bool,
    faults: &mut Faults,
) -> (Waived, [bool; 4]) {
    let usage = if is_kernel {
        "name the check to leave out: `#[unchecked(const)]`, `sign`, `name` or `type` for all parameters, or the \
         simulator's `races`, `barriers`, `unwritten` or `body`"
    } else {
        "name the check to leave out: `#[unchecked(const)]`, `sign`, `name` or `type`"
    };
    let (mut waived, mut simulated) = (Waived::default(), [false; 4]);
    let Some(attr) = take(attrs, "unchecked", faults) else { return (waived, simulated) };
    let words = |input: ParseStream| input.parse_terminated(Ident::parse_any, Token![,]);
    let words = attr.parse_args_with(words).unwrap_or_default();
    if words.is_empty() {
        faults.at(attr, usage);
    }
    for word in words {
        match &*word.to_string() {
            "const" => waived.constness = true,
            "sign" => waived.sign = true,
            "name" => waived.name = true,
            "type" => waived.ty = true,
            "races" if is_kernel => simulated[0] = true,
            "barriers" if is_kernel => simulated[1] = true,
            "unwritten" if is_kernel => simulated[2] = true,
            "body" if is_kernel => simulated[3] = true,
            _ => faults.at(word, usage),
        }
    }
    (waived, simulated)
}

/// The entries of `#[instances(..)]`, for a kernel with these type parameters, and whether `..` ends them.
pub fn instances(attr: &Attribute, generics: &Generics) -> Result<(Vec<Instance>, bool)> {
    let count = generics.type_params().count();
    let usage = match count {
        0 => {
            let message = "`#[instances]` is for a generic kernel, as in `fn norm<T>(..)`; \
                           name one kernel with `#[link_name = \"..\"]`";
            return Err(Error::new_spanned(attr, message));
        }
        1 => {
            "list each type with its kernel, as in `#[instances(f32 = \"norm_f32\", f64 = \"norm<double>\")]`"
        }
        _ => {
            "give one type for each parameter, as in `#[instances((f32, f64) = \"cast_f32_f64\")]`"
        }
    };
    let entry = |input: ParseStream| {
        if input.parse::<Option<Token![..]>>()?.is_some() {
            return Ok(None);
        }
        let (key, _, symbol): (Type, Token![=], Expr) =
            (input.parse()?, input.parse()?, input.parse()?);
        Ok(Some((key, symbol)))
    };
    let entries =
        |input: ParseStream| Punctuated::<_, Token![,]>::parse_terminated_with(input, entry);
    let mut entries: Vec<_> = attr.parse_args_with(entries).map(Vec::from_iter).unwrap_or_default();
    let takes_any_type = entries.pop_if(|last| last.is_none()).is_some();
    let entries =
        entries.into_iter().collect::<Option<Vec<_>>>().filter(|entries| !entries.is_empty());
    let (mut instances, mut keys) = (Vec::new(), std::collections::BTreeSet::new());
    for (key, symbol) in entries.ok_or_else(|| Error::new_spanned(attr, usage))? {
        let types = match bare_type(&key) {
            Type::Tuple(tuple) if count > 1 && tuple.elems.len() == count => {
                tuple.elems.iter().cloned().collect()
            }
            Type::Tuple(_) => return Err(Error::new_spanned(key, usage)),
            _ if count > 1 => return Err(Error::new_spanned(key, usage)),
            _ => vec![key.clone()],
        };
        if !keys.insert(quote::quote!(#key).to_string()) {
            return Err(Error::new_spanned(key, "this type has an instance already; remove one"));
        }
        instances.push(Instance { types, symbol });
    }
    Ok((instances, takes_any_type))
}
