//! Reads CUDA C++ with no toolkit, far enough to know its kernels' parameters and its variables.
//!
//! It knows nothing of Rust. Tree-sitter's grammar does not expand macros, from which most real
//! kernels come, and the preprocessor crates are young, or cannot report the conditions they met.

#![forbid(unsafe_code)]
#![expect(missing_docs, reason = "its only user is `affinity-macros`")]

mod declarations;
mod expression;
mod lex;
mod limits;
mod preprocess;
mod prune;
mod query;
#[cfg(test)]
mod tests;
mod token;

use std::path::{Path, PathBuf};

pub use declarations::builtin::Scalar;
use declarations::outline::Outline;
use declarations::scan::scan;
use declarations::table::Table;
pub use declarations::types::{Form, Layout, Leaf, Type};
use preprocess::configuration::{Configuration, Search};
use preprocess::files::Files;
pub use preprocess::files::Origin;
use preprocess::{Macros, Preprocessor, Source};
pub use query::{Miss, Parameter, Signature, Variable};
pub use token::Place;
use token::{Fault, Spellings};

pub enum Main {
    /// They are read as one, in this order.
    Files(Vec<PathBuf>),
    Literal(String, Origin),
}

pub struct Input<'a> {
    /// What names in messages are relative to.
    pub root: &'a Path,
    pub main: Main,
    pub folders: Vec<PathBuf>,
    /// Directives that come before the source.
    pub preamble: String,
    pub has_unknown_options: bool,
    /// Whether to list the `extern "C"` host functions as the kernels, in place of the `__global__` ones.
    pub lists_launchers: bool,
}

/// A source, read in each configuration that changes what it declares.
pub struct Unit {
    source: Source,
    tables: Vec<Table>,
    /// For each table.
    macros: Vec<Macros>,
    outline: Outline,
    /// Some configurations were not read.
    is_cut_short: bool,
    /// Why the likeliest configuration could not be read, if only others could.
    pub setback: Option<String>,
}

const PREAMBLE: usize = 0;
const MAIN: usize = 1;

impl Unit {
    /// The error names the file and the line.
    pub fn read(input: Input<'_>) -> Result<Self, String> {
        let Input { root, main, folders, preamble, has_unknown_options, lists_launchers } = input;
        let mut files = Files::new(root, folders);
        files.add(None, "`define`".into(), &preamble)?;
        match main {
            Main::Files(paths) if paths.len() == 1 => files.open(&paths[0])?,
            Main::Files(paths) => files.open_as_one(&paths)?,
            Main::Literal(text, origin) => {
                files.literal = Some((MAIN, origin));
                files.add(None, "source.cu".into(), &text)?
            }
        };
        let source = Source {
            files,
            spellings: Spellings::new(),
            has_unknown_options,
            has_host_header: false,
        };
        let mut unit = Self {
            source,
            tables: Vec::new(),
            macros: Vec::new(),
            outline: Outline::default(),
            is_cut_short: false,
            setback: None,
        };
        match unit.read_each_configuration(lists_launchers) {
            Ok(()) => Ok(unit),
            Err(Fault { at, why, .. }) => Err(format!("{}: {why}", unit.show(at))),
        }
    }

    /// A configuration that does not compile is no user's, so a fault counts only if all have one.
    fn read_each_configuration(&mut self, lists_launchers: bool) -> Result<(), Fault> {
        let (mut search, mut next) = (Search::default(), Some(Configuration::default()));
        let (mut first_fault, mut tokens, mut readings) = (None, 0, 0);
        while let Some(configuration) = &next
            && readings < limits::CONFIGURATIONS
            && tokens <= limits::TOKENS
        {
            let mut input = Preprocessor::new(&mut self.source, configuration, &[PREAMBLE, MAIN])?;
            let scanned =
                scan(&mut input, &mut self.outline, self.tables.is_empty(), lists_launchers);
            tokens += input.tokens;
            let outcomes = std::mem::take(&mut input.outcomes);
            match scanned {
                Ok(table) => {
                    self.tables.push(table);
                    self.macros.push(input.into_macros());
                }
                Err(fault) if fault.is_final && self.tables.is_empty() => return Err(fault),
                Err(fault) if readings == 0 => first_fault = Some(fault),
                Err(_) => {}
            }
            readings += 1;
            search.note(configuration, outcomes, &self.source.spellings);
            next = search.next_branch(&self.source.spellings);
            if next.is_none()
                && readings < limits::CONFIGURATIONS
                && tokens <= limits::COMBINING_TOKENS
            {
                next = search.next_combination(&self.source.spellings);
            }
        }
        self.is_cut_short = next.is_some() || search.is_cut_short;
        self.setback =
            first_fault.as_ref().map(|fault| format!("{}: {}", self.show(fault.at), fault.why));
        first_fault.filter(|_| self.tables.is_empty()).map_or(Ok(()), Err)
    }

    /// As `kernels/norm.cu:12`.
    pub fn show(&self, at: Place) -> String {
        self.source.files.show(at)
    }

    /// What a message calls the source.
    pub fn title(&self) -> String {
        let main = &self.source.files.all[MAIN];
        if main.path.is_some() {
            format!("`{}`", main.name)
        } else if self.source.files.literal.is_none() {
            "this block's `file` list".into()
        } else {
            "this block's `source`".into()
        }
    }

    /// The names and texts to hand to NVRTC for these kernels, the main file's first. The error says what only nvcc
    /// compiles, and where it is.
    pub fn for_nvrtc(&mut self, kernels: &[String]) -> Result<Vec<(String, String)>, String> {
        prune::for_nvrtc(&mut self.source, &self.outline, MAIN, kernels, self.is_cut_short)
            .map_err(|(at, what)| format!("{what} ({})", self.show(at)))
    }

    /// The files that have been read.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.source.files.all.iter().filter_map(|file| file.path.as_deref())
    }
}
