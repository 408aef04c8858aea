//! PTX's types, and a register across a warp.

use std::ops::{Deref, DerefMut};

pub(crate) const WARP: usize = 32;

/// A value for each lane. The bits above an instruction's type mean nothing.
pub(crate) type Values = [u64; WARP];

/// One register of a warp.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    values: Values,
    /// All lanes are known to have the same value, so that one can compute for all.
    is_uniform: bool,
    /// The lanes in which some bits come from unwritten memory.
    pub(crate) marked: u32,
}

impl Row {
    pub(crate) const fn uniform(value: u64) -> Self {
        Self { values: [value; WARP], is_uniform: true, marked: 0 }
    }

    #[inline]
    pub(crate) fn is_uniform(&self) -> bool {
        self.is_uniform
    }

    /// Gives some lanes the same value.
    #[inline]
    pub(crate) fn set(&mut self, mask: u32, value: u64) {
        match mask {
            _ if self.is_uniform && self.values[0] == value => {}
            u32::MAX => (self.values, self.is_uniform) = ([value; WARP], true),
            _ => lanes(mask).for_each(|lane| self[lane] = value),
        }
    }

    /// The lanes for which it is true, as a predicate.
    #[inline]
    pub(crate) fn truths(&self) -> u32 {
        if self.is_uniform {
            (self[0] as u32 & 1).wrapping_neg()
        } else {
            lanes_where(self, |value| value & 1 == 1)
        }
    }
}

impl Deref for Row {
    type Target = Values;

    #[inline]
    fn deref(&self) -> &Values {
        &self.values
    }
}

impl DerefMut for Row {
    #[inline]
    fn deref_mut(&mut self) -> &mut Values {
        self.is_uniform = false;
        &mut self.values
    }
}

/// The index of a [`Row`].
pub(crate) type Register = u32;

/// The set bits of a mask, from the lowest.
#[inline]
pub(crate) fn lanes(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % WARP);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The lanes whose value passes a test.
#[inline]
pub(crate) fn lanes_where(row: &Values, test: impl Fn(u64) -> bool) -> u32 {
    row.iter().enumerate().fold(0, |mask, (lane, &value)| mask | u32::from(test(value)) << lane)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    E4M3,
    E5M2,
    F16,
    BF16,
    TF32,
    F32,
    F64,
}

impl Format {
    #[inline]
    pub(crate) fn bits(self) -> u32 {
        match self {
            Self::E4M3 | Self::E5M2 => 8,
            Self::F16 | Self::BF16 => 16,
            Self::TF32 | Self::F32 => 32,
            Self::F64 => 64,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Type {
    Predicate,
    Bits(u8),
    Unsigned(u8),
    Signed(u8),
    Float(Format),
    /// Two floats in one register.
    Pair(Format),
}

impl Type {
    pub(crate) const U32: Self = Self::Unsigned(32);
    pub(crate) const U64: Self = Self::Unsigned(64);

    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "pred" => Self::Predicate,
            "f16" => Self::Float(Format::F16),
            "bf16" => Self::Float(Format::BF16),
            "tf32" => Self::Float(Format::TF32),
            "f32" => Self::Float(Format::F32),
            "f64" => Self::Float(Format::F64),
            "f16x2" => Self::Pair(Format::F16),
            "bf16x2" => Self::Pair(Format::BF16),
            "e4m3x2" => Self::Pair(Format::E4M3),
            "e5m2x2" => Self::Pair(Format::E5M2),
            _ => match name.split_at_checked(1)? {
                (letter, bits @ ("8" | "16" | "32" | "64")) => match letter {
                    "b" => Self::Bits(bits.parse().ok()?),
                    "u" => Self::Unsigned(bits.parse().ok()?),
                    "s" => Self::Signed(bits.parse().ok()?),
                    _ => return None,
                },
                _ => return None,
            },
        })
    }

    #[inline]
    pub(crate) fn bits(self) -> u32 {
        match self {
            Self::Predicate => 1,
            Self::Bits(bits) | Self::Unsigned(bits) | Self::Signed(bits) => bits.into(),
            Self::Float(format) => format.bits(),
            Self::Pair(format) => 2 * format.bits(),
        }
    }

    #[inline]
    pub(crate) fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    #[inline]
    pub(crate) fn is_signed(self) -> bool {
        matches!(self, Self::Signed(_))
    }

    pub(crate) fn is_integer(self) -> bool {
        matches!(self, Self::Signed(_) | Self::Unsigned(_))
    }

    #[inline]
    pub(crate) fn format(self) -> Option<Format> {
        match self {
            Self::Float(format) | Self::Pair(format) => Some(format),
            _ => None,
        }
    }

    /// The type's bits of a register, with zeros above them.
    #[inline]
    pub(crate) fn truncate(self, value: u64) -> u64 {
        value & u64::MAX >> (64 - self.bits())
    }

    /// The type's bits of a register, with its sign above them if it has one.
    #[inline]
    pub(crate) fn extend(self, value: u64) -> u64 {
        let spare = 64 - self.bits();
        let sign = u64::from(self.is_signed()) << (63 - spare);
        ((value & u64::MAX >> spare) ^ sign).wrapping_sub(sign)
    }

    /// The integer that a register holds.
    #[inline]
    pub(crate) fn integer(self, value: u64) -> i128 {
        let value = self.extend(value);
        if self.is_signed() { (value as i64).into() } else { value.into() }
    }

    /// The nearest integer of this type.
    #[inline]
    pub(crate) fn saturate(self, value: i128) -> u64 {
        let bits = self.bits() - u32::from(self.is_signed());
        value.clamp(if self.is_signed() { -1 << bits } else { 0 }, (1 << bits) - 1) as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Space {
    Generic,
    Global,
    Constant,
    Shared,
    Local,
    Parameter,
}

impl Space {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "global" => Self::Global,
            "const" => Self::Constant,
            "shared" | "shared::cta" => Self::Shared,
            "local" => Self::Local,
            "param" | "param::entry" | "param::func" => Self::Parameter,
            _ => return None,
        })
    }
}
