//! A `safe fn` without a grid
//!
//! A caller could choose a grid in which two threads write one element.
//!
//! Error: a `safe fn` must declare its grid

use affinity_core::kernels;

#[kernels(source = "__global__ void clear(float* y, unsigned n) {}")]
unsafe extern "C" {
    safe fn clear(y: &mut [f32], #[len(y)] n: u32); // <- here
}

fn main() {}

// Fix: compute the grid from the parameters.
//
// -use affinity_core::kernels;
// +use affinity_core::{Grid, kernels};
//
// +    #[grid(Grid::for_len(y.len()))]
//      safe fn clear(y: &mut [f32], #[len(y)] n: u32);
