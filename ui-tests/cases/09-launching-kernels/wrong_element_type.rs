//! A buffer of another element type
//!
//! The kernel would read each `f64` as two `f32`s.
//!
//! Error: `DeviceVec<0, f64>` is not a device buffer of `f32`

use affinity_core::{Device, Grid, Result, kernels, on_device};

#[kernels(source = "__global__ void clear(float* y, unsigned n) {}")]
unsafe extern "C" {
    #[grid(Grid::for_len(y.len()))]
    safe fn clear(y: &mut [f32], #[len(y)] n: u32);
}

#[on_device]
fn reset(gpu: &Device<0>) -> Result<()> {
    let mut y = gpu.zeros::<f64>(8)?;
    clear(gpu, &mut y) // <- here
}

fn main() {}

// Fix: use the type that the kernel declares.
//
// -    let mut y = gpu.zeros::<f64>(8)?;
// +    let mut y = gpu.zeros::<f32>(8)?;
