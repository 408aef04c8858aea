//! A page of the manual, with links that lead somewhere in rustdoc.

use std::path::PathBuf;

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Error, LitStr};

pub fn page(input: TokenStream) -> syn::Result<TokenStream> {
    let name: LitStr = syn::parse2(input)?;
    let root = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    let path = root.join("manual").join(name.value()).with_extension("md");
    let text = std::fs::read_to_string(&path)
        .map_err(|error| Error::new(name.span(), format!("{}: {error}", path.display())))?;
    Ok(with_rustdoc_links(&text).into_token_stream())
}

/// A link to another page leads to its module. Rustdoc has no other file of the repository, so such a link leaves only its text.
fn with_rustdoc_links(text: &str) -> String {
    let mut pieces = text.split("](");
    let mut page = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (target, rest) = piece.split_once(')').unwrap_or((piece, ""));
        if target.contains('/') {
            page.rfind('[').map(|start| page.remove(start));
        } else if let Some((name, anchor)) = target.split_once(".md") {
            page.extend(["](crate::manual::", name, anchor, ")"]);
        } else {
            page.extend(["](", target, ")"]);
        }
        page += rest;
    }
    page
}

#[test]
fn links_lead_to_modules_or_become_text() {
    let page =
        with_rustdoc_links("[a](guide.md#graphs), [b](#here) and [`c.rs`](../examples/c.rs).");
    assert_eq!(page, "[a](crate::manual::guide#graphs), [b](#here) and `c.rs`.");
}
