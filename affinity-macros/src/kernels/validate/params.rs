//! Checks a kernel's parameters, and sorts them into scalars, lengths and buffers.

use proc_macro2::{Ident, TokenTree};
use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Error, FnArg, Pat, Result, Token, Type};

use super::attributes::{take, waived};
use crate::kernels::declared::{Param, Role, Waived, struct_on};
use crate::kernels::kind::Kind;
use crate::syntax::{
    Faults, any_token, bare_type, cfgs, has_lifetime, is_word, local, optional, type_name,
};

/// The way to launch a kernel that takes pointers inside other memory.
pub const THROUGH_RAW: &str = "mark the kernel `#[raw(..)]`, and launch it inside `gpu.with_raw`, \
                               where `raw.read` and `raw.write` give the addresses";

/// `for_all` is the function's own waiver.
pub fn all(
    kind: Kind,
    inputs: impl IntoIterator<Item = FnArg>,
    for_all: Waived,
    faults: &mut Faults,
) -> Vec<Param> {
    let each: Vec<_> = (inputs.into_iter().enumerate())
        .map(|(index, input)| {
            let param = param(kind, index, input, faults);
            faults.take(param).map(|param| Param { waived: param.waived.and(for_all), ..param })
        })
        .collect();
    let is_whole = each.iter().all(Option::is_some);
    let params: Vec<_> = each.into_iter().flatten().collect();
    if is_whole {
        check_lengths(kind, &params, faults);
        check_streams(kind, &params, faults);
    }
    params
}

fn param(kind: Kind, index: usize, input: FnArg, faults: &mut Faults) -> Result<Param> {
    let FnArg::Typed(mut input) = input else {
        return Err(Error::new_spanned(
            input,
            format!("a {kind} has no `self`; pass its data as parameters"),
        ));
    };
    let (mutability, name) = match &*input.pat {
        Pat::Ident(pat) if pat.by_ref.is_none() && pat.subpat.is_none() => {
            (pat.mutability, pat.ident.clone())
        }
        Pat::Wild(pat) => (None, local(&format!("arg{index}"), pat.span())),
        other => {
            return Err(Error::new_spanned(other, "give this parameter a plain name"));
        }
    };
    let (data, mut role) = match take(&mut input.attrs, "stream", faults) {
        Some(attr) if kind == Kind::Kernel => {
            let message = "a kernel takes no stream; for a host function that launches one, use `#[launchers]`";
            return Err(Error::new_spanned(attr, message));
        }
        Some(_) => ((*input.ty).clone(), Role::Stream),
        None if kind == Kind::Launcher
            && looks_like_stream(&name, &input.ty)
            && !input.attrs.iter().any(|attr| attr.path().is_ident("unchecked")) =>
        {
            let message = format!(
                "write `#[stream] {name}`: it is then given the token's stream, on which the buffers are ordered. \
                 If it is no stream, mark it `#[unchecked(type)]`"
            );
            return Err(Error::new(name.span(), message));
        }
        None => classify(kind, &input.ty)?,
    };
    if let Some(attr) = take(&mut input.attrs, "len", faults) {
        let buffers = attr
            .parse_args_with(Punctuated::<Ident, Token![,]>::parse_terminated)
            .ok()
            .filter(|buffers| !buffers.is_empty())
            .ok_or_else(|| Error::new_spanned(&attr, "name the buffers, as in `#[len(x, y)]`"))?;
        if !matches!(role, Role::Scalar) {
            let message = format!(
                "`#[len]` goes on the integer that receives the length, as in `#[len({name})] n: u32`"
            );
            return Err(Error::new_spanned(attr, message));
        }
        role = Role::Length(buffers.into_iter().collect());
    }
    let written = input.attrs.iter().find(|attr| attr.path().is_ident("unchecked")).cloned();
    let waived = waived(&mut input.attrs, false, faults).0;
    Ok(Param {
        attrs: input.attrs,
        mutability,
        name,
        declared: *input.ty,
        data,
        role,
        waived,
        waiver: written,
    })
}

fn looks_like_stream(name: &Ident, ty: &Type) -> bool {
    !matches!(bare_type(ty), Type::Reference(_))
        && (name.to_string().trim_matches('_').rsplit('_').next() == Some("stream")
            || type_name(ty).is_some_and(|ty| ty == "CUstream" || ty == "cudaStream_t"))
}

