//! Lets the UI cases use the libraries that Cargo has built for their harness, so that none is built twice.
//!
//! Cargo tells only the compiler which files those are, and a macro runs inside the compiler.

use proc_macro::TokenStream;

/// An array of the arguments that give the compiler this crate's dependencies.
#[proc_macro]
#[expect(clippy::missing_panics_doc, reason = "an array of strings is always valid Rust")]
pub fn dependency_arguments(_: TokenStream) -> TokenStream {
    let all: Vec<_> = std::env::args().collect();
    let wanted = all.windows(2).filter(|pair| ["--extern", "-L", "--target"].contains(&&*pair[0]));
    format!("{:?}", wanted.flatten().collect::<Vec<_>>()).parse().unwrap()
}
