//! Has rustc judge a type, so that aliases count, and words its error.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};

use super::types::Rule;
use crate::syntax::CratePath;

/// A constant expression for whether a type meets any of the rules. `None` if it plainly does.
pub fn fits(krate: &CratePath, ty: &TokenStream, rules: &[Rule]) -> Option<TokenStream> {
    let spelt = ty.to_string();
    // `f16`, `bf16` and the fp8 formats are no primitives, so their names prove nothing.
    let is_plain = |rule: &Rule| {
        rule.is_single
            && rule.numbers.contains(&&*spelt)
            && !spelt.ends_with("f16")
            && !spelt.starts_with("F8")
    };
    if rules.iter().any(is_plain) {
        return None;
    }
    let private = quote!(#krate::__private);
    let each = rules.iter().map(|rule| {
        let rule = constant(krate, rule);
        quote!(#rule.accepts(#private::Shape::<#ty>::NUMBER, ::core::mem::size_of::<#ty>()))
    });
    Some(quote!({ use #private::OtherShape as _; #(#each)||* }))
}

/// An expression for the rule.
pub fn constant(krate: &CratePath, Rule { numbers, bytes, is_element, .. }: &Rule) -> TokenStream {
    let numbers = numbers.iter().filter(|name| !name.ends_with("size"));
    let numbers = numbers.map(|name| format_ident!("{}{}", name[..1].to_uppercase(), name[1..]));
    quote!(#krate::__private::Rule::new(&[#(#krate::__private::Number::#numbers),*], #bytes, #is_element))
}

/// The parts of an error. In `message`, `{Self}` stands for the type.
pub struct Wording {
    pub message: String,
    pub label: String,
    pub notes: Vec<String>,
}

/// Text for a [`Wording`], in which braces mean nothing.
pub fn plain(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}

/// The way to keep a type that does not meet this rule.
pub fn waiver(rule: &Rule) -> String {
    match rule.numbers[..] {
        [first, ..] if first.starts_with(['i', 'u']) => {
            "if it differs on purpose, mark it `#[unchecked(sign)]` or `#[unchecked(type)]`".into()
        }
        _ => "if it differs on purpose, mark it `#[unchecked(type)]`".into(),
    }
}

/// A statement that is an error at `ty` unless the constant `holds` is true.
pub fn bound(ty: &TokenStream, holds: &TokenStream, wording: &Wording) -> TokenStream {
    let Wording { message, label, notes } = wording;
    let span = ty.clone().into_iter().next().map_or_else(Span::call_site, |first| first.span());
    let judged = quote_spanned!(span=> <#ty as MatchesCuda<{ #holds }>>::JUDGED);
    quote! {{
        #[diagnostic::on_unimplemented(message = #message, label = #label #(, note = #notes)*)]
        trait MatchesCuda<const VERDICT: ::core::primitive::bool> {
            const JUDGED: () = ();
        }
        #[diagnostic::do_not_recommend]
        impl<T> MatchesCuda<true> for T {}
        let () = #judged;
    }}
}
