//! Turns a block's arguments into the reader's input.

use std::path::{Path, PathBuf};

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Error, Expr, Result};

use crate::kernels::args::{Args, Source};
use crate::kernels::kind::Kind;
use crate::kernels::literal;
use affinity_cuda::{Input, Main, Origin, Unit};

pub fn read(args: &Args, source: &Source, defines: &[String]) -> Result<Unit> {
    let root = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    let main = if source.is_file {
        let paths = paths(&source.value)?.into_iter();
        Main::Files(
            paths
                .map(|path| existing(&root, path, "file", Path::is_file))
                .collect::<Result<_>>()?,
        )
    } else {
        let text = literal::string(&source.value, "`source`").map_err(|error| {
            Error::new(error.span(), format!("{error}. {}", other_ways(args, source)))
        })?;
        let origin = origin(&source.value, &text);
        Main::Literal(text, origin)
    };
    let folders =
        source.include.iter().map(|folder| existing(&root, folder, "folder", Path::is_dir));

    let (mut preamble, mut has_unknown_options) = (String::new(), false);
    let options = args.options.iter().map(|option| literal::string(option, "an option").ok());
    for option in defines.iter().cloned().map(Some).chain(options) {
        match option.as_deref().and_then(directive) {
            Some(line) => preamble.extend([&line, "\n"]),
            None => has_unknown_options = true,
        }
    }
    preamble +=
        if args.is_prebuilt() { "#undef __CUDACC_RTC__\n" } else { "#define __CUDACC_RTC__ 1\n" };

    let input = Input {
        root: &root,
        main,
        folders: folders.collect::<Result<_>>()?,
        preamble,
        has_unknown_options,
        lists_launchers: args.kind == Kind::Launcher,
    };
    Unit::read(input).map_err(|why| Error::new_spanned(&source.value, why))
}

fn paths(value: &Expr) -> Result<Vec<&Expr>> {
    match value {
        Expr::Group(inner) => paths(&inner.expr),
        Expr::Array(list) if list.elems.is_empty() => {
            Err(Error::new_spanned(list, "name at least one file"))
        }
        Expr::Array(list) => Ok(list.elems.iter().collect()),
        path => Ok(vec![path]),
    }
}

/// What to write for a `source` that is no literal.
fn other_ways(args: &Args, source: &Source) -> String {
    const FILE: &str = "For a file, write `file = \"kernels.cu\"`";
    if args.is_prebuilt() {
        return format!("{FILE}; or leave `source` out, and the declarations are not checked");
    }
    let text = literal::shown(&source.value.to_token_stream());
    let text = if text.len() > 40 { ".." } else { &text };
    format!(
        "{FILE}; to load this text with no check of the declarations, write `source = {text}, unchecked`"
    )
}

fn existing(root: &Path, path: &Expr, what: &str, exists: fn(&Path) -> bool) -> Result<PathBuf> {
    let given = literal::string(path, "a path")?;
    let whole = root.join(&given);
    if exists(&whole) {
        return Ok(whole);
    }
    let message = format!(
        "there is no {what} `{given}`; a path is absolute, or starts at the folder of this crate's Cargo.toml"
    );
    Err(Error::new_spanned(path, message))
}

/// An entry of the source's `define` list, as an option of NVRTC's.
pub fn define(entry: &Expr) -> Result<String> {
    let text = literal::string(entry, "a `define`")?;
    let name = text.split(['=', '(']).next().unwrap_or_default();
    let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if !is_name || text.contains(['\n', '\r', '\0']) {
        return Err(Error::new_spanned(
            entry,
            "expected a macro's name, with or without a value: `\"FAST\"` or `\"HEAD=128\"`",
        ));
    }
    Ok(format!("-D{text}"))
}

/// What an option of NVRTC's amounts to before the source. `None` if it can bring in unseen text.
fn directive(option: &str) -> Option<String> {
    let operand = |names: &[&str]| names.iter().find_map(|name| option.strip_prefix(name));
    let named = |text: &str| {
        Some(text.trim_start_matches([' ', '=']).to_owned()).filter(|text| !text.is_empty())
    };
    if let Some(definition) = operand(&["-D", "--define-macro"]) {
        let definition = named(definition)?;
        let (name, value) = definition.split_once('=').unwrap_or((&definition, "1"));
        Some(format!("#define {name} {value}"))
    } else if let Some(name) = operand(&["-U", "--undefine-macro"]) {
        named(name).map(|name| format!("#undef {name}"))
    } else {
        operand(&["-I", "--include-path", "-include", "--pre-include"]).is_none().then(String::new)
    }
}

fn origin(literal: &Expr, text: &str) -> Origin {
    if !proc_macro::is_available() {
        return Origin { file: "source.cu".into(), line: 1, has_own_lines: true };
    }
    let span = literal.span().unwrap();
    let has_own_lines = span.end().line() - span.line() == text.matches('\n').count();
    Origin { file: span.file(), line: span.line(), has_own_lines }
}

/// The error for a source whose kernels need something that NVRTC cannot compile.
pub fn needs_nvcc(what: &str, source: &Source) -> TokenStream {
    let message = format!(
        "the device code uses {what}, which only nvcc compiles; build the file with nvcc in a build script, and call its \
         host function through `#[launchers]`, or load the result of `nvcc -ptx` beside it, as in \
         `#[kernels(file = \"kernels.cu\", ptx = include_str!(\"kernels.ptx\"))]`"
    );
    Error::new_spanned(&source.value, message).into_compile_error()
}
