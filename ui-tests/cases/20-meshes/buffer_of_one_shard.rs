//! One shard's buffer in every shard's call
//!
//! The bias is on the first device, but the call runs on each of them.
//!
//! Error: cannot be given to every rank

use affinity_core::mesh::{EACH, Mesh, Replicated, each};
use affinity_core::{DeviceVec, Result};

fn reset(mesh: &Mesh, y: &mut Replicated<DeviceVec<EACH>>) -> Result<()> {
    let bias = affinity_core::Device::pick(0)?.run(|gpu| gpu.upload(&[0.5_f32; 4]))?;
    each!(mesh, gpu.copy(&bias, y)) // <- here
}

fn main() {}

// Fix: give each rank a copy.
//
// -    let bias = affinity_core::Device::pick(0)?.run(|gpu| gpu.upload(&[0.5_f32; 4]))?;
// +    let bias = mesh.replicate(&[0.5_f32; 4])?;
