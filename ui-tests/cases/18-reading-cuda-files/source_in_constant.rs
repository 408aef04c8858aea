//! Source in a constant
//!
//! A macro sees only its own tokens, so it cannot compare the declarations with such a text.
//!
//! Error: must be a string literal

use affinity_core::kernels;

const SOURCE: &str = "__global__ void clear(float* y) {}";

#[kernels(source = SOURCE)] // <- here
unsafe extern "C" {
    fn clear(y: &mut [f32]);
}

fn main() {}

// Fix: write it in place or put it in a file. If you cannot, say that it is not checked.
//
// -#[kernels(source = SOURCE)]
// +#[kernels(source = SOURCE, unchecked)]
