//! A product that the library has no kernel for
//!
//! Each input type has its own result types.
//!
//! Error: cuBLAS cannot multiply `half::f16` into `f64`

use affinity_core::blas::Gemm;
use affinity_core::{Device, DeviceSlice, Result, on_device};
use half::f16;

#[on_device(handles(blas))]
fn square(gpu: &Device<0>, a: &DeviceSlice<0, f16>, c: &mut DeviceSlice<0, f64>) -> Result<()> {
    blas.gemm(Gemm::new(4, 4, 4), a, a, c) // <- here
}

fn main() {}

// Fix: write the result as `f32`.
//
// -fn square(gpu: &Device<0>, a: &DeviceSlice<0, f16>, c: &mut DeviceSlice<0, f64>) -> Result<()> {
// +fn square(gpu: &Device<0>, a: &DeviceSlice<0, f16>, c: &mut DeviceSlice<0, f32>) -> Result<()> {
