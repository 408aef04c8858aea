//! Tensor cores. A transfer becomes shuffles and ordinary loads or stores, and so has all their checks.

use super::decoder::Decoder;
use super::written::Written;
use crate::arithmetic::matrix::{Fragment, Product};
use crate::arithmetic::{Mode, lanewise};
use crate::code::{
    Address, Collective, Exchange, Flow, Op, SINK, Special, Strength, Transfer, ZERO,
};
use crate::error::Result;
use crate::syntax::statement::Operand;
use crate::types::{Format, Register, Space, Type};

const B16: Type = Type::Bits(16);

pub(super) fn decode(decoder: &mut Decoder<'_>, written: &mut Written<'_>) -> Result<()> {
    written.require(&[("sync", ())])?;
    written.ignore(&["aligned"]);
    let shape = written.take(shape).ok_or_else(|| written.unsupported())?;
    converge(decoder);
    let (name, is_of_tiles) = (written.name, shape == [8, 8, 0] && written.flag("b16"));
    match name {
        "mma" => product(decoder, written, shape),
        "wmma" => match written.require(&["mma", "load", "store"].map(|name| (name, name)))? {
            "mma" => product(decoder, written, shape),
            form => fragment_transfer(decoder, written, shape, form == "store"),
        },
        _ if !is_of_tiles => Err(written.unsupported()),
        "movmatrix" => transpose(decoder, written),
        _ => tile_transfer(decoder, written),
    }
}

/// Reads the likes of `m16n8k16`.
fn shape(word: &str) -> Option<[usize; 3]> {
    let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
    let (n, k) = rest.split_once('k').unwrap_or((rest, "0"));
    let sizes = [m.parse().ok()?, n.parse().ok()?, k.parse().ok()?];
    (matches!(sizes, [8 | 16 | 32, 8 | 16 | 32, 0 | 4 | 8 | 16 | 32])).then_some(sizes)
}

fn element_type(word: &str) -> Option<Type> {
    match word {
        "e4m3" => Some(Type::Float(Format::E4M3)),
        "e5m2" => Some(Type::Float(Format::E5M2)),
        "f16" | "bf16" | "tf32" | "f32" | "f64" | "s8" | "u8" | "s32" => Type::named(word),
        _ => None,
    }
}

fn exchange(
    decoder: &mut Decoder<'_>,
    exchange: Exchange,
    to: Register,
    [value, lane]: [Register; 2],
) {
    let (members, last) = (decoder.number(u32::MAX.into()), decoder.number(31));
    decoder.emit(Op::Collective(Collective {
        exchange,
        members,
        to: [to, SINK],
        from: [value, lane, last],
    }));
}

fn converge(decoder: &mut Decoder<'_>) {
    exchange(decoder, Exchange::Sync, SINK, [ZERO; 2]);
    let always = decoder.number(1);
    decoder.emit(Op::Require(
        always,
        "has a tensor-core instruction that not all 32 lanes of a warp execute",
    ));
}

/// `value` as the lane in `lane` has it.
fn of_lane(decoder: &mut Decoder<'_>, value: Register, lane: Register) -> Register {
    let to = decoder.register(Type::U64);
    exchange(decoder, Exchange::Index, to, [value, lane]);
    decoder.flow(to, Flow::Copy(value));
    to
}

/// `first + steps[0] * (lane / 4) + steps[1] * (lane % 4)`.
fn by_lane(decoder: &mut Decoder<'_>, first: Register, steps: [Register; 2]) -> Register {
    let lane = decoder.register(Type::U32);
    decoder.emit(Op::Special(lane, Special::Lane));
    let function = lanewise!(|[lane, first, a, b], _| first
        .wrapping_add(a.wrapping_mul(lane / 4))
        .wrapping_add(b.wrapping_mul(lane % 4)));
    decoder.computed(function, Mode::of(Type::U64), &[lane, first, steps[0], steps[1]])
}

fn by_lane_of(decoder: &mut Decoder<'_>, first: usize, steps: [usize; 2]) -> Register {
    let (first, steps) =
        (decoder.number(first as u64), steps.map(|step| decoder.number(step as u64)));
    by_lane(decoder, first, steps)
}

fn require_aligned(decoder: &mut Decoder<'_>, address: Address, stride: Register) {
    let offset = decoder.number(address.offset);
    let function = lanewise!(|[base, offset, stride, _], _| ((base.wrapping_add(offset) | stride)
        % 16
        == 0)
        .into());
    let holds =
        decoder.computed(function, Mode::of(Type::Predicate), &[address.base, offset, stride]);
    decoder
        .emit(Op::Require(holds, "has a matrix with a row whose address is not a multiple of 16"));
}

