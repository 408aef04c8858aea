//! One instance of a `safe fn` under test: checking a call against its conditions, and running it.

use std::cell::Cell;

use super::call::Call;
use super::draw::{Launch, Trial};
use super::inputs::{Inputs, Role};
use crate::Result;
use crate::kernel::{Contents, Outcome, Rig};
use crate::memory::region::Region;

/// What the `safe fn` does, with its arguments from a trial.
pub(super) type Body = fn(&mut Trial<'_>) -> Result<()>;

/// The work of one check of the conditions.
const CHECK: u64 = 100;

/// How large a call may be.
#[derive(Clone, Copy, Default)]
pub(super) struct Limits {
    pub(super) instructions: u64,
    /// For each buffer.
    pub(super) bytes: usize,
}

/// The first condition that a call does not meet.
pub(super) struct Unmet {
    /// How many have held before it.
    pub(super) held: usize,
    pub(super) why: String,
}

pub(super) struct Subject {
    pub(super) inputs: Inputs,
    pub(super) limits: Limits,
    /// What has been done so far, in instructions. Unlike the time, it is the same in every run.
    work: Cell<u64>,
    rig: Rig,
    body: Body,
}

/// As on a device, an empty buffer's is null.
fn address(input: usize, len: usize) -> u64 {
    if len == 0 { 0 } else { (input as u64 + 1) << 40 }
}

impl Subject {
    pub(super) fn new(rig: Rig, body: Body) -> Self {
        let mut inputs = Inputs::default();
        drop(body(&mut Trial::learning(&mut inputs)));
        Self { inputs, limits: Limits::default(), work: Cell::new(0), rig, body }
    }

    pub(super) fn work(&self) -> u64 {
        self.work.get()
    }

    fn call(&self, numbers: &[i128], launch: Launch<'_>) -> Result<(), Unmet> {
        self.work.set(self.work() + CHECK);
        let lens = self.inputs.all.iter().map(|input| input.len(numbers)).enumerate();
        let mut regions: Vec<_> =
            lens.map(|(input, len)| Region::on_no_device(address(input, len), len)).collect();
        let mut trial = Trial::giving(&self.inputs, numbers, &mut regions, launch);
        (self.body)(&mut trial).map_err(|error| Unmet { held: trial.held, why: error.to_string() })
    }

    pub(super) fn check(&self, numbers: &[i128]) -> Result<(), Unmet> {
        self.call(numbers, &mut |_, _| {})
    }

    pub(super) fn run(&self, call: &Call) -> Outcome {
        let each = self.inputs.all.iter().zip(&call.contents).enumerate();
        let contents = each.filter_map(|(index, (input, bytes))| {
            let (address, write) = match input.role {
                Role::Variable => (None, true),
                Role::Buffer { write, .. } if !input.is_absent(&call.numbers) => {
                    (Some(address(index, input.len(&call.numbers))), write)
                }
                _ => return None,
            };
            Some(Contents { name: &input.name, address, bytes, element: input.bytes, write })
        });
        let contents: Vec<_> = contents.collect();
        let mut ran = (Outcome::Ended, 0);
        let met = self.call(&call.numbers, &mut |grid, args| {
            ran = self.rig.run(grid, args, &contents, self.limits.instructions);
        });
        let bytes = call.contents.iter().map(|bytes| bytes.len() as u64).sum::<u64>();
        self.work.set(self.work() + ran.1 + bytes / 64);
        met.map_or_else(|unmet| Outcome::Skipped(unmet.why), |()| ran.0)
    }
}
