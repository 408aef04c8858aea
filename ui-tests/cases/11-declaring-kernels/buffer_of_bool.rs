//! A buffer of `bool`
//!
//! A kernel could store a byte that is neither 0 nor 1, which is not a valid `bool`.
//!
//! Error: a kernel cannot take `bool`, because it is not plain data

use affinity_core::kernels;

#[kernels(source = "__global__ void positive(const float* x, bool* mask) {}")]
unsafe extern "C" {
    fn positive(x: &[f32], mask: &mut [bool]); // <- here
}

fn main() {}

// Fix: use `u8`.
//
// -    fn positive(x: &[f32], mask: &mut [bool]);
// +    fn positive(x: &[f32], mask: &mut [u8]);
