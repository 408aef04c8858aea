//! Floating-point arithmetic, in any format and mode.

use std::cmp::Ordering;

use super::exact::{Exact, Layout, Rounding};
use super::{Mode, Operands};
use crate::types::{Format, Type};

/// The bit that makes a double's NaN quiet.
pub(crate) const QUIET: u64 = 1 << 51;

/// Applies `one` to a float, or to each of a pair, after flushing the operands.
#[inline]
pub(crate) fn each_half(
    operands: Operands,
    mode: Mode,
    one: impl Fn(Operands, Layout) -> u64,
) -> u64 {
    let format = mode.ty.format().unwrap_or(Format::F32);
    let layout = Layout::of(format);
    let half = |shift: u32| {
        let flushed = |index: usize| layout.flush(operands[index] >> shift, mode.ftz);
        one([flushed(0), flushed(1), flushed(2), 0], layout)
    };
    match mode.ty {
        Type::Pair(_) => half(0) | half(format.bits()) << format.bits(),
        _ => half(0),
    }
}

/// Rounds a result, and applies `.ftz`, `.sat` and `.relu`.
#[inline]
pub(crate) fn finish(value: Exact, layout: Layout, mode: Mode) -> u64 {
    let mut bits = layout.round(value, mode.rounding);
    if mode.ftz
        && layout.magnitude(bits) <= 1 << layout.fraction
        && layout.is_tiny(value, mode.rounding)
    {
        bits &= layout.sign;
    }
    match (layout.is_nan(bits), bits & layout.sign != 0) {
        (true, _) | (_, true) if mode.saturate => 0,
        (false, true) if mode.relu => 0,
        _ if mode.saturate => bits.min(layout.one()),
        _ => bits,
    }
}

/// A double's NaN keeps the payload of an operand: the first of `order` that has one.
#[inline]
fn rounded(
    operands: Operands,
    mode: Mode,
    order: &[usize],
    compute: impl Fn([Exact; 3]) -> Exact,
) -> u64 {
    each_half(operands, mode, |bits @ [a, b, c, _], layout| {
        if mode.ty == Type::Float(Format::F64)
            && let Some(&index) = order.iter().find(|&&index| layout.is_nan(bits[index]))
        {
            return bits[index] | QUIET;
        }
        finish(compute([layout.exact(a), layout.exact(b), layout.exact(c)]), layout, mode)
    })
}

pub(crate) fn add(operands: Operands, mode: Mode) -> u64 {
    rounded(operands, mode, &[1, 0], |[a, b, _]| a.plus(b, mode.rounding))
}

/// `atom.add.f64`, with `ftz` in global memory. That keeps a NaN as it is, and shared memory prefers the old one.
pub(crate) fn add_atomically(operands @ [old, b, ..]: Operands, mode: Mode) -> u64 {
    let plain = Mode { ftz: false, ..mode };
    if !mode.ftz {
        return add([b, old, 0, 0], plain);
    }
    [b, old]
        .into_iter()
        .find(|&bits| f64::from_bits(bits).is_nan())
        .unwrap_or_else(|| add(operands, plain))
}

pub(crate) fn subtract(operands: Operands, mode: Mode) -> u64 {
    rounded(operands, mode, &[1, 0], |[a, b, _]| {
        a.plus(b.times(Exact::integer(true, 1)), mode.rounding)
    })
}

pub(crate) fn multiply(operands: Operands, mode: Mode) -> u64 {
    rounded(operands, mode, &[1, 0], |[a, b, _]| a.times(b))
}

pub(crate) fn fused(operands: Operands, mode: Mode) -> u64 {
    rounded(operands, mode, &[1, 2, 0], |[a, b, c]| a.times(b).plus(c, mode.rounding))
}

pub(crate) fn divide(operands: Operands, mode: Mode) -> u64 {
    rounded(operands, mode, &[0, 1], |[a, b, _]| a.over(b))
}

pub(crate) fn reciprocal(operands: Operands, mode: Mode) -> u64 {
    rounded(operands, mode, &[0], |[a, ..]| Exact::integer(false, 1).over(a))
}

pub(crate) fn root(operands: Operands, mode: Mode) -> u64 {
    rounded(operands, mode, &[0], |[a, ..]| a.root())
}

