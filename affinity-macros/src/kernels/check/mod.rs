//! Compares a block's declarations with its CUDA source.

mod declaration;
mod fields;
mod kernel;
mod launcher;
mod names;
mod order;
mod source;
mod types;
mod variable;
mod verdict;

use proc_macro2::TokenStream;
use quote::quote;
use syn::Result;

use super::args::Args;
use super::declared::Item;
use super::literal;
use crate::syntax::cfgs;

/// What comes of reading a block's source. It is empty for a block that has none.
#[derive(Default)]
pub struct Checked {
    /// Items that are errors, or that make rustc judge a type or watch a file.
    pub verdicts: Vec<TokenStream>,
    /// For NVRTC: the files' names and texts, the main one first.
    pub files: Vec<(String, String)>,
    /// For NVRTC: the `define` list, as options.
    pub defines: Vec<String>,
}

/// Checks each item, and puts in it the name that the load will find it by.
pub fn block<'a>(args: &Args, items: impl Iterator<Item = &'a mut Item>) -> Checked {
    compare(args, items).unwrap_or_else(|error| Checked {
        verdicts: vec![error.into_compile_error()],
        ..Checked::default()
    })
}

fn compare<'a>(args: &Args, items: impl Iterator<Item = &'a mut Item>) -> Result<Checked> {
    let Some(source) = &args.source else { return Ok(Checked::default()) };
    let defines = source.define.iter().map(source::define).collect::<Result<Vec<_>>>()?;
    if !source.is_checked {
        return Ok(Checked { defines, ..Checked::default() });
    }
    let mut unit = source::read(args, source, &defines)?;
    let is_prebuilt = args.is_prebuilt();
    let (mut verdicts, mut kernels) = (Vec::new(), Vec::new());
    for item in items {
        if let Item::Kernel(declared) = item {
            kernels.extend(
                declared.instances.iter().filter_map(|one| literal::string(&one.symbol, "").ok()),
            );
        }
        let found = match item {
            Item::Kernel(declared) => kernel::check(&mut unit, declared, &args.krate, is_prebuilt),
            Item::Variable(declared) => variable::check(&mut unit, declared, &args.krate),
        };
        let cfgs = cfgs(item.attrs());
        verdicts.extend((!found.is_empty()).then(|| quote!(#cfgs const _: () = { #found };)));
    }
    let files = if is_prebuilt { Ok(Vec::new()) } else { unit.for_nvrtc(&kernels) };
    let files =
        files.map_err(|what| verdicts.push(source::needs_nvcc(&what, source))).unwrap_or_default();
    // Cargo rebuilds when an included file changes. The unused bytes do not reach the binary.
    let paths = unit.paths().filter_map(std::path::Path::to_str);
    verdicts.push(quote!(const _: () = { #(let _ = ::core::include_bytes!(#paths);)* };));
    Ok(Checked { verdicts, files, defines })
}
