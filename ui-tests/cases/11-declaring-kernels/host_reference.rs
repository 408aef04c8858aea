//! A reference to a host value
//!
//! The kernel would get an address in host memory.
//!
//! Error: a kernel cannot follow a host reference

use affinity_core::kernels;

#[kernels(source = "__global__ void scale(float a, float* y) {}")]
unsafe extern "C" {
    fn scale(a: &f32, y: &mut [f32]); // <- here
}

fn main() {}

// Fix: pass the value itself.
//
// -    fn scale(a: &f32, y: &mut [f32]);
// +    fn scale(a: f32, y: &mut [f32]);
