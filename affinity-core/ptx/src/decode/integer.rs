//! Instructions on integers, bits and predicates.

use super::decoder::Decoder;
use super::uses::Choice;
use super::written::Written;
use crate::arithmetic::{Function, Mode, bits, integer, lane_by_lane, lanewise};
use crate::code::{CARRY, Flow, ZERO};
use crate::error::Result;
use crate::syntax::lex::Number;
use crate::syntax::statement::Operand;
use crate::types::{Register, Type};

/// A mask below this concerns a pointer's alignment.
const LOW_BITS: u64 = 1 << 16;

pub(super) fn decode(decoder: &mut Decoder<'_>, written: &mut Written<'_>) -> Result<()> {
    if let Some(ty) = written.choose(&[("s16x2", Type::Signed(16)), ("u16x2", Type::Unsigned(16))])
    {
        return pair(decoder, written, ty);
    }
    let mut mode = Mode::of(written.ty()?);
    let (function, count) = match written.name {
        "add" | "sub" | "addc" | "subc" | "mul" | "mad" | "madc" if mode.ty.is_integer() => {
            return sum_or_product(decoder, written, mode);
        }
        "dp4a" | "dp2a" => (dot(written, &mut mode)?, 3),
        "vadd2" | "vadd4" | "vsub2" | "vsub4" | "vabsdiff2" | "vabsdiff4" | "vmin2" | "vmin4"
        | "vmax2" | "vmax4" => (video(written, &mut mode)?, 3),
        "mul24" | "mad24" | "div" | "rem" | "min" | "max" | "abs" | "neg" | "sad"
            if mode.ty.is_integer() =>
        {
            arithmetic(written, &mut mode)?
        }
        _ => bitwise(written, &mut mode)?,
    };
    let (to, from) = decoder.operands(written, &[mode.ty; 4][..count])?;
    let mask = match written.operands.last() {
        Some(&Operand::Number(Number::Integer(mask))) => Some(mask),
        _ => None,
    };
    // Code that aligns a pointer takes its low bits, which are a number, or changes only those.
    let source = match (written.name, mask) {
        ("rem" | "and", Some(..LOW_BITS)) => ZERO,
        ("or", Some(..LOW_BITS)) => from[0],
        ("and", Some(mask)) if !mask < LOW_BITS => from[0],
        _ => {
            decoder.compute(function, mode, to, &from);
            decoder.chose(match (written.name, mode.ty) {
                ("and", Type::Predicate) => Some(Choice::And),
                ("or", Type::Predicate) => Some(Choice::Or),
                _ => None,
            });
            return Ok(());
        }
    };
    decoder.emit_compute(function, mode, to, &from);
    decoder.flow(to, Flow::Copy(source));
    Ok(())
}

fn pair(decoder: &mut Decoder<'_>, written: &mut Written<'_>, ty: Type) -> Result<()> {
    let function = match written.name {
        "add" => {
            lane_by_lane!(
                |all, mode| integer::each_half(all, mode, |[a, b, ..], _| a.wrapping_add(b))
            )
        }
        "min" | "max" => lane_by_lane!(|all, mode| integer::each_half(all, mode, integer::extreme)),
        _ => return Err(written.unsupported()),
    };
    let relu = written.name != "add" && written.flag("relu");
    decoder.simple(
        written,
        function,
        Mode { flag: written.name == "max", relu, ..Mode::of(ty) },
        &[Type::U32; 2],
    )
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Low,
    High,
    Wide,
}

