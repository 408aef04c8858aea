//! Collectives. Each script runs as threads, and on a GPU as two processes too.
#![expect(clippy::needless_pass_by_value, reason = "a `Script` owns its rank")]

mod arguments;
mod failures;
mod groups;
mod mismatches;
mod on_stream;
mod processes;
mod registered;
mod results;
pub mod terms;

use std::sync::Barrier;
use std::thread::sleep;
use std::time::Duration;

use affinity_core::nccl::{Communicator, UniqueId};
use affinity_core::{ANY, Bound, Device, Result, sim};

use crate::harness::{Case, Outcome};

/// Longer than anything that is meant to succeed takes.
const AMPLE: Duration = Duration::from_secs(20);
/// A short timeout, within which a call can still succeed on a loaded machine.
const BRIEF: Duration = Duration::from_millis(700);

/// The timeout of what is meant to time out.
fn doomed() -> Duration {
    if sim::is_active() { Duration::from_millis(250) } else { BRIEF }
}

/// How an error names that timeout.
fn doomed_text() -> &'static str {
    if sim::is_active() { "250ms" } else { "700ms" }
}

/// Keeps a rank alive while its peer times out. NCCL might notice its end first, so on a GPU it stays for
/// this many timeouts.
fn stay_away(timeouts: u32) {
    sleep(if sim::is_active() { doomed() * 3 / 2 } else { timeouts * doomed() });
}

/// Lets the other of two ranks come as far. On a GPU it may be another process, which gets this long.
fn let_the_peer_catch_up(time: Duration) {
    static BOTH: Barrier = Barrier::new(2);
    if sim::is_active() { _ = BOTH.wait() } else { sleep(time) }
}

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

/// Runs each script on two threads. Where slots share a context, another owner's stream always counts as the first
/// slot's. So scripts that capture on such a stream run as threads on the simulator, and as processes on a GPU.
fn each_on_threads(scripts: &[(&str, Script)]) -> Outcome {
    scripts.iter().try_for_each(|&(name, script)| {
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
