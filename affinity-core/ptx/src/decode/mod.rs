//! From a kernel's text to its [`Code`], with every function that it may call.

mod compare;
mod control;
mod convert;
mod decoder;
mod flags;
mod float;
mod integer;
mod memory;
mod operands;
mod scopes;
mod tensor;
mod uses;
mod written;

use std::collections::HashMap;

use crate::code::{Builtin, Code, Constant, Flow, Function, Line, Op};
use crate::error::{Error, Result};
use crate::syntax::lex::{Lexer, Position};
use crate::syntax::outline::{self, Outline};
use crate::syntax::statement::{self, Location, Operand, Statement};
use crate::types::Type;
use decoder::Decoder;
use scopes::Binding;
use written::Written;

pub(crate) fn kernel(text: &str, outline: &Outline, index: usize) -> Result<Code> {
    let mut decoder = Decoder::new(outline);
    decoder.function_address(index);
    while let Some(&index) = decoder.wanted.get(decoder.code.functions.len()) {
        function(&mut decoder, text, &outline.functions[index])?;
    }
    let (mut code, kernel) = (decoder.code, &outline.functions[index]);
    code.max_threads = kernel.max_threads.map_or(1024, |most| most.min(1024) as usize);
    code.required_threads = kernel.required_threads;
    code.files.clone_from(&outline.files);
    flags::find(&mut code);
    uses::follow(&mut code, &mut decoder.choices);
    follow_calls(&mut code);
    Ok(code)
}

fn builtin(function: &outline::Function) -> Option<Builtin> {
    match (&*function.name, function.parameters.len(), function.body) {
        ("vprintf", 2, None) => Some(Builtin::Printf),
        ("__assertfail", 5, None) => Some(Builtin::AssertFail),
        ("free", 1, None) => Some(Builtin::Free),
        _ => None,
    }
}

fn function(decoder: &mut Decoder<'_>, text: &str, declared: &outline::Function) -> Result<()> {
    let (first_instruction, first_register) = (decoder.pc(), decoder.code.registers);
    decoder.start_function();
    let (mut parameters, mut results) = (Vec::new(), Vec::new());
    for parameter in &declared.parameters {
        if decoder.is_in_kernel() {
            decoder.declare_argument(parameter)?;
        } else {
            parameters.push(decoder.declare_slot(parameter)?);
        }
    }
    for result in &declared.results {
        results.push(decoder.declare_slot(result)?);
    }
    match declared.body {
        Some(at) => body(decoder, text, at)?,
        None if builtin(declared).is_some() => {}
        None => {
            return Err(Error::new(format_args!(
                "it calls `{}`, which is not in its module; the interpreter supplies only `printf` and `assert`",
                declared.name
            )));
        }
    }
    decoder.end_function()?;
    decoder.code.functions.push(Function {
        name: declared.name.clone(),
        instructions: first_instruction..decoder.pc(),
        registers: first_register..decoder.code.registers,
        frame: decoder.frame,
        parameters,
        results,
        builtin: builtin(declared),
    });
    Ok(())
}

