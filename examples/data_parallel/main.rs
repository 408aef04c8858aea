//! Data-parallel linear regression: a cuBLAS gradient per shard, an all-reduce, an update kernel.
//!
//! With no arguments it stays on this machine: a thread for each GPU or for four simulated devices,
//! or two processes if there is one GPU. With `RANK WORLD_SIZE ID_FILE` it is one rank of a cluster.

mod train;

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use affinity_core::nccl::{Communicator, UniqueId};
use affinity_core::{Device, configure_default, gpu_count, sim};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const TIMEOUT: Duration = Duration::from_secs(60);
const USAGE: &str = "usage: data_parallel [RANK WORLD_SIZE ID_FILE]";

fn distance(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f32>().sqrt()
}

/// Trains as one rank, and checks the weights against those that its device finds alone.
fn train_and_check<const N: usize>(world: &Communicator<N>) -> Outcome {
    let device = world.device();
    let together = train::train(device, Some(world))?;
    let alone = train::train(device, None)?;
    let (apart, off) = (distance(&together, &alone), distance(&together, &train::truth()));
    let report = format!(
        "rank {} of {} on {}: the weights are {apart:.1e} from one device's, and {off:.1e} from the truth",
        world.rank(),
        world.world_size(),
        device.name()
    );
    if apart < 1e-4 && off < 0.05 {
        println!("{report}");
        Ok(())
    } else {
        Err(format!("{report}, which is too far").into())
    }
}

fn as_threads() -> Outcome {
    let start = |world| thread::spawn(move || train_and_check(&world));
    let threads: Vec<_> = Communicator::all(TIMEOUT)?.into_iter().map(start).collect();
    let ended: Vec<_> = threads.into_iter().map(thread::JoinHandle::join).collect();
    ended.into_iter().try_for_each(|ended| ended.map_err(|_| "a rank panicked")?)
}

/// NCCL refuses two ranks on one GPU, unless it takes their processes for two hosts.
fn as_two_processes() -> Outcome {
    let file = env::temp_dir().join(format!("data-parallel-{}.id", process::id()));
    let start = |rank: &str| {
        let mut command = Command::new(env::current_exe()?);
        command.args([rank, "2"]).arg(&file).env("NCCL_HOSTID", format!("host-{rank}")).spawn()
    };
    let ended = ["0", "1"].map(start).map(|process| process?.wait());
    for (rank, status) in ended.into_iter().enumerate() {
        let status = status?;
        if !status.success() {
            return Err(format!("rank {rank} ended with {status}").into());
        }
    }
    Ok(())
}

/// Waits until rank 0 has written the whole id.
fn read_id(file: &Path) -> Outcome<UniqueId> {
    let since = Instant::now();
    loop {
        let read = || Outcome::Ok(fs::read_to_string(file)?.parse()?);
        match read() {
            Ok(id) => return Ok(id),
            Err(_) if since.elapsed() < TIMEOUT => thread::sleep(Duration::from_millis(20)),
            Err(error) => {
                let file = file.display();
                return Err(format!("rank 0 left no id in {file} in {TIMEOUT:?}: {error}").into());
            }
        }
    }
}

fn as_one_rank(rank: &str, world_size: &str, file: &Path) -> Outcome {
    let number = |text: &str| text.parse().map_err(|_| format!("`{text}` is no count; {USAGE}"));
    let (rank, world_size): (usize, usize) = (number(rank)?, number(world_size)?);
    if rank >= world_size || world_size > train::SAMPLES {
        return Err(
            format!("RANK must be below WORLD_SIZE, which is {} at most", train::SAMPLES).into()
        );
    }
    let device = Device::<0>::open()?;
    let id = if rank == 0 { UniqueId::new()? } else { read_id(file)? };
    if rank == 0 {
        let write = || fs::File::create_new(file)?.write_all(id.to_string().as_bytes());
        write().map_err(|error| {
            format!("cannot create {}: {error}; name a new file", file.display())
        })?;
    }
    let world = Communicator::join(device, &id, rank, world_size, TIMEOUT);
    if rank == 0 {
        // An id serves one run.
        fs::remove_file(file)?;
    }
    train_and_check(&world?)
}

fn on_this_machine() -> Outcome {
    // SAFETY: no other thread exists yet.
    unsafe {
        env::set_var("NCCL_SOCKET_IFNAME", "lo");
        env::set_var("NCCL_IB_DISABLE", "1");
        env::remove_var("NCCL_COMM_ID");
    }
    if !gpu_count().is_ok_and(|gpus| gpus > 0) {
        configure_default("sim:4")?;
    }
    let devices = Device::all()?;
    if !sim::is_active() && devices.iter().all(|device| device.uuid() == devices[0].uuid()) {
        as_two_processes()
    } else {
        as_threads()
    }
}

fn main() -> process::ExitCode {
    let outcome = match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => on_this_machine(),
        [rank, world_size, file] => as_one_rank(rank, world_size, Path::new(file)),
        _ => Err(USAGE.into()),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            process::ExitCode::FAILURE
        },
        |()| process::ExitCode::SUCCESS,
    )
}
