//! A block without `unsafe`
//!
//! The compiler cannot check a declaration against its kernel, so someone has to vouch for it.
//!
//! Error: write `unsafe extern`

use affinity_core::kernels;

#[kernels(source = "__global__ void clear(float* y) {}")]
extern "C" { // <- here
    fn clear(y: &mut [f32]);
}

fn main() {}

// Fix: check the declarations, then say so.
//
// -extern "C" {
// +unsafe extern "C" {
