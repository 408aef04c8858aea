//! From operands to registers.

use super::decoder::Decoder;
use super::scopes::Binding;
use super::written::Written;
use crate::arithmetic::{Function, Mode, lanewise};
use crate::code::{Address, Flow, Op, SINK, Special, ZERO, window};
use crate::error::{Error, Result};
use crate::syntax::declaration::literal;
use crate::syntax::statement::Operand;
use crate::types::{Register, Space, Type};

fn special(name: &str) -> Option<Special> {
    if let Some((name, axis)) = name.split_once('.') {
        let axis = ["x", "y", "z"].iter().position(|&known| known == axis)?;
        return match name {
            "%tid" => Some(Special::Thread(axis)),
            "%ntid" => Some(Special::Threads(axis)),
            "%ctaid" => Some(Special::Block(axis)),
            "%nctaid" => Some(Special::Blocks(axis)),
            _ => None,
        };
    }
    Some(match name {
        "%laneid" => Special::Lane,
        "%warpid" => Special::Warp,
        "%lanemask_eq" => Special::Lanes(|own| own),
        "%lanemask_lt" => Special::Lanes(|own| own - 1),
        "%lanemask_le" => Special::Lanes(|own| own | (own - 1)),
        "%lanemask_gt" => Special::Lanes(|own| !(own | (own - 1))),
        "%lanemask_ge" => Special::Lanes(|own| !(own - 1)),
        "%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo" => Special::Clock,
        "%envreg1" => Special::Grid,
        "%dynamic_smem_size" => Special::DynamicShared,
        _ => return None,
    })
}

