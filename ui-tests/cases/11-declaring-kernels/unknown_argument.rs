//! CUDA source under another name
//!
//! CUDA C++ goes in `source` or `file`.
//!
//! Error: there is no argument `cuda`

use affinity_core::kernels;

#[kernels(cuda = "__global__ void clear(float* y) {}")] // <- here
unsafe extern "C" {
    fn clear(y: &mut [f32]);
}

fn main() {}

// Fix: write `source`.
//
// -#[kernels(cuda = "__global__ void clear(float* y) {}")]
// +#[kernels(source = "__global__ void clear(float* y) {}")]
