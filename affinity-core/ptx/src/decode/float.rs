//! Instructions on floats.

use super::decoder::Decoder;
use super::written::Written;
use crate::arithmetic::exact::Layout;
use crate::arithmetic::{Function, Mode, float, lane_by_lane, lanewise};
use crate::error::Result;
use crate::types::{Format, Register, Type};

const SINGLE: Type = Type::Float(Format::F32);
const DOUBLE: Type = Type::Float(Format::F64);

/// The function for an operation: the host's where the mode allows, and otherwise the exact one.
macro_rules! operation {
    ($mode:expr, $exact:path, $native:expr) => {
        operation!($mode, $exact, $native, $native)
    };
    ($mode:expr, $exact:path, $single:expr, $double:expr) => {
        match $mode.ty {
            SINGLE if float::is_native($mode) => {
                lanewise!(|all, mode| float::single(all, mode, $single, $exact))
            }
            DOUBLE if float::is_native($mode) => {
                lanewise!(|all, mode| float::double(all, mode, $double, $exact))
            }
            _ => lane_by_lane!($exact),
        }
    };
}

pub(super) fn decode(decoder: &mut Decoder<'_>, written: &mut Written<'_>) -> Result<()> {
    let mut mode = Mode { ftz: written.flag("ftz"), ..Mode::of(written.ty()?) };
    if !matches!(mode.ty.format(), Some(Format::F16 | Format::BF16 | Format::F32 | Format::F64)) {
        return Err(written.unsupported());
    }
    let (function, count) = if written.flag("approx") {
        approximate(written, mode)?
    } else {
        match written.name {
            "add" | "sub" | "mul" | "fma" | "mad" | "div" | "rcp" | "sqrt" => {
                rounded(written, &mut mode)?
            }
            _ => unrounded(written, &mut mode)?,
        }
    };
    let (to, from) = decoder.operands(written, &[mode.ty; 3][..count])?;
    let (function, from) =
        as_fused_halves(decoder, written.name, mode, &from).unwrap_or((function, from));
    decoder.compute(function, mode, to, &from);
    Ok(())
}

/// A faster function for the usual sums and products of halves, and its operands.
fn as_fused_halves(
    decoder: &mut Decoder<'_>,
    name: &str,
    mode: Mode,
    from: &[Register],
) -> Option<(Function, Vec<Register>)> {
    let format = mode.ty.format().filter(|format| format.bits() == 16)?;
    if !float::is_native(mode) || mode.ftz || mode.relu {
        return None;
    }
    let (one, sign) = (Layout::of(format).one(), Layout::of(format).sign);
    let mut pair = |bits: u64| decoder.number(bits << 16 | bits);
    let from = match (name, from) {
        ("add", &[a, b]) => [a, pair(one), b],
        ("sub", &[a, b]) => [b, pair(sign | one), a],
        ("mul", &[a, b]) => [a, b, pair(sign)],
        ("fma", &[a, b, c]) => [a, b, c],
        _ => return None,
    };
    let function = match mode.ty {
        Type::Float(Format::F16) => {
            lanewise!(|all, mode| float::fused_half(all, mode, Format::F16))
        }
        Type::Float(_) => lanewise!(|all, mode| float::fused_half(all, mode, Format::BF16)),
        _ => lane_by_lane!(|all @ [a, b, c, _], mode| {
            let half = |operands| {
                float::fused_half(operands, mode, mode.ty.format().unwrap_or(Format::F16))
            };
            half(all) | half([a >> 16, b >> 16, c >> 16, 0]) << 16
        }),
    };
    Some((function, from.into()))
}

