//! A field that the kernel may write, borrowed to read
//!
//! Other streams would read the buffer while the kernel writes it.
//!
//! Error: which has `float* out`

use affinity_core::{DeviceSlice, KernelStruct, kernels};

#[derive(KernelStruct)]
#[repr(C)]
struct Params<'a, const N: usize> {
    out: &'a DeviceSlice<N, f32>,
}

#[kernels(source = "struct Params { float* out; }; __global__ void attend(Params params) {}")]
unsafe extern "C" {
    fn attend(params: Params<'_, N>); // <- here
}

fn main() {}

// Fix: borrow it mutably.
//
// -    out: &'a DeviceSlice<N, f32>,
// +    out: &'a mut DeviceSlice<N, f32>,
