//! Comparison and selection.

use std::cmp::Ordering;

use super::decoder::Decoder;
use super::uses::Choice;
use super::written::Written;
use crate::arithmetic::exact::Layout;
use crate::arithmetic::{Function, Mode, Operands, float, integer, lanewise};
use crate::code::{Flow, SINK};
use crate::error::Result;
use crate::types::{Format, Register, Type};

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

/// Each comparison, with the outcomes for which it holds.
const ORDERED: [(&str, u8); 6] = [
    ("eq", EQUAL),
    ("ne", LESS | GREATER),
    ("lt", LESS),
    ("le", LESS | EQUAL),
    ("gt", GREATER),
    ("ge", GREATER | EQUAL),
];
const OF_UNSIGNED: [(&str, u8); 4] =
    [("lo", LESS), ("ls", LESS | EQUAL), ("hi", GREATER), ("hs", GREATER | EQUAL)];

fn outcomes(written: &mut Written<'_>, ty: Type) -> Result<u8> {
    let unordered = |word: &str| {
        ORDERED
            .iter()
            .find(|one| word.strip_suffix('u') == Some(one.0))
            .map(|one| one.1 | UNORDERED)
    };
    match written.choose(&ORDERED) {
        Some(outcomes) => Ok(outcomes),
        None if ty.format().is_some() => match written.take(unordered) {
            Some(outcomes) => Ok(outcomes),
            None => written.require(&[("num", !UNORDERED), ("nan", UNORDERED)]),
        },
        None if ty.is_signed() => Err(written.unsupported()),
        None => written.require(&OF_UNSIGNED),
    }
}

#[inline]
fn holds(order: Option<Ordering>, mode: Mode) -> u64 {
    (mode.choice >> order.map_or(3, |order| order as i8 + 1) & 1).into()
}

/// Compares floats of `mode.source`: with `flag`, the upper halves of pairs.
#[inline]
fn floats([a, b, ..]: Operands, mode: Mode) -> u64 {
    let layout = Layout::of(mode.source.format().unwrap_or(Format::F32));
    let flushed = |bits: u64| layout.flush(if mode.flag { bits >> 16 } else { bits }, mode.ftz);
    let (a, b) = (flushed(a), flushed(b));
    holds(float::compare(a, b, layout), mode)
}

#[inline]
fn integers([a, b, ..]: Operands, mode: Mode, ty: Type) -> u64 {
    let (a, b, choice) = (integer::rank(a, ty), integer::rank(b, ty), u64::from(mode.choice));
    (choice & u64::from(a < b) | choice >> 1 & u64::from(a == b) | choice >> 2 & u64::from(a > b))
        & 1
}

fn comparison(mode: Mode) -> Function {
    match mode.source {
        Type::Float(Format::F32) if !mode.ftz => {
            lanewise!(|[a, b, ..], mode| holds(
                f32::from_bits(a as u32).partial_cmp(&f32::from_bits(b as u32)),
                mode
            ))
        }
        Type::Float(_) | Type::Pair(_) => lanewise!(floats),
        Type::Signed(32) => lanewise!(|all, mode| integers(all, mode, Type::Signed(32))),
        Type::Unsigned(64) | Type::Bits(64) => {
            lanewise!(|all, mode| integers(all, mode, Type::U64))
        }
        _ => lanewise!(|all, mode| integers(all, mode, mode.source)),
    }
}

fn select(decoder: &mut Decoder<'_>, to: Register, from: [Register; 3]) {
    let function = lanewise!(|[a, b, c, _], _| if c & 1 == 1 { a } else { b });
    decoder.emit_compute(function, Mode::of(Type::U64), to, &from);
    from[..2].iter().for_each(|&from| decoder.flow(to, Flow::Copy(from)));
    decoder.chose(Some(Choice::Select));
}

pub(super) fn decode(decoder: &mut Decoder<'_>, written: &mut Written<'_>) -> Result<()> {
    let ty = written.ty()?;
    if written.name == "selp" {
        let (to, from) = decoder.operands(written, &[ty, ty, Type::Predicate])?;
        select(decoder, to, [from[0], from[1], from[2]]);
        return Ok(());
    }
    let source = if written.name == "setp" { ty } else { written.ty()? };
    let mode = Mode { source, ftz: written.flag("ftz"), ..Mode::of(Type::Predicate) };
    if written.name == "slct" {
        let (to, from) = decoder.operands(written, &[ty, ty, source])?;
        let chosen = decoder.computed(
            comparison(mode),
            Mode { choice: GREATER | EQUAL, ..mode },
            &from[2..],
        );
        select(decoder, to, [from[0], from[1], chosen]);
        return Ok(());
    }
    let mode = Mode { choice: outcomes(written, source)?, ..mode };
    set(decoder, written, ty, mode)
}

/// `set`, to a value of type `ty`, and `setp`.
fn set(decoder: &mut Decoder<'_>, written: &mut Written<'_>, ty: Type, mode: Mode) -> Result<()> {
    let combine = written.choose(&[
        ("and", lanewise!(|[a, b, ..], _| a & b)),
        ("or", lanewise!(|[a, b, ..], _| a | b)),
        ("xor", lanewise!(|[a, b, ..], _| a ^ b)),
    ]);
    let operands = written.counted(3 + usize::from(combine.is_some()))?;
    let from =
        [decoder.source(&operands[1], mode.source)?, decoder.source(&operands[2], mode.source)?];
    let ([first, second], function) = (decoder.targets(&operands[0])?, comparison(mode));
    let (is_setp, is_pair) = (written.name == "setp", matches!(mode.source, Type::Pair(_)));
    if is_setp && second == SINK && combine.is_none() {
        decoder.compute(function, mode, first, &from);
        return Ok(());
    }
    let other =
        if is_pair { Mode { flag: true, ..mode } } else { Mode { choice: !mode.choice, ..mode } };
    let mut results = [mode, other].map(|mode| decoder.computed(function, mode, &from));
    if let Some(combine) = combine {
        let with = decoder.source(&operands[3], Type::Predicate)?;
        results = results.map(|result| decoder.computed(combine, mode, &[result, with]));
    }
    if is_setp {
        // The guard may be one of the targets, which is then written last.
        let mut copies = [(first, results[0]), (second, results[1])];
        copies.sort_by_key(|copy| decoder.guard.is_some_and(|guard| guard.0 == copy.0));
        for (to, from) in copies {
            decoder.copy(to, from);
        }
        return Ok(());
    }
    let truth = ty.format().map_or(u64::MAX, |format| Layout::of(format).one());
    let truths = if is_pair { [truth & 0xffff, truth << 16] } else { [truth, 0] };
    let [lower, upper] = truths.map(|truth| decoder.number(truth));
    let function =
        lanewise!(|[low, high, lower, upper], _| ((low & 1) * lower) | ((high & 1) * upper));
    decoder.compute(function, mode, first, &[results[0], results[1], lower, upper]);
    Ok(())
}
