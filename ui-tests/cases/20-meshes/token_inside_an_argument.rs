//! The rank's token inside an argument of `each!`
//!
//! An argument is evaluated once, before any rank's call.
//!
//! Error: this argument is evaluated once for all ranks

use affinity_core::mesh::{EACH, Mesh, Sharded, each};
use affinity_core::{DeviceVec, Result};

fn ragged(mesh: &Mesh) -> Result<Sharded<DeviceVec<EACH>>> {
    each!(mesh, gpu.zeros(gpu.slot())) // <- here
}

fn main() {}

// Fix: pass a sharded value, here the ranks' numbers.
//
// -    each!(mesh, gpu.zeros(gpu.slot()))
// +    each!(mesh, gpu.zeros(mesh.ranks()))
