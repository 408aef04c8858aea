//! The numbers of a product, and the types of its factors and sums.

use std::ffi::c_int;

use half::{bf16, f16};

use crate::libraries::element::{Number, number};

/// What a matrix product works on: `f32`, `f64`, and the `half` crate's `f16` and `bf16`, whose compute
/// type is `f32`.
#[diagnostic::on_unimplemented(
    message = "a matrix product works on `f32`, `f64`, `f16` and `bf16`, not on `{Self}`",
    note = "the library's `with_raw` reaches its functions for other types"
)]
pub trait Element: Number {}
#[diagnostic::do_not_recommend]
impl Element for f32 {}
#[diagnostic::do_not_recommend]
impl Element for f64 {}
#[diagnostic::do_not_recommend]
impl Element for f16 {}
#[diagnostic::do_not_recommend]
impl Element for bf16 {}

number!(f16: 2, |value| value.to_f32_const().into(), Self::from_f64(value));
number!(bf16: 14, |value| value.to_f32_const().into(), Self::from_f64(value));

/// `CUBLAS_COMPUTE_32I`, `CUBLAS_COMPUTE_64F` or `CUBLAS_COMPUTE_32F`, for a result of this type.
pub(crate) fn compute_type<T: Number>() -> c_int {
    if T::IS_INTEGER {
        72
    } else if T::IS_DOUBLE {
        70
    } else {
        68
    }
}

/// A factor as a library reads it from the host: an `f64` or an `i32` for such results, and otherwise an `f32`.
#[repr(C)]
pub(crate) union Factor {
    single: f32,
    double: f64,
    integer: i32,
}

impl Factor {
    /// Adding zero turns -0 into 0. Some kernels compare bits, and at a `beta` of -0 read the output.
    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "an integer's factor is whole")]
    pub(crate) fn new<T: Number>(value: f64) -> Self {
        if T::IS_INTEGER {
            Self { integer: value as i32 }
        } else if T::IS_DOUBLE {
            Self { double: value + 0.0 }
        } else {
            Self { single: f32::narrow(value) + 0.0 }
        }
    }
}

/// Whether a library gets zero as this [`Factor`].
#[inline]
pub(crate) fn is_zero<T: Number>(factor: f64) -> bool {
    if T::IS_DOUBLE { factor == 0.0 } else { f32::narrow(factor) == 0.0 }
}
