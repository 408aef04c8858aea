//! A macro in a condition
//!
//! Its arithmetic could wrap unnoticed, and let a buffer that is too short pass.
//!
//! Error: `#[requires]` cannot check the inside of this macro for overflow

use affinity_core::kernels;

macro_rules! square {
    ($side:expr) => {
        $side * $side
    };
}

#[kernels(source = "__global__ void clear(float* y, size_t side) {}")]
unsafe extern "C" {
    #[requires(y.len() == square!(side))] // <- here
    fn clear(y: &mut [f32], side: usize);
}

fn main() {
    assert_eq!(square!(2), 4);
}

// Fix: write the arithmetic in the condition, where it is checked.
//
// -    #[requires(y.len() == square!(side))]
// +    #[requires(y.len() == side * side)]
