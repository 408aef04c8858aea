//! Checking a launch, and queueing it.

use cudarc::driver::sys::CUfunction;
use once_cell::sync::OnceCell;
use smallvec::SmallVec;

use super::build::Build;
use super::function::{Function, narrow};
use super::globals::Globals;
use super::node::Declared;
use super::signature::{self, Param};
use super::simulated::{self, HostArgs};
use super::{Arg, Grid, Module};
use crate::base::by_slot::BySlot;
use crate::context::slot::Slot;
use crate::driver::{Launch, Mode};
use crate::nodes::kernel::{NodeKernel, Reach};
use crate::nodes::list::List;
use crate::queue::{Kind, Queue};
use crate::track::graph::escape::Call;
use crate::track::usage::Use;
use crate::{Device, Error, ErrorKind, Raw, Result};

/// One declared kernel, or one instance of a generic one.
pub struct Kernel {
    module: &'static Module,
    /// Its name in C++, or its symbol.
    name: &'static str,
    params: &'static [Param],
    is_safe: bool,
    loaded: BySlot<Loaded>,
    simulated: simulated::Kernel,
}

/// A kernel on one slot.
struct Loaded {
    function: Function,
    globals: &'static Globals,
    switch: simulated::Switch,
    build: &'static Build,
    /// It is made when a list first needs it.
    node: OnceCell<NodeKernel>,
}

