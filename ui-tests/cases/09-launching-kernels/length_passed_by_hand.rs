//! Passing a length that is filled in
//!
//! A `#[len]` parameter comes from the buffer, so that no caller can overstate it.
//!
//! Error: takes 2 arguments but 3 arguments were supplied

use affinity_core::{Device, DeviceSlice, Grid, Result, kernels, on_device};

#[kernels(source = "__global__ void clear(float* y, unsigned n) {}")]
unsafe extern "C" {
    #[grid(Grid::for_len(y.len()))]
    safe fn clear(y: &mut [f32], #[len(y)] n: u32);
}

#[on_device]
fn reset(gpu: &Device<0>, y: &mut DeviceSlice<0>) -> Result<()> {
    clear(gpu, y, 8) // <- here
}

fn main() {}

// Fix: leave it out. To work on part of a buffer, pass a view.
//
// -    clear(gpu, y, 8)
// +    clear(gpu, &mut y.slice_mut(..8))
