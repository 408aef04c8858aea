//! A sum that is reduced again after another call
//!
//! What each rank computes from replicated values alone is whole.
//!
//! Error: cannot be a `Partial

use affinity_core::mesh::{EACH, Mesh, Replicated, each};
use affinity_core::{DeviceVec, Result};

fn next(mesh: &Mesh, sum: &Replicated<DeviceVec<EACH>>) -> Result<Replicated<DeviceVec<EACH>>> {
    mesh.all_reduce(each!(mesh, gpu.duplicate(sum))?) // <- here
}

fn main() {}

// Fix: leave the second all-reduce out.
//
// -    mesh.all_reduce(each!(mesh, gpu.duplicate(sum))?)
// +    each!(mesh, gpu.duplicate(sum))