fn body(decoder: &mut Decoder<'_>, text: &str, at: Position) -> Result<()> {
    let lexer = &mut Lexer::new(text, at)?;
    let mut callers: HashMap<Location, Location> = HashMap::new();
    let short = |[file, line, _]: Location| [file as u32, line as u32];
    loop {
        decoder.line.ptx = lexer.at.line;
        match Statement::read(lexer)? {
            Statement::Open => decoder.scopes.open(decoder.line.ptx)?,
            Statement::Close => {
                decoder.scopes.close(&mut decoder.code)?;
                if decoder.scopes.depth() <= 1 {
                    return Ok(());
                }
            }
            Statement::Declarations(all) => all.iter().try_for_each(|one| decoder.declare(one))?,
            Statement::Label(name) => decoder.scopes.label(name, decoder.pc(), decoder.line.ptx)?,
            Statement::Targets(name, labels) => decoder.scopes.bind(name, Binding::Targets(labels)),
            // Line 0 is code that the compiler made up, which the line before describes best.
            Statement::Location([_, 0, _], _) | Statement::Other => {}
            Statement::Location(at, inlined) => {
                let caller = inlined.map(|call| callers.get(&call).copied().unwrap_or(call));
                callers.insert(at, caller.unwrap_or(at));
                decoder.line = Line {
                    ptx: 0,
                    source: short(at),
                    caller: caller.map(short).unwrap_or_default(),
                };
            }
            Statement::Instruction(opcode, guard) => {
                let mut written = Written::new(opcode, decoder.line.ptx);
                // Their operands have a syntax of their own.
                if ["tex", "tld4", "suld", "sust", "sured"].contains(&written.name)
                    || opcode.contains(".tensor")
                {
                    return Err(written.unsupported());
                }
                written.operands = statement::operands(lexer, written.name == "call")?;
                instruction(decoder, &mut written, guard.as_ref())?;
            }
        }
    }
}

fn instruction(
    decoder: &mut Decoder<'_>,
    written: &mut Written<'_>,
    guard: Option<&Operand<'_>>,
) -> Result<()> {
    (decoder.guard, decoder.spread) = (None, written.spread());
    decoder.guard = match guard {
        None => None,
        Some(&Operand::Not(name)) => {
            Some((decoder.source(&Operand::Name(name, 0), Type::Predicate)?, false))
        }
        Some(predicate) => Some((decoder.source(predicate, Type::Predicate)?, true)),
    };
    match written.name {
        "mov" => convert::mov(decoder, written),
        "cvt" => convert::cvt(decoder, written),
        "set" | "setp" | "selp" | "slct" => compare::decode(decoder, written),
        "ld" | "ldu" | "st" => memory::transfer(decoder, written),
        "atom" | "red" => memory::atomic(decoder, written),
        "cp" => memory::copy(decoder, written),
        "cvta" | "isspacep" => memory::convert_address(decoder, written),
        "membar" | "fence" | "prefetch" | "prefetchu" | "createpolicy" => {
            memory::hint(decoder, written)
        }
        "bra" | "brx" | "call" | "ret" | "exit" | "trap" | "brkpt" | "nanosleep"
        | "griddepcontrol" => control::flow(decoder, written),
        "bar" | "barrier" => control::barrier(decoder, written),
        "shfl" | "vote" | "match" | "redux" | "elect" | "activemask" => {
            control::collective(decoder, written)
        }
        "mma" | "wmma" | "ldmatrix" | "stmatrix" | "movmatrix" => tensor::decode(decoder, written),
        _ if written.has_float_type() => float::decode(decoder, written),
        _ => integer::decode(decoder, written),
    }?;
    written.finish()?;
    decoder.check_size()
}

/// Adds the flows from arguments to parameters, and from results back.
fn follow_calls(code: &mut Code) {
    let constants: HashMap<_, _> = code.constants.iter().copied().collect();
    let mut has_indirect = false;
    for instruction in &code.instructions {
        let Op::Call(call) = &instruction.op else { continue };
        if let Some(Constant::Number(address)) = constants.get(&call.target)
            && let Some(&index) = code.addresses.get(address)
        {
            let Function { parameters, results, .. } = &code.functions[index];
            let pairs =
                parameters.iter().zip(&call.arguments).chain(call.results.iter().zip(results));
            code.flows.extend(pairs.map(|(to, from)| (to.register, Flow::Copy(from.register))));
        } else {
            has_indirect = true;
            code.flows.extend(call.results.iter().map(|slot| (slot.register, Flow::Unknown)));
        }
    }
    if has_indirect {
        let parameters = code.functions.iter().flat_map(|function| &function.parameters);
        code.flows.extend(parameters.map(|slot| (slot.register, Flow::Unknown)));
    }
}
