//! The process's device map.

use std::sync::OnceLock;

use super::spec::Spec;
use crate::base::by_slot::MAX_MAPPED;
use crate::base::process;
use crate::base::sync::{Mutex, lock};
use crate::driver::Driver;
use crate::driver::cuda::Cuda;
use crate::{Error, ErrorKind, Result};

pub(super) const VARIABLE: &str = "AFFINITY_DEVICES";

/// Which GPU each slot is.
pub(crate) struct Map {
    pub(crate) driver: &'static dyn Driver,
    pub(crate) gpus: Vec<usize>,
    /// Whether NCCL has been told to allow several ranks on one GPU. It works only in a primary context, so
    /// all slots of a GPU then have that one.
    pub(crate) ranks_share_gpus: bool,
    /// The map with every GPU spelt out, so that two ways to say one map are equal.
    pub(super) spec: Spec,
}

pub(super) static MAP: OnceLock<Map> = OnceLock::new();
static DEFAULT: Mutex<Option<Spec>> = Mutex::new(None);

fn parse(source: &str, text: &str) -> Result<Spec> {
    Spec::parse(text).map_err(|why| {
        let message = format!(
            "{source} is `{text:.80}`, which is not a device map: {why}; \
             write GPU numbers, as in `3,1`, or `sim:4` for four simulated devices"
        );
        Error::new(ErrorKind::Configuration, message)
    })
}

impl Map {
    fn resolve(spec: Spec) -> Result<Self> {
        let listed = match spec {
            Spec::Simulated(count) => return Self::simulated(count),
            Spec::Gpus(gpus) => Some(gpus),
            Spec::All => None,
        };
        let cuda = Cuda::get()?;
        let count = cuda.gpu_count();
        let gpus = listed.unwrap_or_else(|| (0..count.min(MAX_MAPPED)).collect());
        if let Some(gpu) = gpus.iter().find(|&&gpu| gpu >= count) {
            let message = format!(
                "the device map names GPU {gpu}, but the driver shows {count}, numbered from 0; \
                 change {VARIABLE} or the call to `configure`, or check CUDA_VISIBLE_DEVICES"
            );
            return Err(Error::new(ErrorKind::NoSuchDevice, message));
        }
        let ranks_share_gpus =
            std::env::var_os("NCCL_MULTI_RANK_GPU_ENABLE").is_some_and(|on| on == "1");
        Ok(Self { driver: cuda, spec: Spec::Gpus(gpus.clone()), gpus, ranks_share_gpus })
    }

    #[cfg(feature = "sim")]
    #[expect(clippy::unnecessary_wraps, reason = "it fails without the feature")]
    fn simulated(count: usize) -> Result<Self> {
        process::install_handlers();
        Ok(Self {
            driver: &crate::driver::sim::Sim,
            gpus: (0..count).collect(),
            spec: Spec::Simulated(count),
            ranks_share_gpus: false,
        })
    }

    #[cfg(not(feature = "sim"))]
    fn simulated(count: usize) -> Result<Self> {
        let message = format!(
            "`sim:{count}` needs the simulator; turn on the `sim` feature of affinity-core"
        );
        Err(Error::new(ErrorKind::Configuration, message))
    }

    /// The map that first use would fix now.
    pub(super) fn pending() -> Result<Self> {
        let from_environment = match std::env::var_os(VARIABLE) {
            Some(text) => parse(VARIABLE, &text.to_string_lossy())?,
            None => Spec::All,
        };
        Self::resolve(match from_environment {
            Spec::All => lock(&DEFAULT).clone().unwrap_or(Spec::All),
            chosen => chosen,
        })
    }

    /// The first slot that uses a GPU's primary context.
    pub(crate) fn primary_slot(&self, gpu: usize) -> Option<usize> {
        self.gpus.iter().position(|&mapped| mapped == gpu)
    }
}

/// The device map, which this fixes if nothing has yet.
pub(crate) fn map() -> Result<&'static Map> {
    process::check()?;
    match MAP.get() {
        Some(map) => Ok(map),
        None => Map::pending().map(|map| MAP.get_or_init(|| map)),
    }
}

/// Fixes which GPU each slot is, whatever `AFFINITY_DEVICES` says. Call it before first use.
///
/// | `map` | slots |
/// |---|---|
/// | `""` | every visible GPU, in the driver's order |
/// | `"3,1"` | slot 0 is GPU 3, slot 1 is GPU 1 |
/// | `"0,0"` | two slots on one GPU, each with a context of its own |
/// | `"sim:4"` | four simulated devices |
///
/// GPU numbers are the driver's, after `CUDA_VISIBLE_DEVICES`. A map has at most 64 slots. The first slot on a GPU has its
/// primary context, and any other slot there gets a new context.
///
/// It fails if the map is malformed or names a GPU that is not there, which fixes nothing, or if a
/// different map is already fixed. Applications choose the map; a library takes a
/// [`&Device<N>`](crate::Device).
///
/// ```
/// affinity_core::configure("sim:4")?;
/// assert_eq!(affinity_core::Device::all()?.len(), 4);
/// assert!(affinity_core::configure("sim:2").is_err());
/// # Ok::<(), affinity_core::Error>(())
/// ```
pub fn configure(map: &str) -> Result<()> {
    process::check()?;
    let wanted = parse("the argument of `configure`", map)?;
    let already_fixed = |fixed: &Map| {
        let message = format!(
            "the device map is already `{}`, and cannot become `{map}`; call `configure` once, before any device is used",
            fixed.spec
        );
        Error::new(ErrorKind::Configuration, message)
    };
    let wanted = Map::resolve(wanted).map_err(|error| MAP.get().map_or(error, already_fixed))?;
    let spec = wanted.spec.clone();
    let fixed = MAP.get_or_init(|| wanted);
    if fixed.spec == spec { Ok(()) } else { Err(already_fixed(fixed)) }
}

/// Supplies the map to use if neither `AFFINITY_DEVICES` nor [`configure`] gives one.
///
/// The first default counts, and only before first use. It fails only if `map` is malformed, so
/// every test of a suite can start with `configure_default("sim:2")`.
pub fn configure_default(map: &str) -> Result<()> {
    process::check()?;
    let spec = parse("the argument of `configure_default`", map)?;
    lock(&DEFAULT).get_or_insert(spec);
    Ok(())
}

/// How many real GPUs the driver shows, whatever the map. It creates no context and fixes no map.
pub fn gpu_count() -> Result<usize> {
    process::check()?;
    Cuda::get().map(Cuda::gpu_count)
}
