//! A forgotten all-reduce
//!
//! Each rank has multiplied by some rows of the matrix, so it has only one term of the product.
//!
//! Error: a partial value cannot be used before it is reduced

use affinity_core::mesh::{EACH, Mesh, Partial, Replicated, each};
use affinity_core::{DeviceVec, Result};

fn store(mesh: &Mesh, y: Partial<DeviceVec<EACH>>, x: &mut Replicated<DeviceVec<EACH>>) -> Result<()> {
    each!(mesh, gpu.copy(&y, x)) // <- here
}

fn main() {}

// Fix: add the terms up first.
//
// -    each!(mesh, gpu.copy(&y, x))
// +    each!(mesh, gpu.copy(&mesh.all_reduce(y)?, x))
