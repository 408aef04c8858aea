//! A field of another width
//!
//! The kernel would take two fields for one.
//!
//! Error: which has `size_t len`

use affinity_core::{Pod, kernels};

#[derive(Clone, Copy, Pod, bytemuck::Zeroable, affinity_core::KernelStruct)]
#[repr(C)]
struct Window {
    base: u64,
    len: u32,
    flags: u32,
}

#[kernels(source = "struct Window { size_t base, len; }; __global__ void clear(Window window) {}")]
unsafe extern "C" {
    fn clear(window: Window); // <- here
}

fn main() {}

// Fix: give the struct the same fields.
//
// -    len: u32,
// -    flags: u32,
// +    len: u64,
