//! The element types and reductions that NCCL knows.

use bytemuck::Pod;
use half::{bf16, f16};

/// How the ranks' elements are combined. Integers wrap around.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum.
    Sum = 0,
    /// The product.
    Product = 1,
    /// The greatest.
    Max = 2,
    /// The least.
    Min = 3,
    /// The sum divided by the world size. For integers, that rounds towards zero.
    Average = 4,
}

impl Reduction {
    /// Its `ncclRedOp_t`.
    pub(super) fn code(self) -> i32 {
        self as i32
    }

    pub(super) fn from_code(code: i32) -> Option<Self> {
        let all = [Self::Sum, Self::Product, Self::Max, Self::Min, Self::Average];
        all.into_iter().find(|how| how.code() == code)
    }
}

mod sealed {
    /// An element type at run time. They are in the order of `ncclDataType_t`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Type {
        I8,
        U8,
        I32,
        U32,
        I64,
        U64,
        F16,
        F32,
        F64,
        Bf16,
    }

    pub trait Sealed {
        const TYPE: Type;
    }
}
pub(super) use sealed::Type;

/// An element type that NCCL can move and reduce.
#[diagnostic::on_unimplemented(
    message = "NCCL has no element type `{Self}`",
    label = "this needs elements of i8, u8, i32, u32, i64, u64, f16, bf16, f32 or f64",
    note = "to move other data without reducing it, `.cast::<u8>()` views a buffer as bytes"
)]
pub trait Element: Pod + sealed::Sealed {}

macro_rules! elements {
    ($($type:ident: $variant:ident),*) => {
        impl Type {
            /// Its `ncclDataType_t`.
            pub(super) fn code(self) -> i32 {
                self as i32
            }

            pub(super) fn from_code(code: i32) -> Option<Self> {
                [$(Self::$variant),*].into_iter().find(|element| element.code() == code)
            }

            pub(super) fn name(self) -> &'static str {
                [$(stringify!($type)),*][self as usize]
            }
        }
        $(
            #[diagnostic::do_not_recommend]
            impl Element for $type {}

            impl sealed::Sealed for $type {
                const TYPE: Type = Type::$variant;
            }
        )*
    };
}

elements!(i8: I8, u8: U8, i32: I32, u32: U32, i64: I64, u64: U64, f16: F16, f32: F32, f64: F64, bf16: Bf16);
