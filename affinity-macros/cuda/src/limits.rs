//! The limits of the reader, which the documentation of `#[kernels]` states.

/// Of a block's files together.
pub const SOURCE_BYTES: usize = 16 << 20;
/// Of includes, of macro calls in arguments, of namespaces and classes, and of an expression's brackets.
pub const DEPTH: usize = 128;
/// The tokens that one use of a macro may produce, with all that it calls.
pub const MACRO_TOKENS: usize = 1_000_000;
/// The tokens that includes and macros may produce in one reading of the source.
pub const TOKENS: usize = 10_000_000;
/// How many configurations of the `#if`s are read.
pub const CONFIGURATIONS: usize = 64;
/// Once each branch has been read, their combinations are, up to this many tokens in all readings.
pub const COMBINING_TOKENS: usize = 100_000;