fn sum_or_product(
    decoder: &mut Decoder<'_>,
    written: &mut Written<'_>,
    mut mode: Mode,
) -> Result<()> {
    let (name, carries_in) =
        written.name.strip_suffix('c').map_or((written.name, false), |name| (name, true));
    let carries_out = name != "mul" && written.flag("cc");
    let has_carry = carries_in || carries_out;
    mode.saturate = !has_carry && name != "mul" && written.flag("sat");
    let part = match name {
        "mul" | "mad" => {
            Some(written.require(&[("lo", Part::Low), ("hi", Part::High), ("wide", Part::Wide)])?)
        }
        _ => None,
    };
    let (to, from) =
        decoder.operands(written, &[mode.ty; 3][..if name == "mad" { 3 } else { 2 }])?;
    let product = match part {
        Some(Part::Wide) if mode.ty.bits() == 64 || has_carry || mode.saturate => {
            return Err(written.unsupported());
        }
        Some(Part::Wide) if mode.ty == Type::U32 => {
            lanewise!(|[a, b, c, _], _| (Type::U32.extend(a) * Type::U32.extend(b)).wrapping_add(c))
        }
        Some(Part::Wide) => lanewise!(|[a, b, c, _], Mode { ty, .. }| ty
            .extend(a)
            .wrapping_mul(ty.extend(b))
            .wrapping_add(c)),
        Some(Part::High) => {
            lanewise!(|[a, b, c, _], mode| integer::sum(integer::high(a, b, mode.ty), c, mode))
        }
        _ => lanewise!(|[a, b, c, _], _| a.wrapping_mul(b).wrapping_add(c)),
    };
    match name {
        _ if has_carry => {
            let [a, b] = match name {
                "mad" => [decoder.computed(product, mode, &from[..2]), from[2]],
                // The flag is that of `a + !b + 1`, the inverse of a borrow. Only a chain that mixes `add` and `sub` can tell.
                "sub" => [from[0], decoder.computed(lanewise!(|[a, ..], _| !a), mode, &from[1..])],
                _ => [from[0], from[1]],
            };
            let from =
                [a, b, if carries_in { CARRY } else { decoder.number((name == "sub").into()) }];
            let carry =
                carries_out.then(|| decoder.computed(lanewise!(integer::carry), mode, &from));
            let sum = lanewise!(|[a, b, c, _], _| a.wrapping_add(b).wrapping_add(c));
            decoder.compute(sum, mode, to, &from);
            if let Some(carry) = carry {
                decoder.copy(CARRY, carry);
            }
        }
        "add" if mode.saturate => {
            decoder.compute(
                lane_by_lane!(|[a, b, ..], mode| integer::sum(a, b, mode)),
                mode,
                to,
                &from,
            );
        }
        "sub" if mode.saturate => {
            let function = lane_by_lane!(
                |[a, b, ..], Mode { ty, .. }| ty.saturate(ty.integer(a) - ty.integer(b))
            );
            decoder.compute(function, mode, to, &from);
        }
        "add" => decoder.add(to, from[0], from[1]),
        "sub" => {
            decoder.emit_compute(lanewise!(|[a, b, ..], _| a.wrapping_sub(b)), mode, to, &from);
            decoder.flow(to, Flow::Difference(from[0], from[1]));
        }
        "mad" if mode.saturate && part != Some(Part::High) => return Err(written.unsupported()),
        "mad" => {
            decoder.emit_compute(product, mode, to, &from);
            offset_by(decoder, to, from[2], &from[..2]);
        }
        _ => decoder.compute(product, mode, to, &from),
    }
    Ok(())
}

/// Notes that `to` is `base` plus something that is computed from `parts`.
fn offset_by(decoder: &mut Decoder<'_>, to: Register, base: Register, parts: &[Register]) {
    if decoder.can_hold_address(to) {
        let offset = decoder.register(Type::U64);
        for &part in parts {
            decoder.flow(offset, Flow::Mix(part));
        }
        decoder.flow(to, Flow::Sum(base, offset));
    }
}

fn arithmetic(written: &mut Written<'_>, mode: &mut Mode) -> Result<(Function, usize)> {
    mode.flag = matches!(written.name, "rem" | "max");
    Ok(match written.name {
        "div" | "rem" => (lane_by_lane!(integer::divide), 2),
        "min" | "max" => {
            mode.relu = written.flag("relu");
            (lanewise!(integer::extreme), 2)
        }
        "abs" => (lane_by_lane!(|[a, ..], mode| mode.ty.integer(a).unsigned_abs() as u64), 1),
        "neg" => (lanewise!(|[a, ..], _| a.wrapping_neg()), 1),
        "sad" => (
            lanewise!(|[a, b, c, _], Mode { ty, .. }| c
                .wrapping_add(ty.integer(a).abs_diff(ty.integer(b)) as u64)),
            3,
        ),
        name => {
            mode.flag = written.require(&[("lo", false), ("hi", true)])?;
            mode.saturate = name == "mad24" && written.flag("sat");
            let function = lanewise!(|[a, b, c, _], mode| integer::sum(
                integer::product_of_24(a, b, mode),
                c,
                mode
            ));
            (function, if name == "mad24" { 3 } else { 2 })
        }
    })
}