fn rounded(written: &mut Written<'_>, mode: &mut Mode) -> Result<(Function, usize)> {
    let name = written.name;
    match written.rounding("") {
        Some(rounding) => mode.rounding = rounding,
        None if matches!(name, "add" | "sub" | "mul") || name == "div" && written.flag("full") => {}
        None => return Err(written.malformed("needs a rounding mode")),
    }
    (mode.saturate, mode.relu) = (written.flag("sat"), written.flag("relu"));
    if mode.relu && matches!(mode.ty, SINGLE | DOUBLE) || mode.ftz && mode.ty == DOUBLE {
        return Err(written.unsupported());
    }
    Ok(match name {
        "add" => (operation!(*mode, float::add, |a, b, _| a + b), 2),
        "sub" => (operation!(*mode, float::subtract, |a, b, _| a - b), 2),
        "mul" => (operation!(*mode, float::multiply, |a, b, _| a * b), 2),
        "div" => (operation!(*mode, float::divide, |a, b, _| a / b), 2),
        "rcp" => (operation!(*mode, float::reciprocal, |a, _, _| a.recip()), 1),
        "sqrt" => (operation!(*mode, float::root, |a, _, _| a.sqrt()), 1),
        _ if mode.ty == SINGLE && !float::is_native(*mode) && !mode.saturate => {
            (lanewise!(float::fused_directed), 3)
        }
        _ => (operation!(*mode, float::fused, f32::mul_add, f64::mul_add), 3),
    })
}

fn unrounded(written: &mut Written<'_>, mode: &mut Mode) -> Result<(Function, usize)> {
    use float::{INFINITE, NAN, NORMAL, SUBNORMAL};
    mode.flag = matches!(written.name, "abs" | "max");
    Ok(match written.name {
        "abs" | "neg" => (lanewise!(float::change_sign), 1),
        "min" | "max" => {
            mode.choice |= if written.flag("NaN") { float::KEEPS_NAN } else { 0 };
            if written.flag("xorsign") {
                mode.choice |= written.require(&[("abs", float::XOR_SIGN)])?;
            }
            (lane_by_lane!(float::extreme), 2)
        }
        "copysign" => {
            let function = lanewise!(|[a, b, ..], mode| {
                let sign = 1 << (mode.ty.bits() - 1);
                a & sign | b & !sign
            });
            (function, 2)
        }
        "testp" => {
            mode.choice = written.require(&[
                ("finite", NORMAL | SUBNORMAL),
                ("infinite", INFINITE),
                ("number", !NAN),
                ("notanumber", NAN),
                ("normal", NORMAL),
                ("subnormal", SUBNORMAL),
            ])?;
            (lane_by_lane!(float::test), 1)
        }
        _ => return Err(written.unsupported()),
    })
}

fn approximate(written: &Written<'_>, mode: Mode) -> Result<(Function, usize)> {
    macro_rules! of {
        ($function:expr) => {
            lane_by_lane!(|all, mode| float::approximate(all, mode, $function))
        };
    }
    let is_rough = mode.ty == DOUBLE && mode.ftz;
    let function = match written.name {
        "div" if mode.ty == SINGLE => return Ok((lane_by_lane!(float::divide_roughly), 2)),
        "rcp" if is_rough => {
            lane_by_lane!(|all, mode| float::approximate_upper(all, mode, f64::recip))
        }
        "rsqrt" if is_rough => {
            lane_by_lane!(|all, mode| float::approximate_upper(all, mode, |a| a.sqrt().recip()))
        }
        "rcp" if mode.ty == SINGLE => {
            lanewise!(|all, mode| float::approximate_single(all, mode, f64::recip))
        }
        "rcp" => of!(f64::recip),
        "sqrt" => of!(f64::sqrt),
        "rsqrt" => of!(|a| a.sqrt().recip()),
        "sin" => of!(f64::sin),
        "cos" => of!(f64::cos),
        "tanh" => of!(f64::tanh),
        "ex2" if mode.ty == SINGLE => {
            lanewise!(|all, mode| float::approximate_single(all, mode, f64::exp2))
        }
        "ex2" if mode.ty.format() == Some(Format::F16) => lane_by_lane!(float::exp2_half),
        "ex2" => of!(f64::exp2),
        "lg2" => of!(f64::log2),
        _ => return Err(written.unsupported()),
    };
    Ok((function, 1))
}
