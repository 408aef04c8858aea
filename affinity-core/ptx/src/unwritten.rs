//! Memory that holds no written value, as the caller keeps it between launches.

use std::ops::Range;
use std::sync::Arc;

/// Bytes whose values are not determined, all for one reason.
#[derive(Clone, Debug, PartialEq)]
pub struct Unwritten {
    /// The bits of each byte that are not.
    pub bits: u8,
    /// `None` if nothing has written them. Otherwise the read that they come from, as a sentence.
    pub cause: Option<Arc<str>>,
    /// They were at most copied, and lie in an element of which other bytes are written.
    pub is_padding: bool,
}

impl Unwritten {
    /// What new memory is.
    pub const FRESH: Self = Self { bits: u8::MAX, cause: None, is_padding: false };
}

/// Ranges of addresses, in order.
pub type Parts = Vec<(Range<u64>, Unwritten)>;
