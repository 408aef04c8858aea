//! A raw pointer parameter
//!
//! A pointer carries no device, no length and no hint of whether the kernel writes through it.
//!
//! Error: a raw pointer does not say which device it is on

use affinity_core::{Device, DeviceSlice, Grid, Result, kernels, on_device};

#[kernels(source = "__global__ void clear(float* y, unsigned n) {}")]
unsafe extern "C" {
    fn clear(y: *mut f32, n: u32); // <- here
}

#[on_device]
fn reset(gpu: &Device<0>, y: &mut DeviceSlice<0>) -> Result<()> {
    // SAFETY: the kernel writes no element.
    unsafe { clear(gpu, Grid::for_len(1), y, 0) }
}

fn main() {}

// Fix: declare a slice. The kernel still receives a pointer.
//
// -    fn clear(y: *mut f32, n: u32);
// +    fn clear(y: &mut [f32], n: u32);