/// Whether the host's own arithmetic gives an instruction's result, in all but corner cases.
pub(crate) fn is_native(mode: Mode) -> bool {
    mode.rounding == Rounding::Nearest && !mode.saturate
}

/// `native` on singles, or `exact` where NaNs or flushing could make a difference.
#[inline]
pub(crate) fn single(
    operands @ [a, b, c, _]: Operands,
    mode: Mode,
    native: impl Fn(f32, f32, f32) -> f32,
    exact: fn(Operands, Mode) -> u64,
) -> u64 {
    let float = |bits| f32::from_bits(Layout::of(Format::F32).flush(bits, mode.ftz) as u32);
    let result = native(float(a), float(b), float(c));
    if result.abs() > f32::MIN_POSITIVE || result == 0.0 {
        result.to_bits().into()
    } else {
        exact(operands, mode)
    }
}

/// `native` on doubles, or `exact` for a NaN.
#[inline]
pub(crate) fn double(
    operands @ [a, b, c, _]: Operands,
    mode: Mode,
    native: impl Fn(f64, f64, f64) -> f64,
    exact: fn(Operands, Mode) -> u64,
) -> u64 {
    let result = native(f64::from_bits(a), f64::from_bits(b), f64::from_bits(c));
    if result.is_nan() { exact(operands, mode) } else { result.to_bits() }
}

/// [`fused`] on one half in the default mode. A double holds the product, and nearly always the sum.
#[inline(always)]
#[expect(clippy::inline_always, reason = "it is fast only for a constant format")]
pub(crate) fn fused_half(operands @ [a, b, c, _]: Operands, mode: Mode, format: Format) -> u64 {
    let layout = Layout::of(format);
    let (product, addend) = (layout.widen(a) * layout.widen(b), layout.widen(c));
    let sum = product + addend;
    #[expect(clippy::float_cmp, reason = "it tests that nothing was rounded")]
    let is_exact = sum - product == addend && sum - addend == product;
    match layout.narrow(sum) {
        Some(bits) if is_exact => bits,
        _ => fused(operands, Mode { ty: Type::Float(format), ..mode }),
    }
}

/// [`fused`] on singles, rounded towards zero or an infinity. `expf` has one.
#[inline]
pub(crate) fn fused_directed(operands @ [a, b, c, _]: Operands, mode: Mode) -> u64 {
    const SINGLE_BITS: u64 = u64::MAX << 29;
    let wide =
        |bits| f64::from(f32::from_bits(Layout::of(Format::F32).flush(bits, mode.ftz) as u32));
    let sum = wide(a) * wide(b) + wide(c);
    let truncated = f64::from_bits(sum.to_bits() & SINGLE_BITS) as f32;
    // If the rounded sum lies between two singles, the exact one does too.
    if sum.to_bits() & !SINGLE_BITS == 0
        || !(f64::from(f32::MIN_POSITIVE)..f64::from(f32::MAX)).contains(&sum.abs())
    {
        return fused(operands, mode);
    }
    let grows = mode.rounding == if sum < 0.0 { Rounding::Down } else { Rounding::Up };
    u64::from(truncated.to_bits()) + u64::from(grows)
}

/// `neg`, or with `flag`, `abs`.
#[inline]
pub(crate) fn change_sign(operands: Operands, mode: Mode) -> u64 {
    each_half(operands, mode, |[a, ..], layout| match layout.is_nan(a) {
        true if mode.ty == Type::Float(Format::F64) => a | QUIET,
        true => layout.nan(),
        false if mode.flag => layout.magnitude(a),
        false => a ^ layout.sign,
    })
}

/// An integer that orders as a float does, if that is not NaN. Both zeros give 0.
#[inline]
fn rank(bits: u64, layout: Layout) -> i64 {
    let magnitude = layout.magnitude(bits) as i64;
    if bits & layout.sign == 0 { magnitude } else { -magnitude }
}

#[inline]
pub(crate) fn compare(a: u64, b: u64, layout: Layout) -> Option<Ordering> {
    (!layout.is_nan(a) && !layout.is_nan(b)).then(|| rank(a, layout).cmp(&rank(b, layout)))
}

