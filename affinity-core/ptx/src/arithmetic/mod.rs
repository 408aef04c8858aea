//! What instructions compute from registers alone.

pub(crate) mod bits;
pub(crate) mod convert;
pub(crate) mod exact;
pub(crate) mod float;
pub(crate) mod integer;
pub(crate) mod matrix;
#[cfg(test)]
mod tests;

use crate::types::{Register, Row, Type, WARP, lanes};
use exact::Rounding;

/// An instruction's modifiers.
#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub(crate) struct Mode {
    pub(crate) ty: Type,
    /// The second type, where there are two: what `cvt` converts from, or what `set` compares.
    pub(crate) source: Type,
    pub(crate) rounding: Rounding,
    pub(crate) ftz: bool,
    pub(crate) saturate: bool,
    pub(crate) relu: bool,
    /// What else an instruction chooses among. Each function says what it means.
    pub(crate) choice: u8,
    pub(crate) flag: bool,
}

impl Mode {
    pub(crate) fn of(ty: Type) -> Self {
        Self {
            ty,
            source: ty,
            rounding: Rounding::Nearest,
            ftz: false,
            saturate: false,
            relu: false,
            choice: 0,
            flag: false,
        }
    }
}

/// One lane's operands.
pub(crate) type Operands = [u64; 4];

/// What an instruction computes.
#[derive(Clone, Copy)]
pub(crate) struct Function {
    pub(crate) one_lane: fn(u64, u64, u64, u64, &Mode) -> u64,
    /// The same, compiled into a loop over a whole warp.
    pub(crate) all_lanes: Option<fn(&Compute, &mut [Row])>,
}

/// Which bits of a result may change with some bits of an operand.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spread {
    /// Those that do when the operand's are all zeros or all ones, as it only moves and combines bits.
    Bits,
    /// The same, and all above them.
    Upward,
    /// All, unless the written part of an operand settles the result.
    Comparison,
    /// All in the same half of 32 bits.
    Halves,
    /// All in the upper of two parts this wide with the first operand, and in the lower with the second.
    Packed(u8),
    /// All, with any of this many low bits of an operand.
    Whole(u8),
}

/// An instruction that sets one register from up to four.
pub(crate) struct Compute {
    pub(crate) function: Function,
    pub(crate) mode: Mode,
    pub(crate) to: Register,
    pub(crate) from: [Register; 4],
    pub(crate) spread: Spread,
    /// The bits of the register that it sets.
    pub(crate) width: u8,
}

impl Compute {
    #[inline]
    fn sources<'a>(&self, rows: &'a [Row]) -> [&'a Row; 4] {
        let [a, b, c, d] = self.from;
        [&rows[a as usize], &rows[b as usize], &rows[c as usize], &rows[d as usize]]
    }

    #[inline]
    fn of_lane(&self, rows: &[Row], lane: usize) -> u64 {
        let [a, b, c, d] = self.sources(rows);
        (self.function.one_lane)(a[lane], b[lane], c[lane], d[lane], &self.mode)
    }

    /// The lanes in which an operand, or what the result replaces, is marked.
    #[inline]
    pub(crate) fn marked(&self, rows: &[Row]) -> u32 {
        let [a, b, c, d] = self.sources(rows);
        a.marked | b.marked | c.marked | d.marked | rows[self.to as usize].marked
    }

    #[inline]
    pub(crate) fn run(&self, rows: &mut [Row], mask: u32) {
        match self.function.all_lanes {
            _ if self.sources(rows).iter().all(|source| source.is_uniform()) => {
                let value = self.of_lane(rows, 0);
                rows[self.to as usize].set(mask, value);
            }
            Some(all_lanes) if mask == u32::MAX => all_lanes(self, rows),
            _ => {
                lanes(mask)
                    .for_each(|lane| rows[self.to as usize][lane] = self.of_lane(rows, lane));
            }
        }
    }

    #[inline]
    pub(crate) fn all_lanes(&self, rows: &mut [Row], one: impl Fn(Operands, Mode) -> u64) {
        let (mode, [a, b, c, d], mut result) = (self.mode, self.sources(rows), [0; WARP]);
        for (lane, result) in result.iter_mut().enumerate() {
            *result = one([a[lane], b[lane], c[lane], d[lane]], mode);
        }
        *rows[self.to as usize] = result;
    }
}

/// Gives a closure's parameters their types.
#[inline]
pub(crate) fn apply(operands: Operands, mode: Mode, one: impl Fn(Operands, Mode) -> u64) -> u64 {
    one(operands, mode)
}

/// Makes a [`Function`] of what one lane computes, with no loop of its own. Those take long to compile.
macro_rules! lane_by_lane {
    ($one:expr) => {
        $crate::arithmetic::Function {
            one_lane: |a, b, c, d, mode| $crate::arithmetic::apply([a, b, c, d], *mode, $one),
            all_lanes: None,
        }
    };
}
pub(crate) use lane_by_lane;

/// Makes a [`Function`] of what one lane computes, for an instruction that is common and cheap.
macro_rules! lanewise {
    ($one:expr) => {
        $crate::arithmetic::Function {
            all_lanes: Some(|compute, rows| compute.all_lanes(rows, $one)),
            ..$crate::arithmetic::lane_by_lane!($one)
        }
    };
}
pub(crate) use lanewise;
