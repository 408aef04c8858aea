//! Shifts, bit fields and permutations.

use super::{Mode, Operands};
use crate::types::Type;

/// The lowest `count` bits.
#[inline]
fn ones(count: u64) -> u64 {
    if count < 64 { (1 << count) - 1 } else { u64::MAX }
}

#[inline]
pub(crate) fn shift_left([a, b, ..]: Operands, _: Mode) -> u64 {
    a.checked_shl(b as u32).unwrap_or(0)
}

#[inline]
pub(crate) fn shift_right([a, b, ..]: Operands, Mode { ty, .. }: Mode) -> u64 {
    if ty.is_signed() {
        (ty.extend(a) as i64 >> (b as u32).min(63)) as u64
    } else {
        ty.truncate(a).checked_shr(b as u32).unwrap_or(0)
    }
}

/// A count of bits that is clamped to 32 with `saturate`, and otherwise wraps.
#[inline]
fn count(value: u64, mode: Mode) -> u64 {
    if mode.saturate { (value as u32).min(32).into() } else { value & 31 }
}

/// `shf`, to the left with `flag`.
#[inline]
pub(crate) fn funnel([a, b, c, _]: Operands, mode: Mode) -> u64 {
    let both = b << 32 | Type::U32.truncate(a);
    if mode.flag { both << count(c, mode) >> 32 } else { both >> count(c, mode) }
}

/// `bmsk`.
pub(crate) fn mask([a, b, ..]: Operands, mode: Mode) -> u64 {
    ones(count(b, mode)) << count(a, mode)
}

/// `szext`.
pub(crate) fn extend([a, b, ..]: Operands, mode: Mode) -> u64 {
    extract([a, 0, count(b, mode), 0], mode)
}

/// The start or the length of a field. PTX says that only a byte counts, but a GPU takes all of it for 64 bits.
#[inline]
fn extent(value: u64, mode: Mode) -> u64 {
    if mode.ty.bits() == 64 { Type::U32.truncate(value) } else { value & 0xff }
}

/// `bfe`.
#[inline]
pub(crate) fn extract([a, b, c, _]: Operands, mode: Mode) -> u64 {
    let (start, len) = (extent(b, mode), extent(c, mode));
    let field = shift_right([a, start, 0, 0], mode);
    let is_negative = mode.ty.is_signed() && len > 0 && field >> (len - 1).min(63) & 1 == 1;
    if is_negative { field | !ones(len) } else { field & ones(len) }
}

/// `bfi`.
#[inline]
pub(crate) fn insert([field, base, start, len]: Operands, mode: Mode) -> u64 {
    let placed = |bits| shift_left([bits, extent(start, mode), 0, 0], mode);
    let mask = placed(ones(extent(len, mode)));
    base & !mask | placed(field) & mask
}

/// `bfind`, with `flag` for `.shiftamt`.
pub(crate) fn find([a, ..]: Operands, Mode { ty, flag, .. }: Mode) -> u64 {
    let bits = ty.truncate(if ty.integer(a) < 0 { !a } else { a });
    bits.checked_ilog2().map_or(u32::MAX, |top| if flag { ty.bits() - 1 - top } else { top }).into()
}

/// `fns`.
pub(crate) fn find_nth([mask, base, offset, _]: Operands, _: Mode) -> u64 {
    let (base, offset) = (base as u32, offset as i32);
    let is_set = |bit: &u32| mask >> bit & 1 == 1;
    let skipped = (offset.unsigned_abs() as usize).saturating_sub(1);
    let found = match offset {
        _ if base > 31 => None,
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skipped),
        _ => (0..=base).rev().filter(is_set).nth(skipped),
    };
    found.unwrap_or(u32::MAX).into()
}

/// `lop3`.
#[inline]
pub(crate) fn lookup([a, b, c, table]: Operands, _: Mode) -> u64 {
    (0..8).fold(0, |result, row| {
        let side = |value: u64, bit: u32| if row >> bit & 1 == 1 { value } else { !value };
        result | side(a, 2) & side(b, 1) & side(c, 0) & (table >> row & 1_u64).wrapping_neg()
    })
}

/// The modes of `prmt`, each with its selectors for the low two bits of `c`.
pub(crate) const PERMUTATIONS: [(&str, [u64; 4]); 6] = [
    ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
    ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
    ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
    ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
    ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
    ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
];

/// `prmt`. With `flag`, in the mode that `choice` is the index of.
#[inline]
pub(crate) fn permute([a, b, c, _]: Operands, mode: Mode) -> u64 {
    let selectors =
        if mode.flag { PERMUTATIONS[usize::from(mode.choice)].1[c as usize & 3] } else { c };
    let bytes = b << 32 | Type::U32.truncate(a);
    (0..4).fold(0, |result, index| {
        let selector = selectors >> (4 * index);
        let byte = bytes >> (8 * (selector & 7)) & 0xff;
        result | (if selector & 8 == 0 { byte } else { (byte >> 7) * 0xff }) << (8 * index)
    })
}
