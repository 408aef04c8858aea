//! Loads, stores, atomics and asynchronous copies.

use super::decoder::Decoder;
use super::scopes::Binding;
use super::written::Written;
use crate::arithmetic::{Mode, Operands, Spread, float, integer, lanewise};
use crate::code::{
    Address, AsyncCopy, Atomic, Constant, Flow, Op, SINK, Scope, Strength, Transfer, ZERO, window,
};
use crate::error::Result;
use crate::syntax::lex::Number;
use crate::syntax::statement::Operand;
use crate::types::{Format, Register, Space, Type};

fn scope(written: &mut Written<'_>) -> Scope {
    written.ignore(&["gpu", "sys", "gl"]);
    // With no clusters, each block is one.
    if written.flag("cta") | written.flag("cluster") { Scope::Block } else { Scope::Device }
}

/// Takes `.relaxed` and its kin, and gives the scope and whether there was one. A release is a fence, then the access.
fn ordering(decoder: &mut Decoder<'_>, written: &mut Written<'_>) -> (Scope, bool) {
    let scope = scope(written);
    let releases = written.choose(&[
        ("relaxed", false),
        ("acquire", false),
        ("release", true),
        ("acq_rel", true),
    ]);
    if releases == Some(true) {
        decoder.emit(Op::Fence(scope));
    }
    (scope, releases.is_some())
}

fn vector(written: &mut Written<'_>) -> usize {
    written.choose(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1)
}

/// The registers of an operand, which must have `count`.
fn elements(
    decoder: &mut Decoder<'_>,
    operand: &Operand<'_>,
    ty: Option<Type>,
    count: usize,
) -> Result<Vec<Register>> {
    match decoder.elements(operand, ty)? {
        registers if registers.len() == count => Ok(registers),
        _ => Err(decoder.malformed(format_args!("expected an operand of {count} elements"))),
    }
}

pub(super) fn transfer(decoder: &mut Decoder<'_>, written: &mut Written<'_>) -> Result<()> {
    let (space, count, ty) = (written.space(), vector(written), written.ty()?);
    let strength = match (ordering(decoder, written), written.flag("volatile") | written.flag("cv"))
    {
        ((scope, true), _) => Strength::Strong(scope),
        (_, true) => Strength::Volatile,
        _ => Strength::Plain,
    };
    written.ignore(&["weak", "nc", "ca", "cg", "cs", "lu", "wb", "wt"]);
    let extra = usize::from(written.ignore_cache_hints());
    if count * ty.bytes() > 32 || ty == Type::Predicate {
        return Err(written.unsupported());
    }
    let (operands, is_store) = (written.counted(2 + extra)?, written.name == "st");
    let (place, data) =
        if is_store { (&operands[0], &operands[1]) } else { (&operands[1], &operands[0]) };
    let registers = elements(decoder, data, is_store.then_some(ty), count)?;
    let address = decoder.address(place, space)?;
    let (binding, offset) = match *place {
        Operand::Address(Some(name), offset) => (decoder.find(name)?, offset),
        _ => (None, 0),
    };
    let is_whole = |bytes: usize| offset == 0 && bytes == 8 && ty.bits() == 64 && count == 1;
    match binding {
        Some(Binding::Argument(bytes)) if !is_store => {
            if offset.saturating_add((count * ty.bytes()) as u64) > bytes.len() as u64 {
                return Err(written.malformed("reads past the end of its parameter"));
            }
            for (index, &to) in registers.iter().enumerate() {
                let at = bytes.start + offset as usize + index * ty.bytes();
                let argument = decoder.constant(Constant::Argument(at, ty));
                decoder.copy(to, argument);
            }
            return Ok(());
        }
        Some(Binding::Slot(slot))
            if is_whole(slot.frame.as_ref().map_or(0, ExactSizeIterator::len)) =>
        {
            let (to, from) = if is_store {
                (slot.register, registers[0])
            } else {
                (registers[0], slot.register)
            };
            decoder.flow(to, Flow::Copy(from));
        }
        Some(Binding::Slot(slot)) if is_store => decoder.unknown(&[slot.register]),
        _ if is_store => {}
        _ => registers.iter().for_each(|&to| decoder.flow(to, Flow::Load(address.base))),
    }
    let transfer = Transfer { address, ty, registers: registers.into(), strength };
    decoder.emit(if is_store { Op::Store(transfer) } else { Op::Load(transfer) });
    Ok(())
}

