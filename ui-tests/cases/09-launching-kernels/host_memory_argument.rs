//! Host memory as a kernel argument
//!
//! The declaration says `&mut [f32]`, but the kernel needs those values in device memory.
//!
//! Error: `Vec<f32>` is not a device buffer

use affinity_core::{Device, DeviceSlice, Grid, Result, kernels, on_device};

#[kernels(source = "__global__ void add(const float* x, float* y, unsigned n) {}")]
unsafe extern "C" {
    #[grid(Grid::for_len(y.len()))]
    safe fn add(x: &[f32], y: &mut [f32], #[len(x, y)] n: u32);
}

#[on_device]
fn add_to(gpu: &Device<0>, x: &DeviceSlice<0>, mut y: Vec<f32>) -> Result<Vec<f32>> {
    add(gpu, x, &mut y)?; // <- here
    Ok(y)
}

fn main() {}

// Fix: upload the values, and download the result.
//
// -    add(gpu, x, &mut y)?;
// +    let mut sum = gpu.upload(&y)?;
// +    add(gpu, x, &mut sum)?;
// +    gpu.download_into(&sum, &mut y)?;
