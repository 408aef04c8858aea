//! Parses the annotated function. Its body stays opaque here: rustc diagnoses half-typed code better
//! than a macro can, and not parsing it keeps the attribute cheap.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Error, Result, Signature, Visibility};

use crate::syntax::{as_block, group, is_punct, top_level};

pub struct Function {
    pub attrs: Vec<Attribute>,
    vis: Visibility,
    pub sig: Signature,
    inner_attrs: TokenStream,
    /// The body, without its inner attributes.
    pub body: Group,
}

pub fn function(item: TokenStream) -> Result<Function> {
    let not_a_function = || {
        Error::new(
            Span::call_site(),
            "`#[on_device]` goes on a function or a method; put it on each one that uses the device",
        )
    };
    let mut tokens = top_level(item);
    let last = tokens.pop().ok_or_else(not_a_function)?;
    let head = |input: ParseStream| {
        Ok((input.call(Attribute::parse_outer)?, input.parse()?, input.parse()?))
    };
    let (attrs, vis, sig) =
        head.parse2(tokens.into_iter().collect()).map_err(|_| not_a_function())?;
    let Some(block) = as_block(&last) else {
        return Err(Error::new(
            last.span(),
            "`#[on_device]` needs a function body; put it on each implementation of this method",
        ));
    };
    let (inner_attrs, body) = split_inner_attrs(block);
    Ok(Function { attrs, vis, sig, inner_attrs, body })
}

fn split_inner_attrs(block: Group) -> (TokenStream, Group) {
    let tokens: Vec<TokenTree> = block.stream().into_iter().collect();
    let attrs = tokens
        .chunks_exact(3)
        .take_while(|three| is_punct(&three[0], '#') && is_punct(&three[1], '!'))
        .count();
    if attrs == 0 {
        return (TokenStream::new(), block);
    }
    let mut tokens = tokens.into_iter();
    let inner_attrs = tokens.by_ref().take(3 * attrs).collect();
    (inner_attrs, group(Delimiter::Brace, block.span(), tokens.collect()))
}

impl Function {
    /// The function as written, with `statements` in place of its body.
    pub fn with_body(&self, statements: &TokenStream) -> TokenStream {
        let Self { attrs, vis, sig, inner_attrs, body } = self;
        let body = group(Delimiter::Brace, body.span(), quote!(#inner_attrs #statements));
        quote!(#(#attrs)* #vis #sig #body)
    }
}
