//! The numbers that the libraries compute with.

mod sealed {
    pub trait Number: bytemuck::Pod + Send + Sync {
        /// Its `cudaDataType`.
        const DATA_TYPE: std::ffi::c_int;
        /// `CUDA_R_8I` and `CUDA_R_32I` are the integers.
        const IS_INTEGER: bool = matches!(Self::DATA_TYPE, 3 | 10);
        const IS_DOUBLE: bool = Self::DATA_TYPE == 1;
        fn widen(self) -> f64;
        fn narrow(value: f64) -> Self;
    }
}
pub(crate) use sealed::Number;

/// `f32` or `f64`.
#[diagnostic::on_unimplemented(
    message = "this operation works on `f32` and `f64`, not on `{Self}`",
    note = "the library's `with_raw` reaches its functions for other types"
)]
pub trait Float: Number {}
#[diagnostic::do_not_recommend]
impl Float for f32 {}
#[diagnostic::do_not_recommend]
impl Float for f64 {}

/// Implements [`Number`], given the type's `cudaDataType` and how `value` becomes an `f64` and comes back.
macro_rules! number {
    ($number:ty: $data_type:literal, |$value:ident| $widen:expr, $narrow:expr) => {
        impl $crate::libraries::element::Number for $number {
            const DATA_TYPE: std::ffi::c_int = $data_type;

            #[inline]
            fn widen(self) -> f64 {
                let $value = self;
                $widen
            }

            #[inline]
            #[allow(
                clippy::cast_possible_truncation,
                reason = "a float rounds, and an integer wraps as a sum does"
            )]
            fn narrow($value: f64) -> Self {
                $narrow
            }
        }
    };
}
#[cfg(any(feature = "cublas", feature = "cublaslt"))]
pub(crate) use number;

number!(f32: 0, |value| value.into(), value as f32);
number!(f64: 1, |value| value, value);

#[cfg(any(feature = "cublas", feature = "cublaslt", feature = "cudnn", feature = "cusparse"))]
#[inline]
pub(crate) fn pointer<T>(value: &T) -> *const std::ffi::c_void {
    std::ptr::from_ref(value).cast()
}

/// The name of the `f32` or the `f64` function of a table, and a way to get it.
#[cfg(any(feature = "cublas", feature = "cufft", feature = "cusolver"))]
macro_rules! by_precision {
    ($element:ty, $table:ty, $single:ident, $double:ident) => {{
        let double = <$element as $crate::libraries::element::Number>::IS_DOUBLE;
        let name = if double { stringify!($double) } else { stringify!($single) };
        (name, move |api: &$table| if double { api.$double } else { api.$single })
    }};
}
#[cfg(any(feature = "cublas", feature = "cufft", feature = "cusolver"))]
pub(crate) use by_precision;
