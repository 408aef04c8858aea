//! What a cuBLASLt product does besides multiplying.

use crate::base::debug::debug_as;
use crate::{Buffer, DeviceSlice};

/// Each value is its bit in a `cublasLtEpilogue_t`.
#[derive(Clone, Copy, Debug)]
pub(super) enum Activation {
    None = 0,
    Relu = 2,
    Gelu = 32,
}

/// The steps that [`matmul`](super::BlasLt::matmul) fuses with a product whose result has elements
/// of type `C`. It starts with none.
#[must_use]
pub struct Epilogue<'a, const N: usize, C> {
    pub(super) bias: Option<&'a DeviceSlice<N, C>>,
    pub(super) scales: Option<[&'a DeviceSlice<N, f32>; 2]>,
    pub(super) activation: Activation,
}

impl<'a, const N: usize, C> Epilogue<'a, N, C> {
    /// The plain product.
    pub const fn new() -> Self {
        Self { bias: None, scales: None, activation: Activation::None }
    }

    /// Adds `n` elements to each row. For a [column-major](super::Gemm::column_major) shape it has `m`, and
    /// is added to each column.
    pub fn bias(self, bias: &'a (impl Buffer<N, C> + ?Sized)) -> Self {
        Self { bias: Some(bias.as_device_slice()), ..self }
    }

    /// Multiplies fp8 matrices by their scales, which are one element each. They are read on the device, so a
    /// kernel may just have computed them.
    pub fn scales(
        self,
        a: &'a (impl Buffer<N, f32> + ?Sized),
        b: &'a (impl Buffer<N, f32> + ?Sized),
    ) -> Self {
        Self { scales: Some([a.as_device_slice(), b.as_device_slice()]), ..self }
    }

    /// Ends with `max(x, 0)`, in place of any other activation.
    pub const fn relu(self) -> Self {
        Self { activation: Activation::Relu, ..self }
    }

    /// Ends with GELU's tanh approximation, in place of any other activation.
    pub const fn gelu(self) -> Self {
        Self { activation: Activation::Gelu, ..self }
    }
}

impl<const N: usize, C> Default for Epilogue<'_, N, C> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize, C> Clone for Epilogue<'_, N, C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<const N: usize, C> Copy for Epilogue<'_, N, C> {}

debug_as!([const N: usize, C] Epilogue<'_, N, C>, |it| {
    bias: it.bias, scales: it.scales, activation: it.activation
});
