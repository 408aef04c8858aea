//! A shard that is written into a replicated value
//!
//! The copies would no longer be the same.
//!
//! Error: a replicated value cannot be written by a call that has a sharded argument

use affinity_core::mesh::{EACH, Mesh, Replicated, Sharded, each};
use affinity_core::{DeviceVec, Result};

fn store(mesh: &Mesh, y: &Sharded<DeviceVec<EACH>>, x: &mut Replicated<DeviceVec<EACH>>) -> Result<()> {
    each!(mesh, gpu.copy(y, x)) // <- here
}

fn main() {}

// Fix: make it whole first.
//
// -    each!(mesh, gpu.copy(y, x))
// +    each!(mesh, gpu.copy(&mesh.all_gather(y, affinity_core::mesh::Split::rows(1))?, x))
