//! The raw driver, cudarc and affinity, interleaved on one GPU.
//!
//! `cargo bench -p affinity-core --bench speed -- [GROUP..]` prints a Markdown table. Any failure
//! panics, as a figure from a failed call would mean nothing.
#![allow(
    clippy::cast_possible_truncation,
    clippy::cast_precision_loss,
    clippy::undocumented_unsafe_blocks,
    reason = "sizes are small, and each raw call uses what the lines around it made and free"
)]

mod allocation;
#[cfg(feature = "nccl")]
mod collectives;
mod copies;
mod entry;
mod graphs;
mod interop;
mod launch;
#[cfg(feature = "cublas")]
mod libraries;
mod overlap;
mod pipeline;
mod pitched;
mod replays;
mod rig;
mod scale;
#[cfg(target_os = "linux")]
mod staging;
mod start_up;
mod table;
mod workloads;

use std::process::{Command, ExitCode};

use affinity_core::Device;
use table::Table;

type Group = (&'static str, fn(&mut Table));

const GROUPS: &[Group] = &[
    ("entry", entry::run),
    ("launch", launch::run),
    ("start-up", start_up::run),
    ("allocation", allocation::run),
    ("held", allocation::held),
    ("held-by-caches", allocation::held_by_caches),
    ("copies", copies::run),
    #[cfg(target_os = "linux")]
    ("staging", staging::run),
    #[cfg(target_os = "linux")]
    ("two-cores", staging::run_on_two_cores),
    ("pitched", pitched::run),
    ("pipeline", pipeline::run),
    ("graphs", graphs::run),
    ("overlap", overlap::run),
    ("graphed", overlap::costs),
    ("graphed-memory", overlap::memory),
    ("same-bits", overlap::bits),
    ("replays", replays::run),
    ("scale", scale::run),
    #[cfg(feature = "cublas")]
    ("libraries", libraries::run),
    ("interop", interop::run),
    #[cfg(feature = "nccl")]
    ("collectives", collectives::run),
];

/// Names the group that a child process runs. Each has its own, as a process's past changes the
/// driver's speed: a graph is slower once other streams have run kernels.
const CHILD: &str = "AFFINITY_BENCH_GROUP";

fn main() -> ExitCode {
    let find = |wanted: &str| GROUPS.iter().find(|(name, _)| *name == wanted);
    if let Some((_, run)) = std::env::var(CHILD).ok().and_then(|name| find(&name)) {
        run(&mut Table::new());
        return ExitCode::SUCCESS;
    }

    let names: Vec<_> = GROUPS.iter().map(|group| group.0).collect();
    let wanted: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    if let Some(unknown) = wanted.iter().find(|name| find(name).is_none()) {
        eprintln!(
            "there is no group `{unknown}`; with these features there are {}",
            names.join(", ")
        );
        return ExitCode::FAILURE;
    }
    if let Err(error) = affinity_core::gpu_count() {
        println!("skipped, as the benchmark needs a GPU: {error}");
        return ExitCode::SUCCESS;
    }
    let device = Device::<0>::open().unwrap();
    assert!(
        !device.name().starts_with("Simulated"),
        "the benchmark needs AFFINITY_DEVICES to name GPUs"
    );
    println!("{}, slots: {}\n\n{}", device.name(), Device::all().unwrap().len(), table::HEADER);

    for name in names {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            let status = Command::new(std::env::current_exe().unwrap()).env(CHILD, name).status();
            assert!(status.unwrap().success(), "the group `{name}` failed");
        }
    }
    ExitCode::SUCCESS
}
