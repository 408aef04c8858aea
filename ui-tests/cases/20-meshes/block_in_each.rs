//! More than one call in `each!`
//!
//! Only a call's own arguments are split among the ranks.
//!
//! Error: `each!` takes a mesh and one call

use affinity_core::mesh::{EACH, Mesh, Sharded, each};
use affinity_core::{DeviceVec, Result};

fn clear(mesh: &Mesh, keys: &mut Sharded<DeviceVec<EACH>>, values: &mut Sharded<DeviceVec<EACH>>) -> Result<()> {
    each!(mesh, { gpu.zero(keys)?; gpu.zero(values) }) // <- here
}

fn main() {}

// Fix: write one `each!` for each call, or put them in an `#[on_device]` function.
//
// -    each!(mesh, { gpu.zero(keys)?; gpu.zero(values) })
// +    each!(mesh, gpu.zero(keys))?;
// +    each!(mesh, gpu.zero(values))