fn moved(decoder: &mut Decoder<'_>, address: Address, by: Register) -> Address {
    let base = decoder.register(Type::U64);
    decoder.add(base, address.base, by);
    Address { base, ..address }
}

/// Loads or stores a register, whose equal parts are at these addresses.
fn transfer(
    decoder: &mut Decoder<'_>,
    register: Register,
    ty: Type,
    places: &[Address],
    is_store: bool,
) {
    let op = |address, register| {
        let transfer =
            Transfer { address, ty, registers: [register].into(), strength: Strength::Plain };
        if is_store { Op::Store(transfer) } else { Op::Load(transfer) }
    };
    if let [whole] = *places {
        return decoder.emit(op(whole, register));
    }
    let mut parts = Vec::new();
    for (index, &address) in places.iter().enumerate() {
        let part = decoder.register(ty);
        if is_store {
            let mode = Mode { choice: index as u8 * ty.bits() as u8, ..Mode::of(ty) };
            decoder.compute(lanewise!(|[a, ..], mode| a >> mode.choice), mode, part, &[register]);
        }
        decoder.emit(op(address, part));
        parts.push(part);
    }
    if !is_store {
        let function = lanewise!(|parts, Mode { ty, .. }| parts
            .iter()
            .rev()
            .fold(0, |whole, &part| whole << ty.bits() | ty.truncate(part)));
        decoder.compute(function, Mode::of(ty), register, &parts);
    }
}

/// `ldmatrix` and `stmatrix`, for which each of eight lanes gives the address of a row of a tile.
fn tile_transfer(decoder: &mut Decoder<'_>, written: &mut Written<'_>) -> Result<()> {
    let count = written.require(&[("x1", 1), ("x2", 2), ("x4", 4)])?;
    let (is_transposed, space, is_store) =
        (written.flag("trans"), written.space(), written.name == "stmatrix");
    let operands = written.counted(2)?;
    let registers =
        decoder.elements(&operands[usize::from(is_store)], is_store.then_some(Type::U32))?;
    if registers.len() != count || !matches!(space, Space::Shared | Space::Generic) {
        return Err(written.malformed("needs a register for each tile, and shared memory"));
    }
    let address = decoder.address(&operands[usize::from(!is_store)], space)?;
    let column = by_lane_of(decoder, 0, if is_transposed { [2, 0] } else { [0, 4] });
    let mut places = Vec::new();
    for row in (0..count)
        .flat_map(|tile| (0..=usize::from(is_transposed)).map(move |half| 8 * tile + half))
    {
        let lane = by_lane_of(decoder, row, if is_transposed { [0, 2] } else { [1, 0] });
        let row = Address { base: of_lane(decoder, address.base, lane), ..address };
        require_aligned(decoder, row, ZERO);
        places.push(moved(decoder, row, column));
    }
    for (&register, places) in registers.iter().zip(places.chunks(1 + usize::from(is_transposed))) {
        transfer(decoder, register, if is_transposed { B16 } else { Type::U32 }, places, is_store);
    }
    exchange(decoder, Exchange::Sync, SINK, [ZERO; 2]);
    Ok(())
}

/// `movmatrix`.
fn transpose(decoder: &mut Decoder<'_>, written: &mut Written<'_>) -> Result<()> {
    written.require(&[("trans", ())])?;
    let (to, from) = decoder.operands(written, &[Type::U32])?;
    let (lane, group) = (by_lane_of(decoder, 0, [0, 8]), by_lane_of(decoder, 0, [1, 0]));
    let [low, high] = [0, 4].map(|next| {
        let next = decoder.number(next);
        let lane = decoder.computed(
            lanewise!(|[lane, group, next, _], _| lane + next + group / 2),
            Mode::of(Type::U32),
            &[lane, group, next],
        );
        of_lane(decoder, from[0], lane)
    });
    let function = lanewise!(|[low, high, group, _], _| B16.truncate(low >> (group % 2 * 16))
        | B16.truncate(high >> (group % 2 * 16)) << 16);
    decoder.compute(function, Mode::of(Type::U32), to, &[low, high, group]);
    Ok(())
}

