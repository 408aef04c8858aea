//! Two fields in the other order
//!
//! They have one type, so only their names show it.
//!
//! Error: which has `const float *q`

use affinity_core::{DeviceSlice, KernelStruct, kernels};

#[derive(KernelStruct)]
#[repr(C)]
struct Params<'a, const N: usize> {
    k: &'a DeviceSlice<N, f32>,
    q: &'a DeviceSlice<N, f32>,
}

#[kernels(source = "struct Params { const float *q, *k; }; __global__ void attend(Params params) {}")]
unsafe extern "C" {
    fn attend(params: Params<'_, N>); // <- here
}

fn main() {}

// Fix: use the order of the C struct.
//
// -    k: &'a DeviceSlice<N, f32>,
// -    q: &'a DeviceSlice<N, f32>,
// +    q: &'a DeviceSlice<N, f32>,
// +    k: &'a DeviceSlice<N, f32>,
