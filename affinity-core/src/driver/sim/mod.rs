//! The simulator: a back end that is stricter than hardware.
//!
//! Streams queue work and run it only when something waits for it. Each access is checked, as it
//! is queued, against the work still pending on other streams, so a missing wait is reported
//! however the work would have been timed.

pub(crate) mod calls;
mod copy;
mod graphs;
pub(crate) mod kernels;
mod memory;
mod objects;
mod peers;
mod pools;
mod schedule;
mod seam;
mod symbols;
pub(crate) mod system;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;

use super::{CaptureMode, Context};
use crate::{Error, ErrorKind, Result};

/// The back end. Its state is the one [`World`].
pub(crate) struct Sim;

thread_local! {
    static CURRENT: Cell<Context> = const { Cell::new(Context::NONE) };
    static CAPTURE_MODE: Cell<CaptureMode> = const { Cell::new(system::GLOBAL) };
    static IN_HOST_BODY: Cell<bool> = const { Cell::new(false) };
}

/// A context that stands for another library's. Device `n`'s own is `n + 1`.
pub(crate) const FOREIGN: Context = Context(usize::MAX);

const LAUNCH_FAILED: u32 = 719;

pub(crate) struct Gpu {
    /// How many holders its context has.
    pub(crate) retained: usize,
    pub(crate) had_context: bool,
    pub(crate) memory_limit: usize,
    /// Counts resets.
    generation: u64,
    /// What the kernel or the host body that killed it did.
    fault: Option<String>,
    used: usize,
    pools: BTreeMap<usize, Pool>,
    default_pool: Option<usize>,
}

impl Default for Gpu {
    fn default() -> Self {
        Self {
            retained: 0,
            had_context: false,
            memory_limit: 2 << 30,
            generation: 0,
            fault: None,
            used: 0,
            pools: BTreeMap::new(),
            default_pool: None,
        }
    }
}

/// Like the driver's, a pool can make a block of any size out of what it holds.
#[derive(Default)]
struct Pool {
    used: usize,
    spare: usize,
    threshold: usize,
}

/// Memory to which access is given as a whole.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mapping {
    Pool(usize),
    /// What this device has allocated outside pools.
    Context(usize),
    /// The mapped memory of the reserved range that starts here.
    Range(u64),
}

/// Something that belongs to one device and has a handle.
enum Object {
    Pool,
    Module(Vec<u8>),
    /// It `waits` if its first instruction waits for the kernel before it.
    Function {
        shared: u32,
        waits: bool,
    },
    Event(schedule::Event),
    Template(schedule::Graph),
    Graph(schedule::Graph),
    Handle {
        name: &'static str,
        busy: bool,
    },
}

#[derive(Default)]
pub(crate) struct World {
    unwritten: std::cell::RefCell<super::unwritten::Record>,
    pub(crate) gpus: BTreeMap<usize, Gpu>,
    pub(crate) violations: Vec<String>,
    pub(crate) system: system::System,
    /// Each device that has been given access to some memory of another.
    peers: BTreeSet<(usize, Mapping)>,
    streams: BTreeMap<usize, schedule::Stream>,
    default_streams: HashMap<(usize, Option<ThreadId>), usize>,
    /// Destroyed streams that may still have work pending, oldest first.
    zombies: VecDeque<usize>,
    objects: BTreeMap<usize, (usize, Object)>,
    blocks: BTreeMap<u64, memory::Block>,
    last_handle: usize,
    /// How many pieces of work have been queued.
    queued: u64,
    address_space_used: u64,
    /// The start of each reserved range, and how much of it is mapped.
    ranges: BTreeMap<u64, usize>,
}

/// The simulator's state, for settings and reports.
pub(crate) fn world() -> MutexGuard<'static, World> {
    static WORLD: LazyLock<Mutex<World>> = LazyLock::new(Mutex::default);
    assert!(
        !IN_HOST_BODY.get(),
        "a kernel's host body cannot use a device; give it plain Rust only"
    );
    WORLD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts the call `name`, which acts on the current context, and gives that context's device.
fn enter(name: &'static str) -> Result<(MutexGuard<'static, World>, usize)> {
    calls::note(name)?;
    #[cfg(all(loom, test))]
    calls::take_turn();
    let mut world = world();
    let gpu = match CURRENT.get() {
        Context::NONE => return Err(world.refuse(name, "no device is current on this thread")),
        FOREIGN => return Err(world.refuse(name, "another library's context is current")),
        Context(number) => number - 1,
    };
    world.check_fault(gpu)?;
    if world.system.foreign_capture && system::breaks_global_capture(name, CAPTURE_MODE.get()) {
        return Err(world.refuse(name, "it would break another library's global-mode capture"));
    }
    Ok((world, gpu))
}

impl World {
    pub(crate) fn gpu(&mut self, gpu: usize) -> &mut Gpu {
        self.gpus.entry(gpu).or_default()
    }

    /// What is alive and should one day be freed.
    pub(crate) fn inventory(&self) -> Vec<String> {
        let streams = self.streams.values().filter(|stream| !stream.destroyed);
        let streams = streams.map(|stream| format!("a stream on device {}", stream.gpu));
        let objects = self.objects.values().filter_map(|(gpu, object)| match object {
            Object::Pool | Object::Module(_) | Object::Function { .. } => None,
            Object::Event(_) => Some(format!("an event on device {gpu}")),
            Object::Template(_) => Some(format!("the template of a graph on device {gpu}")),
            Object::Graph(_) => Some(format!("a graph on device {gpu}")),
            Object::Handle { name, .. } => Some(format!("a handle from {name} on device {gpu}")),
        });
        streams
            .chain(objects)
            .chain(self.blocks.values().filter_map(memory::Block::describe))
            .collect()
    }

    /// Destroys everything on a device, as `cudaDeviceReset` does.
    pub(crate) fn reset(&mut self, gpu: usize) {
        self.run_everything();
        self.streams.retain(|_, stream| stream.gpu != gpu);
        self.objects.retain(|_, (owner, _)| *owner != gpu);
        self.blocks.retain(|_, block| block.gpu != Some(gpu));
        let gpu = self.gpu(gpu);
        gpu.generation += 1;
        gpu.used = 0;
        gpu.pools.clear();
        gpu.default_pool = None;
    }

    fn new_handle(&mut self) -> usize {
        self.last_handle += 1;
        // To CUDA, 0, 1 and 2 are default streams.
        self.last_handle + 2
    }

    /// Records a violation, which a `Drop` could not report, and gives its error.
    fn refuse(&mut self, call: &str, why: impl std::fmt::Display) -> Error {
        let message = format!("the simulator refused {call}: {why}");
        self.violations.push(message.clone());
        Error::new(ErrorKind::Simulator, message)
    }

    fn check_fault(&mut self, gpu: usize) -> Result<()> {
        match &self.gpu(gpu).fault {
            None => Ok(()),
            Some(fault) => {
                Err(Error::new(ErrorKind::Driver, fault.clone()).with_code(LAUNCH_FAILED))
            }
        }
    }
}
