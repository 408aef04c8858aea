//! What all the blocks of a launch share.

use std::cell::Cell;

use super::global::{Global, Region, Sort};
use super::marks::Causes;
use super::order::Time;
use super::origins::{self, Origin};
use crate::code::{Code, Constant, window};
use crate::launch::{Launch, Value};
use crate::types::{Register, Row};

pub(super) struct Machine<'a> {
    pub(super) code: &'a Code,
    pub(super) launch: &'a Launch<'a>,
    pub(super) global: Global<'a>,
    /// Each register's.
    pub(super) origins: Vec<Origin>,
    /// The kernel's parameters, as it sees them.
    pub(super) parameters: Vec<Cell<u8>>,
    pub(super) time: Time,
    pub(super) causes: Causes,
    /// What `%clock` and `%globaltimer` read.
    pub(super) clock: u64,
    pub(super) output: String,
    constants: Vec<(Register, u64)>,
    /// The registers of warps that have ended. The next warp takes them while they are in the cache.
    pub(super) spare: Vec<Vec<Row>>,
}

/// A little-endian number of up to 8 bytes.
#[inline]
pub(super) fn number(bytes: &[Cell<u8>]) -> u64 {
    bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(byte.get()))
}

#[inline]
pub(super) fn set_number(bytes: &[Cell<u8>], number: u64) {
    bytes.iter().zip(number.to_le_bytes()).for_each(|(cell, byte)| cell.set(byte));
}

impl<'a> Machine<'a> {
    /// `workspace` is the memory of [`window::GRID`].
    pub(super) fn new(
        code: &'a Code,
        launch: &'a Launch<'a>,
        workspace: &'a [Cell<u8>],
    ) -> Result<Self, String> {
        let mut global = Global::new(launch.memory);
        let parameters = vec![Cell::new(0); code.parameters.last().map_or(0, |last| last.end)];
        let mut buffers = Vec::new();
        let (mut ranges, mut whole) = (code.parameters.iter(), 0..0);
        for argument in launch.arguments {
            if argument.field.is_none() {
                whole = ranges.next().cloned().unwrap_or_default();
            }
            let range = argument
                .field
                .map_or(whole.clone(), |offset| whole.start + offset..whole.start + offset + 8);
            if range.end > whole.end {
                return Err(format!("has no room for an address in `{}`", argument.name));
            }
            let place = &parameters[range.clone()];
            match argument.value {
                Value::Bytes(bytes) => {
                    place.iter().zip(bytes).for_each(|(cell, &byte)| cell.set(byte));
                }
                Value::Buffer { address, bytes, element, is_writable } => {
                    set_number(place, address);
                    let sort = if is_writable { Sort::BufferMut } else { Sort::Buffer };
                    let region = Region::new(argument.name, sort, address, bytes.len(), element);
                    global.add(region, bytes);
                    buffers.push(range.start);
                }
            }
        }
        for variable in &code.variables {
            let missing =
                || format!("uses the variable `{}`, which has been given no memory", variable.name);
            let address = *launch.variables.get(variable.index).ok_or_else(missing)?;
            let rest = global.rest_of_allocation(address).unwrap_or_default();
            let sort = if variable.is_constant { Sort::Constant } else { Sort::Variable };
            let bytes = rest.get(..variable.bytes).ok_or_else(missing)?;
            global.add(Region::new(&variable.name, sort, address, variable.bytes, 1), bytes);
        }
        if launch.is_cooperative {
            global.add(
                Region::new("the grid's barrier", Sort::Variable, window::GRID, workspace.len(), 1),
                workspace,
            );
        }
        let value = |constant| match constant {
            Constant::Number(value) => value,
            Constant::Variable(index) => global.views[buffers.len() + index].region.start,
            Constant::Argument(at, ty) => ty.extend(number(&parameters[at..][..ty.bytes()])),
        };
        let constants = code
            .constants
            .iter()
            .map(|&(register, constant)| (register, value(constant)))
            .collect();
        let origins = origins::analyse(code, |constant| match constant {
            Constant::Variable(index) => Origin::view(buffers.len() + index),
            Constant::Argument(at, ty) if ty.bits() == 64 => {
                buffers.binary_search(&at).map_or(Origin::FOREIGN, Origin::view)
            }
            _ => Origin::FOREIGN,
        });
        let (time, output, spare) = (Time::new(), String::new(), Vec::new());
        Ok(Self {
            code,
            launch,
            global,
            origins,
            parameters,
            time,
            causes: Causes::default(),
            clock: 0,
            output,
            constants,
            spare,
        })
    }

    /// The registers for a warp that starts.
    pub(super) fn registers(&mut self) -> Vec<Row> {
        self.spare.pop().unwrap_or_else(|| {
            let mut rows = vec![Row::uniform(0); self.code.registers as usize];
            self.constants
                .iter()
                .for_each(|&(register, value)| rows[register as usize] = Row::uniform(value));
            rows
        })
    }

    pub(super) fn threads(&self) -> usize {
        self.launch.threads.iter().product::<u32>() as usize
    }
}
