//! A launch without the attribute
//!
//! Nothing in this function has made the device current.
//!
//! Error: the device is not bound here

use affinity_core::{Device, DeviceSlice, Grid, Result, kernels};

#[kernels(source = "__global__ void clear(float* y, unsigned n) {}")]
unsafe extern "C" {
    #[grid(Grid::for_len(y.len()))]
    safe fn clear(y: &mut [f32], #[len(y)] n: u32);
}

fn reset(gpu: &Device<0>, y: &mut DeviceSlice<0>) -> Result<()> {
    clear(gpu, y) // <- here
}

fn main() {}

// Fix: add `#[on_device]`.
//
// -fn reset(gpu: &Device<0>, y: &mut DeviceSlice<0>) -> Result<()> {
// +#[affinity_core::on_device]
// +fn reset(gpu: &Device<0>, y: &mut DeviceSlice<0>) -> Result<()> {
