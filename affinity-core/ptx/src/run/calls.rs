//! Calls and returns. Each lane has a stack of its own.

use std::cell::Cell;

use super::fault::Outcome;
use super::machine::{number, set_number};
use super::warp::{Activation, POISON, Path, Running};
use crate::code::{Call, Function, LOCAL_START, MAX_LOCAL, Op, Slot};

const MAX_DEPTH: usize = 1024;

/// The value of a parameter or a result.
type Bytes = Vec<Cell<u8>>;

impl<'a> Running<'_, 'a> {
    fn current(&self, lane: usize) -> &'a Function {
        &self.machine.code.functions
            [self.warp.lanes[lane].calls.last().map_or(0, |call| call.function)]
    }

    /// Gives a lane a frame for a function. False if it has no room.
    pub(super) fn push_frame(&mut self, function: &Function, lane: usize) -> bool {
        let local = &mut self.warp.lanes[lane].local;
        let start = local.len().next_multiple_of(function.frame.align);
        local.resize(start + function.frame.bytes, Cell::new(POISON));
        self.warp.rows[function.frame.register as usize][lane] = LOCAL_START + start as u64;
        local.len() <= MAX_LOCAL
    }

    /// The bytes of a slot of the function that a lane is in, unless it is a register.
    fn in_frame(&self, slot: &Slot, lane: usize) -> Option<&[Cell<u8>]> {
        let local = &self.warp.lanes[lane].local;
        let frame = &local[local.len() - self.current(lane).frame.bytes..];
        slot.frame.clone().map(|range| &frame[range])
    }

    fn read_slots(&self, slots: &[Slot], lane: usize) -> Vec<Bytes> {
        let register = |slot: &Slot| {
            self.warp.rows[slot.register as usize][lane].to_le_bytes().map(Cell::new).into()
        };
        slots
            .iter()
            .map(|slot| self.in_frame(slot, lane).map_or_else(|| register(slot), <[_]>::to_vec))
            .collect()
    }

    fn write_slots(&mut self, slots: &[Slot], values: &[Bytes], lane: usize) {
        for (slot, value) in slots.iter().zip(values) {
            match self.in_frame(slot, lane) {
                Some(place) => place.iter().zip(value).for_each(|(to, from)| to.set(from.get())),
                None => self.warp.rows[slot.register as usize][lane] = number(value),
            }
        }
    }

    pub(super) fn call(&mut self, call: &Call, pc: u32, lane: usize) -> Outcome {
        let code = self.machine.code;
        let index = code
            .addresses
            .get(&self.warp.rows[call.target as usize][lane])
            .filter(|&&index| index != 0);
        let index = *index.ok_or_else(|| {
            self.fault(
                pc,
                lane,
                "calls through a pointer to no function that it or a variable's initialiser names",
            )
        })?;
        let (function, arguments) =
            (&code.functions[index], self.read_slots(&call.arguments, lane));
        if (arguments.len(), call.results.len())
            != (function.parameters.len(), function.results.len())
        {
            return Err(self.fault(
                pc,
                lane,
                format!("calls `{}` with the wrong signature", function.name),
            ));
        }
        if let Some(builtin) = function.builtin {
            let arguments: Vec<_> = arguments.iter().map(|bytes| number(bytes)).collect();
            let result = vec![Cell::new(0); 8];
            set_number(&result, self.builtin(builtin, &arguments, pc, lane)?);
            self.write_slots(&call.results, &[result], lane);
            self.warp.make_ready(Path { pc: pc + 1, mask: 1 << lane });
            return Ok(());
        }
        let state = &mut self.warp.lanes[lane];
        let is_recursive = state.calls.iter().any(|outer| outer.function == index);
        let registers = if is_recursive { function.registers.clone() } else { 0..0 };
        let saved = registers.map(|register| self.warp.rows[register as usize][lane]).collect();
        state.calls.push(Activation {
            call: pc,
            function: index,
            local_before: state.local.len(),
            saved,
        });
        if state.calls.len() > MAX_DEPTH || !self.push_frame(function, lane) {
            return Err(self.fault(
                pc,
                lane,
                format!("overflows its stack of {MAX_DEPTH} calls and 512 KiB"),
            ));
        }
        self.write_slots(&function.parameters, &arguments, lane);
        self.warp.make_ready(Path { pc: function.instructions.start, mask: 1 << lane });
        Ok(())
    }

    pub(super) fn leave(&mut self, lane: usize) {
        let function = self.current(lane);
        let (results, state) =
            (self.read_slots(&function.results, lane), &mut self.warp.lanes[lane]);
        let Some(Activation { call: pc, local_before, saved, .. }) = state.calls.pop() else {
            return;
        };
        state.local.truncate(local_before);
        for (register, value) in function.registers.clone().zip(saved) {
            self.warp.rows[register as usize][lane] = value;
        }
        if let Op::Call(call) = &self.machine.code.instructions[pc as usize].op {
            self.write_slots(&call.results, &results, lane);
        }
        self.warp.make_ready(Path { pc: pc + 1, mask: 1 << lane });
    }
}
