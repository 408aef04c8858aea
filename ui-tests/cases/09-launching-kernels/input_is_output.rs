//! One buffer as input and output
//!
//! Some threads would read elements that others have already overwritten.
//!
//! Error: cannot borrow `*y` as mutable because it is also borrowed as immutable

use affinity_core::{Device, DeviceSlice, Grid, Result, kernels, on_device};

#[kernels(source = "__global__ void reverse(const float* x, float* y, unsigned n) {}")]
unsafe extern "C" {
    #[grid(Grid::for_len(y.len()))]
    safe fn reverse(x: &[f32], y: &mut [f32], #[len(x, y)] n: u32);
}

#[on_device]
fn flip(gpu: &Device<0>, y: &mut DeviceSlice<0>) -> Result<()> {
    reverse(gpu, y, y) // <- here
}

fn main() {}

// Fix: write to a second buffer.
//
// -    reverse(gpu, y, y)
// +    let x = gpu.duplicate(y)?;
// +    reverse(gpu, &x, y)
