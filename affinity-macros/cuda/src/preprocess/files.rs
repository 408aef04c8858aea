//! Finding, reading and keeping the files of a source.

use std::collections::HashMap;
use std::fs;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::lines::{Line, Lines};
use crate::lex::lex;
use crate::limits;
use crate::token::{Fault, Kind, Place, Spellings, Token, sym};

pub struct File {
    /// `None` for text that is written in the attribute.
    pub path: Option<PathBuf>,
    /// What messages and NVRTC call it.
    pub name: String,
    pub text: String,
    pub lines: Option<Rc<Lines>>,
}

/// What an `#include` names.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Header {
    pub name: String,
    pub is_quoted: bool,
}

impl Header {
    pub fn read(operand: &[Token], spellings: &Spellings) -> Option<Self> {
        let (first, rest) = operand.split_first()?;
        let name = if first.kind == Kind::Quoted {
            spellings.text(first.sym).strip_prefix('"')?.strip_suffix('"')?.to_owned()
        } else {
            let end = rest.iter().position(|token| token.sym == sym::GREATER);
            spellings.join(&rest[..end.filter(|_| first.sym == sym::LESS)?])
        };
        Some(Self { name: name.replace('\\', "/"), is_quoted: first.kind == Kind::Quoted })
    }
}

/// Where a string literal stands in its Rust file.
pub struct Origin {
    pub file: String,
    pub line: usize,
    /// Its lines are the file's, and do not come from escapes.
    pub has_own_lines: bool,
}

#[derive(Default)]
pub struct Files {
    /// Which file is a literal, and where that is.
    pub literal: Option<(usize, Origin)>,
    pub all: Vec<File>,
    /// The folder of the crate's Cargo.toml.
    root: PathBuf,
    folders: Vec<PathBuf>,
    by_path: HashMap<PathBuf, usize>,
    found: HashMap<(usize, Header), Option<usize>>,
    bytes: usize,
}

impl Files {
    pub fn new(root: &Path, folders: Vec<PathBuf>) -> Self {
        let root = fs::canonicalize(root).unwrap_or_else(|_| root.into());
        Self { root, folders, ..Self::default() }
    }

    pub fn add(
        &mut self,
        path: Option<PathBuf>,
        name: String,
        text: &str,
    ) -> Result<usize, String> {
        self.bytes += text.len();
        if self.bytes > limits::SOURCE_BYTES {
            return Err(format!(
                "with `{name}`, the source is over the limit of {} MiB; split it, or load it \
                 with `source = .., unchecked`, or with `ptx = ..` alone",
                limits::SOURCE_BYTES >> 20
            ));
        }
        if text.contains('\0') {
            return Err(format!(
                "`{name}` holds NUL bytes, so it is not CUDA source in UTF-8; save it as that"
            ));
        }
        let text = text.trim_start_matches('\u{feff}');
        let text = if text.contains('\r') {
            text.replace("\r\n", "\n").replace('\r', "\n")
        } else {
            text.into()
        };
        self.all.push(File { path, name, text, lines: None });
        Ok(self.all.len() - 1)
    }

    /// Reads a file, unless it has been read under some name.
    pub fn open(&mut self, path: &Path) -> Result<usize, String> {
        let unreadable = |why| format!("`{}` cannot be read: {why}", path.display());
        let path = fs::canonicalize(path).map_err(unreadable)?;
        if let Some(&file) = self.by_path.get(&path) {
            return Ok(file);
        }
        let (mut bytes, most) = (Vec::new(), limits::SOURCE_BYTES as u64 + 1);
        let read = fs::File::open(&path).and_then(|file| file.take(most).read_to_end(&mut bytes));
        read.map_err(unreadable)?;
        let name = path.strip_prefix(&self.root).unwrap_or(&path).display().to_string();
        let name = name.replace('\\', "/");
        let file = self.add(Some(path.clone()), name, &String::from_utf8_lossy(&bytes))?;
        self.by_path.insert(path, file);
        Ok(file)
    }

