//! The types that a cuBLAS product can mix, and what integers ask of its shape.

use half::{bf16, f16};

use super::Element;
use crate::libraries::element::{Number, number};
use crate::libraries::gemm::product::Product;
use crate::libraries::shape::count;
use crate::{Error, Result};

/// What cuBLAS can write a product as: an [`Element`], or `i32`.
#[diagnostic::on_unimplemented(
    message = "cuBLAS cannot write a product as `{Self}`",
    note = "it writes `f32`, `f64`, `f16`, `bf16` and `i32`"
)]
pub trait Output: Number {}
#[diagnostic::do_not_recommend]
impl<T: Element> Output for T {}
#[diagnostic::do_not_recommend]
impl Output for i32 {}

/// Inputs whose product cuBLAS can write as `C`: each [`Element`] as itself, `f16` and `bf16` as `f32`, and
/// `i8` as `i32`.
#[diagnostic::on_unimplemented(
    message = "cuBLAS cannot multiply `{Self}` into `{C}`",
    note = "it takes a float type into itself, `f16` or `bf16` into `f32`, and `i8` into `i32`",
    note = "the library's `with_raw` reaches other types"
)]
pub trait Input<C: Output>: Number {}
#[diagnostic::do_not_recommend]
impl<T: Element> Input<T> for T {}
#[diagnostic::do_not_recommend]
impl Input<f32> for f16 {}
#[diagnostic::do_not_recommend]
impl Input<f32> for bf16 {}
#[diagnostic::do_not_recommend]
impl Input<i32> for i8 {}

number!(i8: 3, |value| value.into(), value as i128 as i8);
number!(i32: 10, |value| value.into(), value as i128 as i32);

/// Refuses on every back end the products of `i8` for which cuBLAS has kernels only at some sizes.
pub(super) fn check_integers(product: &Product) -> Result<()> {
    #[expect(clippy::float_cmp, reason = "it asks whether the value is exact")]
    let is_whole = |factor: &f64| f64::from(i32::narrow(*factor)) == *factor;
    if let Some(factor) = [product.alpha, product.beta].into_iter().find(|factor| !is_whole(factor))
    {
        return Err(Error::invalid(format!(
            "`gemm` of integers was given the factor {factor}; make `alpha` and `beta` whole numbers that fit an `i32`"
        )));
    }
    if product.b.transposed {
        return Err(Error::invalid(
            "`gemm` of integers cannot transpose a row-major `a`, or a column-major `b`; store that matrix as it is used",
        ));
    }
    product.check_multiples("gemm", "`i8`", [4, 4, 1])
}

/// A checked product of `i8` in parts that cuBLAS takes. Unless `A` is transposed, it has no kernel for a short `k`
/// with more than 16 columns.
pub(super) fn integer_parts(product: Product) -> impl Iterator<Item = (Product, [usize; 3])> {
    let most = if product.a.transposed || product.k >= 128 { product.n } else { 16 };
    (0..product.n)
        .step_by(count(most))
        .map(move |first| product.columns(first, most.min(product.n - first)))
}
