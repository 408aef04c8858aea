//! The product of two matrices whose elements are spread over a warp's registers, as tensor cores have them.

use super::exact::{Layout, Rounding};
use crate::types::{Format, Register, Row, Type, WARP};

/// A matrix in registers. The second factor is held as its transpose.
///
/// It is cut into tiles of 8 rows, which are numbered down the columns. Four lanes hold a row of a tile.
pub(crate) struct Fragment {
    pub(crate) ty: Type,
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    /// How many neighbours in a row a lane holds.
    pub(crate) run: usize,
    /// Those beyond what the matrix needs repeat the others.
    pub(crate) registers: Vec<Register>,
}

impl Fragment {
    pub(crate) fn in_register(&self) -> usize {
        (32 / self.ty.bits() as usize).max(1)
    }

    pub(crate) fn in_lane(&self) -> usize {
        self.rows * self.columns / WARP
    }

    /// The row and the column of lane 0's element with this index.
    pub(crate) fn origin(&self, index: usize) -> (usize, usize) {
        let (tile, down) = (index % self.in_lane() / self.run, self.rows / 8);
        (tile % down * 8, tile / down * 4 * self.run + index % self.run)
    }

    /// Each element's index by rows, its register, its lane, and its first bit there.
    pub(crate) fn elements(&self) -> impl Iterator<Item = (usize, Register, usize, u32)> {
        (0..self.in_lane()).flat_map(move |index| {
            let ((row, column), each) = (self.origin(index), self.in_register());
            let (register, shift) =
                (self.registers[index / each], (index % each) as u32 * self.ty.bits());
            (0..WARP).map(move |lane| {
                (
                    (row + lane / 4) * self.columns + column + lane % 4 * self.run,
                    register,
                    lane,
                    shift,
                )
            })
        })
    }

    /// Its elements by rows. Every one is exact as a double.
    pub(crate) fn read(&self, rows: &[Row]) -> Vec<f64> {
        let mut all = vec![0.0; self.rows * self.columns];
        for (at, register, lane, shift) in self.elements() {
            let bits = self.ty.truncate(rows[register as usize][lane] >> shift);
            all[at] = match self.ty {
                Type::Float(Format::TF32) => f32::from_bits(bits as u32 & !0x1fff).into(),
                Type::Float(Format::F64) => f64::from_bits(bits),
                Type::Float(format) => Layout::of(format).widen(bits),
                ty => (ty.extend(bits) as i32).into(),
            };
        }
        all
    }
}

/// `d = a * b + c`.
pub(crate) struct Product {
    pub(crate) factors: [Fragment; 2],
    pub(crate) addend: Fragment,
    pub(crate) result: Fragment,
    pub(crate) saturates: bool,
}

impl Product {
    pub(crate) fn run(&self, rows: &mut [Row]) {
        let ([a, b], c) =
            (self.factors.each_ref().map(|factor| factor.read(rows)), self.addend.read(rows));
        let (depth, Fragment { ty, columns, .. }) = (self.factors[0].columns, &self.result);
        for &register in &self.result.registers {
            rows[register as usize].set(u32::MAX, 0);
        }
        for (at, register, lane, shift) in self.result.elements() {
            let pairs = a[at / columns * depth..][..depth].iter().zip(&b[at % columns * depth..]);
            let sum = pairs.fold(c[at], |sum, (a, b)| {
                if *ty == Type::Float(Format::F64) { a.mul_add(*b, sum) } else { sum + a * b }
            });
            let rounded = |format, rounding| {
                Layout::of(format).round(Layout::of(Format::F64).exact(sum.to_bits()), rounding)
            };
            let bits = match *ty {
                Type::Float(Format::F64) => sum.to_bits(),
                Type::Float(Format::F32) if sum.abs() <= f32::MAX.into() => {
                    rounded(Format::F32, Rounding::Zero)
                }
                Type::Float(format) => rounded(format, Rounding::Nearest),
                _ if self.saturates => sum as i32 as u64,
                _ => sum as i64 as u64,
            };
            rows[register as usize][lane] |= ty.truncate(bits) << shift;
        }
    }
}
