//! The simulator's stand-in for cuBLASLt's product.

use super::epilogue::Activation;
use crate::driver::host::HostMemory;
use crate::libraries::element::Number;
use crate::libraries::gemm::host::multiply;
use crate::libraries::gemm::product::Product;

/// The two scales and the bias come before the matrices. Those that were not given are empty.
pub(super) fn matmul<T: Number, C: Number>(
    memory: &mut HostMemory<'_>,
    product: &Product,
    activation: Activation,
) {
    let scales = memory.slice::<f32>().iter().chain(memory.slice());
    let (scale, bias) = (scales.map(|scale| scale.widen()).product::<f64>(), memory.slice::<C>());
    let biased = |row: usize, x: f64| scale * x + bias.get(row).map_or(0.0, |bias| bias.widen());
    multiply::<T, C>(memory, product, biased, |x| match activation {
        Activation::None => x,
        Activation::Relu => x.max(0.0),
        Activation::Gelu => {
            let inner = std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044_715 * x.powi(3));
            0.5 * x * (1.0 + inner.tanh())
        }
    });
}
