//! A length in a float
//!
//! A length must reach the kernel exactly, or the launch is an error.
//!
//! Error: a `#[len]` parameter must be an integer, not `f32`

use affinity_core::kernels;

#[kernels(source = "__global__ void mean(float* y, float n) {}")]
unsafe extern "C" {
    fn mean(y: &mut [f32], #[len(y)] n: f32); // <- here
}

fn main() {}

// Fix: declare an integer, here and in the kernel.
//
// -#[kernels(source = "__global__ void mean(float* y, float n) {}")]
// +#[kernels(source = "__global__ void mean(float* y, unsigned n) {}")]
//
// -    fn mean(y: &mut [f32], #[len(y)] n: f32);
// +    fn mean(y: &mut [f32], #[len(y)] n: u32);
