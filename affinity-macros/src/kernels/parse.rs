//! Parses the `extern` block. Each item is parsed alone, so that one fault does not hide the other
//! kernels from their callers. Host bodies stay opaque.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use syn::parse::{ParseStream, Parser};
use syn::{Abi, Attribute, Error, Result, Signature, Token, Type, Visibility, braced};

use super::kind::Kind;
use crate::syntax::{as_block, is_punct, top_level};

syn::custom_keyword!(safe);

pub struct Block {
    /// Outer and inner attributes alike, all as outer ones.
    pub attrs: Vec<Attribute>,
    pub unsafety: Option<Token![unsafe]>,
    pub abi: Abi,
    pub braces: Span,
    pub items: Vec<Result<Declaration>>,
}

#[derive(Clone)]
pub enum Declaration {
    Function(Box<Function>),
    Static(Box<Static>),
}

#[derive(Clone)]
pub struct Static {
    pub attrs: Vec<Attribute>,
    pub vis: Visibility,
    pub keyword: Token![static],
    pub mutability: Option<Token![mut]>,
    pub name: Ident,
    pub ty: Type,
    /// Whatever follows the type.
    pub value: TokenStream,
    pub end: Span,
}

#[derive(Clone)]
pub struct Function {
    pub attrs: Vec<Attribute>,
    pub vis: Visibility,
    pub safe: Option<Span>,
    pub sig: Signature,
    pub body: Option<Group>,
    pub end: Span,
}

pub fn block(kind: Kind, item: TokenStream) -> Result<Block> {
    let parser = |input: ParseStream| {
        let mut attrs = input.call(Attribute::parse_outer)?;
        let (unsafety, abi) = (input.parse()?, input.parse()?);
        let inside;
        let braces = braced!(inside in input).span.join();
        attrs.extend(inside.call(Attribute::parse_inner)?);
        for attr in &mut attrs {
            attr.style = syn::AttrStyle::Outer;
        }
        Ok(Block { attrs, unsafety, abi, braces, items: items(kind, inside.parse()?) })
    };
    parser.parse2(item).map_err(|_| {
        Error::new(
            Span::call_site(),
            format!("`#[{kind}s]` goes on a block of declarations: `unsafe extern \"C\" {{ fn name(..); }}`"),
        )
    })
}

fn items(kind: Kind, stream: TokenStream) -> Vec<Result<Declaration>> {
    let (mut found, mut head) = (Vec::new(), Vec::new());
    for token in stream {
        if is_punct(&token, ';') || as_block(&token).is_some() {
            found.push(declaration(kind, head.drain(..).collect(), &token));
        } else if let TokenTree::Group(whole) = &token
            && whole.delimiter() == Delimiter::None
            && top_level(whole.stream())
                .last()
                .is_some_and(|last| is_punct(last, ';') || as_block(last).is_some())
        {
            // An `$item`, which attributes may precede.
            found.extend(items(kind, head.drain(..).chain(top_level(whole.stream())).collect()));
        } else {
            head.push(token);
        }
    }
    found.extend(head.pop().map(|last| declaration(kind, head.into_iter().collect(), &last)));
    found
}

/// One item of the block: its tokens, and the `;` or body that ends it.
fn declaration(kind: Kind, head: TokenStream, last: &TokenTree) -> Result<Declaration> {
    let (body, end) = (as_block(last), last.span());
    let parser = |input: ParseStream| {
        let (attrs, vis) = (input.call(Attribute::parse_outer)?, input.parse()?);
        let start = if input.is_empty() { end } else { input.span() };
        let safe = input.parse::<Option<safe>>()?.map(|word| word.span);
        if let Some(keyword) = input.parse()? {
            let (mutability, name) = (input.parse()?, input.parse()?);
            input.parse::<Token![:]>()?;
            let (ty, value) = (input.parse()?, input.parse()?);
            let declared = Static { attrs, vis, keyword, mutability, name, ty, value, end };
            return Ok(Declaration::Static(Box::new(declared)));
        }
        let sig = input.parse().map_err(|_| {
            let message = match kind {
                Kind::Kernel => "a `#[kernels]` block holds only kernels and variables: `fn name(..);` or `static name: T;`",
                Kind::Launcher => "a `#[launchers]` block holds only functions: `fn name(..);`",
            };
            Error::new(start, message)
        })?;
        Ok(Declaration::Function(Box::new(Function { attrs, vis, safe, sig, body, end })))
    };
    parser.parse2(head)
}

impl Declaration {
    /// What callers know this item by: its attributes, visibility and name.
    pub fn identity(&self) -> (&[Attribute], &Visibility, &Ident) {
        match self {
            Self::Function(function) => (&function.attrs, &function.vis, &function.sig.ident),
            Self::Static(declared) => (&declared.attrs, &declared.vis, &declared.name),
        }
    }
}