/// The type of an element of this many bits, with the sign of `whole`.
fn element(whole: Type, bits: u8) -> Type {
    if whole.is_signed() { Type::Signed(bits) } else { Type::Unsigned(bits) }
}

fn dot(written: &mut Written<'_>, mode: &mut Mode) -> Result<Function> {
    mode.source = element(written.ty()?, 8);
    if written.name == "dp4a" {
        mode.ty = element(mode.ty, 8);
        return Ok(lanewise!(integer::dot::<4>));
    }
    (mode.ty, mode.choice) = (element(mode.ty, 16), written.require(&[("lo", 0), ("hi", 2)])?);
    Ok(lane_by_lane!(integer::dot::<2>))
}

fn video(written: &mut Written<'_>, mode: &mut Mode) -> Result<Function> {
    let (name, count) = written.name.split_at(written.name.len() - 1);
    let bits = if count == "4" { 8 } else { 16 };
    mode.choice = mode.ty.is_signed().into();
    (mode.ty, mode.source) = (element(written.ty()?, bits), element(written.ty()?, bits));
    mode.flag = written.flag("add");
    mode.saturate = !mode.flag && written.flag("sat");
    Ok(match name {
        "vadd" => lane_by_lane!(|all, mode| integer::video(all, mode, |a, b| a + b)),
        "vsub" => lane_by_lane!(|all, mode| integer::video(all, mode, |a, b| a - b)),
        "vmin" => lane_by_lane!(|all, mode| integer::video(all, mode, i128::min)),
        "vmax" => lane_by_lane!(|all, mode| integer::video(all, mode, i128::max)),
        _ => lane_by_lane!(|all, mode| integer::video(all, mode, |a, b| (a - b).abs())),
    })
}

fn bitwise(written: &mut Written<'_>, mode: &mut Mode) -> Result<(Function, usize)> {
    if matches!(written.name, "shf" | "bmsk" | "szext") {
        mode.saturate = written.require(&[("clamp", true), ("wrap", false)])?;
    }
    Ok(match written.name {
        "and" => (lanewise!(|[a, b, ..], _| a & b), 2),
        "or" => (lanewise!(|[a, b, ..], _| a | b), 2),
        "xor" => (lanewise!(|[a, b, ..], _| a ^ b), 2),
        "not" => (lanewise!(|[a, ..], _| !a), 1),
        "cnot" => (lane_by_lane!(|[a, ..], mode| (mode.ty.truncate(a) == 0).into()), 1),
        "lop3" => (lanewise!(bits::lookup), 4),
        "shl" => (lanewise!(bits::shift_left), 2),
        "shr" => (lanewise!(bits::shift_right), 2),
        "shf" => {
            mode.flag = written.require(&[("l", true), ("r", false)])?;
            (lanewise!(bits::funnel), 3)
        }
        "popc" => (lane_by_lane!(|[a, ..], mode| mode.ty.truncate(a).count_ones().into()), 1),
        "clz" => (
            lanewise!(
                |[a, ..], Mode { ty, .. }| (ty.truncate(a).leading_zeros() + ty.bits() - 64).into()
            ),
            1,
        ),
        "brev" => (lane_by_lane!(|[a, ..], mode| a.reverse_bits() >> (64 - mode.ty.bits())), 1),
        "bfind" => {
            mode.flag = written.flag("shiftamt");
            (lane_by_lane!(bits::find), 1)
        }
        "fns" => (lane_by_lane!(bits::find_nth), 3),
        "bfe" => (lanewise!(bits::extract), 3),
        "bfi" => (lanewise!(bits::insert), 4),
        "bmsk" => (lane_by_lane!(bits::mask), 2),
        "szext" => (lane_by_lane!(bits::extend), 2),
        "prmt" => {
            let index =
                written.take(|word| bits::PERMUTATIONS.iter().position(|mode| mode.0 == word));
            (mode.flag, mode.choice) = (index.is_some(), index.unwrap_or(0) as u8);
            (lanewise!(bits::permute), 3)
        }
        _ => return Err(written.unsupported()),
    })
}
