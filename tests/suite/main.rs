//! One suite for both back ends: the simulator, unless `AFFINITY_DEVICES` names GPUs.
#![allow(
    clippy::cast_possible_truncation,
    clippy::cast_precision_loss,
    clippy::cast_sign_loss,
    clippy::float_cmp,
    clippy::many_single_char_names,
    clippy::needless_for_each,
    clippy::unnecessary_wraps,
    reason = "test data is small and exact, and all cases have one signature"
)]

mod common;
mod harness;

macro_rules! topics {
    ($($topic:ident),*) => {
        fn main() -> std::process::ExitCode {
            harness::main([$($topic::cases()),*].into_iter().flatten().collect())
        }
    };
}

mod allocator;
mod binding;
mod collectives;
mod configuration;
mod cuda_files;
mod declarations;
mod downloads;
mod escapes;
mod graphed;
mod graphs;
mod grids;
mod heap;
mod host_code;
mod interop;
mod interpreter;
mod kernels;
mod launchers;
mod libraries;
mod memory;
mod mesh;
mod nvrtc;
mod pitched;
mod planted;
mod unwritten;
mod reliability;
mod returned_memory;
mod run_time;
mod staging;
mod stale_graphs;
mod stalls;
mod streams;
mod structs;
mod systems;
mod tasks;
mod temporaries;
mod transfers;
mod variables;

topics!(
    allocator,
    binding,
    collectives,
    configuration,
    cuda_files,
    declarations,
    escapes,
    downloads,
    graphed,
    graphs,
    grids,
    heap,
    host_code,
    interop,
    interpreter,
    kernels,
    launchers,
    libraries,
    memory,
    mesh,
    nvrtc,
    pitched,
    planted,
    reliability,
    returned_memory,
    run_time,
    staging,
    stale_graphs,
    stalls,
    streams,
    structs,
    systems,
    tasks,
    temporaries,
    transfers,
    unwritten,
    variables
);
