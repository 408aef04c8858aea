//! Generates the trait that holds for a generic kernel's instances, and finds each one's code.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::Expr;
use syn::ext::IdentExt;

use super::Shared;
use crate::kernels::declared::{Instance, Kernel};
use crate::kernels::kind::Kind;
use crate::kernels::literal::shown;
use crate::syntax::{CratePath, cfgs, is_cfg_or_lint, relaxed, replace};

/// `RmsNormInstance` for `rms_norm`.
pub fn trait_name(kernel: &Ident) -> Ident {
    let capitalised = |word: &str| {
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect::<String>()
    };
    let words: String = kernel.unraw().to_string().split('_').map(capitalised).collect();
    let start = if words.starts_with(char::is_alphabetic) { "" } else { "_" };
    format_ident!("{start}{words}Instance", span = kernel.span())
}

/// One type, or a tuple of several.
fn key<T: ToTokens>(types: &[T]) -> TokenStream {
    if let [only] = types { quote!(#only) } else { quote!((#(#types),*)) }
}

/// A function's type parameters, each with its comma, and its `where` clause.
pub fn generics(krate: &CratePath, kernel: &Kernel) -> (TokenStream, TokenStream) {
    let types = kernel.type_params();
    if types.is_empty() {
        return Default::default();
    }
    if kernel.takes_any_type {
        return (quote!(#(#types,)*), quote!(where #(#types: 'static),*));
    }
    let (key, name) = (key(&types), trait_name(&kernel.name));
    let plain = types.iter().filter(|_| types.len() > 1);
    let bounds = kernel.bounds();
    let own = quote_spanned!(name.span()=> #key: #name);
    (quote!(#(#types,)*), quote!(where #own, #(#plain: #krate::Pod,)* #bounds))
}

/// An expression for the `&'static Kernel` of the type parameters in scope.
pub fn record(krate: &CratePath, kernel: &Kernel) -> TokenStream {
    let (own, name) = (key(&kernel.type_params()), trait_name(&kernel.name));
    if !kernel.takes_any_type {
        return quote!(<#own as #name>::__kernel());
    }
    let (keys, title, listed) =
        (kernel.instances.iter().map(|one| key(&one.types)), kernel.title(), listed(kernel));
    quote! {
        match () {
            #(() if #krate::__private::is_same::<#own, #keys>() => <#keys as #name>::__kernel(),)*
            () => return ::core::result::Result::Err(#krate::__private::no_instance::<#own>(#title, #listed)),
        }
    }
}

fn listed(kernel: &Kernel) -> String {
    let keys = kernel.instances.iter().map(|one| format!("`{}`", shown(&key(&one.types))));
    keys.collect::<Vec<_>>().join(", ")
}

/// The trait and its implementations. `record` gives the `&'static Kernel` for a symbol.
pub fn items(
    shared: &Shared<'_>,
    kernel: &Kernel,
    record: impl Fn(&Expr) -> TokenStream,
) -> TokenStream {
    let (Shared { krate, attrs: block, .. }, params) = (shared, kernel.type_params());
    if params.is_empty() {
        return TokenStream::new();
    }
    let (vis, name, label) = (&kernel.vis, trait_name(&kernel.name), kernel.title());
    let record_type = match kernel.kind {
        Kind::Kernel => quote!(#krate::__private::Kernel),
        Kind::Launcher => quote!(#krate::__private::Launcher),
    };
    // So that one bound is all that a generic caller needs.
    let implied = kernel.generics.type_params().filter(|_| params.len() == 1).map(|only| {
        let bounds = only.bounds.iter();
        replace(quote!(: #krate::Pod #(+ #bounds)*), &|word| {
            (*word == only.ident).then(|| quote!(Self))
        })
    });
    let keys = listed(kernel);
    let doc = format!(
        "The types that {label} is compiled for: {keys}.\n\n# Safety\n\nOnly `#[instances]` implements it."
    );
    let message = format!("{label} has no instance for `{{Self}}`");
    let label = format!("it has instances for {}", keys.replace('{', "{{").replace('}', "}}"));
    let note = format!(
        "add one to its `#[instances(..)]`; in generic code, bound the type with `{name}`, or end the list with `..` to decide at run time"
    );

    let lints = kernel.attrs.iter().filter(|attr| is_cfg_or_lint(attr));
    let lints: Vec<_> =
        lints.filter(|attr| !attr.path().is_ident("cfg_attr")).map(relaxed).collect();
    let each = kernel.instances.iter().map(|Instance { types, symbol }| {
        let (key, record) = (key(types), record(symbol));
        quote! {
            #block #(#lints)*
            #[diagnostic::do_not_recommend]
            unsafe impl #name for #key {
                #[inline]
                // A conversion that one instance needs may do nothing in another.
                #[allow(dead_code, clippy::useless_conversion, clippy::unnecessary_cast)]
                fn __kernel() -> &'static #record_type {
                    #(type #params = #types;)*
                    #record
                }
            }
        }
    });
    let cfgs = cfgs(&kernel.attrs);
    quote! {
        #block #cfgs
        #[doc = #doc]
        #[diagnostic::on_unimplemented(message = #message, label = #label, note = #note)]
        #[allow(dead_code, clippy::missing_safety_doc)]
        #vis unsafe trait #name #(#implied)* {
            #[doc(hidden)]
            fn __kernel() -> &'static #record_type;
        }
        #(#each)*
    }
}
