//! What rustc can tell of a declared type, for the macro's comparison with a kernel's C++.

use std::marker::PhantomData;

/// The number that a Rust type is, or is an array of.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "they are the types of the same names")]
pub enum Number {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    I128,
    U128,
    F8E4M3,
    F8E5M2,
    F16,
    Bf16,
    F32,
    F64,
    /// Any other type, such as a newtype around a field element. Only its size can be judged.
    Other,
}

/// A number, or an array of them.
pub trait Numbers {
    /// Which.
    const NUMBER: Number;
}

macro_rules! numbers {
    ($($number:ident: $($rust:ty),+;)*) => {$($(
        impl Numbers for $rust {
            const NUMBER: Number = Number::$number;
        }
    )+)*};
}

numbers! {
    Bool: bool; I8: i8; U8: u8; I16: i16; U16: u16; I32: i32; U32: u32; I64: i64, isize;
    U64: u64, usize; I128: i128; U128: u128; F8E4M3: float8::F8E4M3; F8E5M2: float8::F8E5M2;
    F16: half::f16; Bf16: half::bf16; F32: f32; F64: f64;
}

impl<T: Numbers, const LEN: usize> Numbers for [T; LEN] {
    const NUMBER: Number = T::NUMBER;
}

/// `Shape::<T>::NUMBER` is the inherent constant where that exists, and else [`OtherShape`]'s.
pub struct Shape<T>(PhantomData<T>);

impl<T: Numbers> Shape<T> {
    /// The number that `T` is made of.
    pub const NUMBER: Number = T::NUMBER;
}

/// The shape of a type that is not made of one number.
pub trait OtherShape {
    /// [`Number::Other`].
    const NUMBER: Number = Number::Other;
}

impl<T> OtherShape for Shape<T> {}

/// The Rust types that can stand for a C++ type.
#[derive(Clone, Copy)]
pub struct Rule {
    /// With none, only the size counts.
    numbers: &'static [Number],
    bytes: usize,
    /// Whether the size may be any multiple of `bytes`, as that of an array's elements may.
    is_element: bool,
}

impl Rule {
    /// For a type that is not known.
    pub const ANY: Self = Self::new(&[], 1, true);

    /// For types of this size that are made of one of `numbers`, or of none.
    pub const fn new(numbers: &'static [Number], bytes: usize, is_element: bool) -> Self {
        Self { numbers, bytes, is_element }
    }

    /// Whether a type of `bytes` that is made of `number` is among them.
    pub const fn accepts(self, number: Number, bytes: usize) -> bool {
        let fits =
            if self.is_element { bytes.is_multiple_of(self.bytes) } else { bytes == self.bytes };
        fits && (self.numbers.is_empty() || is_among(number, self.numbers))
    }

    pub(super) const fn takes_any_number(self) -> bool {
        self.numbers.is_empty()
    }
}

const fn is_among(number: Number, wanted: &[Number]) -> bool {
    match wanted {
        [] => matches!(number, Number::Other),
        [first, rest @ ..] => *first as u8 == number as u8 || is_among(number, rest),
    }
}
