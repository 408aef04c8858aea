//! Leaves out of a source what NVRTC cannot compile and the declared kernels do not need.
//!
//! It goes by names alone, in all branches of all conditions, so it keeps too much and never too little. Lines keep their
//! numbers.

mod headers;
mod reach;
mod text;

use crate::declarations::outline::Outline;
use crate::lex::lex;
use crate::preprocess::Source;
use crate::token::Place;
use reach::Reach;

/// The names and texts to hand to NVRTC, that of file `main` first. The error is a place, and what only nvcc compiles there.
pub fn for_nvrtc(
    source: &mut Source,
    outline: &Outline,
    main: usize,
    kernels: &[String],
    is_cut_short: bool,
) -> Result<Vec<(String, String)>, (Place, &'static str)> {
    // A folder among the options may have a header of any name.
    source.has_host_header &= outline.has_host_code || !source.has_unknown_options;
    let includes = source.files.local_includes(&mut source.spellings);
    let lexed = kernels
        .iter()
        .filter_map(|name| lex(&name.replace(['\0', '\n'], " "), 0, &mut source.spellings).ok());
    let named: Vec<_> = lexed.flat_map(|lexed| lexed.tokens).collect();
    let keeps_all_kernels = kernels.iter().any(|name| name.starts_with("_Z"));
    let reach = Reach::find(source, outline, &named, [keeps_all_kernels, is_cut_short]);
    reach.refuse_what_needs_nvcc()?;
    let mut edits = text::Edits::new(&source.files, &source.spellings);
    reach.cut(&mut edits);
    for &mark in &outline.lambda_marks {
        edits.remove(mark, false);
    }
    for (file, bytes, header) in includes {
        edits.replace(file, bytes, format!("\"{}\"", source.files.all[header].name));
    }
    headers::replace_host_headers(source, &reach, &mut edits)?;
    Ok(source.files.with_aliases(edits.apply(main)))
}
