//! Parses what is between the parentheses of `#[kernels(..)]` or `#[launchers(..)]`.

use proc_macro2::{Ident, Span, TokenStream};
use syn::parse::{ParseStream, Parser};
use syn::{Error, Expr, ExprArray, Result, Token};

use super::kind::Kind;
use crate::syntax::CratePath;

const SOURCES: &str = "`file = \"kernels.cu\"`, `source = \"..\"`, `ptx = ..` or `image = ..`";
const NO_CUDA: &str = "there is no argument `cuda`; write `source = \"..\"` for CUDA source in a string literal, \
                       `file = \"kernels.cu\"` for a file, or `source = TEXT, unchecked` for any other text";

pub struct Args {
    pub kind: Kind,
    /// Whether launchers refer to their symbols.
    pub is_linked: bool,
    /// The CUDA source, which is what is loaded unless there is `code`.
    pub source: Option<Source>,
    pub code: Option<(Format, Expr)>,
    pub options: Vec<Expr>,
    /// Whether each `safe fn` gets a test.
    pub has_tests: bool,
    pub krate: CratePath,
}

pub struct Source {
    pub is_file: bool,
    /// The path or a list of paths, or the text.
    pub value: Expr,
    /// Whether the macro reads it, and compares the declarations with it.
    pub is_checked: bool,
    pub include: Vec<Expr>,
    pub define: Vec<Expr>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Ptx,
    Image,
}

/// The lists, each with an example.
const LISTS: [(&str, &str); 3] =
    [("options", "--use_fast_math"), ("include", "kernels/include"), ("define", "HEAD=128")];

syn::custom_keyword!(tests);
syn::custom_keyword!(unchecked);
syn::custom_keyword!(unlinked);

pub fn parse(kind: Kind, args: TokenStream) -> Result<Args> {
    (|input: ParseStream| Args::parse(kind, input)).parse2(args)
}

impl Args {
    fn parse(kind: Kind, input: ParseStream) -> Result<Self> {
        let (is_launcher, mut is_linked, mut waiver) = (kind == Kind::Launcher, true, None);
        let (mut source, mut code, mut krate) = (None, None, CratePath::default());
        let mut tested = None;
        let mut lists: [Option<(Span, Vec<Expr>)>; 3] = Default::default();
        while !input.is_empty() {
            if CratePath::is_next(input) {
                krate.parse(input)?;
            } else if is_launcher && input.parse::<Option<unlinked>>()?.is_some() {
                is_linked = false;
            } else if let Some(word) = input.parse::<Option<tests>>()? {
                tested = Some(word.span);
            } else if !is_launcher && input.peek(unchecked) {
                waiver = Some(input.parse::<unchecked>()?.span);
            } else {
                let unknown = input.error(if is_launcher {
                    "expected `file = \"launchers.cu\"`, `source = \"..\"`, `include`, `define` or `unlinked`; a \
                     launcher's code is linked, as in any `extern` block".to_owned()
                } else {
                    format!("expected {SOURCES}; or `include`, `define`, `options` or `tests`")
                });
                let key: Ident = input.parse().map_err(|_| unknown.clone())?;
                let name = key.to_string();
                let list = LISTS.iter().position(|list| list.0 == name);
                let format = match &*name {
                    "ptx" | "image" | "options" if is_launcher => return Err(unknown),
                    "cuda" if !is_launcher => return Err(Error::new(key.span(), NO_CUDA)),
                    "ptx" => Some(Format::Ptx),
                    "image" => Some(Format::Image),
                    _ if list.is_some() || name == "file" || name == "source" => None,
                    _ => return Err(unknown),
                };
                input.parse::<Token![=]>().map_err(|_| unknown)?;
                let value = input.parse()?;
                let is_second = match (format, list) {
                    (Some(format), _) => code.replace((format, value)).is_some(),
                    (None, None) => source.replace((name == "file", value)).is_some(),
                    (None, Some(list)) => {
                        let items = array(value, LISTS[list])?.elems.into_iter().collect();
                        if lists[list].replace((key.span(), items)).is_some() {
                            return Err(Error::new(
                                key.span(),
                                format!("`{key}` is given twice; make it one list"),
                            ));
                        }
                        false
                    }
                };
                if is_second {
                    let message = "a block has one source; put the other in a block of its own";
                    return Err(Error::new(key.span(), message));
                }
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        if source.is_none() && code.is_none() && !is_launcher {
            let message = format!("say where the kernels' code is: {SOURCES}");
            return Err(Error::new(Span::call_site(), message));
        }
        let [options, include, define] = lists;
        if let (Some((key, _)), Some(_)) = (&options, &code) {
            let message = "`options` go to the CUDA compiler, and this code is already compiled; \
                           remove them, or have it compiled here with `file = ..` alone";
            return Err(Error::new(*key, message));
        }
        if let (Some((key, _)), None) = (include.as_ref().or(define.as_ref()), &source) {
            let message = "`include` and `define` are for the CUDA source in `file = ..` or `source = ..`; \
                           give that, or remove this";
            return Err(Error::new(*key, message));
        }
        let [options, include, define] =
            [options, include, define].map(|list| list.map(|list| list.1).unwrap_or_default());
        let is_checked = waiver.is_none();
        let source =
            source.map(|(is_file, value)| Source { is_file, value, is_checked, include, define });
        let args =
            Self { kind, is_linked, source, code, options, has_tests: tested.is_some(), krate };
        match waiver.zip(args.objection_to_unchecked()).or(tested.zip(args.objection_to_tests())) {
            Some((word, message)) => Err(Error::new(word, message)),
            None => Ok(args),
        }
    }

    fn objection_to_tests(&self) -> Option<&'static str> {
        match (self.kind, &self.code) {
            (Kind::Launcher, _) => Some(
                "`tests` runs kernels on the interpreter, which cannot run a launcher's host code; remove it",
            ),
            (_, Some((Format::Image, _))) => Some(
                "`tests` runs kernels on the interpreter, which cannot run a cubin or a fatbin; remove it, or load \
                 the code with `ptx = ..` or `file = ..`",
            ),
            _ => None,
        }
    }

    fn objection_to_unchecked(&self) -> Option<&'static str> {
        Some(match &self.source {
            _ if self.code.is_some() => {
                "`unchecked` is for `source = ..` alone; remove it. `ptx` and `image` are checked only if \
                 `file` or `source` is beside them"
            }
            Some(Source { is_file: true, .. }) => {
                "a `file` is always checked; remove `unchecked`, or write `source = include_str!(\"..\"), unchecked`"
            }
            Some(Source { include, .. }) if !include.is_empty() => {
                "an `unchecked` source is not read, so the headers in `include` cannot be put into the program; \
                 remove `unchecked`, or have NVRTC find them at run time with `options = [\"-I/path/to/headers\"]`"
            }
            _ => return None,
        })
    }

    /// Whether something other than NVRTC compiles the source.
    pub fn is_prebuilt(&self) -> bool {
        self.code.is_some() || self.kind == Kind::Launcher
    }
}

fn array(value: Expr, (name, example): (&str, &str)) -> Result<ExprArray> {
    match value {
        Expr::Group(inner) => array(*inner.expr, (name, example)),
        Expr::Array(list) => Ok(list),
        other => Err(Error::new_spanned(
            other,
            format!("expected a list, as in `{name} = [\"{example}\"]`"),
        )),
    }
}
