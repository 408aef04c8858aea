//! A kernel argument from another device
//!
//! The kernel would run on device 0 with an address that belongs to device 1.
//!
//! Error: this buffer is on device 1, but the call runs on device 0

use affinity_core::{Device, DeviceSlice, Grid, Result, kernels, on_device};

#[kernels(source = "__global__ void add(const float* x, float* y, unsigned n) {}")]
unsafe extern "C" {
    #[grid(Grid::for_len(y.len()))]
    safe fn add(x: &[f32], y: &mut [f32], #[len(x, y)] n: u32);
}

#[on_device]
fn step(gpu: &Device<0>, x: &DeviceSlice<1>, y: &mut DeviceSlice<0>) -> Result<()> {
    add(gpu, x, y) // <- here
}

fn main() {}

// Fix: fetch the buffer first.
//
// -    add(gpu, x, y)
// +    add(gpu, &gpu.fetch(x)?, y)
