//! Collectives. Each script runs on the simulator as threads, and on a GPU as two processes.

mod arguments;
mod failures;
mod groups;
mod on_stream;
mod processes;
mod results;

use std::time::Duration;

use affinity_core::nccl::{Communicator, UniqueId};
use affinity_core::{ANY, Bound, Device, Result};

use crate::harness::{Case, Outcome};

/// Longer than anything that is meant to succeed takes.
const AMPLE: Duration = Duration::from_secs(20);
/// The timeout of what is meant to time out.
const BRIEF: Duration = Duration::from_millis(700);

/// What one rank does.
type Script = fn(&Device<ANY, Bound>, Communicator<ANY>) -> Result<()>;

/// Runs a script on the first devices, each on a thread of its own.
fn on_threads(world_size: usize, script: Script) -> Outcome {
    let id = UniqueId::new()?;
    affinity_core::on_each_device(|gpu| {
        if gpu.slot() >= world_size {
            return Ok(());
        }
        script(gpu, Communicator::join(gpu, &id, gpu.slot(), world_size, AMPLE)?)
    })?;
    Ok(())
}

pub fn cases() -> Vec<Case> {
    [
        arguments::cases(),
        failures::cases(),
        groups::cases(),
        on_stream::cases(),
        processes::cases(),
        results::cases(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
