//! The types that a cuBLASLt product can mix, and what fp8 asks of its shape.

use float8::F8E4M3;
use half::{bf16, f16};

use super::{Element, Epilogue};
use crate::libraries::element::{Number, number};
use crate::libraries::gemm::product::Product;
use crate::libraries::shape::exactly;
use crate::{Error, Result};

/// Inputs whose product cuBLASLt can write as `C`: each [`Element`] as itself, `f16` and `bf16` as `f32`,
/// and [`F8E4M3`] as any of those three.
#[diagnostic::on_unimplemented(
    message = "cuBLASLt cannot multiply `{Self}` into `{C}`",
    note = "it takes a type into itself, `f16` or `bf16` into `f32`, and `F8E4M3` into `f16`, `bf16` or `f32`",
    note = "the library's `with_raw` reaches other types"
)]
pub trait Input<C: Element>: Number {}

#[diagnostic::do_not_recommend]
impl<T: Element> Input<T> for T {}

macro_rules! inputs {
    ($($input:ty => $output:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Input<$output> for $input {}
    )*};
}
inputs!(f16 => f32, bf16 => f32, F8E4M3 => f16, F8E4M3 => bf16, F8E4M3 => f32);

number!(F8E4M3: 28, |value| value.to_f64(), Self::from_f64(value));

/// Refuses on every back end what the tensor cores cannot do.
pub(super) fn check<const N: usize, T: Number, C: Number>(
    product: &Product,
    epilogue: &Epilogue<'_, N, C>,
) -> Result<()> {
    let refuse = |why: &str| Err(Error::invalid(format!("`matmul` {why}")));
    if T::DATA_TYPE != F8E4M3::DATA_TYPE {
        return epilogue
            .scales
            .map_or(Ok(()), |_| refuse("takes scales only for fp8 inputs; use `Gemm::alpha`"));
    }
    for scale in epilogue.scales.iter().flatten() {
        exactly("matmul", "scales", scale.len(), 1)?;
    }
    if epilogue.bias.is_some() && C::DATA_TYPE == f32::DATA_TYPE {
        return refuse(
            "has no bias for fp8 inputs with an `f32` result; write `f16` or `bf16`, or add it yourself",
        );
    }
    if !product.a.transposed || product.b.transposed {
        return refuse(
            "needs fp8 inputs whose stored rows both run along `k`, as a linear layer's do; store `B` as `n` by `k`, \
             and use `Gemm::new(m, n, k).transpose_b()`",
        );
    }
    product.check_multiples("matmul", "fp8", [16, 16, 16 / size_of::<C>()])
}
