//! Meshes. Each script runs in one process and as threads that join, and on a GPU as two processes too.

mod derive;
mod failures;
pub mod scripts;
pub mod sizes;

use std::time::Duration;

use affinity_core::mesh::Mesh;
use affinity_core::nccl::UniqueId;
use affinity_core::{Device, Result};

use crate::harness::{Case, Outcome};

const TIMEOUT: Duration = Duration::from_secs(20);

/// What each process does.
pub type Script = fn(&Mesh) -> Result<()>;

/// A mesh of the first devices.
fn of(ranks: usize) -> Result<Mesh> {
    Mesh::for_devices(&Device::all()?[..ranks], TIMEOUT)
}

/// Runs a script as processes would, with a thread for each.
fn joined(ranks: usize, script: Script) -> Outcome {
    let id = UniqueId::new()?;
    affinity_core::on_each_device(|gpu| match gpu.slot() {
        rank if rank < ranks => script(&Mesh::join(gpu, &id, rank, ranks, TIMEOUT)?),
        _ => Ok(()),
    })?;
    Ok(())
}

pub fn cases() -> Vec<Case> {
    [derive::cases(), failures::cases(), scripts::cases(), sizes::cases()]
        .into_iter()
        .flatten()
        .collect()
}