fn check_streams(kind: Kind, params: &[Param], faults: &mut Faults) {
    let mut streams = params.iter().filter(|param| matches!(param.role, Role::Stream));
    if let Some(second) = streams.nth(1).filter(|second| cfgs(&second.attrs).is_empty()) {
        faults.at(
            &second.name,
            format!("a {kind} gets one stream; for two, call it inside `gpu.with_raw`"),
        );
    }
}

/// Whether it holds many pointers, or points to one.
fn is_table(ty: &Type) -> bool {
    let points = |ty: &Type| {
        matches!(bare_type(ty), Type::Ptr(_) | Type::Reference(_))
            || type_name(ty).is_some_and(|name| name == "DeviceVec" || name == "DeviceSlice")
    };
    match bare_type(ty) {
        Type::Ptr(pointer) => points(&pointer.elem),
        Type::Reference(reference) => is_table(&reference.elem),
        Type::Slice(slice) => points(&slice.elem),
        Type::Array(array) => points(&array.elem),
        _ => false,
    }
}

fn classify(kind: Kind, ty: &Type) -> Result<(Type, Role)> {
    let buffers =
        format!("write `&[T]` for a buffer that the {kind} reads and `&mut [T]` for one it writes");
    let refuse = |message: String| Err(Error::new_spanned(ty, message));
    let is_buffer = |ty: &Type| {
        type_name(ty)
            .is_some_and(|name| ["DeviceSlice", "DeviceVec", "Vec"].iter().any(|b| name == b))
    };
    if any_token(ty.to_token_stream(), &|token: &TokenTree| is_word(token, "impl")) {
        return refuse(format!(
            "a {kind} cannot be generic in this way; name the type, or use `<T>` with `#[instances]`"
        ));
    }
    if is_table(ty) {
        return refuse(format!(
            "a table of pointers does not say which buffers the {kind} uses; declare it as `&[u64]`, {THROUGH_RAW}"
        ));
    }
    if let Some(inner) = optional(ty)
        && let (data, Role::Buffer { write, optional: false }) = classify(kind, inner)?
    {
        return Ok((data, Role::Buffer { write, optional: true }));
    }
    match bare_type(ty) {
        Type::Ptr(_) => {
            refuse(format!("a raw pointer does not say which device it is on; {buffers}"))
        }
        Type::Reference(reference) => match (bare_type(&reference.elem), &reference.lifetime) {
            (Type::Slice(_), Some(lifetime)) if lifetime.ident != "_" => Err(Error::new_spanned(
                lifetime,
                "a buffer is borrowed for the launch; remove this lifetime",
            )),
            (Type::Slice(slice), _) => {
                let role = Role::Buffer { write: reference.mutability.is_some(), optional: false };
                Ok(((*slice.elem).clone(), role))
            }
            (other, _) if is_buffer(other) => {
                refuse(format!("{buffers}; callers pass device buffers"))
            }
            _ => refuse(format!(
                "a {kind} cannot follow a host reference; pass a scalar by value, or {buffers}"
            )),
        },
        Type::Slice(_) => refuse(buffers),
        other if is_buffer(other) => refuse(format!("{buffers}; callers pass device buffers")),
        other if has_lifetime(other) => {
            if !any_token(ty.to_token_stream(), &|token: &TokenTree| is_word(token, "N")) {
                return refuse(
                    "write `N` for the device of a struct's buffers, as in `Params<'_, N>`".into(),
                );
            }
            Ok((struct_on(ty, "'static", &quote::quote!(0)), Role::Struct))
        }
        _ => Ok((ty.clone(), Role::Scalar)),
    }
}

fn check_lengths(kind: Kind, params: &[Param], faults: &mut Faults) {
    let is_buffer =
        |name: &Ident| params.iter().any(|param| param.name == *name && param.is_buffer());
    for param in params {
        let Role::Length(buffers) = &param.role else {
            continue;
        };
        for name in buffers.iter().filter(|name| !is_buffer(name)) {
            faults.at(
                name,
                format!(
                    "this {kind} has no buffer `{name}`; name a `&[T]` or `&mut [T]` parameter"
                ),
            );
        }
    }
}
