//! Finds the device among a function's parameters, and carries parameters into an `async` block.
//! Only patterns are ever changed, so callers see the signature that was written.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{FnArg, Pat, PatIdent, PatType, Signature, Type, parse_quote};

use crate::syntax::{
    bare_type, cfgs, is_cfg_or_lint, is_marked_unused, local, mention, namesake, relaxed,
};

fn typed(sig: &Signature) -> impl Iterator<Item = &PatType> {
    sig.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(param) => Some(param),
        FnArg::Receiver(_) => None,
    })
}

pub fn typed_mut(sig: &mut Signature) -> impl Iterator<Item = &mut PatType> {
    sig.inputs.iter_mut().filter_map(|input| match input {
        FnArg::Typed(param) => Some(param),
        FnArg::Receiver(_) => None,
    })
}

/// The parameters whose type is written as a `Device` or a `Stream`, or a reference to one.
pub fn devices(sig: &Signature) -> impl Iterator<Item = &PatType> {
    typed(sig).filter(|param| is_device(&param.ty))
}

pub fn is_device(ty: &Type) -> bool {
    match bare_type(ty) {
        Type::Reference(reference) => is_device(&reference.elem),
        // Other crates have a `Device` or a `Stream` too, but ours always has a slot.
        Type::Path(path) => path.path.segments.last().is_some_and(|last| {
            (last.ident == "Device" || last.ident == "Stream") && !last.arguments.is_empty()
        }),
        _ => false,
    }
}

/// The variable, if the parameter's pattern is just `name` or `mut name`.
pub fn plain(param: &PatType) -> Option<&PatIdent> {
    match &*param.pat {
        Pat::Ident(pat) if pat.by_ref.is_none() && pat.subpat.is_none() => Some(pat),
        _ => None,
    }
}

/// Whether `name` appears in a parameter's pattern.
pub fn declares(sig: &Signature, name: &Ident) -> bool {
    typed(sig).any(|param| mention(param.pat.to_token_stream(), name).is_some())
}

/// Statements that move every parameter into the `async move` block they start, as rustc
/// does for an `async fn`. Left to ordinary capture, an unused parameter would stay outside, and
/// the others would drop in the order of their first use.
pub fn move_into_future(sig: &mut Signature) -> TokenStream {
    let mut statements = TokenStream::new();
    for (index, input) in sig.inputs.iter_mut().enumerate() {
        match input {
            // A captured variable drops after the block's locals, which is the place of `self`.
            FnArg::Receiver(receiver) if !matches!(bare_type(&receiver.ty), Type::Reference(_)) => {
                let (cfgs, this) = (cfgs(&receiver.attrs), receiver.self_token);
                statements.extend(quote!(#cfgs let _ = &#this;));
            }
            FnArg::Receiver(_) => {}
            FnArg::Typed(param) => statements.extend(rebind(index, param)),
        }
    }
    statements
}

fn rebind(index: usize, param: &mut PatType) -> TokenStream {
    let attrs: Vec<_> = param.attrs.iter().filter(|attr| is_cfg_or_lint(attr)).cloned().collect();
    param.attrs = param.attrs.iter().map(relaxed).collect();
    // A capitalised name may be a unit struct, which binds nothing.
    let variable = plain(param)
        .map(|pat| &pat.ident)
        .filter(|name| !name.to_string().starts_with(char::is_uppercase));
    let (outer, whole) = match variable {
        Some(name) if is_marked_unused(name) => (namesake(name), None),
        Some(name) => (name.clone(), None),
        None => {
            let name = local(&format!("__arg{index}"), Span::call_site());
            let cfgs = cfgs(&attrs);
            let whole = quote!(#cfgs let mut #name = #name;);
            (name, Some(whole))
        }
    };
    let pattern = std::mem::replace(&mut *param.pat, parse_quote!(#outer));
    // To clippy, a plain `let _x = x;` has no effect.
    let value = if is_marked_unused(&outer) {
        quote!(::core::convert::identity(#outer))
    } else {
        quote!(#outer)
    };
    quote!(#whole #(#attrs)* let #pattern = #value;)
}