/// Matrix `a`, `b` or `c` of a product of this shape.
fn fragment(
    decoder: &mut Decoder<'_>,
    written: &Written<'_>,
    (name, ty): (char, Type),
    [m, n, k]: [usize; 3],
    operand: &Operand<'_>,
    is_target: bool,
) -> Result<Fragment> {
    let registers = decoder.elements(
        operand,
        (!is_target).then_some(if ty.bits() == 64 || name == 'c' && ty.bits() == 32 {
            ty
        } else {
            Type::Bits(32)
        }),
    )?;
    let in_register = (32 / ty.bits() as usize).max(1);
    let (rows, columns, run) = match name {
        'a' => (m, k, in_register),
        'b' => (n, k, in_register),
        _ => (m, n, 2),
    };
    let fragment = Fragment { ty, rows, columns, run, registers };
    let repeats = written.name == "wmma" && name != 'c' && ty == Type::Float(Format::F16);
    let count = if repeats { 8 } else { fragment.in_lane() / in_register };
    match fragment.registers.len() {
        // Volta's `m8n8k4` is four products at once.
        _ if columns == 0
            || columns % (4 * run) != 0
            || !fragment.in_lane().is_multiple_of(in_register)
            || fragment.in_lane() > count * in_register =>
        {
            Err(written.unsupported())
        }
        found if found == count => Ok(fragment),
        found => Err(written.malformed(format_args!(
            "needs {count} registers for its matrix `{name}`, not {found}"
        ))),
    }
}

/// `mma` and `wmma.mma`.
fn product(decoder: &mut Decoder<'_>, written: &mut Written<'_>, shape: [usize; 3]) -> Result<()> {
    let layouts = [(); 2].map(|()| written.choose(&[("row", true), ("col", false)]));
    let saturates = written.flag("satfinite");
    written.ignore(&["rn"]);
    let half = Type::Float(Format::F16);
    let types = match std::iter::from_fn(|| written.take(element_type)).collect::<Vec<_>>()[..] {
        [d, c] if written.name == "wmma" => [d, half, half, c],
        [d, a, b, c] if written.name == "wmma" || layouts == [Some(true), Some(false)] => {
            [d, a, b, c]
        }
        _ => return Err(written.unsupported()),
    };
    if saturates && types[0] != Type::Signed(32) {
        return Err(written.unsupported());
    }
    let operands = written.counted(4)?;
    let mut nth = |index: usize, name| {
        fragment(decoder, written, (name, types[index]), shape, &operands[index], index == 0)
    };
    let product = Product {
        factors: [nth(1, 'a')?, nth(2, 'b')?],
        addend: nth(3, 'c')?,
        result: nth(0, 'c')?,
        saturates,
    };
    decoder.emit(Op::Product(Box::new(product)));
    Ok(())
}

/// `wmma.load` and `wmma.store`.
fn fragment_transfer(
    decoder: &mut Decoder<'_>,
    written: &mut Written<'_>,
    shape: [usize; 3],
    is_store: bool,
) -> Result<()> {
    let name = written.require(&[("a", 'a'), ("b", 'b'), ("c", 'c'), ("d", 'c')])?;
    let is_by_rows = written.require(&[("row", true), ("col", false)])? != (name == 'b');
    let (space, ty) =
        (written.space(), written.take(element_type).ok_or_else(|| written.unsupported())?);
    let operands = written.counted(written.operands.len().clamp(2, 3))?;
    let fragment =
        fragment(decoder, written, (name, ty), shape, &operands[usize::from(is_store)], !is_store)?;
    let address = decoder.address(&operands[usize::from(!is_store)], space)?;
    let width = if is_by_rows { fragment.columns } else { fragment.rows };
    let stride = match operands.get(2) {
        Some(given) => decoder.source(given, Type::U32)?,
        None => decoder.number(width as u64),
    };
    let size = decoder.number(ty.bytes() as u64);
    let times = lanewise!(|[a, b, c, d], _| Type::U32
        .truncate(a)
        .wrapping_mul(b)
        .wrapping_add(c.wrapping_mul(d)));
    let stride = decoder.computed(times, Mode::of(Type::U64), &[stride, size]);
    // Rows of eight bytes may be packed.
    require_aligned(decoder, address, if width * ty.bytes() < 16 { ZERO } else { stride });
    let [down, across] = if is_by_rows { [stride, size] } else { [size, stride] };
    let run = decoder.number(fragment.run as u64);
    let step = decoder.computed(times, Mode::of(Type::U64), &[run, across]);
    let (own, each) = (by_lane(decoder, ZERO, [down, step]), fragment.in_register());
    let start = moved(decoder, address, own);
    for (index, &register) in fragment.registers.iter().enumerate() {
        // Neighbours in a row are one access.
        let parts = if is_by_rows { 1 } else { each };
        let places = (0..parts).map(|part| {
            let (row, column) = fragment.origin(index * each + part);
            let (row, column) = (decoder.number(row as u64), decoder.number(column as u64));
            let offset = decoder.computed(times, Mode::of(Type::U64), &[row, down, column, across]);
            moved(decoder, start, offset)
        });
        let places: Vec<_> = places.collect();
        transfer(
            decoder,
            register,
            Type::Bits((ty.bits() as usize * each / parts) as u8),
            &places,
            is_store,
        );
    }
    exchange(decoder, Exchange::Sync, SINK, [ZERO; 2]);
    Ok(())
}
