//! The element types and reductions that NCCL knows.

use bytemuck::Pod;
use half::{bf16, f16};

/// How the ranks' elements are combined. Integers wrap around.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum.
    Sum,
    /// The product.
    Product,
    /// The greatest.
    Max,
    /// The least.
    Min,
    /// The sum divided by the world size. For integers, that rounds towards zero.
    Average,
}

impl Reduction {
    /// Its `ncclRedOp_t`.
    pub(super) fn code(self) -> i32 {
        match self {
            Self::Sum => 0,
            Self::Product => 1,
            Self::Max => 2,
            Self::Min => 3,
            Self::Average => 4,
        }
    }

    pub(super) fn from_code(code: i32) -> Option<Self> {
        let all = [Self::Sum, Self::Product, Self::Max, Self::Min, Self::Average];
        all.into_iter().find(|how| how.code() == code)
    }
}

mod sealed {
    /// An element type, at run time.
    #[derive(Clone, Copy)]
    pub struct Type {
        pub(crate) name: &'static str,
        /// Its `ncclDataType_t`.
        pub(crate) code: i32,
        /// Combines one slice of elements per rank into the last argument, for the simulator.
        pub(crate) reduce: fn(super::Reduction, &[&[u8]], &mut [u8]),
    }

    pub trait Sealed {
        const TYPE: Type;
    }
}
pub(super) use sealed::Type;

impl Type {
    pub(super) fn from_code(code: i32) -> Option<Self> {
        use sealed::Sealed;
        let integers = [i8::TYPE, u8::TYPE, i32::TYPE, u32::TYPE, i64::TYPE, u64::TYPE];
        let floats = [f16::TYPE, f32::TYPE, f64::TYPE, bf16::TYPE];
        integers.into_iter().chain(floats).find(|element| element.code == code)
    }
}

/// An element type that NCCL can move and reduce.
#[diagnostic::on_unimplemented(
    message = "NCCL has no element type `{Self}`",
    label = "this needs elements of i8, u8, i32, u32, i64, u64, f16, bf16, f32 or f64",
    note = "to move other data without reducing it, `.cast::<u8>()` views a buffer as bytes"
)]
pub trait Element: Pod + sealed::Sealed {}

fn reduce<T: Pod>(
    ranks: &[&[u8]],
    target: &mut [u8],
    combine: impl Fn(T, T) -> T,
    finish: impl Fn(T) -> T,
) {
    let size = size_of::<T>();
    for (index, element) in target.chunks_exact_mut(size).enumerate() {
        let of = |rank: &&[u8]| bytemuck::pod_read_unaligned(&rank[index * size..][..size]);
        if let Some(value) = ranks.iter().map(of).reduce(&combine) {
            element.copy_from_slice(bytemuck::bytes_of(&finish(value)));
        }
    }
}

macro_rules! element {
    ($type:ident = $code:literal, $add:expr, $multiply:expr, $divide:expr) => {
        #[diagnostic::do_not_recommend]
        impl Element for $type {}

        impl sealed::Sealed for $type {
            #[allow(
                clippy::cast_lossless,
                clippy::cast_possible_truncation,
                clippy::cast_precision_loss,
                reason = "a world size is small, and a quotient fits where its dividend did"
            )]
            const TYPE: Type = Type {
                name: stringify!($type),
                code: $code,
                reduce: |how, ranks, target| {
                    let divide: fn($type, usize) -> $type = $divide;
                    let combine: fn($type, $type) -> $type = match how {
                        Reduction::Sum | Reduction::Average => $add,
                        Reduction::Product => $multiply,
                        Reduction::Max => $type::max,
                        Reduction::Min => $type::min,
                    };
                    let finish = |value| match how {
                        Reduction::Average => divide(value, ranks.len()),
                        _ => value,
                    };
                    reduce(ranks, target, combine, finish);
                },
            };
        }
    };
}

macro_rules! integers {
    ($($type:ident = $code:literal),*) => {$(
        element!($type = $code, $type::wrapping_add, $type::wrapping_mul, |sum, ranks| {
            <$type>::try_from(sum as i128 / ranks as i128).unwrap_or(sum)
        });
    )*};
}

integers!(i8 = 0, u8 = 1, i32 = 2, u32 = 3, i64 = 4, u64 = 5);
element!(f16 = 6, |a, b| a + b, |a, b| a * b, |sum, ranks| sum / f16::from_f32(ranks as f32));
element!(f32 = 7, |a, b| a + b, |a, b| a * b, |sum, ranks| sum / ranks as f32);
element!(f64 = 8, |a, b| a + b, |a, b| a * b, |sum, ranks| sum / ranks as f64);
element!(bf16 = 9, |a, b| a + b, |a, b| a * b, |sum, ranks| sum / bf16::from_f32(ranks as f32));
