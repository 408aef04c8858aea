//! What names mean inside a function.

use std::collections::HashMap;
use std::ops::Range;

use crate::code::{Code, Op, Slot};
use crate::error::{Error, Result};
use crate::types::{Register, Type};

const MAX_DEPTH: usize = 128;

#[derive(Clone)]
pub(super) enum Binding {
    Register(Register),
    Vector(Vec<Register>),
    /// A register of a `%r<8>` that has not been used yet, and the depth of its scope.
    Unused(Type, usize),
    /// A shared address.
    Shared(u64),
    /// An offset in the frame.
    Local(usize),
    /// A function's parameter or result, or one for a call.
    Slot(Slot),
    /// The bytes of one of the kernel's parameters.
    Argument(Range<usize>),
    /// One of the module's global or constant variables.
    Variable(usize),
    Function(usize),
    Targets(Vec<String>),
}

/// A use of a label: the instruction, and which of its targets it is.
struct Jump {
    label: String,
    pc: u32,
    index: usize,
}

#[derive(Default)]
struct Scope {
    names: HashMap<String, Binding>,
    /// Each `%r<8>`.
    families: HashMap<String, (u64, Type)>,
    labels: HashMap<String, u32>,
    jumps: Vec<Jump>,
}

pub(super) struct Scopes(Vec<Scope>);

impl Scopes {
    /// With the scope of a function's parameters open.
    pub(super) fn new() -> Self {
        Self(vec![Scope::default()])
    }

    pub(super) fn depth(&self) -> usize {
        self.0.len()
    }

    fn innermost(&mut self) -> &mut Scope {
        let last = self.0.len() - 1;
        &mut self.0[last]
    }

    pub(super) fn open(&mut self, line: u32) -> Result<()> {
        if self.depth() > MAX_DEPTH {
            return Err(Error::unsupported(
                line,
                format_args!("more than {MAX_DEPTH} nested braces"),
            ));
        }
        self.0.push(Scope::default());
        Ok(())
    }

    /// Ends a scope, and points the branches to its labels at them.
    pub(super) fn close(&mut self, code: &mut Code) -> Result<()> {
        let scope = self.0.pop().unwrap_or_default();
        for jump in scope.jumps {
            let pc = jump.pc as usize;
            match (scope.labels.get(&jump.label), &mut code.instructions[pc].op, self.0.last_mut())
            {
                (Some(&label), Op::Branch(target), _) => *target = label,
                (Some(&label), Op::BranchTable(_, targets), _) => targets[jump.index] = label,
                (_, _, Some(outer)) => outer.jumps.push(jump),
                (_, _, None) => {
                    let why = format!("there is no label `{}`", jump.label);
                    return Err(Error::malformed(code.lines[pc].ptx, why));
                }
            }
        }
        Ok(())
    }

    pub(super) fn label(&mut self, name: &str, pc: u32, line: u32) -> Result<()> {
        match self.innermost().labels.insert(name.to_owned(), pc) {
            None => Ok(()),
            Some(_) => {
                Err(Error::malformed(line, format_args!("the label `{name}` is defined twice")))
            }
        }
    }

    pub(super) fn jump(&mut self, label: &str, pc: u32, index: usize) {
        self.innermost().jumps.push(Jump { label: label.to_owned(), pc, index });
    }

    pub(super) fn bind(&mut self, name: &str, binding: Binding) {
        self.bind_at(self.depth() - 1, name, binding);
    }

    pub(super) fn bind_at(&mut self, depth: usize, name: &str, binding: Binding) {
        self.0[depth].names.insert(name.to_owned(), binding);
    }

    pub(super) fn bind_family(&mut self, prefix: &str, count: u64, ty: Type) {
        self.innermost().families.insert(prefix.to_owned(), (count, ty));
    }

    pub(super) fn find(&self, name: &str) -> Option<Binding> {
        let digits = name.bytes().rev().take(20).take_while(u8::is_ascii_digit).count();
        self.0.iter().enumerate().rev().find_map(|(depth, scope)| {
            scope.names.get(name).cloned().or_else(|| {
                (name.len() - digits..name.len()).find_map(|split| {
                    let &(count, ty) = scope.families.get(&name[..split])?;
                    (name[split..].parse::<u64>().ok()? < count)
                        .then_some(Binding::Unused(ty, depth))
                })
            })
        })
    }
}
