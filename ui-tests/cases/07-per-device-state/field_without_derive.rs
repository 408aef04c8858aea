//! A field whose struct lacks the derive
//!
//! Each part of a `DeviceValue` that names the device is checked to be on it, so it must be one too.
//!
//! Error: cannot be a field of a `DeviceValue`

use affinity_core::{DeviceValue, DeviceVec};

struct Layer<const N: usize> {
    weights: DeviceVec<N>,
}

#[derive(DeviceValue)]
struct Model<const N: usize> {
    layer: Layer<N>, // <- here
}

fn main() {}

// Fix: derive it there too.
//
// -struct Layer<const N: usize> {
// +#[derive(DeviceValue)]
// +struct Layer<const N: usize> {
