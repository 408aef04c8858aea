//! NCCL itself: two processes on one GPU, which it takes for two hosts, over loopback.

use std::process::{Child, Command};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use affinity_core::mesh::Mesh;
use affinity_core::nccl::{Communicator, UniqueId};
use affinity_core::{Device, ErrorKind};

use super::{AMPLE, BRIEF, Script, failures, on_stream, results};
use crate::common::{refused, second};
use crate::harness::{Outcome, cases, child};
use crate::mesh;

cases![
    two_ranks_agree_with_the_host: GPU,
    one_rank_is_a_world_too: GPU,
    a_peer_never_joins: GPU,
    a_peer_never_calls: GPU,
    a_peer_stops_calling: GPU,
    a_peer_dies: GPU,
    time_in_the_queue_does_not_count: GPU,
    two_slots_on_one_gpu_are_refused: GPU,
    calls_on_a_stream_and_in_graphs: GPU,
    cudarc_captures_a_collective: GPU,
    the_non_blocking_mode_works_too: GPU,
    a_mesh_has_a_rank_in_each: GPU,
    rank: PROGRAM,
];

/// How long a case's processes may take.
const LIMIT: Duration = Duration::from_secs(30);
/// Starts the name of a script that runs with `NCCL_COMM_BLOCKING=0`.
const NON_BLOCKING: &str = "non-blocking:";
const PART: &str = "AFFINITY_TEST_PART";
const ID_FILE: &str = "AFFINITY_TEST_ID_FILE";

/// A process that does not outlive its case.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

fn command(script: &str, rank: usize, world_size: usize) -> Command {
    let mut command = child("collectives::processes::rank");
    command.env(PART, format!("{script} {rank} {world_size}"));
    command.env("NCCL_HOSTID", format!("host-{rank}"));
    command.env("NCCL_SOCKET_IFNAME", "lo").env("NCCL_IB_DISABLE", "1").env_remove("NCCL_COMM_ID");
    if script.starts_with(NON_BLOCKING) {
        command.env("NCCL_COMM_BLOCKING", "0");
    }
    if script == "two_slots" {
        command.env("AFFINITY_DEVICES", "0,0");
    }
    command
}

fn run(script: &str, world_size: usize) -> Outcome {
    // Processes share a GPU by turns, and one case's waiting kernels would slow another's.
    static GPU: Mutex<()> = Mutex::new(());
    let _turn = GPU.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    let file = env::temp_dir().join(format!("affinity-id-{}", std::process::id()));
    let start = |rank| command(script, rank, world_size).env(ID_FILE, &file).spawn().map(Running);
    let ranks = (0..world_size).map(start).collect::<Result<Vec<_>, _>>()?;
    let since = Instant::now();
    let outcome = ranks.into_iter().enumerate().try_for_each(|(rank, mut process)| {
        while since.elapsed() < LIMIT {
            match process.0.try_wait()? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => {
                    return Err(format!("{script}: rank {rank} ended with {status}").into());
                }
                None => thread::sleep(Duration::from_millis(20)),
            }
        }
        Err(format!("{script}: rank {rank} hangs").into())
    });
    drop(fs::remove_file(&file));
    outcome
}

