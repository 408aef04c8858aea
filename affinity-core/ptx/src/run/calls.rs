//! Calls and returns. Each lane has a stack of its own.

use std::cell::Cell;
use std::ops::Range;

use super::fault::Outcome;
use super::machine::number;
use super::marks::{FRESH, Mark};
use super::warp::{Activation, POISON, Path, Running};
use crate::code::{Call, Function, LOCAL_START, MAX_LOCAL, Op, Slot};

const MAX_DEPTH: usize = 1024;

/// The value of a parameter or a result.
struct Value {
    bytes: Vec<Cell<u8>>,
    /// For each 8 of them.
    marks: Vec<Mark>,
}

impl Value {
    fn of(number: u64, mark: Mark) -> Self {
        Self { bytes: number.to_le_bytes().map(Cell::new).into(), marks: vec![mark] }
    }
}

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
        self.warp.local_marks[lane].renew_from(start, local.len());
        self.warp.rows[function.frame.register as usize][lane] = LOCAL_START + start as u64;
        // A GPU would have saved the registers on the stack.
        let state = &self.warp.lanes[lane];
        state.local.len() + 4 * state.calls.last().map_or(0, |call| call.all_saved) <= MAX_LOCAL
    }

    /// Where a slot of the function that a lane is in lies in its local memory, unless it is a register.
    fn in_frame(&self, slot: &Slot, lane: usize) -> Option<Range<usize>> {
        let frame = self.warp.lanes[lane].local.len() - self.current(lane).frame.bytes;
        slot.frame.clone().map(|range| frame + range.start..frame + range.end)
    }

    fn read_slots(&self, slots: &[Slot], lane: usize) -> Vec<Value> {
        let value = |slot: &Slot| match self.in_frame(slot, lane) {
            Some(range) => {
                let marks = range
                    .clone()
                    .step_by(8)
                    .map(|at| self.warp.local_marks[lane].get(at, (range.end - at).min(8)));
                Value { marks: marks.collect(), bytes: self.warp.lanes[lane].local[range].to_vec() }
            }
            None => Value::of(
                self.warp.rows[slot.register as usize][lane],
                self.mark(slot.register, lane),
            ),
        };
        slots.iter().map(value).collect()
    }

    fn write_slots(&mut self, slots: &[Slot], values: &[Value], lane: usize) {
        for (slot, Value { bytes, marks }) in slots.iter().zip(values) {
            if let Some(range) = self.in_frame(slot, lane) {
                let local = &self.warp.lanes[lane].local;
                local[range.clone()].iter().zip(bytes).for_each(|(to, from)| to.set(from.get()));
                for (at, &mark) in range.clone().step_by(8).zip(marks) {
                    self.warp.local_marks[lane].set(at, (range.end - at).min(8), mark, local.len());
                }
            } else {
                self.warp.rows[slot.register as usize][lane] = number(bytes);
                self.set_mark(
                    slot.register,
                    lane,
                    marks.first().copied().filter(|mark| mark.cause != FRESH).unwrap_or_default(),
                );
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
            let arguments: Vec<_> = arguments.iter().map(|value| number(&value.bytes)).collect();
            let result = Value::of(self.builtin(builtin, &arguments, pc, lane)?, Mark::default());
            self.write_slots(&call.results, &[result], lane);
            self.warp.make_ready(Path { pc: pc + 1, mask: 1 << lane });
            return Ok(());
        }
        let is_recursive = self.warp.lanes[lane].calls.iter().any(|outer| outer.function == index);
        let registers = if is_recursive { function.registers.clone() } else { 0..0 };
        let saved: Vec<_> = registers
            .map(|register| (self.warp.rows[register as usize][lane], self.mark(register, lane)))
            .collect();
        let state = &mut self.warp.lanes[lane];
        state.calls.push(Activation {
            call: pc,
            function: index,
            local_before: state.local.len(),
            all_saved: saved.len() + state.calls.last().map_or(0, |outer| outer.all_saved),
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
        self.warp.local_marks[lane].renew_from(local_before, local_before);
        for (register, (value, mark)) in function.registers.clone().zip(saved) {
            self.warp.rows[register as usize][lane] = value;
            self.set_mark(register, lane, mark);
        }
        if let Op::Call(call) = &self.machine.code.instructions[pc as usize].op {
            self.write_slots(&call.results, &results, lane);
        }
        self.warp.make_ready(Path { pc: pc + 1, mask: 1 << lane });
    }
}
