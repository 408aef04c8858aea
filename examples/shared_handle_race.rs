//! Eight threads with a stream each: one shared raw handle, against the pool.
//!
//! A thread sets the shared handle's stream and then calls it. Another thread can set its own stream
//! in between, and the work then races with the first thread's other work. That half may also crash or
//! hang, so it runs in a child process.

mod common;

use std::error::Error;
use std::io::Read;
use std::process::{Command, Stdio};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use affinity_core::cudarc::{cublas::sys as cublas, cusolver::sys as cusolver};
use affinity_core::{Bound, Device, DeviceSlice, Grid, Result, handle, kernels, sim};

const THREADS: usize = 8;
const LENGTH: u16 = 1024;
const ORDER: u16 = 64;
const PATIENCE: Duration = Duration::from_secs(10);

type Gpu = Device<0, Bound>;

/// Runs `trials` in all on eight new threads, and counts those that fail or go wrong. A trial is
/// given a number that no other thread is using.
fn wrong(trials: usize, trial: impl Fn(&Gpu, f32) -> Result<bool> + Sync) -> Result<usize> {
    let share = |thread: u8| {
        let numbers = (0..16).cycle().map(|round| f32::from(1 + thread + 8 * round));
        Ok(Device::<0>::open()?.new_stream()?.run(|gpu| {
            let outcomes = numbers.take(trials / THREADS).map(|number| trial(gpu, number));
            outcomes.filter(|outcome| !matches!(outcome, Ok(true))).count()
        }))
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..).take(THREADS).map(|i| scope.spawn(move || share(i))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no trial panics")).sum()
    })
}

#[kernels(file = "examples/kernels/fill_slowly.cu", tests)]
unsafe extern "C" {
    /// Stands for real work that takes a while, and that a call on the wrong stream overtakes.
    #[grid(Grid::new(1, 256))]
    safe fn fill_slowly(value: f32, x: &mut [f32], #[len(x)] n: u32) {
        x[..n as usize].fill(value);
    }
}

/// Whether `double` doubles a vector.
fn doubles(
    gpu: &Gpu,
    number: f32,
    double: impl FnOnce(&mut DeviceSlice<0>) -> Result<()>,
) -> Result<bool> {
    let mut x = gpu.scratch(LENGTH.into())?;
    fill_slowly(gpu, number, &mut x)?;
    double(&mut x)?;
    Ok(gpu.download(&x)?.iter().all(|x| (x - 2.0 * number).abs() < 1e-3))
}

/// Whether `solve` finds the solution of a positive definite system, which is `number` throughout.
fn solves(
    gpu: &Gpu,
    number: f32,
    solve: impl FnOnce(&mut DeviceSlice<0>, &mut DeviceSlice<0>) -> Result<()>,
) -> Result<bool> {
    let (n, diagonal) = (usize::from(ORDER), f32::from(ORDER) + number);
    let matrix: Vec<_> = (0..n * n).map(|i| if i / n == i % n { diagonal } else { 1.0 }).collect();
    let row_sum = diagonal + f32::from(ORDER - 1);
    let (mut a, mut b) = (gpu.upload(&matrix)?, gpu.upload(&vec![row_sum * number; n])?);
    solve(&mut a, &mut b)?;
    Ok(gpu.download(&b)?.iter().all(|x| (x - number).abs() < 0.01))
}

fn pooled_blas(gpu: &Gpu, number: f32) -> Result<bool> {
    doubles(gpu, number, |x| gpu.blas()?.scal(2.0, x))
}

fn pooled_solver(gpu: &Gpu, number: f32) -> Result<bool> {
    solves(gpu, number, |a, b| gpu.solver()?.cholesky_solve(ORDER.into(), a, b))
}

fn status(code: u32) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(handle::error(format!("a raw call returned {code}"))) }
}

fn shared_blas(trials: usize) -> Result<usize> {
    let mut made = null_mut();
    // SAFETY: a context is current, and one handle is written.
    status(unsafe { cublas::cublasCreate_v2(&raw mut made) } as u32)?;
    let shared = made.expose_provenance();
    wrong(trials, |gpu, number| {
        doubles(gpu, number, |x| {
            gpu.with_raw(|raw| {
                let (blas, x) = (std::ptr::with_exposed_provenance_mut(shared), raw.write(x)?);
                // SAFETY: none. This is the bug: another thread may get in between these two calls.
                unsafe {
                    status(cublas::cublasSetStream_v2(blas, raw.stream().cast()) as u32)?;
                    status(cublas::cublasSscal_v2(blas, LENGTH.into(), &2.0, x, 1) as u32)
                }
            })
        })
    })
}

