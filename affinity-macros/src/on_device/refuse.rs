//! What a refused function becomes: itself, so that callers and completion keep working.

use std::collections::BTreeMap;

use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::Error;

use super::params;
use super::parse::Function;
use crate::syntax::{is_word, poison, top_level};

/// Every name that the attribute might have bound gets the error type. Otherwise each use of one in
/// the body would add an error of its own.
pub fn function(error: Error, args: TokenStream, function: &Function) -> TokenStream {
    let devices = params::devices(&function.sig).filter_map(params::plain);
    let mut names: Vec<_> = devices.map(|pat| pat.ident.clone()).collect();
    let args = top_level(args);
    for (index, token) in args.iter().enumerate() {
        let follows = |word| index > 0 && is_word(&args[index - 1], word);
        let candidates = match token {
            TokenTree::Group(list) if follows("handles") => top_level(list.stream()),
            TokenTree::Ident(name) if follows("as") || params::declares(&function.sig, name) => {
                vec![token.clone()]
            }
            _ => continue,
        };
        names.extend(candidates.into_iter().filter_map(|name| syn::parse2(name.into()).ok()));
    }
    let names: BTreeMap<_, _> = names.into_iter().map(|name| (name.to_string(), name)).collect();
    let names = names.values();
    let (first, rest) = poison(error);
    let body = &function.body;
    function.with_body(&quote! {
        let (#(mut #names,)*) = #first;
        #rest
        match () { () => #body }
    })
}