impl Decoder<'_> {
    pub(super) fn binding(&mut self, name: &str) -> Result<Binding> {
        self.find(name)?.ok_or_else(|| {
            let specials = [
                "%cluster",
                "%ncluster",
                "%smid",
                "%nsmid",
                "%nwarpid",
                "%gridid",
                "%envreg",
                "%pm",
                "%clock_hi",
                "%globaltimer_hi",
                "%is_explicit_cluster",
                "%current_graph_exec",
                "%reserved_smem_offset",
                "%total_smem_size",
                "%aggr_smem_size",
            ];
            if specials.iter().any(|start| name.starts_with(start)) {
                Error::unsupported(self.line.ptx, format_args!("the special register `{name:.80}`"))
            } else {
                self.malformed(format_args!("`{name:.80}` is not declared"))
            }
        })
    }

    /// What a name stands for as an address in its own space.
    fn named_address(&mut self, name: &str) -> Result<Address> {
        let (space, base, offset) = match self.binding(name)? {
            Binding::Register(register) => (Space::Generic, register, 0),
            Binding::Shared(address) => (Space::Shared, ZERO, address),
            Binding::Local(offset) => (Space::Local, self.frame.register, offset as u64),
            Binding::Slot(slot) => (
                Space::Local,
                self.frame.register,
                slot.frame.map_or(0, |bytes| bytes.start as u64),
            ),
            Binding::Argument(bytes) => {
                (Space::Generic, ZERO, window::PARAMETERS + bytes.start as u64)
            }
            Binding::Variable(index) => (Space::Generic, self.variable_address(index)?, 0),
            Binding::Function(index) if self.outline.functions[index].is_kernel => {
                return Err(Error::unsupported(self.line.ptx, "a use of one kernel by another"));
            }
            Binding::Function(index) => (Space::Generic, ZERO, self.function_address(index)),
            _ => return Err(self.malformed(format_args!("`{name:.80}` cannot stand here"))),
        };
        Ok(Address { space, base, offset })
    }

    pub(super) fn address(&mut self, operand: &Operand<'_>, space: Space) -> Result<Address> {
        match *operand {
            Operand::Address(None, offset) => Ok(Address { space, base: ZERO, offset }),
            Operand::Address(Some(name), offset) => {
                let named = self.named_address(name)?;
                let space = if space == Space::Generic { named.space } else { space };
                Ok(Address { space, base: named.base, offset: named.offset.wrapping_add(offset) })
            }
            _ => Err(self.malformed("expected an address in brackets")),
        }
    }

    /// A register that holds an operand.
    pub(super) fn source(&mut self, operand: &Operand<'_>, ty: Type) -> Result<Register> {
        match *operand {
            Operand::Number(number) => match literal(number, ty) {
                Some(bits) => Ok(self.number(bits)),
                None => Err(self.malformed("a number does not have the instruction's type")),
            },
            Operand::Not(name) if ty == Type::Predicate => {
                let predicate = self.source(&Operand::Name(name, 0), ty)?;
                Ok(self.computed(lanewise!(|[a, ..], _| !a), Mode::of(ty), &[predicate]))
            }
            // The lower half of the address whose upper half is in `%envreg1`.
            Operand::Name("%envreg2", 0) => Ok(ZERO),
            Operand::Name("%reserved_smem_offset_1", 0) => {
                let address = self.reserved_shared();
                Ok(self.number(address))
            }
            Operand::Name(name, offset) => {
                if let Some(special) = special(name).filter(|_| offset == 0) {
                    let register = self.register(Type::U32);
                    self.emit(Op::Special(register, special));
                    return Ok(register);
                }
                let named = self.named_address(name)?;
                Ok(match (named.base, named.offset.wrapping_add(offset)) {
                    (base, 0) => base,
                    (ZERO, offset) => self.number(offset),
                    (base, offset) => {
                        let (sum, offset) = (self.register(Type::U64), self.number(offset));
                        self.add(sum, base, offset);
                        sum
                    }
                })
            }
            _ => Err(self.malformed("expected a register or a number")),
        }
    }

    pub(super) fn target(&mut self, operand: &Operand<'_>) -> Result<Register> {
        if let Operand::Name(name, 0) = *operand
            && let Binding::Register(register) = self.binding(name)?
        {
            return Ok(register);
        }
        Err(self.malformed("a result must go to a register"))
    }

    /// `d|p`, or `d` alone.
    pub(super) fn targets(&mut self, operand: &Operand<'_>) -> Result<[Register; 2]> {
        match *operand {
            Operand::Both(first, second) => Ok([
                self.target(&Operand::Name(first, 0))?,
                self.target(&Operand::Name(second, 0))?,
            ]),
            _ => Ok([self.target(operand)?, SINK]),
        }
    }

    /// The registers of a vector, or of a scalar. `ty` is that of a source; a target has none.
    pub(super) fn elements(
        &mut self,
        operand: &Operand<'_>,
        ty: Option<Type>,
    ) -> Result<Vec<Register>> {
        let items = match operand {
            Operand::List(items) => &items[..],
            Operand::Name(name, 0) => match self.find(name)? {
                Some(Binding::Vector(registers)) => return Ok(registers),
                _ => std::slice::from_ref(operand),
            },
            _ => std::slice::from_ref(operand),
        };
        items
            .iter()
            .map(|item| match ty {
                Some(ty) => self.source(item, ty),
                None => self.target(item),
            })
            .collect()
    }

    /// The target of an instruction, and its sources of these types.
    pub(super) fn operands(
        &mut self,
        written: &Written<'_>,
        types: &[Type],
    ) -> Result<(Register, Vec<Register>)> {
        let operands = written.counted(types.len() + 1)?;
        let sources =
            operands[1..].iter().zip(types).map(|(operand, &ty)| self.source(operand, ty));
        let sources = sources.collect::<Result<_>>()?;
        Ok((self.target(&operands[0])?, sources))
    }

    /// Emits an instruction that is one function of sources of these types.
    pub(super) fn simple(
        &mut self,
        written: &Written<'_>,
        function: Function,
        mode: Mode,
        types: &[Type],
    ) -> Result<()> {
        let (to, from) = self.operands(written, types)?;
        self.compute(function, mode, to, &from);
        Ok(())
    }

    /// Notes that these get values that may be any pointer.
    pub(super) fn unknown(&mut self, registers: &[Register]) {
        for &register in registers {
            self.flow(register, Flow::Unknown);
        }
    }
}
