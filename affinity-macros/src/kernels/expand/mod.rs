//! Generates the items of a block: the module that its kernels share, and what stands for each
//! declaration.

mod host;
mod instances;
mod launcher;
mod linked;
mod nvrtc;
mod overflow;
mod requires;
mod test;
mod variable;

use std::hash::{DefaultHasher, Hash, Hasher};

use proc_macro2::{Delimiter, Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, Result, Type};

use super::args::{Args, Format, Source};
use super::check::Checked;
use super::declared::{Item, Variable};
use super::kind::Kind;
use super::parse::{Block, Declaration};
use crate::syntax::{CratePath, cfgs, group, is_cfg_or_lint, poison, relaxed};
use launcher::Launcher;
use test::Tests;

/// What all that is generated for a block refers to.
pub struct Shared<'a> {
    krate: &'a CratePath,
    module: &'a Ident,
    is_linked: bool,
    variables: Vec<&'a Variable>,
    /// The block's own `#[cfg]`s and lint levels.
    attrs: TokenStream,
}

impl Shared<'_> {
    /// The C struct that stands for a struct with buffers.
    fn raw_struct(&self, data: &Type) -> TokenStream {
        let krate = self.krate.at(data.span());
        quote_spanned!(data.span()=> <#data as #krate::__private::HoldsBuffers<'static, 0>>::Raw)
    }

    /// `<T as Trait>::item`, where the trait words the error for a wrong type. Every use has the
    /// type's span and so gives the same error, which rustc shows once.
    fn checked(&self, data: &Type, by: &str, item: &str) -> TokenStream {
        let span = data.span();
        let (krate, by, item) = (self.krate.at(span), Ident::new(by, span), Ident::new(item, span));
        quote_spanned!(span=> <#data as #krate::__private::#by>::#item)
    }
}

/// A name for the block's `static`. Items are not hygienic, so it is derived from the block's text:
/// two blocks could only share it if their kernels' names clashed too.
pub fn module_name(args: &TokenStream, item: &TokenStream) -> Ident {
    let mut hasher = DefaultHasher::new();
    (args.to_string(), item.to_string()).hash(&mut hasher);
    format_ident!("__AFFINITY_MODULE_{:016X}", hasher.finish(), span = Span::call_site())
}

pub fn block(
    args: &Args,
    module: &Ident,
    block: &Block,
    items: &[Result<Item>],
    checked: &Checked,
) -> TokenStream {
    let krate = &args.krate;
    let attrs = block.attrs.iter().filter(|attr| is_cfg_or_lint(attr)).map(relaxed);
    let (mut kernels, mut probed, mut variables) = (Vec::new(), Vec::new(), Vec::new());
    for item in items.iter().flatten() {
        match item {
            Item::Kernel(kernel) => {
                let (cfgs, symbols) =
                    (cfgs(&kernel.attrs), kernel.instances.iter().map(|one| &one.symbol));
                let names = quote!(#(#cfgs #symbols,)*);
                let is_unchecked = args.source.as_ref().is_some_and(|source| !source.is_checked);
                let has_buffers =
                    kernel.params.iter().any(|param| param.is_buffer() && !param.waived.ty);
                probed.extend(
                    (has_buffers && (is_unchecked || kernel.has_open_elements))
                        .then(|| names.clone()),
                );
                kernels.push(names);
            }
            Item::Variable(variable) => variables.push(variable),
        }
    }
    let shared =
        Shared { krate, module, is_linked: args.is_linked, variables, attrs: quote!(#(#attrs)*) };
    let tests = args.has_tests.then(|| Tests::new(!args.is_prebuilt()));
    let generated = items.iter().zip(&block.items).map(|(item, written)| match item {
        Ok(Item::Kernel(kernel)) => {
            let test =
                tests.as_ref().filter(|_| kernel.safe).map(|tests| tests.of(&shared, kernel));
            Launcher::new(&shared, kernel)
                .generate()
                .into_iter()
                .chain(test.unwrap_or_default())
                .collect()
        }
        Ok(Item::Variable(variable)) => variable::item(&shared, variable),
        Err(error) => refused_item(error.clone(), written),
    });
    let globals = shared.variables.iter().map(|variable| variable::entry(&shared, variable));
    let (source, verdicts) = (source(args, checked), &checked.verdicts);
    let probed =
        (!probed.is_empty() && !args.is_prebuilt()).then(|| quote!(.probing(&[#(#probed)*])));
    let Block { unsafety, abi, braces, .. } = block;
    let empty = group(Delimiter::Brace, *braces, TokenStream::new());
    let attrs = &shared.attrs;
    let module = (args.kind == Kind::Kernel).then(|| {
        quote! {
            #attrs
            static #module: #krate::__private::Module =
                #krate::__private::Module::new(#source #probed, &[#(#kernels)*], &[#(#globals),*]);
        }
    });
    let is_link = |attr: &&syn::Attribute| {
        args.kind == Kind::Launcher && args.is_linked && attr.path().is_ident("link")
    };
    let links = block.attrs.iter().filter(is_link);
    quote! {
        // The user's own tokens, so that `forbid(unsafe_code)` still sees what they vouched for.
        #attrs #(#links)*
        #unsafety #abi #empty

        #module

        #(#attrs #verdicts)*
        #(#generated)*
    }
}

/// An expression for the block's `Source`.
fn source(args: &Args, checked: &Checked) -> TokenStream {
    let Args { krate, options, .. } = args;
    let source = quote!(#krate::__private::Source);
    let (ok, defines) = (quote!(::core::result::Result::Ok), &checked.defines);
    let options = quote!(&[#(#defines,)* #(#options),*]);
    match (&args.code, &args.source) {
        (Some((Format::Ptx, code)), _) => quote!(#source::ptx(|| #ok(#source::text(&(#code))))),
        (Some((Format::Image, code)), _) => {
            quote!(#source::image(|| #ok(#source::bytes(&(#code)))))
        }
        (None, Some(Source { is_checked: false, value, .. })) => {
            quote!(#source::unchecked(|| #ok(#source::text(&(#value))), #options))
        }
        (None, _) => {
            let mut files = checked.files.iter().map(|(name, text)| quote!((#name, #text)));
            let main = files.next().unwrap_or_else(|| quote!(("", "")));
            quote!(#source::files(#main, &[#(#files),*], #options))
        }
    }
}

/// Every kernel is replaced with the same error, which rustc shows once.
pub fn refused_block(error: Error, block: &Block) -> TokenStream {
    let mut tokens = error.to_compile_error();
    if let Some(first) = error.into_iter().next() {
        tokens.extend(block.items.iter().map(|item| refused_item(first.clone(), item)));
    }
    tokens
}

/// A refused item keeps its name, with an erroneous type, so that its uses add no errors.
fn refused_item(error: Error, item: &Result<Declaration>) -> TokenStream {
    let Ok(item) = item else { return error.into_compile_error() };
    let (attrs, vis, name) = item.identity();
    let (cfgs, (first, rest)) = (cfgs(attrs), poison(error));
    let bound = attrs.iter().any(|attr| attr.path().is_ident("instances")).then(|| {
        let name = instances::trait_name(name);
        quote!(#cfgs #[allow(dead_code, missing_docs)] #vis trait #name {})
    });
    quote! {
        #cfgs #vis const #name: [(); #first] = [];
        #bound
        #rest
    }
}