fn shared_solver(trials: usize) -> Result<usize> {
    let (mut made, mut size, n) = (null_mut(), 0, ORDER.into());
    let lower = cusolver::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER;
    // SAFETY: a context is current, one handle and one size are written, and no matrix is read.
    unsafe {
        status(cusolver::cusolverDnCreate(&raw mut made) as u32)?;
        let asked =
            cusolver::cusolverDnSpotrf_bufferSize(made, lower, n, null_mut(), n, &raw mut size);
        status(asked as u32)?;
    }
    let shared = made.expose_provenance();
    wrong(trials, |gpu, number| {
        solves(gpu, number, |a, b| {
            let (mut work, mut info) = (gpu.scratch(size.unsigned_abs() as usize)?, gpu.zeros(1)?);
            gpu.with_raw(|raw| {
                let solver = std::ptr::with_exposed_provenance_mut(shared);
                let (a, b) = (raw.write(a)?, raw.write(b)?);
                let (work, info) = (raw.write(&mut work)?, raw.write(&mut info)?);
                // SAFETY: none. This is the same bug.
                unsafe {
                    status(cusolver::cusolverDnSetStream(solver, raw.stream().cast()) as u32)?;
                    status(
                        cusolver::cusolverDnSpotrf(solver, lower, n, a, n, work, size, info) as u32
                    )?;
                    status(cusolver::cusolverDnSpotrs(solver, lower, n, 1, a, n, b, n, info) as u32)
                }
            })
        })
    })
}

/// Runs the shared half for one library in a child process, and says how it went.
fn in_child(library: &str) -> std::io::Result<String> {
    let mut command = Command::new(std::env::current_exe()?);
    let mut child = command.arg(library).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let start = Instant::now();
    while child.try_wait()?.is_none() {
        if start.elapsed() > PATIENCE {
            return child.kill().and_then(|()| child.wait()).map(|_| "it hung".to_owned());
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    let mut output = String::new();
    child.stdout.take().expect("it is piped").read_to_string(&mut output)?;
    let verdict = output.lines().rfind(|line| line.contains(" wrong of ")).map(str::to_owned);
    Ok(verdict.unwrap_or(format!("it crashed ({})", child.wait()?)))
}

fn main() -> Result<(), Box<dyn Error>> {
    common::choose_devices(1)?;
    let device = Device::<0>::open()?;
    if let Some(library) = std::env::args().nth(1) {
        let (trials, half): (_, fn(_) -> _) = match library.as_str() {
            "cuBLAS" if !sim::is_active() => (20_000, shared_blas),
            "cuSOLVER" if !sim::is_active() => (2_000, shared_solver),
            _ => return Err("run this example with no arguments".into()),
        };
        println!("{} wrong of {trials}", device.run(|_| half(trials))?);
        return Ok(());
    }

    // A GPU's count of trials, or a smaller one.
    let scaled = |trials: usize| if sim::is_active() { trials / 250 } else { trials };
    if sim::is_active() {
        println!("The race needs NVIDIA's libraries, so only the pool runs here. The simulator");
        println!("fails any call that shares a handle, or whose work is not ordered.");
    }
    let pooled: [fn(&Gpu, f32) -> _; 2] = [pooled_blas, pooled_solver];
    for ((library, trials), trial) in
        [("cuBLAS", 100_000), ("cuSOLVER", 10_000)].into_iter().zip(pooled)
    {
        // This reports a missing library, which would otherwise count as wrong results.
        device.run(|gpu| trial(gpu, 1.0))?;
        if !sim::is_active() {
            println!("{library}, one shared handle: {}", in_child(library)?);
        }
        let (trials, count) = (scaled(trials), wrong(scaled(trials), trial)?);
        let handles = handle::release_idle(device)?;
        println!("{library}, the pool: {count} wrong of {trials}, with {handles} handles");
        assert_eq!(count, 0);
    }

    let (threads, mut used) = (scaled(10_000), Vec::new());
    for _ in 0..threads / THREADS {
        assert_eq!(wrong(THREADS, pooled_blas)?, 0);
        used.push((device.total_memory() - device.free_memory()?) >> 20);
    }
    let handles = handle::count(device)?;
    println!(
        "{threads} short-lived threads: {handles} cuBLAS handles; {} MiB in use half way, {} MiB at the end",
        used[used.len() / 2],
        used[used.len() - 1],
    );
    assert!(handles <= THREADS);
    Ok(())
}
