//! A struct whose fields are not known
//!
//! Two structs of one size can still differ.
//!
//! Error: which is compared field by field

use affinity_core::{Pod, kernels};

#[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Window {
    base: u64,
    len: u64,
}

#[kernels(source = "struct Window { size_t base, len; }; __global__ void clear(Window window) {}")]
unsafe extern "C" {
    fn clear(window: Window); // <- here
}

fn main() {}

// Fix: derive `KernelStruct`.
//
// -#[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
// +#[derive(Clone, Copy, Pod, bytemuck::Zeroable, affinity_core::KernelStruct)]
