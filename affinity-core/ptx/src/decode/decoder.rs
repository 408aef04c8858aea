//! The code so far, with its registers and variables.

use std::collections::HashMap;

use super::scopes::{Binding, Scopes};
use super::uses::Choice;
use crate::arithmetic::{Compute, Function, Mode, Spread, lanewise};
use crate::code::{
    CARRY, Code, Constant, Flow, Frame, Instruction, Line, MAX_LOCAL, Op, PC_BITS, SHARED_SPACING,
    SINK, Slot, Variable, ZERO, window,
};
use crate::error::{Error, Result};
use crate::syntax::declaration::{Declaration, Initial};
use crate::syntax::outline::{Item, Outline};
use crate::types::{Register, Space, Type};

const MAX_REGISTERS: Register = 1 << 19;
/// As on GPUs.
const MAX_PARAMETERS: usize = 32_764;
const MAX_STATIC_SHARED: usize = 256 << 10;
const MAX_SHARED_VARIABLES: usize = 4000;

pub(super) struct Decoder<'a> {
    pub(super) outline: &'a Outline,
    pub(super) code: Code,
    /// The outline's functions that the kernel needs, in the order of the code's.
    pub(super) wanted: Vec<usize>,
    pub(super) scopes: Scopes,
    /// That of the function at hand.
    pub(super) frame: Frame,
    /// That of the instruction at hand.
    pub(super) guard: Option<(Register, bool)>,
    pub(super) spread: Spread,
    pub(super) line: Line,
    /// Each instruction's.
    pub(super) choices: Vec<Option<Choice>>,
    /// Each register's.
    types: Vec<Type>,
    numbers: HashMap<u64, Register>,
    /// The register with the address of each of the outline's variables.
    variables: HashMap<usize, Register>,
    /// The address of each of the outline's shared variables.
    shared: HashMap<usize, u64>,
    wants_tables: bool,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(outline: &'a Outline) -> Self {
        let constants = vec![(ZERO, Constant::Number(0))];
        Self {
            outline,
            code: Code { registers: CARRY + 1, constants, ..Code::default() },
            wanted: Vec::new(),
            scopes: Scopes::new(),
            frame: Frame::default(),
            guard: None,
            spread: Spread::Bits,
            line: Line::default(),
            choices: Vec::new(),
            types: vec![Type::U32; CARRY as usize + 1],
            numbers: HashMap::from([(0, ZERO)]),
            variables: HashMap::new(),
            shared: HashMap::new(),
            wants_tables: false,
        }
    }

    pub(super) fn malformed(&self, why: impl std::fmt::Display) -> Error {
        Error::malformed(self.line.ptx, why)
    }

    pub(super) fn pc(&self) -> u32 {
        self.code.instructions.len() as u32
    }

    pub(super) fn is_in_kernel(&self) -> bool {
        self.code.functions.is_empty()
    }

    pub(super) fn check_size(&self) -> Result<()> {
        if self.pc() + 1 >= 1 << PC_BITS || self.code.registers >= MAX_REGISTERS {
            let what = "a kernel of more than half a million instructions or registers";
            return Err(Error::unsupported(self.line.ptx, what));
        }
        Ok(())
    }

    pub(super) fn start_function(&mut self) {
        (self.scopes, self.line) = (Scopes::new(), Line::default());
        self.frame = Frame { register: self.register(Type::U32), bytes: 0, align: 16 };
    }

    pub(super) fn end_function(&mut self) -> Result<()> {
        self.guard = None;
        self.emit(if self.is_in_kernel() { Op::Exit } else { Op::Return });
        self.scopes.close(&mut self.code)?;
        self.check_size()
    }

    pub(super) fn register(&mut self, ty: Type) -> Register {
        self.types.push(ty);
        self.code.registers += 1;
        self.code.registers - 1
    }

    pub(super) fn constant(&mut self, constant: Constant) -> Register {
        let register = self.register(Type::U64);
        self.code.constants.push((register, constant));
        register
    }

    pub(super) fn number(&mut self, value: u64) -> Register {
        if let Some(&register) = self.numbers.get(&value) {
            return register;
        }
        let register = self.constant(Constant::Number(value));
        self.numbers.insert(value, register);
        register
    }

    pub(super) fn emit(&mut self, op: Op) {
        self.code.instructions.push(Instruction { guard: self.guard, op });
        self.code.lines.push(self.line);
        self.choices.push(None);
    }

    /// Notes that the last instruction is a choice.
    pub(super) fn chose(&mut self, choice: Option<Choice>) {
        if let Some(last) = self.choices.last_mut() {
            *last = choice;
        }
    }

    pub(super) fn width(&self, register: Register) -> u8 {
        self.types[register as usize].bits() as u8
    }

    pub(super) fn can_hold_address(&self, register: Register) -> bool {
        self.types[register as usize].bits() == 64
    }

    pub(super) fn is_predicate(&self, register: Register) -> bool {
        self.types[register as usize] == Type::Predicate
    }

    pub(super) fn flow(&mut self, to: Register, flow: Flow) {
        if self.can_hold_address(to) {
            // A narrow register has no flows of its own.
            let wide = |from| if self.can_hold_address(from) { from } else { ZERO };
            let flow = match flow {
                Flow::Copy(from) => Flow::Copy(wide(from)),
                Flow::Sum(a, b) => Flow::Sum(wide(a), wide(b)),
                Flow::Difference(a, b) => Flow::Difference(wide(a), wide(b)),
                Flow::Mix(from) => Flow::Mix(wide(from)),
                Flow::Load(_) | Flow::Unknown => flow,
            };
            self.code.flows.push((to, flow));
        }
    }

    /// Emits an instruction whose flows the caller notes.
    pub(super) fn emit_compute(
        &mut self,
        function: Function,
        mode: Mode,
        to: Register,
        from: &[Register],
    ) {
        let from = std::array::from_fn(|index| from.get(index).copied().unwrap_or(ZERO));
        let (spread, width) = (self.spread, self.width(to));
        self.emit(Op::Compute(Compute { function, mode, to, from, spread, width }));
    }

    /// Emits an instruction that is no pointer arithmetic.
    pub(super) fn compute(
        &mut self,
        function: Function,
        mode: Mode,
        to: Register,
        from: &[Register],
    ) {
        self.emit_compute(function, mode, to, from);
        for &from in from {
            self.flow(to, Flow::Mix(from));
        }
    }

    /// [`compute`](Self::compute), into a new register.
    pub(super) fn computed(
        &mut self,
        function: Function,
        mode: Mode,
        from: &[Register],
    ) -> Register {
        let to = self.register(mode.ty);
        self.compute(function, mode, to, from);
        to
    }

    pub(super) fn copy(&mut self, to: Register, from: Register) {
        self.emit_compute(lanewise!(|[a, ..], _| a), Mode::of(Type::U64), to, &[from]);
        self.flow(to, Flow::Copy(from));
    }

    pub(super) fn add(&mut self, to: Register, a: Register, b: Register) {
        self.emit_compute(
            lanewise!(|[a, b, ..], _| a.wrapping_add(b)),
            Mode::of(Type::U64),
            to,
            &[a, b],
        );
        self.flow(to, Flow::Sum(a, b));
    }

    /// The address of one of the outline's functions, which the kernel then needs.
    pub(super) fn function_address(&mut self, index: usize) -> u64 {
        let address = window::FUNCTIONS + index as u64;
        self.code.addresses.entry(address).or_insert_with(|| {
            self.wanted.push(index);
            self.wanted.len() - 1
        });
        address
    }

    /// Makes the kernel need each function whose address a variable starts with.
    pub(super) fn want_functions_in_tables(&mut self) {
        if std::mem::replace(&mut self.wants_tables, true) {
            return;
        }
        let outline = self.outline;
        for (_, value) in outline.variables.iter().flat_map(|variable| &variable.initial) {
            if let Initial::Address { name, .. } = value
                && let Some(&Item::Function(index)) = outline.names.get(name)
                && outline.functions[index].body.is_some()
            {
                self.function_address(index);
            }
        }
    }

    /// A register with the address of one of the outline's variables.
    pub(super) fn variable_address(&mut self, index: usize) -> Result<Register> {
        if let Some(&register) = self.variables.get(&index) {
            return Ok(register);
        }
        let Declaration { name, bytes, space, is_extern, .. } = &self.outline.variables[index];
        if *is_extern {
            return Err(Error::new(format_args!("it uses `{name}`, which is not in its module")));
        }
        let register = self.constant(Constant::Variable(self.code.variables.len()));
        let is_constant = *space == Some(Space::Constant);
        self.code.variables.push(Variable {
            name: name.clone(),
            index,
            bytes: *bytes,
            is_constant,
        });
        self.variables.insert(index, register);
        Ok(register)
    }

    fn shared_address(&mut self, variable: &Declaration) -> Result<u64> {
        if variable.is_extern {
            return Ok(SHARED_SPACING);
        }
        let shared = &mut self.code.shared;
        shared.push((variable.name.clone(), variable.bytes));
        if shared.len() > MAX_SHARED_VARIABLES
            || shared.iter().map(|one| one.1).sum::<usize>() > MAX_STATIC_SHARED
        {
            return Err(variable.malformed("no GPU has this much shared memory"));
        }
        Ok((shared.len() as u64 + 1) * SHARED_SPACING)
    }

    /// The address of the shared memory that the driver reserves for cooperative groups.
    pub(super) fn reserved_shared(&mut self) -> u64 {
        let shared = &mut self.code.shared;
        let index = *self.code.reserved.get_or_insert_with(|| {
            shared.push(("reserved".to_owned(), 1024));
            shared.len() - 1
        });
        (index as u64 + 2) * SHARED_SPACING
    }

    fn frame_offset(&mut self, variable: &Declaration) -> Result<usize> {
        let offset = self.frame.bytes.next_multiple_of(variable.align);
        self.frame.bytes = offset + variable.bytes;
        self.frame.align = self.frame.align.max(variable.align);
        if self.frame.bytes > MAX_LOCAL {
            return Err(variable.malformed("a thread has at most 512 KiB of local memory"));
        }
        Ok(offset)
    }

    pub(super) fn declare(&mut self, variable: &Declaration) -> Result<()> {
        let Declaration { name, ty, vector, line, .. } = variable;
        let binding = match (variable.space, variable.count) {
            (None, Some(count)) if *vector == 1 => {
                self.scopes.bind_family(name, count, *ty);
                return Ok(());
            }
            (None, None) if *vector == 1 => Binding::Register(self.register(*ty)),
            (None, None) => {
                let registers: Vec<_> = (0..*vector).map(|_| self.register(*ty)).collect();
                for (part, &register) in
                    "xyzw".chars().zip(&registers).chain("rgba".chars().zip(&registers))
                {
                    self.scopes.bind(&format!("{name}.{part}"), Binding::Register(register));
                }
                Binding::Vector(registers)
            }
            (Some(Space::Shared), None) => Binding::Shared(self.shared_address(variable)?),
            (Some(Space::Local), None) => Binding::Local(self.frame_offset(variable)?),
            (Some(Space::Parameter), None) => return self.declare_slot(variable).map(drop),
            _ => {
                return Err(Error::unsupported(
                    *line,
                    format_args!("such a declaration as that of `{name}`"),
                ));
            }
        };
        self.scopes.bind(name, binding);
        self.check_size()
    }

    pub(super) fn declare_slot(&mut self, variable: &Declaration) -> Result<Slot> {
        let (slot, binding);
        if variable.space.is_some() {
            let offset = self.frame_offset(variable)?;
            slot = Slot {
                register: self.register(Type::U64),
                frame: Some(offset..offset + variable.bytes),
            };
            binding = Binding::Slot(slot.clone());
        } else {
            slot = Slot { register: self.register(variable.ty), frame: None };
            binding = Binding::Register(slot.register);
        }
        self.scopes.bind(&variable.name, binding);
        Ok(slot)
    }

    pub(super) fn declare_argument(&mut self, parameter: &Declaration) -> Result<()> {
        let start = self
            .code
            .parameters
            .last()
            .map_or(0, |last| last.end)
            .next_multiple_of(parameter.align);
        let bytes = start..start + parameter.bytes;
        if bytes.end > MAX_PARAMETERS {
            return Err(parameter.malformed("a kernel has at most 32,764 bytes of parameters"));
        }
        self.scopes.bind(&parameter.name, Binding::Argument(bytes.clone()));
        self.code.parameters.push(bytes);
        Ok(())
    }

    /// What a name means here. It is never [`Binding::Unused`].
    pub(super) fn find(&mut self, name: &str) -> Result<Option<Binding>> {
        Ok(Some(match self.scopes.find(name) {
            Some(Binding::Unused(ty, depth)) => {
                let binding = Binding::Register(self.register(ty));
                self.scopes.bind_at(depth, name, binding.clone());
                binding
            }
            Some(binding) => binding,
            None if name == "_" => Binding::Register(SINK),
            None => match self.outline.names.get(name) {
                None => return Ok(None),
                Some(&Item::Function(index)) => Binding::Function(index),
                Some(&Item::Variable(index)) => Binding::Variable(index),
                Some(&Item::Shared(index)) => {
                    if !self.shared.contains_key(&index) {
                        let address = self.shared_address(&self.outline.shared[index])?;
                        self.shared.insert(index, address);
                    }
                    Binding::Shared(self.shared[&index])
                }
            },
        }))
    }
}
