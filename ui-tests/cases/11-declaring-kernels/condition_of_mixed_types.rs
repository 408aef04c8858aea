//! A condition that compares a length with an `i32`
//!
//! A condition is Rust, and a buffer's length is a `usize`.
//!
//! Error: mismatched types

use affinity_core::kernels;

#[kernels(source = "__global__ void clear(float* y, int width, int height) {}")]
unsafe extern "C" {
    #[requires(y.len() == width * height)] // <- here
    fn clear(y: &mut [f32], width: i32, height: i32);
}

fn main() {}

// Fix: cast each number. A negative one then makes the launch an `Err`.
//
// -    #[requires(y.len() == width * height)]
// +    #[requires(y.len() == width as usize * height as usize)]
