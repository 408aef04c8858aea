//! Weights that were never split
//!
//! Every rank has all of the matrix, so a sum over the ranks would count it once for each.
//!
//! Error: cannot be a `Sharded

use affinity_core::mesh::{EACH, Mesh, Sharded, each};
use affinity_core::{DeviceValue, DeviceVec, Result};

#[derive(DeviceValue)]
struct Mlp<const N: usize = EACH> {
    down: DeviceVec<N>,
}

fn load(mesh: &Mesh, matrix: &[f32]) -> Result<Sharded<Mlp>> {
    let down = mesh.replicate(matrix)?;
    each!(mesh, Mlp { down }) // <- here
}

fn main() {}

// Fix: split it.
//
// -    let down = mesh.replicate(matrix)?;
// +    let down = mesh.split_rows(matrix, 64)?;
