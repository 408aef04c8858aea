//! A plain kernel without `unsafe`
//!
//! The caller chooses the grid and the length, so the caller can send the kernel out of bounds.
//!
//! Error: call to unsafe function `clear` is unsafe

use affinity_core::{Device, Grid, Result, kernels, on_device};

#[kernels(source = "__global__ void clear(float* y, unsigned n) {}")]
unsafe extern "C" {
    fn clear(y: &mut [f32], n: u32);
}

#[on_device]
fn reset(gpu: &Device<0>) -> Result<()> {
    let mut y = gpu.zeros(8)?;
    clear(gpu, Grid::for_len(8), &mut y, 8) // <- here
}

fn main() {}

// Fix: vouch for this call, or declare a `safe fn` with `#[grid]` and `#[len]`.
//
// -    clear(gpu, Grid::for_len(8), &mut y, 8)
// +    // SAFETY: `y` has 8 elements, and each has one thread.
// +    unsafe { clear(gpu, Grid::for_len(8), &mut y, 8) }
