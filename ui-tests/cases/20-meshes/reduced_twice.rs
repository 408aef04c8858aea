//! A value that is reduced twice
//!
//! After one all-reduce every rank has the sum. Another would multiply it by the number of ranks.
//!
//! Error: mismatched types

use affinity_core::mesh::{EACH, Mesh, Partial};
use affinity_core::{DeviceVec, Result};

fn total(mesh: &Mesh, terms: Partial<DeviceVec<EACH>>) -> Result<Vec<f32>> {
    let sum = mesh.all_reduce(terms)?;
    mesh.download(&mesh.all_reduce(sum)?) // <- here
}

fn main() {}

// Fix: reduce it once.
//
// -    mesh.download(&mesh.all_reduce(sum)?)
// +    mesh.download(&sum)
