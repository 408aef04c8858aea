//! The length of something that is no buffer
//!
//! `#[len]` names the buffers whose length the parameter receives.
//!
//! Error: this kernel has no buffer `a`

use affinity_core::kernels;

#[kernels(source = "__global__ void scale(float a, float* y, unsigned n) {}")]
unsafe extern "C" {
    fn scale(a: f32, y: &mut [f32], #[len(a)] n: u32); // <- here
}

fn main() {}

// Fix: name the buffer.
//
// -    fn scale(a: f32, y: &mut [f32], #[len(a)] n: u32);
// +    fn scale(a: f32, y: &mut [f32], #[len(y)] n: u32);
