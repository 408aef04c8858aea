//! Numbers behind a pointer to structs
//!
//! The length would count numbers, and the kernel would take it for a count of structs.
//!
//! Error: takes `Ext* y`

use affinity_core::kernels;

#[kernels(source = "struct Ext { unsigned c[4]; }; __global__ void clear(Ext* y, unsigned n) {}")]
unsafe extern "C" {
    fn clear(y: &mut [u32], #[len(y)] n: u32); // <- here
}

fn main() {}

// Fix: use elements of the struct's size.
//
// -    fn clear(y: &mut [u32], #[len(y)] n: u32);
// +    fn clear(y: &mut [[u32; 4]], #[len(y)] n: u32);
