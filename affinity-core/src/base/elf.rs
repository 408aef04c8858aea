//! Finding a function that a loaded library does not export, in the symbol table of its file.

use std::ffi::c_void;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

const LOADED_SEGMENT: u64 = 1;
const READ_AND_EXECUTE: u64 = 5;
const SYMBOL_TABLE: u64 = 2;
const FUNCTION: u64 = 2;

/// The size of an entry in each table of a 64-bit file.
const SEGMENT: usize = 56;
const SECTION: usize = 64;
const SYMBOL: usize = 24;

/// The little-endian number in `width` bytes of an entry.
fn field(entry: &[u8], at: usize, width: usize) -> u64 {
    entry[at..at + width].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn read(file: &File, offset: u64, len: u64) -> Option<Vec<u8>> {
    let size = file.metadata().ok()?.len();
    let mut bytes = vec![0; usize::try_from(len).ok().filter(|_| len <= size)?];
    file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
}

/// The address in the file and the size of the function `name`.
fn symbol(file: &File, header: &[u8], name: &str) -> Option<(u64, u64)> {
    let sections = read(file, field(header, 40, 8), field(header, 60, 2) * SECTION as u64)?;
    let mut sections = sections.chunks_exact(SECTION);
    let contents = |section| read(file, field(section, 24, 8), field(section, 32, 8));
    let table = sections.clone().find(|section| field(section, 4, 4) == SYMBOL_TABLE)?;
    let names = contents(sections.nth(field(table, 40, 4).try_into().ok()?)?)?;
    let wanted = [name.as_bytes(), &[0]].concat();
    contents(table)?.chunks_exact(SYMBOL).find_map(|symbol| {
        let is_named = names.get(field(symbol, 0, 4).try_into().ok()?..)?.starts_with(&wanted);
        let size = field(symbol, 16, 8);
        (is_named && field(symbol, 4, 1) & 15 == FUNCTION && size > 0)
            .then(|| (field(symbol, 8, 8), size))
    })
}

/// The function `name` of a shared library, unless its file was stripped, or replaced after it was loaded.
///
/// # Safety
/// The library was loaded from `path` at `base`, and is not unloaded meanwhile.
pub(super) unsafe fn hidden_function(
    path: &Path,
    base: *const c_void,
    name: &str,
) -> Option<*const c_void> {
    let in_memory = |start: u64, len: u64| {
        let start = base.cast::<u8>().wrapping_add(start.try_into().ok()?);
        // SAFETY: each use below shows that the range is a readable part of the library, which nothing writes.
        Some(unsafe { std::slice::from_raw_parts(start, len.try_into().ok()?) })
    };
    // A library starts with its header, and its first page is mapped whole.
    let (file, first_page) = (File::open(path).ok()?, in_memory(0, 4096)?);
    let header = read(&file, 0, 64)?;
    if !header.starts_with(b"\x7fELF\x02\x01") || !first_page.starts_with(&header) {
        return None;
    }
    let (address, size) = symbol(&file, &header, name)?;
    let segments = first_page.get(field(&header, 32, 8).try_into().ok()?..)?.chunks_exact(SEGMENT);
    let offset = segments.take(field(&header, 56, 2).try_into().ok()?).find_map(|segment| {
        let is_code =
            field(segment, 0, 4) == LOADED_SEGMENT && field(segment, 4, 4) == READ_AND_EXECUTE;
        let into = address.checked_sub(field(segment, 16, 8))?;
        (is_code && into.checked_add(size)? <= field(segment, 32, 8))
            .then(|| field(segment, 8, 8) + into)
    })?;
    // It lies within a segment that the loaded header lists as readable code.
    let code = in_memory(address, size)?;
    (code == read(&file, offset, size)?).then_some(code.as_ptr().cast())
}
