//! `cvt`, from `mode.source` to `mode.ty`.

use super::exact::{Exact, Finite, Layout, Rounding};
use super::float::{QUIET, finish};
use super::{Mode, Operands};
use crate::types::{Format, Type};

/// The bits of `choice`.
pub(crate) const WHOLE: u8 = 1;
pub(crate) const FINITE: u8 = 2;

/// `.ftz` concerns only singles, and a GPU ignores it on the way to a half.
#[inline]
fn exact(bits: u64, mode: Mode) -> Exact {
    let Some(format) = mode.source.format() else {
        let value = mode.source.integer(bits);
        return Exact::integer(value < 0, value.unsigned_abs());
    };
    let layout = Layout::of(format);
    let ftz = mode.ftz && format == Format::F32 && mode.ty != Type::Float(Format::F16);
    let value = layout.exact(layout.flush(bits, ftz));
    if mode.choice & WHOLE == 0 { value } else { value.whole(mode.rounding) }
}

pub(crate) fn to_integer([a, ..]: Operands, mode: Mode) -> u64 {
    let (negative, magnitude) = match exact(a, mode) {
        Exact::Nan if mode.ty.bits() == 64 || mode.source == Type::Float(Format::F64) => {
            return mode.ty.extend(1 << (mode.ty.bits() - 1));
        }
        Exact::Nan => return 0,
        Exact::Infinite(negative) => (negative, i128::MAX),
        Exact::Finite(Finite { negative, mantissa, exponent }) => {
            (negative, (mantissa << exponent.min(64)) as i128)
        }
    };
    mode.ty.saturate(if negative { -magnitude } else { magnitude })
}

pub(crate) fn to_float([a, ..]: Operands, mode: Mode) -> u64 {
    let format = mode.ty.format().unwrap_or(Format::F32);
    let (layout, value) = (Layout::of(format), exact(a, mode));
    if let (Exact::Nan, Type::Float(source), false) = (value, mode.source, mode.saturate)
        && let Some(nan) = unusual_nan(a, source, format, mode)
    {
        return nan;
    }
    let rounding = Mode { ftz: mode.ftz && format == Format::F32, ..mode };
    let mut bits = finish(value, layout, rounding);
    if mode.choice & FINITE != 0 && !matches!(value, Exact::Nan) {
        // A format with no infinity overflows to a NaN, which `.relu` has let pass.
        let is_cut = mode.relu && bits & layout.sign != 0;
        bits = if is_cut { 0 } else { bits & layout.sign | layout.magnitude(bits).min(layout.max) };
    }
    if format == Format::TF32 { bits << 13 } else { bits }
}

/// What a GPU makes of a NaN, where that is not the format's usual one.
fn unusual_nan(nan: u64, from: Format, to: Format, mode: Mode) -> Option<u64> {
    const TF32_UNIT: u64 = 1 << 13;
    let source = Layout::of(from);
    match (from, to) {
        (Format::F32, Format::F64) if mode.ftz => {
            Some(with_payload(source.nan(), source, Layout::of(to)))
        }
        (Format::F64, _) | (_, Format::F64) => Some(with_payload(nan, source, Layout::of(to))),
        (Format::BF16, Format::F32) if !mode.ftz => Some((nan & 0xffff) << 16),
        (_, Format::TF32) if mode.rounding == Rounding::Away => {
            let cut = Type::U32.truncate(nan) & !(TF32_UNIT - 1);
            Some(if mode.choice & FINITE == 0 { cut } else { cut - TF32_UNIT })
        }
        _ => None,
    }
}

/// [`to_float`] in the default mode, to a format that is narrower than a double.
#[inline]
pub(crate) fn to_nearest(operands: Operands, mode: Mode, from: Format, to: Format) -> u64 {
    Layout::of(to)
        .narrow(Layout::of(from).widen(operands[0]))
        .unwrap_or_else(|| to_float(operands, mode))
}

/// [`to_float`] in the default mode, from at most 32 bits.
#[inline]
#[expect(clippy::cast_precision_loss, reason = "it rounds to the nearest")]
pub(crate) fn integer_to_single([a, ..]: Operands, mode: Mode) -> u64 {
    (mode.source.extend(a) as i64 as f32).to_bits().into()
}

/// `cvt.sat.f32.f32`, with which `expf` starts.
#[inline]
pub(crate) fn saturate_single([a, ..]: Operands, _: Mode) -> u64 {
    let value = f32::from_bits(a as u32);
    if value > 0.0 { value.min(1.0).to_bits().into() } else { 0 }
}

/// A NaN in another format, with its sign and the top of its payload.
fn with_payload(nan: u64, from: Layout, to: Layout) -> u64 {
    let payload = (nan << (64 - from.fraction) >> 12 | QUIET) >> (52 - to.fraction);
    (if nan & from.sign == 0 { 0 } else { to.sign }) | (to.max + 1) | payload
}

/// To a pair, from a pair or from two singles, of which the first goes to the upper half.
pub(crate) fn to_pair([a, b, ..]: Operands, mode: Mode) -> u64 {
    let (upper, lower) = match mode.source {
        Type::Pair(format) => (a >> format.bits(), a),
        _ => (a, b),
    };
    to_float([upper, 0, 0, 0], mode) << (mode.ty.bits() / 2) | to_float([lower, 0, 0, 0], mode)
}

/// `cvt.pack.sat`: two integers saturated to `mode.ty`, below what fits of a third.
pub(crate) fn pack([a, b, c, _]: Operands, mode: Mode) -> u64 {
    let narrow = |value| mode.ty.truncate(mode.ty.saturate(mode.source.integer(value)));
    (c << mode.ty.bits() | narrow(a)) << mode.ty.bits() | narrow(b)
}
