//! A kernel that launches another
//!
//! NVRTC compiles no launch, and no device-wide algorithm of CUB or Thrust. Those in host code are left out.
//!
//! Error: the device code uses a launch from device code

use affinity_core::kernels;

#[kernels(source = "__global__ void child() {} __global__ void parent() { child<<<1, 1>>>(); }")] // <- here
unsafe extern "C" {
    fn parent();
}

fn main() {}

// Fix: launch both from Rust, or have nvcc compile the file.
//
// -#[kernels(source = "__global__ void child() {} __global__ void parent() { child<<<1, 1>>>(); }")]
// +#[kernels(source = "__global__ void child() {} __global__ void parent() {}")]
//
//      fn parent();
// +    fn child();
