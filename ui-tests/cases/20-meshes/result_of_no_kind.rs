//! A result whose kind is not named
//!
//! Only you know whether the ranks' results are pieces or copies.
//!
//! Error: this call's result

use affinity_core::Result;
use affinity_core::mesh::{self, Mesh};

fn reserve(mesh: &Mesh) -> Result<()> {
    let _cache = mesh::each!(mesh, gpu.zeros::<f32>(64))?; // <- here
    Ok(())
}

fn main() {}

// Fix: name it.
//
// -    let _cache = mesh::each!(mesh, gpu.zeros::<f32>(64))?;
// +    let _cache: mesh::Sharded<_> = mesh::each!(mesh, gpu.zeros::<f32>(64))?;
