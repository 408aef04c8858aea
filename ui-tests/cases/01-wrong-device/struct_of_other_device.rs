//! A struct with another device's buffer
//!
//! A struct carries the device of its buffers.
//!
//! Error: mismatched types

use affinity_core::{Bound, Device, DeviceSlice, Grid, KernelStruct, Result, kernels};

#[derive(KernelStruct)]
#[repr(C)]
struct Params<'a, const N: usize> {
    y: &'a mut DeviceSlice<N, f32>,
}

#[kernels(source = "struct Params { float* y; }; __global__ void nothing(Params params) {}")]
unsafe extern "C" {
    #[grid(Grid::new(1, 1))]
    safe fn nothing(params: Params<'_, N>);
}

fn run(gpu: &Device<0, Bound>, y: &mut DeviceSlice<1, f32>) -> Result<()> {
    nothing(gpu, Params { y }) // <- here
}

fn main() {}

// Fix: launch on the buffer's device.
//
// -fn run(gpu: &Device<0, Bound>, y: &mut DeviceSlice<1, f32>) -> Result<()> {
// +fn run(gpu: &Device<1, Bound>, y: &mut DeviceSlice<1, f32>) -> Result<()> {