fn rank() -> Outcome {
    let (part, file) = (env::var(PART)?, env::var(ID_FILE)?);
    let [script, rank, world_size] = part.split(' ').collect::<Vec<_>>()[..] else {
        return Err(format!("`{part}` is not a script, a rank and a world size").into());
    };
    let (rank, world_size) = (rank.parse()?, world_size.parse()?);
    if let Some((_, script)) = mesh::scripts::SCRIPTS.iter().find(|(name, _)| *name == script) {
        let id = exchange_id(rank, &file)?;
        return Ok(script(&Mesh::join(Device::pick(0)?, &id, rank, world_size, AMPLE / 2)?)?);
    }
    let script = script.trim_start_matches(NON_BLOCKING);
    let script: Script = match (script, rank) {
        ("captured_by_cudarc", _) => on_stream::captured_by_cudarc,
        ("two_slots", _) => return two_slots(),
        ("never_joins", _) => return failures::a_peer_never_joins(),
        ("every_collective", _) => results::every_collective,
        ("never_calls", _) => failures::never_calls,
        ("stops_calling", _) => failures::stops_calling,
        ("waits_its_turn", _) => failures::waits_its_turn,
        ("dies", 0) => failures::outlives_its_peer,
        ("dies", _) => |gpu, mut world| {
            failures::warm_up(gpu, &mut world)?;
            thread::sleep(BRIEF);
            // SAFETY: it ends the process, with no clean-up.
            unsafe { libc::_exit(0) }
        },
        _ => {
            on_stream::SCRIPTS
                .iter()
                .find(|(name, _)| *name == script)
                .ok_or("there is no such script")?
                .1
        }
    };
    let device = Device::pick(0)?;
    if world_size == 1 {
        let world = Communicator::for_devices(&[device], AMPLE)?.remove(0);
        return Ok(device.run(|gpu| script(gpu, world))?);
    }
    let id = exchange_id(rank, &file)?;
    let world = Communicator::join(device, &id, rank, world_size, AMPLE)?;
    assert_eq!(affinity_core::current_device(), None);
    Ok(device.run(|gpu| script(gpu, world))?)
}

fn exchange_id(
    rank: usize,
    file: &str,
) -> Result<UniqueId, Box<dyn std::error::Error + Send + Sync>> {
    if rank == 0 {
        fs::write(file, UniqueId::new()?.to_string())?;
    }
    loop {
        match fs::read_to_string(file).unwrap_or_default().parse() {
            Ok(id) => return Ok(id),
            Err(_) => thread::sleep(Duration::from_millis(10)),
        }
    }
}

/// Runs each script on two ranks, and tells of all that fail.
fn run_all<'a>(scripts: impl IntoIterator<Item = &'a str>) -> Outcome {
    let failures: Vec<_> =
        scripts.into_iter().filter_map(|script| Some(run(script, 2).err()?.to_string())).collect();
    if failures.is_empty() { Ok(()) } else { Err(failures.join("; ").into()) }
}

fn calls_on_a_stream_and_in_graphs() -> Outcome {
    run_all(on_stream::SCRIPTS.iter().map(|script| script.0))
}

fn cudarc_captures_a_collective() -> Outcome {
    run("captured_by_cudarc", 2)
}

fn the_non_blocking_mode_works_too() -> Outcome {
    run_all(["non-blocking:eager_and_captured", "non-blocking:never_calls"])
}

fn a_mesh_has_a_rank_in_each() -> Outcome {
    run_all(mesh::scripts::SCRIPTS.iter().map(|script| script.0))
}

fn two_slots() -> Outcome {
    let phrases = ["slots 0 and 1 are both on GPU 0", "NCCL refuses two ranks on one GPU"];
    refused(Communicator::all(AMPLE), ErrorKind::Configuration, &phrases);
    let joined = Communicator::join(second(), &UniqueId::new()?, 0, 1, AMPLE);
    refused(joined, ErrorKind::Configuration, &["slot 1 has a context of its own on GPU 0"]);
    Ok(())
}

fn two_ranks_agree_with_the_host() -> Outcome {
    run("every_collective", 2)
}

fn one_rank_is_a_world_too() -> Outcome {
    run("every_collective", 1)
}

fn a_peer_never_joins() -> Outcome {
    run("never_joins", 1)
}

fn a_peer_never_calls() -> Outcome {
    run("never_calls", 2)
}

fn a_peer_stops_calling() -> Outcome {
    run("stops_calling", 2)
}

fn a_peer_dies() -> Outcome {
    run("dies", 2)
}

fn time_in_the_queue_does_not_count() -> Outcome {
    run("waits_its_turn", 2)
}

fn two_slots_on_one_gpu_are_refused() -> Outcome {
    run("two_slots", 1)
}
