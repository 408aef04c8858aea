//! A result from shards that is taken for a replicated one
//!
//! Ranks that get different arguments give different results.
//!
//! Error: cannot be a `Replicated

use affinity_core::mesh::{EACH, Mesh, Replicated, Sharded, each};
use affinity_core::{DeviceVec, Result};

fn copy_of_all(mesh: &Mesh, x: &Sharded<DeviceVec<EACH>>) -> Result<Replicated<DeviceVec<EACH>>> {
    each!(mesh, gpu.duplicate(x)) // <- here
}

fn main() {}

// Fix: join the pieces with a collective.
//
// -    each!(mesh, gpu.duplicate(x))
// +    mesh.all_gather(&each!(mesh, gpu.duplicate(x))?, affinity_core::mesh::Split::rows(1))