pub(super) fn atomic(decoder: &mut Decoder<'_>, written: &mut Written<'_>) -> Result<()> {
    let (space, count, ty) = (written.space(), vector(written), written.ty()?);
    let (scope, _) = ordering(decoder, written);
    written.ignore(&["noftz"]);
    let extra = usize::from(written.ignore_cache_hints());
    let names = ["add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"];
    let name = written.require(&names.map(|name| (name, name)))?;
    let update: fn(Operands, Mode) -> u64 = match (name, ty.format()) {
        ("add", Some(Format::F64)) => float::add_atomically,
        ("add", Some(_)) => float::add,
        ("min" | "max", Some(_)) => float::extreme,
        (_, Some(_)) => return Err(written.unsupported()),
        ("add", _) => |[old, b, ..], _| old.wrapping_add(b),
        ("min" | "max", _) => integer::extreme,
        ("and", _) => |[old, b, ..], _| old & b,
        ("or", _) => |[old, b, ..], _| old | b,
        ("xor", _) => |[old, b, ..], _| old ^ b,
        ("exch", _) => |[_, b, ..], _| b,
        ("cas", _) => |[old, b, c, _], mode| if old == mode.ty.truncate(b) { c } else { old },
        ("inc", _) => |[old, b, ..], mode| if old >= mode.ty.truncate(b) { 0 } else { old + 1 },
        _ => |[old, b, ..], mode| if old == 0 || old > mode.ty.truncate(b) { b } else { old - 1 },
    };
    // In global memory, that is.
    let ftz = matches!(ty, Type::Float(Format::F32 | Format::F64));
    let mode = Mode { flag: name == "max", ftz, ..Mode::of(ty) };
    let spread = match (name, ty) {
        ("and" | "or" | "xor" | "exch", _) => Spread::Bits,
        (_, Type::Pair(_)) => Spread::Halves,
        _ => Spread::Whole(64),
    };
    let (results, is_swap) = (usize::from(written.name == "atom"), name == "cas");
    let operands = written.counted(results + 2 + usize::from(is_swap) + extra)?;
    let to = if results == 1 {
        elements(decoder, &operands[0], None, count)?
    } else {
        vec![SINK; count]
    };
    let address = decoder.address(&operands[results], space)?;
    let values = elements(decoder, &operands[results + 1], Some(ty), count)?;
    let other = if is_swap { decoder.source(&operands[results + 2], ty)? } else { ZERO };
    decoder.unknown(&to);
    for (index, (to, value)) in to.into_iter().zip(values).enumerate() {
        let address =
            Address { offset: address.offset.wrapping_add((index * ty.bytes()) as u64), ..address };
        let strength = if is_swap { Strength::Swap(scope) } else { Strength::Strong(scope) };
        decoder.emit(Op::Atomic(Box::new(Atomic {
            address,
            update,
            mode,
            spread,
            to,
            from: [value, other],
            strength,
            polls: false,
        })));
    }
    Ok(())
}

pub(super) fn copy(decoder: &mut Decoder<'_>, written: &mut Written<'_>) -> Result<()> {
    written.require(&[("async", ())])?;
    if written.flag("commit_group") {
        written.counted(0)?;
        decoder.emit(Op::CommitCopies);
    } else if written.flag("wait_all") {
        written.counted(0)?;
        decoder.emit(Op::CommitCopies);
        decoder.emit(Op::WaitForCopies(0));
    } else if written.flag("wait_group") {
        let &[Operand::Number(Number::Integer(groups))] = written.counted(1)? else {
            return Err(written.malformed("needs a number of groups"));
        };
        decoder.emit(Op::WaitForCopies(groups as usize));
    } else {
        written.require(&[("ca", ()), ("cg", ())])?;
        if (written.space(), written.space()) != (Space::Shared, Space::Global) {
            return Err(written.unsupported());
        }
        let extra = usize::from(written.ignore_cache_hints());
        let has_size = written.operands.len() > 3 + extra;
        let operands = written.counted(3 + usize::from(has_size) + extra)?;
        let Operand::Number(Number::Integer(bytes @ (4 | 8 | 16))) = operands[2] else {
            return Err(written.malformed("copies 4, 8 or 16 bytes"));
        };
        let mut read = decoder.source(&operands[if has_size { 3 } else { 2 }], Type::U32)?;
        if decoder.is_predicate(read) {
            let whole = decoder.number(bytes);
            let function = lanewise!(|[ignores, whole, ..], _| (!ignores & 1) * whole);
            read = decoder.computed(function, Mode::of(Type::U32), &[read, whole]);
        }
        let (to, from) = (
            decoder.address(&operands[0], Space::Shared)?,
            decoder.address(&operands[1], Space::Global)?,
        );
        decoder.emit(Op::AsyncCopy(Box::new(AsyncCopy { to, from, bytes: bytes as usize, read })));
    }
    Ok(())
}

/// `cvta` and `isspacep`.
pub(super) fn convert_address(decoder: &mut Decoder<'_>, written: &mut Written<'_>) -> Result<()> {
    let (is_test, space) = (written.name == "isspacep", written.space());
    let leaves_generic = !is_test && written.flag("to");
    if space == Space::Generic
        || if is_test { space == Space::Constant } else { !written.flag("u64") }
    {
        return Err(written.unsupported());
    }
    let (to, from) = decoder.operands(written, &[Type::U64])?;
    let start = match space {
        Space::Shared => window::SHARED,
        Space::Local => window::LOCAL,
        _ => window::PARAMETERS,
    };
    let function = match space {
        Space::Global if is_test => {
            lanewise!(|[a, ..], _| (!matches!(window::of(a), window::SHARED | window::LOCAL)).into())
        }
        _ if is_test => lanewise!(|[a, start, ..], _| (window::of(a) == start).into()),
        Space::Shared | Space::Local if leaves_generic => {
            lanewise!(|[a, ..], _| Type::U32.truncate(a))
        }
        Space::Shared | Space::Local => {
            lanewise!(|[a, start, ..], _| start | Type::U32.truncate(a))
        }
        _ => {
            decoder.copy(to, from[0]);
            return Ok(());
        }
    };
    let start = decoder.number(start);
    decoder.compute(function, Mode::of(Type::U64), to, &[from[0], start]);
    Ok(())
}

/// Fences, and what only concerns caches.
pub(super) fn hint(decoder: &mut Decoder<'_>, written: &mut Written<'_>) -> Result<()> {
    if matches!(written.name, "membar" | "fence") {
        let scope = scope(written);
        written.ignore(&["sc", "acq_rel", "acquire", "release"]);
        written.counted(0)?;
        decoder.emit(Op::Fence(scope));
    } else {
        written.ignore_cache_hints();
        written.ignore(&["global", "local", "L1", "L2", "fractional", "range", "b64"]);
    }
    Ok(())
}