/// The bits of `choice` for [`extreme`].
pub(crate) const KEEPS_NAN: u8 = 1;
pub(crate) const XOR_SIGN: u8 = 2;

/// `min`, or with `flag`, `max`.
pub(crate) fn extreme(operands: Operands, mode: Mode) -> u64 {
    each_half(operands, mode, |[a, b, ..], layout| {
        let (a, b, sign) = match mode.choice & XOR_SIGN {
            0 => (a, b, 0),
            _ => (layout.magnitude(a), layout.magnitude(b), (a ^ b) & layout.sign),
        };
        match (layout.is_nan(a), layout.is_nan(b)) {
            (true, true) if mode.ty == Type::Float(Format::F64) => b | QUIET,
            (true, true) => layout.nan(),
            (true, _) | (_, true) if mode.choice & KEEPS_NAN != 0 => layout.nan(),
            (true, _) => b | sign,
            (_, true) => a | sign,
            _ => {
                let key = |bits| (rank(bits, layout), bits & layout.sign == 0);
                sign | if (key(a) > key(b)) == mode.flag { a } else { b }
            }
        }
    })
}

/// The bits of `choice` for [`test`].
pub(crate) const SUBNORMAL: u8 = 1;
pub(crate) const NORMAL: u8 = 2;
pub(crate) const INFINITE: u8 = 4;
pub(crate) const NAN: u8 = 8;

/// `testp`, to which zero is normal.
pub(crate) fn test(operands: Operands, mode: Mode) -> u64 {
    each_half(operands, mode, |[a, ..], layout| {
        let class = match layout.exact(a) {
            Exact::Nan => NAN,
            Exact::Infinite(_) => INFINITE,
            Exact::Finite(_) if layout.flush(a, true) == a => NORMAL,
            Exact::Finite(_) => SUBNORMAL,
        };
        (class & mode.choice != 0).into()
    })
}

/// An `.approx` instruction. It is computed in double precision, well within the error allowed.
pub(crate) fn approximate(operands: Operands, mode: Mode, function: fn(f64) -> f64) -> u64 {
    each_half(operands, mode, |[a, ..], layout| {
        let result = function(layout.widen(a));
        let usual = if mode.ty == Type::Float(Format::F64) { None } else { layout.narrow(result) };
        usual.unwrap_or_else(|| {
            finish(Layout::of(Format::F64).exact(result.to_bits()), layout, mode)
        })
    })
}

/// `ex2.approx` on halves, which cuts a subnormal result off.
pub(crate) fn exp2_half(operands: Operands, mode: Mode) -> u64 {
    const UNIT: f64 = 1.0 / (1 << 24) as f64;
    approximate(
        operands,
        mode,
        |a| if a < -14.0 { (a.exp2() / UNIT).floor() * UNIT } else { a.exp2() },
    )
}

/// [`approximate`] on a single, with a short cut for normal numbers.
#[inline]
pub(crate) fn approximate_single(operands: Operands, mode: Mode, function: fn(f64) -> f64) -> u64 {
    let operand = f32::from_bits(operands[0] as u32);
    match function(operand.into()) as f32 {
        result if result.abs() > f32::MIN_POSITIVE && !operand.is_subnormal() => {
            result.to_bits().into()
        }
        _ => approximate(operands, mode, function),
    }
}

/// `rcp.approx.ftz.f64` and `rsqrt.approx.ftz.f64`, which know only the upper half of a double.
pub(crate) fn approximate_upper([a, ..]: Operands, mode: Mode, function: fn(f64) -> f64) -> u64 {
    const UPPER: u64 = u64::MAX << 32;
    match approximate([a & UPPER, 0, 0, 0], mode, function) {
        nan if f64::from_bits(nan).is_nan() => 0x7fff_ffff << 32,
        result => result & UPPER,
    }
}

/// `div.approx`, which multiplies by a reciprocal, and so gives zero for a divisor above 2^126.
pub(crate) fn divide_roughly(operands @ [a, b, ..]: Operands, mode: Mode) -> u64 {
    let divisor = f32::from_bits(b as u32);
    if divisor.abs() > 1.0 / f32::MIN_POSITIVE {
        multiply([a, b & 1 << 31, 0, 0], mode)
    } else {
        single(operands, mode, |a, b, _| a / b, divide)
    }
}
