//! Collectives. Each script runs as threads, and on a GPU as two processes too.

mod arguments;
mod failures;
mod groups;
mod mismatches;
mod on_stream;
mod processes;
mod registered;
mod results;
pub mod terms;

use std::time::Duration;

use affinity_core::nccl::{Communicator, UniqueId};
use affinity_core::{ANY, Bound, Device, Result};

use crate::harness::{Case, Outcome, ranks_share_a_gpu};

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

/// Runs each script on two threads. Where slots share a context, another owner's stream always counts as
/// the first slot's, so those scripts are left to the ranks that are processes.
fn each_on_threads(scripts: &[(&str, Script)]) -> Outcome {
    let can_run = |name: &str| !(ranks_share_a_gpu() && name.contains("owner"));
    let mut scripts = scripts.iter().filter(|(name, _)| can_run(name));
    scripts.try_for_each(|&(name, script)| {
        on_threads(2, script).map_err(|error| format!("{name}: {error}").into())
    })
}

pub fn cases() -> Vec<Case> {
    [
        arguments::cases(),
        failures::cases(),
        groups::cases(),
        mismatches::cases(),
        on_stream::cases(),
        processes::cases(),
        registered::cases(),
        results::cases(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
