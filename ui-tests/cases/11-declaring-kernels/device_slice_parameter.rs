//! A device type in a declaration
//!
//! One declaration serves every device, so it names none.
//!
//! Error: write `&[T]` for a buffer that the kernel reads

use affinity_core::kernels;

#[kernels(source = "__global__ void clear(float* y) {}")]
unsafe extern "C" {
    fn clear(y: &mut affinity_core::DeviceSlice<0>); // <- here
}

fn main() {}

// Fix: declare a plain slice.
//
// -    fn clear(y: &mut affinity_core::DeviceSlice<0>);
// +    fn clear(y: &mut [f32]);
