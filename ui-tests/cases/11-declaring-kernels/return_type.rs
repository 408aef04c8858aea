//! A kernel that returns a value
//!
//! A launch only queues work, and a `__global__` function returns `void`.
//!
//! Error: a kernel returns nothing

use affinity_core::kernels;

#[kernels(source = "__global__ void sum(const float* x, float* total) {}")]
unsafe extern "C" {
    fn sum(x: &[f32]) -> f32; // <- here
}

fn main() {}

// Fix: pass a buffer for the result.
//
// -    fn sum(x: &[f32]) -> f32;
// +    fn sum(x: &[f32], total: &mut [f32]);
