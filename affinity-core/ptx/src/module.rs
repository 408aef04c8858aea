//! A module and its kernels.

use std::ops::Range;

use crate::code::{Code, window};
use crate::error::{Error, Result};
use crate::launch::Launch;
use crate::syntax::declaration::Initial;
use crate::syntax::outline::{Item, Outline};
use crate::{decode, run};

/// The PTX of one source file.
pub struct Module {
    text: String,
    outline: Outline,
}

impl Module {
    /// Reads what the PTX declares. An error in a function's body comes from [`Module::kernel`].
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self { outline: Outline::read(text)?, text: text.to_owned() })
    }

    /// The symbols of its kernels.
    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        let kernels =
            self.outline.functions.iter().filter(|one| one.is_kernel && one.body.is_some());
        kernels.map(|kernel| &*kernel.name)
    }

    /// Decodes a kernel, with the functions that it calls.
    pub fn kernel(&self, symbol: &str) -> Result<Kernel> {
        match self.outline.names.get(symbol) {
            Some(&Item::Function(index)) if self.outline.functions[index].is_kernel => {
                decode::kernel(&self.text, &self.outline, index).map(Kernel)
            }
            _ => Err(Error::new(format_args!("the PTX has no kernel `{symbol}`"))),
        }
    }

    /// The symbol and the size of each global and constant variable. The caller gives them memory.
    pub fn variables(&self) -> impl ExactSizeIterator<Item = (&str, usize)> {
        self.outline.variables.iter().map(|variable| (&*variable.name, variable.bytes))
    }

    /// The bytes that variable `index` starts with, given the address of each variable.
    pub fn initial_value(&self, index: usize, addresses: &[u64]) -> Result<Vec<u8>> {
        let variables = &self.outline.variables;
        if index >= variables.len() || addresses.len() != variables.len() {
            return Err(Error::new(format_args!("the module has {} variables", variables.len())));
        }
        let (variable, width) = (&variables[index], variables[index].ty.bytes());
        let mut bytes = vec![0; variable.bytes];
        for (element, value) in &variable.initial {
            let bits = match value {
                Initial::Number(bits) => *bits,
                Initial::Address { name, offset, byte } => {
                    let address = match self.outline.names.get(name) {
                        Some(&Item::Variable(index)) => addresses[index],
                        Some(&Item::Function(index)) => window::FUNCTIONS + index as u64,
                        _ => {
                            return Err(
                                variable.malformed(format!("`{name}` has no global address"))
                            );
                        }
                    };
                    address.wrapping_add(*offset) >> (8 * byte.unwrap_or(0))
                }
            };
            bytes[element * width..][..width].copy_from_slice(&bits.to_le_bytes()[..width]);
        }
        Ok(bytes)
    }
}

/// A kernel that is ready to run.
pub struct Kernel(Code);

impl Kernel {
    /// The size of each parameter.
    pub fn parameters(&self) -> impl ExactSizeIterator<Item = usize> {
        self.0.parameters.iter().map(Range::len)
    }

    /// The bytes of its static shared memory.
    pub fn static_shared(&self) -> usize {
        let own =
            self.0.shared.iter().enumerate().filter(|(index, _)| Some(*index) != self.0.reserved);
        own.map(|(_, variable)| variable.1).sum()
    }

    /// The most threads that a block may have.
    pub fn max_threads(&self) -> usize {
        self.0.max_threads
    }

    /// Runs a launch to its end, or to its first fault. What it prints is added to `output`.
    pub fn run(&self, launch: &Launch<'_>, output: &mut String) -> Result<()> {
        run::launch(&self.0, launch, output)
    }
}
