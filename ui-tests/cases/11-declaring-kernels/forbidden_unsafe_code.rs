//! Kernels where unsafe code is denied
//!
//! A `safe fn` is a claim about code that Rust cannot check, and the attribute does not hide it
//! from `unsafe_code`.
//!
//! Error: usage of an `unsafe extern` block



#[deny(unsafe_code)]
mod ops {
    #[affinity_core::kernels(source = "__global__ void clear(float* y, unsigned n) {}")]
    unsafe extern "C" { // <- here
        #[grid(affinity_core::Grid::for_len(y.len()))]
        safe fn clear(y: &mut [f32], #[len(y)] n: u32);
    }
}

fn main() {}

// Fix: allow it for this block. Its callers need no `unsafe`.
//
// +    #[allow(unsafe_code)]
//      unsafe extern "C" {
