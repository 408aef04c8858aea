//! The fields of a struct that derives `KernelStruct`, and their comparison with a C struct's at compile time.

use std::ops::Range;

use super::shape::{Number, Rule, Shape};

/// A struct that derives `KernelStruct`.
pub trait Fields {
    /// In the order of their offsets.
    const FIELDS: &'static [Field];
}

impl<T: Fields, const LEN: usize> Fields for [T; LEN] {
    const FIELDS: &'static [Field] = &[Field {
        stride: size_of::<T>(),
        ..Field::value::<Self>("", 0, Number::Other, T::FIELDS)
    }];
}

impl<T: Fields> Shape<T> {
    /// Those of `T`.
    pub const FIELDS: &'static [Field] = T::FIELDS;
}

/// The fields of a type that does not derive `KernelStruct`.
pub trait OtherFields {
    /// None are known.
    const FIELDS: &'static [Field] = &[];
}

impl<T> OtherFields for Shape<T> {}

/// A field of a Rust struct, or the whole of a value.
#[derive(Clone, Copy)]
pub struct Field {
    name: &'static str,
    offset: usize,
    bytes: usize,
    /// What it is made of, or its buffer's elements.
    number: Number,
    inner: &'static [Field],
    /// After how many bytes the inner fields repeat.
    stride: usize,
    /// The size of a buffer's elements, and whether it may be written.
    buffer: Option<(usize, bool)>,
}

/// A field of a C struct that is no struct itself.
pub struct CField {
    /// Its own, and that of the outermost field that it lies in. They are empty if names are not compared.
    pub names: [&'static str; 2],
    /// From the start of the outermost struct.
    pub offset: usize,
    /// Its size.
    pub bytes: usize,
    /// For its numbers.
    pub rule: Rule,
    /// For a pointer's elements, and whether the kernel may write through it.
    pub pointee: Option<(Rule, bool)>,
}

impl Field {
    /// A `T`, with the `inner` fields if those are known.
    pub const fn value<T>(
        name: &'static str,
        offset: usize,
        number: Number,
        inner: &'static [Field],
    ) -> Self {
        Self {
            name,
            offset,
            bytes: size_of::<T>(),
            number,
            inner,
            stride: size_of::<T>(),
            buffer: None,
        }
    }

    /// The address of a buffer of `T`s.
    pub const fn buffer<T>(name: &'static str, offset: usize, number: Number, write: bool) -> Self {
        Self {
            buffer: Some((size_of::<T>(), write)),
            ..Self::value::<u64>(name, offset, number, &[])
        }
    }

    /// Whether nothing is known of it but its size.
    pub const fn is_opaque(&self) -> bool {
        matches!(self.number, Number::Other) && self.inner.is_empty()
    }

    /// The name, the bytes and the number of each innermost field.
    pub(super) fn leaves(&self) -> Vec<(&'static str, Range<usize>, Number)> {
        let (mut leaves, mut at) = (Vec::new(), 0);
        while at < self.bytes {
            let leaf = self.leaf_at(at);
            leaves.extend(leaf.map(|leaf| (leaf.name, at..at + leaf.bytes, leaf.number)));
            at += leaf.map_or(1, |leaf| leaf.bytes);
        }
        leaves
    }

    /// The index of the first of `wanted` for which this has something else, or their number.
    pub const fn first_misfit(&self, wanted: &[CField]) -> usize {
        let mut index = 0;
        while index < wanted.len() && self.has(&wanted[index], wanted) {
            index += 1;
        }
        index
    }

    /// An array on either side may be several fields on the other.
    const fn has(&self, wanted: &CField, all: &[CField]) -> bool {
        let (mut at, end) = (wanted.offset, wanted.offset + wanted.bytes);
        while at < end {
            let Some(own) = self.leaf_at(at) else { return wanted.rule.takes_any_number() };
            let is_within = wanted.offset <= own.offset && own.offset + own.bytes <= end;
            let fits = match (own.buffer, wanted.pointee) {
                (Some((bytes, write)), Some((rule, is_written))) => {
                    is_within && rule.accepts(own.number, bytes) && (write || !is_written)
                }
                (Some(_), None) => is_within && wanted.rule.takes_any_number(),
                (None, _) => {
                    wanted.rule.takes_any_number()
                        || (is_within || !own.is_opaque())
                            && wanted.rule.accepts(own.number, own.bytes)
                }
            };
            if !fits
                || self.is_swapped(own.name, wanted.names[0], all, 0)
                || self.is_swapped(self.outer_name(at), wanted.names[1], all, 1)
            {
                return false;
            }
            at = own.offset + own.bytes;
        }
        true
    }

    /// The innermost field that has a byte, with its offset from the start of this one's struct.
    const fn leaf_at(&self, byte: usize) -> Option<Self> {
        if byte < self.offset || byte >= self.offset + self.bytes {
            return None;
        } else if self.inner.is_empty() {
            return Some(*self);
        }
        let mut index = 0;
        while index < self.inner.len() {
            let within = (byte - self.offset) % self.stride;
            if let Some(leaf) = self.inner[index].leaf_at(within) {
                return Some(Self { offset: byte - within + leaf.offset, ..leaf });
            }
            index += 1;
        }
        None
    }

    const fn outer_name(&self, byte: usize) -> &'static str {
        let mut index = 0;
        while index < self.inner.len() && self.inner[index].leaf_at(byte).is_none() {
            index += 1;
        }
        if index < self.inner.len() { self.inner[index].name } else { "" }
    }

    /// Whether two names differ, though each is one of the other struct's.
    const fn is_swapped(&self, own: &str, theirs: &str, all: &[CField], level: usize) -> bool {
        if own.is_empty() || theirs.is_empty() || is_alike(own, theirs) || !self.has_name(theirs) {
            return false;
        }
        let mut index = 0;
        while index < all.len() && !is_alike(all[index].names[level], own) {
            index += 1;
        }
        index < all.len()
    }

    const fn has_name(&self, name: &str) -> bool {
        let mut index = 0;
        while index < self.inner.len() && !self.inner[index].has_name(name) {
            index += 1;
        }
        index < self.inner.len() || is_alike(self.name, name)
    }
}

const fn is_alike(a: &str, b: &str) -> bool {
    let (a, b, mut index) = (a.as_bytes(), b.as_bytes(), 0);
    while a.len() == b.len() && index < a.len() && a[index].eq_ignore_ascii_case(&b[index]) {
        index += 1;
    }
    a.len() == b.len() && index == a.len()
}