    /// Adds a file that includes each of these.
    pub fn open_as_one(&mut self, paths: &[PathBuf]) -> Result<usize, String> {
        let list = self.add(None, "files.cu".into(), "")?;
        for (index, path) in paths.iter().enumerate() {
            // No path becomes source text.
            let header = Header { name: format!("affinity/file{index}"), is_quoted: true };
            self.all[list].text.extend(["#include \"", &header.name, "\"\n"]);
            let file = self.open(path)?;
            self.found.insert((list, header), Some(file));
        }
        Ok(list)
    }

    /// The file that `includer` means by a header, if it is local.
    pub fn find(&mut self, includer: usize, header: &Header) -> Result<Option<usize>, String> {
        let key = (includer, header.clone());
        if let Some(&file) = self.found.get(&key) {
            return Ok(file);
        }
        let beside =
            self.all[includer].path.as_deref().and_then(Path::parent).unwrap_or(&self.root);
        let folders = header.is_quoted.then_some(beside).into_iter();
        let mut paths =
            folders.chain(self.folders.iter().map(|f| &**f)).map(|f| f.join(&header.name));
        let file = paths.find(|path| path.is_file()).map(|path| self.open(&path)).transpose()?;
        self.found.insert(key, file);
        Ok(file)
    }

    pub fn lines(&mut self, index: usize, spellings: &mut Spellings) -> Result<Rc<Lines>, Fault> {
        let file = &mut self.all[index];
        if let Some(lines) = &file.lines {
            return Ok(lines.clone());
        }
        let lines = Lines::new(lex(&file.text, index, spellings)?, spellings)?;
        Ok(file.lines.insert(Rc::new(lines)).clone())
    }

    pub fn show(&self, at: Place) -> String {
        match &self.literal {
            Some((file, origin)) if *file == at.file => {
                let down = if origin.has_own_lines { at.line.saturating_sub(1) } else { 0 };
                format!("{}:{}", origin.file, origin.line + down)
            }
            _ => format!("{}:{}", self.all[at.file].name, at.line),
        }
    }

    pub fn is_local(&self, includer: usize, header: &Header) -> bool {
        matches!(self.found.get(&(includer, header.clone())), Some(Some(_)))
    }

    /// NVRTC finds a header by the very name in the `#include`.
    pub fn with_aliases(&self, mut texts: Vec<(String, String)>) -> Vec<(String, String)> {
        // A name that a macro gives cannot be rewritten, so it becomes a header that passes it on.
        let mut names: Vec<_> = self
            .found
            .iter()
            .filter_map(|((_, header), file)| Some((&header.name, (*file)?)))
            .collect();
        names.sort();
        for (name, file) in names {
            if texts.iter().all(|(taken, _)| taken != name)
                && !super::system::is_system_header(name)
            {
                texts.push((name.clone(), format!("#include \"{}\"\n", self.all[file].name)));
            }
        }
        texts
    }

    /// What makes NVRTC and the simulator name a literal's lines by their place in the Rust file.
    pub fn line_directive(&self, file: usize) -> Option<String> {
        let (_, origin) = self.literal.as_ref().filter(|(literal, _)| *literal == file)?;
        let name =
            origin.file.replace('\\', "/").replace(|c: char| c == '"' || c.is_control(), "_");
        origin.has_own_lines.then(|| format!("#line {} \"{name}\"\n", origin.line))
    }

    /// Each `#include` of a local header, in any branch: its file, the bytes of its operand, and the header. A file that
    /// cannot be read is left for NVRTC to miss, if it takes that branch.
    pub fn local_includes(
        &mut self,
        spellings: &mut Spellings,
    ) -> Vec<(usize, Range<usize>, usize)> {
        let (mut all, mut file) = (Vec::new(), 0);
        while file < self.all.len() {
            if let Ok(lines) = self.lines(file, spellings) {
                all.extend(lines.lines.iter().filter_map(|(_, line)| {
                    let Line::Include(tokens, bytes) = line else { return None };
                    let header = Header::read(&lines.tokens[tokens.clone()], spellings)?;
                    Some((file, bytes.clone(), self.find(file, &header).ok()??))
                }));
            }
            file += 1;
        }
        all
    }
}
