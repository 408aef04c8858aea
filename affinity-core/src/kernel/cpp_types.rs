//! The number types of C++, as source, symbols and Rust spell them.

const LONG: &str = if cfg!(windows) { "long long" } else { "long" };
const UNSIGNED_LONG: &str = if cfg!(windows) { "unsigned long long" } else { "unsigned long" };

/// A type as a demangled symbol shows it, its aliases, and the Rust types that can stand for it. The vector
/// types are named after an alias, as `uchar4` is.
const TYPES: [(&str, &[&str], &[&str]); 20] = [
    ("bool", &[], &["bool", "u8"]),
    ("char", &[], &["i8", "u8"]),
    ("signed char", &["int8_t"], &["i8"]),
    ("unsigned char", &["uint8_t", "uchar"], &["u8"]),
    ("short", &["int16_t"], &["i16"]),
    ("unsigned short", &["uint16_t", "ushort"], &["u16"]),
    ("int", &["int32_t"], &["i32"]),
    ("unsigned int", &["uint32_t", "uint"], &["u32"]),
    ("long", &[], &["i64", "isize"]),
    ("long long", &["longlong"], &["i64", "isize"]),
    ("unsigned long", &["ulong"], &["u64", "usize"]),
    ("unsigned long long", &["ulonglong"], &["u64", "usize"]),
    (LONG, &["int64_t", "ptrdiff_t"], &[]),
    (UNSIGNED_LONG, &["uint64_t", "uintptr_t", "size_t"], &[]),
    ("__half", &["half", "nv_half"], &["f16"]),
    ("__half2", &["half2"], &[]),
    ("__nv_bfloat16", &["nv_bfloat16"], &["bf16"]),
    ("__nv_bfloat162", &["nv_bfloat162"], &[]),
    ("float", &[], &["f32"]),
    ("double", &[], &["f64"]),
];

/// The type that an alias means. Any other name means itself.
pub(super) fn resolve(name: &str) -> &str {
    TYPES.iter().find(|(_, aliases, _)| aliases.contains(&name)).map_or(name, |row| row.0)
}

/// Whether a Rust type can stand for a C++ type, or for a vector of it whose name ends in `lanes`. One that is
/// no number can stand for any.
pub(super) fn can_stand_for(rust: &str, lanes: &str, cpp: &str) -> bool {
    let mut rows = TYPES.iter().filter(|(_, _, types)| types.contains(&rust)).peekable();
    rows.peek().is_none() || rows.any(|row| cpp.strip_suffix(lanes).map(resolve) == Some(row.0))
}
