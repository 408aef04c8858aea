//! `#[kernels]` and `#[launchers]`: parse, validate, compare with the CUDA source, expand.

mod args;
mod arithmetic;
mod check;
mod declared;
mod expand;
mod kind;
mod literal;
mod parse;
mod validate;

use proc_macro2::TokenStream;
use syn::Result;

use crate::syntax::Faults;
pub use kind::Kind;

pub fn attribute(kind: Kind, args: TokenStream, item: TokenStream) -> TokenStream {
    let module = expand::module_name(&args, &item);
    let block = match parse::block(kind, item.clone()) {
        Ok(block) => block,
        Err(error) => return error.into_compile_error().into_iter().chain(item).collect(),
    };
    let mut faults = Faults::default();
    validate::block(kind, &block, &mut faults);
    let args = match faults.finish(args::parse(kind, args)) {
        Ok(args) => args,
        Err(error) => return expand::refused_block(error, &block),
    };
    let validated = |item: Result<_>| validate::item(kind, item?);
    let mut items: Vec<_> = block.items.iter().cloned().map(validated).collect();
    validate::names(&mut items);
    let checked = check::block(&args, items.iter_mut().flatten());
    expand::block(&args, &module, &block, &items, &checked)
}
