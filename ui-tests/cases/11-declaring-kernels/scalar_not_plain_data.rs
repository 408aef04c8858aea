//! A scalar that is not plain data
//!
//! Arguments are copied to the GPU byte for byte, so their layout must be fixed, with no padding
//! and no pointers.
//!
//! Error: a kernel cannot take `Shape`, because it is not plain data

use affinity_core::kernels;

#[derive(Clone, Copy)]
#[derive(affinity_core::KernelStruct)]
#[repr(C)]
struct Shape {
    rows: u32,
    columns: u32,
}

#[kernels(source = "struct Shape { unsigned rows, columns; }; __global__ void clear(Shape shape, float* y) {}")]
unsafe extern "C" {
    fn clear(shape: Shape, y: &mut [f32]) { // <- here
        y[..shape.rows as usize].fill(0.0);
    }
}

fn main() {}

// Fix: derive `Pod`.
//
// -#[derive(Clone, Copy)]
// +#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
//
//      fn clear(shape: Shape, y: &mut [f32]) {
