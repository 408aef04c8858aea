//! Following marks through instructions, and reporting one that decides what a thread does.

use super::fault::{Fault, Outcome};
use super::machine::Machine;
use super::marks::{COMPUTED, Cause, Mark};
use super::warp::{Path, Running};
use crate::arithmetic::matrix::{Fragment, Product};
use crate::arithmetic::{Compute, Operands, Spread};
use crate::error::Check;
use crate::types::{Register, lanes};

/// The mark of what `function` makes of some operands. The caller cuts it to the result's width.
pub(super) fn through(
    function: impl Fn(Operands) -> u64,
    spread: Spread,
    values: Operands,
    marks: [Mark; 4],
) -> Mark {
    let bits = marks.map(|mark| mark.bits);
    let (any, cause) = (
        bits.iter().fold(0, |all, bits| all | bits),
        marks.iter().map(|mark| mark.cause).max().unwrap_or(0),
    );
    // Each operand's marked bits are all zeros or all ones, in each combination.
    let changing = || {
        let marked = (0..4).fold(0, |all, index| all | u32::from(bits[index] != 0) << index);
        let with = |ones: u32| {
            function(std::array::from_fn(|index| {
                if ones >> index & 1 == 1 {
                    values[index] | bits[index]
                } else {
                    values[index] & !bits[index]
                }
            }))
        };
        let first = with(0);
        (1..16).filter(|ones| ones & !marked == 0).fold(0, |all, ones| all | with(ones) ^ first)
    };
    let all_if = |is_marked: bool| u64::from(is_marked).wrapping_neg();
    let bits = match spread {
        _ if any == 0 => 0,
        Spread::Bits => return Mark { bits: changing(), cause },
        Spread::Upward => {
            let changing = changing();
            (changing | changing.wrapping_neg())
                | all_if(changing != 0) & (any | any.wrapping_neg())
        }
        Spread::Comparison => {
            all_if(bits.iter().any(|&bits| bits.trailing_ones() >= 8) || changing() != 0)
        }
        Spread::Halves => {
            all_if(any & 0xffff != 0) & 0xffff | all_if(any >> 16 & 0xffff != 0) << 16
        }
        Spread::Packed(width) => {
            let [upper, lower] = [0, 1].map(|operand| all_if(bits[operand] != 0) >> (64 - width));
            upper << width | lower
        }
        Spread::Whole(low) => all_if(any << (64 - low) != 0),
    };
    Mark { bits, cause: cause | COMPUTED }
}

impl Running<'_, '_> {
    #[inline]
    pub(super) fn mark(&self, register: Register, lane: usize) -> Mark {
        self.warp.marks.get(&self.warp.rows, register, lane)
    }

    pub(super) fn set_mark(&mut self, register: Register, lane: usize, mark: Mark) {
        self.warp.marks.set(&mut self.warp.rows, register, lane, mark);
    }

    /// The cause for what an instruction reads, as in "kernel `k` read element 3 of `x`, which nothing had written".
    pub(super) fn cause_at(&mut self, pc: u32, read: impl FnOnce(&Self) -> String) -> Cause {
        self.machine.causes.known(pc).unwrap_or_else(|| {
            let sentence = format!(
                "It comes from kernel `{}`, which at {} {}",
                self.machine.launch.name,
                self.machine.code.place(pc),
                read(self)
            );
            self.machine.causes.add_for(pc, sentence)
        })
    }

    /// The cause for the target of a `cp.async`. That instruction may have one for its source too.
    pub(super) fn pending_cause(&mut self, pc: u32) -> Cause {
        let Machine { causes, code, launch, .. } = &mut *self.machine;
        causes.known(!pc).unwrap_or_else(|| {
            let sentence = format!("It comes from kernel `{}`, which read the target of its `cp.async` at {} before it waited for that copy", launch.name, code.place(pc));
            causes.add_for(!pc, sentence)
        })
    }

    /// An error if a register that decides `what` is marked in one of the lanes.
    #[inline]
    pub(super) fn must_be_written(
        &self,
        register: Register,
        Path { pc, mask }: Path,
        what: &str,
    ) -> Outcome {
        match self.warp.rows[register as usize].marked & mask {
            0 => Ok(()),
            marked => Err(self.decides(register, pc, marked.trailing_zeros() as usize, what)),
        }
    }

    #[cold]
    fn decides(&self, register: Register, pc: u32, lane: usize, what: &str) -> Fault {
        let sentence = self.machine.causes.sentence(self.mark(register, lane).cause);
        let fault =
            self.fault(pc, lane, format!("lets a value that was never written decide {what}"));
        sentence.into_iter().fold(fault, Fault::and).found_by(Check::Unwritten)
    }

    /// Comes before the instruction, for the lanes in which an operand or the old result is marked.
    #[cold]
    pub(super) fn spread(&mut self, compute: &Compute, mask: u32) {
        let function =
            |[a, b, c, d]: Operands| (compute.function.one_lane)(a, b, c, d, &compute.mode);
        for lane in lanes(mask) {
            let (values, marks) = (
                compute.from.map(|from| self.warp.rows[from as usize][lane]),
                compute.from.map(|from| self.mark(from, lane)),
            );
            let Mark { bits, cause } = through(function, compute.spread, values, marks);
            self.set_mark(
                compute.to,
                lane,
                Mark { bits: bits & u64::MAX >> (64 - compute.width), cause },
            );
        }
    }

    /// For each element by rows, its cause if it is marked.
    fn causes(&self, matrix: &Fragment) -> Vec<Option<Cause>> {
        let mut all = vec![None; matrix.rows * matrix.columns];
        for (at, register, lane, shift) in matrix.elements() {
            let mark = self.mark(register, lane);
            all[at] = (matrix.ty.truncate(mark.bits >> shift) != 0).then_some(mark.cause);
        }
        all
    }

    /// An integer zero hides the other factor. A float does not, as that may be a NaN.
    pub(super) fn product(&mut self, product: &Product) {
        let Product { factors, addend, result, .. } = product;
        let mut registers = factors.iter().chain([addend]).flat_map(|matrix| &matrix.registers);
        let mut marks = Vec::new();
        if registers.any(|&register| self.warp.rows[register as usize].marked != 0) {
            let ([left, right], added, depth) = (
                factors.each_ref().map(|factor| self.causes(factor)),
                self.causes(addend),
                factors[0].columns,
            );
            let [x, y] = factors.each_ref().map(|factor| factor.read(&self.warp.rows));
            marks.extend(result.elements().filter_map(|(at, register, lane, shift)| {
                let mut pairs = (0..depth)
                    .map(|k| (at / result.columns * depth + k, at % result.columns * depth + k));
                let is_zero = |cause: Option<Cause>, value: f64| {
                    result.ty.is_integer() && cause.is_none() && value == 0.0
                };
                let cause = added[at].or_else(|| {
                    pairs.find_map(|(i, j)| {
                        left[i]
                            .or(right[j])
                            .filter(|_| !is_zero(left[i], x[i]) && !is_zero(right[j], y[j]))
                    })
                })?;
                Some((
                    register,
                    lane,
                    Mark { bits: result.ty.truncate(u64::MAX) << shift, cause: cause | COMPUTED },
                ))
            }));
        }
        product.run(&mut self.warp.rows);
        result.registers.iter().for_each(|&register| self.warp.rows[register as usize].marked = 0);
        for (register, lane, mark) in marks {
            self.set_mark(
                register,
                lane,
                Mark { bits: mark.bits | self.mark(register, lane).bits, ..mark },
            );
        }
    }
}
