//! The numbers that a value is made of.

use std::ops::RangeInclusive;

use half::{bf16, f16};

use super::random::Random;
use crate::__private::fields::Field;
use crate::__private::shape::Number;

/// One number in a value. That of a float is its bits.
#[derive(Clone, Copy)]
pub(super) struct Word {
    /// The name of its field, if it has one.
    pub(super) name: &'static str,
    offset: usize,
    bytes: usize,
    number: Number,
}

impl Word {
    /// The words of a value. A type that tells nothing of itself is taken for unsigned integers.
    pub(super) fn all(value: &Field) -> Vec<Self> {
        let mut words = Vec::new();
        for (name, place, number) in value.leaves() {
            let bytes = match number {
                Number::Bool | Number::I8 | Number::U8 | Number::F8E4M3 | Number::F8E5M2 => 1,
                Number::I16 | Number::U16 | Number::F16 | Number::Bf16 => 2,
                Number::I32 | Number::U32 | Number::F32 => 4,
                Number::I64 | Number::U64 | Number::I128 | Number::U128 | Number::F64 => 8,
                Number::Other => 1 << place.len().trailing_zeros().min(2),
            };
            words.extend(place.step_by(bytes).map(|offset| Self { name, offset, bytes, number }));
        }
        words
    }

    pub(super) fn is_float(self) -> bool {
        matches!(self.number, Number::F16 | Number::Bf16 | Number::F32 | Number::F64)
    }

    pub(super) fn range(self) -> RangeInclusive<i128> {
        let count = 1 << (8 * self.bytes);
        match self.number {
            Number::Bool => 0..=1,
            Number::I8 | Number::I16 | Number::I32 | Number::I64 => -count / 2..=count / 2 - 1,
            _ => 0..=count - 1,
        }
    }

    /// The number in its range that has the same low bits.
    pub(super) fn wrap(self, number: i128) -> i128 {
        let (least, most) = self.range().into_inner();
        (number.wrapping_sub(least) & (most - least)) + least
    }

    pub(super) fn read(self, value: &[u8]) -> i128 {
        let mut bytes = [0; 16];
        bytes[..self.bytes].copy_from_slice(&value[self.offset..][..self.bytes]);
        self.wrap(i128::from_le_bytes(bytes))
    }

    pub(super) fn write(self, value: &mut [u8], number: i128) {
        value[self.offset..][..self.bytes].copy_from_slice(&number.to_le_bytes()[..self.bytes]);
    }

    /// The word that is closest to an integer, or has its low bits.
    #[expect(clippy::cast_precision_loss, reason = "any float nearby will do")]
    pub(super) fn of_integer(self, number: i128) -> i128 {
        if self.is_float() { self.of_float(number as f64) } else { self.wrap(number) }
    }

    pub(super) fn of_float(self, number: f64) -> i128 {
        match self.number {
            Number::F16 => f16::from_f64(number).to_bits().into(),
            Number::Bf16 => bf16::from_f64(number).to_bits().into(),
            Number::F32 => (number as f32).to_bits().into(),
            _ => number.to_bits().into(),
        }
    }

    pub(super) fn extreme(self, random: &mut Random) -> i128 {
        if self.is_float() {
            let (infinite, nan) = (f64::INFINITY, f64::NAN);
            let floats = [nan, infinite, -infinite, -0.0, -1.0, 0.5, 1e-40, 6e4, 3e9, -3e9, 3e38];
            return self.of_float(random.pick(&floats));
        }
        let (least, most) = self.range().into_inner();
        let power = 1 << random.pick(&[15, 16, 24, 30, 31, 32, 62]);
        let (near_power, near_most) = (random.near(power), most - random.size(256));
        self.wrap(random.pick(&[least, most, most, -1, most / 2 + 1, near_power, near_most]))
    }

    pub(super) fn show(self, number: i128) -> String {
        match self.number {
            Number::Bool => (number != 0).to_string(),
            Number::F16 => format!("{:?}", f16::from_bits(number as u16)),
            Number::Bf16 => format!("{:?}", bf16::from_bits(number as u16)),
            Number::F32 => format!("{:?}", f32::from_bits(number as u32)),
            Number::F64 => format!("{:?}", f64::from_bits(number as u64)),
            _ => number.to_string(),
        }
    }
}
