//! Generates the checks of `#[requires(..)]`, and the value of `#[grid(..)]`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary};

use super::overflow::{self, bare};
use crate::kernels::declared::{Kernel, Param, Role};
use crate::syntax::{CratePath, cfgs, local, mention};

/// A buffer's length, as an `Option<usize>`.
pub fn length(krate: &CratePath, param: &Param, name: &Ident) -> TokenStream {
    if let Role::Buffer { optional: true, .. } = param.role {
        quote!(#name.as_deref().map(#krate::DeviceSlice::len))
    } else {
        quote!(::core::option::Option::Some(#name.len()))
    }
}

/// Statements after which `expr` can use each optional buffer without moving it.
fn shared_views(kernel: &Kernel, expr: &Expr) -> TokenStream {
    let is_moved =
        |param: &&Param| matches!(param.role, Role::Buffer { write: true, optional: true });
    let each = kernel.params.iter().filter(is_moved).filter_map(|Param { attrs, name, .. }| {
        let cfgs = cfgs(attrs);
        mention(expr.to_token_stream(), name)
            .map(|_| quote!(#cfgs #[allow(unused_variables)] let #name = #name.as_deref();))
    });
    each.collect()
}

/// Statements that return an error at the first condition that does not hold. `then` follows each that does.
pub fn checks(krate: &CratePath, kernel: &Kernel, then: &TokenStream) -> TokenStream {
    let mut parts = Vec::new();
    kernel.requires.iter().for_each(|condition| conjuncts(condition, &mut parts));
    parts.into_iter().flat_map(|part| [check(krate, kernel, part), then.clone()]).collect()
}

/// Splits a condition at each `&&`, so that the error quotes the part that failed.
fn conjuncts<'a>(condition: &'a Expr, parts: &mut Vec<&'a Expr>) {
    match bare(condition) {
        Expr::Binary(ExprBinary { left, op: BinOp::And(_), right, .. }) => {
            conjuncts(left, parts);
            conjuncts(right, parts);
        }
        other => parts.push(other),
    }
}

/// An expression for the value of `#[grid(..)]`, which returns an error if that overflows.
pub fn grid(krate: &CratePath, kernel: &Kernel, expr: &Expr) -> TokenStream {
    let [state, grid] =
        ["__affinity_condition", "__affinity_grid"].map(|name| local(name, Span::call_site()));
    let (value, label) = (overflow::checked(krate, &state, expr), kernel.title());
    if mention(value.to_token_stream(), &state).is_none() {
        let views = shared_views(kernel, expr);
        return if views.is_empty() { quote!(#expr) } else { quote!({ #views #expr }) };
    }
    let (start, params) = (start(krate, kernel, &state, expr), mentioned(krate, kernel, expr));
    quote! {{
        #start
        let #grid: #krate::Grid = #value;
        if !#state.holds(true) {
            return ::core::result::Result::Err(#state.no_grid(#label, ::core::stringify!(#expr), &[#params]));
        }
        #grid
    }}
}

/// The statements before an evaluation of `expr`. A `move` closure in it copies `state`.
fn start(krate: &CratePath, kernel: &Kernel, state: &Ident, expr: &Expr) -> TokenStream {
    let views = shared_views(kernel, expr);
    quote! {
        #views
        use #krate::__private::{NotPrimitive as _, NotShown as _};
        let #state = &<#krate::__private::Condition as ::core::default::Default>::default();
    }
}

/// The name and the value of each parameter that `expr` mentions, for a message.
fn mentioned(krate: &CratePath, kernel: &Kernel, expr: &Expr) -> TokenStream {
    let shown = |value: TokenStream| quote!(#krate::__private::Shown(#value).text());
    let params = kernel.params.iter().filter_map(|param| {
        mention(expr.to_token_stream(), &param.name)?;
        let (name, cfgs) = (&param.name, cfgs(&param.attrs));
        let (text, value) = match param.role {
            Role::Buffer { optional: false, .. } => {
                (format!("{name}.len()"), shown(quote!(&#name.len())))
            }
            Role::Buffer { .. } => {
                let length = length(krate, param, name);
                (format!("{name}.map(len)"), shown(quote!(&#length)))
            }
            _ => (name.to_string(), shown(quote!(&#name))),
        };
        Some(quote!(#cfgs (#text, #value)))
    });
    quote!(#(#params),*)
}

/// `*reference`, placed so that a type error in it underlines `side`.
fn value_at(reference: &Ident, side: &Expr) -> TokenStream {
    let end = side.to_token_stream().into_iter().last().map_or(side.span(), |last| last.span());
    let reference = local(&reference.to_string(), end);
    quote_spanned!(Span::mixed_site().located_at(side.span())=> *#reference)
}

fn check(krate: &CratePath, kernel: &Kernel, condition: &Expr) -> TokenStream {
    let [state, left, right] = ["__affinity_condition", "__affinity_left", "__affinity_right"]
        .map(|name| local(name, Span::call_site()));
    let (label, params) = (kernel.title(), mentioned(krate, kernel, condition));
    let checked = |expr: &Expr| overflow::checked(krate, &state, expr);
    let (operands, value, sides) = match condition {
        Expr::Binary(ExprBinary { left: a, op, right: b, .. })
            if matches!(
                op,
                BinOp::Eq(_)
                    | BinOp::Ne(_)
                    | BinOp::Lt(_)
                    | BinOp::Le(_)
                    | BinOp::Gt(_)
                    | BinOp::Ge(_)
            ) =>
        {
            let sides = [(a, &left), (b, &right)]
                .into_iter()
                .filter(|side| !matches!(bare(side.0), Expr::Lit(_)));
            let sides = sides.map(|(side, name)| quote!((::core::stringify!(#side), #krate::__private::Shown(#name).text())));
            let (first, second) = (value_at(&left, a), value_at(&right, b));
            let (a, b) = (checked(a), checked(b));
            (
                quote!(let (#left, #right) = (&(#a), &(#b));),
                quote!(#first #op #second),
                sides.collect(),
            )
        }
        other => (TokenStream::new(), checked(other).into_token_stream(), Vec::new()),
    };
    let start = start(krate, kernel, &state, condition);
    quote! {{
        #start
        #operands
        if !#state.holds(#value) {
            return ::core::result::Result::Err(#state.unmet(#label, ::core::stringify!(#condition), &[#(#sides),*], &[#params]));
        }
    }}
}
