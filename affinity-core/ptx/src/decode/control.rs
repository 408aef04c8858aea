//! Branches, calls, barriers, and what a warp's lanes do together.

use super::decoder::Decoder;
use super::scopes::Binding;
use super::written::Written;
use crate::code::{Barrier, Call, Collective, Exchange, Op, Reduction, SINK, Slot, Special, ZERO};
use crate::error::Result;
use crate::syntax::statement::Operand;
use crate::types::Type;

pub(super) fn flow(decoder: &mut Decoder<'_>, written: &mut Written<'_>) -> Result<()> {
    written.ignore(&["uni"]);
    let op = match written.name {
        "bra" => {
            let &[Operand::Name(label, 0)] = written.counted(1)? else {
                return Err(written.malformed("needs a label"));
            };
            decoder.scopes.jump(label, decoder.pc(), 0);
            Op::Branch(0)
        }
        "brx" => {
            written.require(&[("idx", ())])?;
            let [index, Operand::Name(list, 0)] = written.counted(2)? else {
                return Err(written.malformed("needs a list of labels"));
            };
            let Binding::Targets(labels) = decoder.binding(list)? else {
                return Err(written.malformed("needs a list of labels"));
            };
            let index = decoder.source(index, Type::U32)?;
            for (position, label) in labels.iter().enumerate() {
                decoder.scopes.jump(label, decoder.pc(), position);
            }
            Op::BranchTable(index, vec![0; labels.len()].into())
        }
        "call" => Op::Call(Box::new(call(decoder, written)?)),
        "nanosleep" => {
            written.ignore(&["u32"]);
            Op::Sleep(decoder.source(&written.counted(1)?[0], Type::U32)?)
        }
        // Kernels run one after another.
        "griddepcontrol" => return written.require(&[("wait", ()), ("launch_dependents", ())]),
        name => {
            written.counted(0)?;
            match name {
                "trap" | "brkpt" => Op::Trap,
                "ret" if !decoder.is_in_kernel() => Op::Return,
                _ => Op::Exit,
            }
        }
    };
    decoder.emit(op);
    Ok(())
}

fn call(decoder: &mut Decoder<'_>, written: &Written<'_>) -> Result<Call> {
    let (results, rest) = match &written.operands[..] {
        [Operand::List(results), rest @ ..] => (&results[..], rest),
        rest => (&[][..], rest),
    };
    let (function, name, arguments) = match rest {
        [function @ Operand::Name(name, 0), Operand::List(arguments), ..] => {
            (function, name, &arguments[..])
        }
        [function @ Operand::Name(name, 0), ..] => (function, name, &[][..]),
        _ => return Err(written.malformed("needs a function")),
    };
    if !matches!(decoder.binding(name)?, Binding::Function(_)) {
        decoder.want_functions_in_tables();
    }
    let mut slots = |operands: &[Operand<'_>], is_result: bool| {
        let slot = |operand: &Operand<'_>| {
            if let Operand::Name(name, 0) = operand
                && let Some(Binding::Slot(slot)) = decoder.find(name)?
            {
                return Ok(slot);
            }
            let register = if is_result {
                decoder.target(operand)
            } else {
                decoder.source(operand, Type::U64)
            };
            Ok(Slot { register: register?, frame: None })
        };
        operands.iter().map(slot).collect::<Result<Vec<_>>>()
    };
    let (arguments, results) = (slots(arguments, false)?, slots(results, true)?);
    Ok(Call { target: decoder.source(function, Type::U64)?, arguments, results })
}

pub(super) fn barrier(decoder: &mut Decoder<'_>, written: &mut Written<'_>) -> Result<()> {
    if written.flag("warp") {
        written.require(&[("sync", ())])?;
        let members = decoder.source(&written.counted(1)?[0], Type::U32)?;
        decoder.emit(Op::Collective(Collective {
            exchange: Exchange::Sync,
            members,
            to: [SINK; 2],
            from: [ZERO; 3],
        }));
        return Ok(());
    }
    written.ignore(&["cta"]);
    let is_aligned = written.flag("aligned") || written.name == "bar";
    let form = written.require(&["sync", "arrive", "red"].map(|form| (form, form)))?;
    let reduces = form == "red";
    let reduction = if reduces {
        written.ty()?;
        Some(written.require(&[
            ("popc", Reduction::Count),
            ("and", Reduction::All),
            ("or", Reduction::Any),
        ])?)
    } else {
        None
    };
    let least = if reduces { 3 } else { 1 };
    let has_count = written.operands.len() > least || form == "arrive";
    let operands = written.counted(least + usize::from(has_count))?;
    let mut number =
        |index: usize| decoder.source(&operands[usize::from(reduces) + index], Type::U32);
    let (id, threads) = (number(0)?, has_count.then(|| number(1)).transpose()?);
    let reduction = match reduction {
        Some(reduction) => {
            let predicate = decoder.source(&operands[operands.len() - 1], Type::Predicate)?;
            Some((reduction, decoder.target(&operands[0])?, predicate))
        }
        None => None,
    };
    decoder.emit(Op::Barrier(Barrier {
        id,
        threads,
        waits: form != "arrive",
        is_aligned,
        reduction,
    }));
    Ok(())
}

pub(super) fn collective(decoder: &mut Decoder<'_>, written: &mut Written<'_>) -> Result<()> {
    use Exchange::{
        Add, All, And, Any, Ballot, Butterfly, Down, Index, Max, Min, Or, Uniform, Up, Xor,
    };
    if written.name == "activemask" {
        written.ty()?;
        let (to, _) = decoder.operands(written, &[])?;
        decoder.emit(Op::Special(to, Special::ActiveMask));
        return Ok(());
    }
    written.require(&[("sync", ())])?;
    let ty = if written.name == "elect" { Type::U32 } else { written.ty()? };
    let exchange = match written.name {
        _ if ty.format().is_some() => Err(written.unsupported()),
        "shfl" => {
            written.require(&[("up", Up), ("down", Down), ("bfly", Butterfly), ("idx", Index)])
        }
        "vote" => {
            written.require(&[("all", All), ("any", Any), ("uni", Uniform), ("ballot", Ballot)])
        }
        "match" => {
            written.require(&[("any", Exchange::MatchAny(ty)), ("all", Exchange::MatchAll(ty))])
        }
        "redux" => written.require(&[
            ("add", Add),
            ("min", Min(ty)),
            ("max", Max(ty)),
            ("and", And),
            ("or", Or),
            ("xor", Xor),
        ]),
        _ => Ok(Exchange::Elect),
    }?;
    let (ty, count) = match written.name {
        "shfl" => (ty, 3),
        "vote" => (Type::Predicate, 1),
        "elect" => (ty, 0),
        _ => (ty, 1),
    };
    let (operands, mut from) = (written.counted(count + 2)?, [ZERO; 3]);
    for (register, operand) in from.iter_mut().zip(&operands[1..=count]) {
        *register = decoder.source(operand, ty)?;
    }
    let (to, members) =
        (decoder.targets(&operands[0])?, decoder.source(&operands[count + 1], Type::U32)?);
    decoder.emit(Op::Collective(Collective { exchange, members, to, from }));
    Ok(())
}