impl Kernel {
    /// A kernel that nothing has loaded yet.
    pub const fn new(
        module: &'static Module,
        name: &'static str,
        params: &'static [Param],
        host: Option<fn(&mut HostArgs<'_>)>,
    ) -> Self {
        let simulated =
            simulated::Kernel::new(&module.simulated, &module.source, name, params, host);
        Self { module, name, params, is_safe: false, loaded: BySlot::new(), simulated }
    }

    /// The same kernel, declared as a `safe fn`.
    #[must_use]
    pub const fn safe(mut self) -> Self {
        self.is_safe = true;
        self
    }

    /// The same kernel, with the simulator's checks of races, barriers, unwritten memory or the host body left out.
    #[must_use]
    pub const fn waiving(mut self, checks: [bool; 4]) -> Self {
        self.simulated.waive(checks);
        self
    }

    #[cold]
    fn error(&self, kind: ErrorKind, why: impl std::fmt::Display) -> Error {
        Error::new(kind, format!("kernel `{}` {why}", self.name))
    }

    /// # Safety
    /// As for [`Module::on`].
    unsafe fn load(&self, slot: &'static Slot) -> Result<Loaded> {
        // SAFETY: the caller's duties are the same.
        let module = unsafe { self.module.on(slot) }.map_err(|error| {
            let kind = error.kind();
            error.reworded(kind, |why| format!("kernel `{}` could not be loaded: {why}", self.name))
        })?;
        // SAFETY: the module is the slot's, and the context is current.
        let (function, entry) = unsafe { module.kernel(slot, self.name, self.params) }?;
        let most = entry.map_or(usize::MAX, |entry| entry.params.len());
        // SAFETY: modules are never unloaded, and the context is current.
        let info = unsafe { slot.driver.function_info(function, most) }?;
        let sizes = info.parameters.as_deref();
        signature::check(self.name, self.params, entry, sizes)?;
        module.build.check_elements(self.name, self.params)?;
        // SAFETY: the caller's duties are the same.
        let globals = unsafe { self.module.globals(slot) }?;
        let switch = simulated::Switch::of(slot);
        Ok(Loaded {
            function: Function::new(
                slot,
                function,
                &info,
                [module.build.needs_cooperative(self.name, self.params), switch.is_on()],
            ),
            globals,
            switch,
            build: &module.build,
            node: OnceCell::new(),
        })
    }

    /// # Safety
    /// As for [`Module::on`], without the need to bind.
    unsafe fn on(&self, slot: &'static Slot) -> Result<&Loaded> {
        slot.check()?;
        // SAFETY: the caller vouches for the image, and `with` binds.
        self.loaded.get_or_try_init(slot.index, || slot.with(|| unsafe { self.load(slot) }))
    }

    /// Loads the kernel, and readies it for a grid. `None` if there is nothing to do.
    ///
    /// # Safety
    /// As for [`Kernel::on`].
    #[cold]
    unsafe fn prepare<const N: usize>(
        &self,
        slot: &'static Slot,
        grid: &Grid,
        args: &[Arg<'_, N>],
    ) -> Result<Option<&Loaded>> {
        // SAFETY: the caller's duties are the same.
        let loaded @ Loaded { function, .. } = unsafe { self.on(slot) }?;
        if let Some(why) = function.objection_to(grid) {
            return Err(self.error(ErrorKind::InvalidInput, why));
        }
        if grid.is_empty() {
            return self.check_empty_batch(grid, args).map(|()| None);
        }
        function.allow_shared(slot, grid.shared)?;
        if grid.mode != Mode::PLAIN {
            self.check_room(function.max_blocks(slot, grid)?, grid)?;
        }
        Ok(Some(loaded))
    }

    /// Refuses a grid whose blocks, or those of one cluster, cannot all run at once.
    fn check_room(&self, most: usize, grid: &Grid) -> Result<()> {
        let (blocks, in_cluster) =
            (grid.blocks.iter().product::<usize>(), grid.mode.blocks_in_cluster());
        let why = if in_cluster > most {
            format!(
                "cannot have clusters of {in_cluster} such blocks on this GPU; use smaller clusters, or less shared memory"
            )
        } else if grid.mode.is_cooperative && blocks > most {
            format!(
                "cannot have {blocks} blocks in a cooperative launch, as this GPU holds {most} of them at once; use no more than \
                 that, which `#[max_blocks(..)]` on the declaration lets you ask for, and have each block loop over its share"
            )
        } else {
            return Ok(());
        };
        Err(self.error(ErrorKind::InvalidInput, why))
    }

    #[cold]
    fn node<const N: usize>(
        &self,
        slot: &Slot,
        loaded: &Loaded,
        args: &[Arg<'_, N>],
    ) -> NodeKernel {
        let Self { name, params, is_safe, .. } = *self;
        let declared =
            Declared { name, params, is_safe, has_variables: !loaded.globals.found.is_empty() };
        let (reach, early) = declared.in_graphs(self.simulated.build(slot).unwrap_or(loaded.build));
        let sizes = args.iter().map(|arg| arg.value.len()).collect();
        NodeKernel::new(
            loaded.function.raw,
            sizes,
            reach,
            early.filter(|_| NodeKernel::may_start_early(slot)),
        )
    }

    /// Lists a launch, or gives false if it has to be queued.
    ///
    /// # Safety
    /// As for [`launch`]. The function is ready for the grid, and `uses` are those of the arguments and the variables.
    #[inline(never)]
    unsafe fn list<const N: usize>(
        &'static self,
        (queue, loaded): (&Queue, &'static Loaded),
        grid: &Grid,
        args: &[Arg<'_, N>],
        uses: &[Use<'_>],
    ) -> Result<bool> {
        let simulated = loaded.switch.work(&self.simulated, queue, grid, args, loaded.globals)?;
        let node = loaded.node.get_or_init(|| self.node(queue.slot, loaded, args));
        // It may use memory that the stream's owner uses next.
        if node.reach == Reach::Anything && matches!(queue.kind, Kind::External(_)) {
            return Ok(false);
        }
        let grid =
            (grid.blocks.map(narrow), grid.threads.map(narrow), narrow(grid.shared), grid.mode);
        let add = |list: &mut List| {
            list.launch(self.name, node, grid, args.iter().map(|arg| arg.value), simulated);
        };
        // SAFETY: the caller vouches for the launch.
        unsafe { queue.list(Call::Kernel(self.name), uses, add) }
    }

    /// Refuses a grid with no blocks, if it was given buffers and none of them is empty.
    fn check_empty_batch<const N: usize>(&self, grid: &Grid, args: &[Arg<'_, N>]) -> Result<()> {
        let each = self.params.iter().zip(args);
        let buffers = each.flat_map(|(param, arg)| {
            Arg::buffers(std::slice::from_ref(arg)).map(|buffer| (param.name, buffer))
        });
        let lengths = buffers.filter_map(|(name, buffer)| Some((name, buffer.elements()?)));
        let Some((name, len @ 1..)) = lengths.min_by_key(|&(_, len)| len) else { return Ok(()) };
        let [x, y, z] = grid.blocks;
        let why = format!(
            "would do nothing: its grid has {x} x {y} x {z} blocks, though none of its buffers is empty (`{name}` \
             has {len} elements); round the number of blocks up, as `Grid::covering` does, or if there is no \
             work, skip the call or pass an empty slice"
        );
        Err(self.error(ErrorKind::InvalidInput, why))
    }
}

/// Whether a kernel takes a struct with buffers, or its block declares variables. Other kernels pay nothing for those.
pub struct HasOtherUses<const OTHERS: bool>;

/// Queues a kernel on the token's stream, in order with the uses of its block's variables.
///
/// # Safety
/// `args` are those of `kernel`'s declaration, the declaration is true to the kernel and its image
/// is well formed. With this grid and these arguments the kernel has no race, stays within its
/// buffers, and writes only those passed for writing. `OTHERS` is true to both.
#[inline]
#[expect(clippy::needless_pass_by_value, reason = "an `Arg` stands for a borrow, which ends here")]
pub unsafe fn launch<const N: usize, const K: usize, const OTHERS: bool>(
    gpu: &Device<N>,
    kernel: &'static Kernel,
    grid: Grid,
    args: [Arg<'_, N>; K],
    _: HasOtherUses<OTHERS>,
) -> Result<()> {
    args.iter().try_for_each(|arg| arg.check(gpu))?;
    let (queue, slot) = (gpu.queue(), gpu.queue().slot);
    let loaded @ Loaded { function, globals, switch, .. } = match kernel.loaded.get(gpu.slot()) {
        Some(loaded) if loaded.function.is_ready_for(&grid) => loaded,
        // SAFETY: the caller vouches for the image.
        _ => match unsafe { kernel.prepare(slot, &grid, &args) }? {
            Some(loaded) => loaded,
            None => return Ok(()),
        },
    };
    let operation = || {
        let simulated = switch.work(&kernel.simulated, queue, &grid, &args, globals)?;
        let launch = Launch {
            function: function.raw,
            blocks: grid.blocks.map(narrow),
            threads: grid.threads.map(narrow),
            shared: narrow(grid.shared),
            mode: grid.mode,
            parameters: &args.each_ref().map(|arg| arg.value.as_ptr()),
            simulated: simulated.as_deref(),
        };
        // SAFETY: the caller vouches for the kernel, and either submission binds and orders.
        unsafe { slot.driver.launch(&launch, queue.stream) }
    };
    // SAFETY: the caller vouches for the kernel, and both calls pass all its uses.
    let list = |uses: &[Use<'_>]| unsafe { kernel.list((queue, loaded), &grid, &args, uses) };
    if OTHERS {
        args.iter().flat_map(Arg::fields).try_for_each(|field| field.check(gpu))?;
        let _turn = globals.turn(globals.kernels_write());
        globals.check_launch(queue)?;
        let mut uses: SmallVec<[Use<'_>; 16]> = Arg::buffers(&args).map(Arg::usage).collect();
        for usage in globals.uses() {
            uses.push(usage);
        }
        if queue.is_listing() && list(&uses)? {
            return Ok(());
        }
        return queue.submit(Call::Kernel(kernel.name), &uses, operation);
    }
    if queue.is_listing() {
        let (mut uses, mut count) = ([const { Use::nothing() }; K], 0);
        for arg in args.iter().filter(|arg| arg.resource().is_some()) {
            (uses[count], count) = (arg.usage(), count + 1);
        }
        if list(&uses[..count])? {
            return Ok(());
        }
    }
    queue.submit_fast(
        Call::Kernel(kernel.name),
        args.each_ref().map(Arg::resource).iter().flatten().copied(),
        || args.each_ref().map(Arg::usage),
        operation,
    )
}

/// How many blocks like those of `grid` the GPU holds at once.
///
/// # Safety
/// The kernel's image is well formed.
pub unsafe fn max_blocks<const N: usize>(
    gpu: &Device<N>,
    kernel: &'static Kernel,
    grid: &Grid,
) -> Result<usize> {
    let slot = gpu.queue().slot;
    // SAFETY: the caller vouches for the image.
    let Loaded { function, .. } = unsafe { kernel.on(slot) }?;
    if let Some(why) = function.objection_to_blocks(grid) {
        return Err(kernel.error(ErrorKind::InvalidInput, why));
    }
    function.allow_shared(slot, grid.shared)?;
    function.max_blocks(slot, grid)
}

/// A kernel's handle on the device of `raw`, whose work then counts as a launch of the block's.
///
/// # Safety
/// The kernel's image is well formed. Nothing else uses the block's variables until `raw` ends.
pub unsafe fn raw_function<const N: usize>(
    raw: &Raw<'_, N>,
    kernel: &'static Kernel,
) -> Result<CUfunction> {
    // SAFETY: the caller vouches for the image.
    let Loaded { function, globals, .. } = unsafe { kernel.on(raw.slot()) }?;
    globals.check_launch(raw.queue())?;
    globals.uses().try_for_each(|usage| raw.add(usage))?;
    Ok(function.raw.0 as _)
}
