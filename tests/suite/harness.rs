//! Runs the cases, and shows as ignored those that the devices at hand cannot run.

use std::process::{Command, ExitCode, Output};
use std::sync::RwLock;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use affinity_core::{Device, Grid, kernels, sim};
use libtest_mimic::{Arguments, Failed, Trial};

pub type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// It needs two slots.
pub const TWO: u16 = 1;
/// It needs a real GPU.
pub const GPU: u16 = 2;
/// It runs in a process of its own, on the suite's devices.
pub const ALONE: u16 = 4;
/// It runs in a process of its own, on `sim:4`.
pub const SIM: u16 = 8;
/// It runs in a process of its own, with no device map given.
pub const NO_MAP: u16 = 16;
/// It is no test, but a program that another case starts with [`child`].
pub const PROGRAM: u16 = 32;
/// It needs a machine with no NVIDIA driver.
pub const NO_DRIVER: u16 = 64;

/// Like [`ALONE`], and while no other case runs, as it takes most of a GPU's memory.
pub const GREEDY: u16 = 128;
/// It runs CUDA source, for which the simulator needs NVRTC.
pub const NVRTC: u16 = 256;
/// It needs a machine with no NVRTC.
pub const NO_NVRTC: u16 = 512;
/// It has up to four NCCL ranks, in a process of its own. That is on the suite's devices if
/// [ranks can share their GPU](ranks_share_a_gpu), and otherwise on `sim:4`.
pub const RANKS: u16 = 1024;
/// Like [`RANKS`], but never on the simulator.
pub const CARD: u16 = 2048;

/// NCCL's switch for several ranks on one GPU.
pub const SHARING_VARIABLE: &str = "NCCL_MULTI_RANK_GPU_ENABLE";
const CASE_VARIABLE: &str = "AFFINITY_TEST_CASE";
/// After how many seconds a case is taken to hang.
const HANG: u64 = 300;
pub const HANG_VARIABLE: &str = "AFFINITY_TEST_SECONDS";

pub struct Case {
    pub name: &'static str,
    pub run: fn() -> Outcome,
    pub needs: u16,
}

/// Lists a module's cases as `pub fn cases()`, each with the flags that it needs: `a, b: TWO | GPU`.
macro_rules! cases {
    ($($name:ident $(: $($flag:ident)|+)?),* $(,)?) => {
        pub fn cases() -> Vec<$crate::harness::Case> {
            vec![$($crate::harness::Case {
                name: &concat!(module_path!(), "::", stringify!($name))["suite::".len()..],
                run: $name,
                needs: 0 $($(| $crate::harness::$flag)+)?,
            }),*]
        }
    };
}
pub(crate) use cases;

/// Whether the suite has four slots on real GPUs, and NCCL allows a rank on each.
pub fn ranks_share_a_gpu() -> bool {
    std::env::var_os(SHARING_VARIABLE).is_some_and(|on| on == "1")
        && !sim::is_active()
        && Device::all().is_ok_and(|devices| devices.len() == 4)
}

/// A command that runs one case, named with its module, in a process of its own.
pub fn child(case: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env(CASE_VARIABLE, case);
    command
}

/// What a child printed, for a failure's message.
pub fn transcript(output: &Output) -> String {
    let (out, err) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    format!("{}\n{out}{err}", output.status)
}

fn lacks_nvrtc() -> bool {
    #[kernels(source = "__global__ void probe() {}")]
    unsafe extern "C" {
        #[grid(Grid::new(1, 1))]
        safe fn probe();
    }
    let launched = Device::<0>::open().and_then(|device| device.run(probe));
    launched.is_err_and(|error| error.to_string().contains("needs NVRTC"))
}

/// A case that hangs cannot be stopped, so that ends the process.
fn run_here(case: &Case) -> Outcome {
    let (name, (_running, end)) = (case.name, channel::<()>());
    let limit = std::env::var(HANG_VARIABLE).map_or(Ok(HANG), |seconds| seconds.parse())?;
    std::thread::spawn(move || {
        if end.recv_timeout(Duration::from_secs(limit)) == Err(RecvTimeoutError::Timeout) {
            eprintln!("\n{name} hangs: it has not ended after {limit} s");
            std::process::abort();
        }
    });
    (case.run)()?;
    // A `Drop` has no other way to report these.
    assert_eq!(sim::violations(), [""; 0]);
    Ok(())
}

fn run_alone(case: &Case) -> Result<(), Failed> {
    let mut command = child(case.name);
    if case.needs & SIM != 0 || case.needs & RANKS != 0 && !ranks_share_a_gpu() {
        command.env("AFFINITY_DEVICES", "sim:4");
    } else if case.needs & NO_MAP != 0 {
        command.env_remove("AFFINITY_DEVICES");
    }
    let output = command.output()?;
    if output.status.success() { Ok(()) } else { Err(transcript(&output).into()) }
}

pub fn main(cases: Vec<Case>) -> ExitCode {
    if let Ok(name) = std::env::var(CASE_VARIABLE) {
        let case = cases.iter().find(|case| case.name == name).expect("no such case");
        if case.needs & NO_MAP == 0 {
            affinity_core::configure_default("sim:4").unwrap();
        }
        run_here(case).unwrap();
        return ExitCode::SUCCESS;
    }

    affinity_core::configure_default("sim:4").unwrap();
    let devices = Device::all().unwrap();
    eprintln!("suite: {} slots on {}", devices.len(), devices[0].name());
    let lacks_nvrtc = sim::is_active() && lacks_nvrtc();
    let lacking = [
        (NVRTC, lacks_nvrtc),
        (NO_NVRTC, !lacks_nvrtc),
        (TWO, devices.len() < 2),
        (GPU, sim::is_active()),
        (CARD, !ranks_share_a_gpu()),
        (NO_DRIVER, affinity_core::gpu_count().is_ok()),
    ];
    let trial = |case: Case| {
        let ignored = lacking.iter().any(|&(flag, lacks)| lacks && case.needs & flag != 0);
        let run = move || {
            static MEMORY: RwLock<()> = RwLock::new(());
            let _turn = if case.needs & GREEDY == 0 || sim::is_active() {
                (MEMORY.read().ok(), None)
            } else {
                (None, MEMORY.write().ok())
            };
            match case.needs & (ALONE | GREEDY | SIM | NO_MAP | RANKS | CARD) {
                0 => run_here(&case).map_err(Failed::from),
                _ => run_alone(&case),
            }
        };
        (run, ignored)
    };
    let trials = cases.into_iter().filter(|case| case.needs & PROGRAM == 0).map(|case| {
        let name = case.name;
        let (run, ignored) = trial(case);
        Trial::test(name, run).with_ignored_flag(ignored)
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}
