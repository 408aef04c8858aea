//! Making communicators.

use std::sync::Arc;
use std::time::Duration;

use super::launch::await_ready;
use super::library::backend;
use super::matcher::distinct_gpus;
use super::rank::{Rank, check_rank, check_timeout};
use super::remote::{Line, invite};
use super::watchdog::Work;
use super::{Communicator, UniqueId};
use crate::base::process;
use crate::base::sync::lock;
use crate::context::slot::Slot;
use crate::{ANY, Device, Error, ErrorKind, NotCapturing, Result, registry};

impl UniqueId {
    /// Makes a fresh id, and starts listening for its ranks.
    pub fn new() -> Result<Self> {
        let id = Self::for_this_process()?;
        // With this variable each process may make the id for itself, and all must get the same bytes.
        if std::env::var_os("NCCL_COMM_ID").is_some() {
            return Ok(id);
        }
        Ok(invite(id.0).map_or(id, Self))
    }

    /// An id whose ranks need no sockets to compare their calls.
    fn for_this_process() -> Result<Self> {
        process::check()?;
        backend(registry::map()?.driver).new_id()
    }
}

impl<const N: usize> Communicator<N> {
    /// Joins the communicator that `id` names, as `rank` of `world_size`, and waits for the others.
    ///
    /// Each rank calls it from a process or thread of its own, with a GPU of its own. If some rank
    /// has not joined after `timeout`, the error's kind is [`Timeout`](ErrorKind::Timeout). That is
    /// also the [timeout of each collective](Self::set_timeout).
    pub fn join<S: NotCapturing>(
        gpu: &Device<N, S>,
        id: &UniqueId,
        rank: usize,
        world_size: usize,
        timeout: Duration,
    ) -> Result<Self> {
        gpu.queue().refuse_capture("a new communicator")?;
        if world_size == 0 || i32::try_from(world_size).is_err() {
            return Err(Error::invalid(format!(
                "a communicator cannot have {world_size} ranks; give the number of GPUs that join it"
            )));
        }
        check_rank(rank, world_size)?;
        let slot = gpu.queue().slot;
        check_timeout(timeout).and_then(|()| check_context(slot))?;
        backend(slot.driver).check_id(id)?;
        let place = (rank, world_size);
        let rank = Rank::new(slot, id, place, timeout)?;
        let watchdog = Arc::downgrade(&rank.watchdog);
        let on_mismatch = move |error| {
            if let Some(watchdog) = watchdog.upgrade().filter(|_| process::is_running()) {
                watchdog.fail_after(error, true);
            }
        };
        // NCCL's join ends only when every rank has begun it, and so has met the others if it is ours.
        let met = Line::open(&id.to_bytes(), place, timeout, on_mismatch);
        connect(std::slice::from_ref(&rank), id)?;
        if let Some((line, _meeting)) = met.filter(|_| !rank.watchdog.matcher.has_everyone()) {
            rank.watchdog.line.get_or_init(|| line);
        }
        Ok(Self::new(rank))
    }
}

impl Communicator<ANY> {
    /// Makes a communicator of [all devices](Device::all) of this process. Rank `i` is on slot `i`.
    ///
    /// Give each rank a thread, or drive them from one through a [`group`](super::group()).
    /// [`into_fixed`](Self::into_fixed) puts a rank's device into its type.
    pub fn all(timeout: Duration) -> Result<Vec<Self>> {
        Self::for_devices(&Device::all()?, timeout)
    }

    /// [`all`](Self::all) for some devices only. Rank `i` is on `devices[i]`.
    pub fn for_devices(devices: &[&Device<ANY>], timeout: Duration) -> Result<Vec<Self>> {
        if devices.is_empty() {
            return Err(Error::invalid("a communicator needs a device; pass at least one"));
        }
        check_timeout(timeout)?;
        for (index, device) in devices.iter().enumerate() {
            device.queue().refuse_capture("a new communicator")?;
            let slot = device.queue().slot;
            devices[..index]
                .iter()
                .try_for_each(|other| distinct_gpus(other.queue().slot, slot))?;
        }
        let slots = devices.iter().map(|device| device.queue().slot);
        slots.clone().try_for_each(check_context)?;
        let id = UniqueId::for_this_process()?;
        let prepare = |(rank, slot)| Rank::new(slot, &id, (rank, devices.len()), timeout);
        let ranks = slots.enumerate().map(prepare).collect::<Result<Vec<_>>>()?;
        connect(&ranks, &id).map(|()| ranks.into_iter().map(Self::new).collect())
    }
}

/// NCCL's threads call `cudaSetDevice`, so it works in a GPU's primary context only.
fn check_context(slot: &Slot) -> Result<()> {
    let (gpu, is_primary) = slot.with(|| slot.driver.current_gpu())?;
    if is_primary {
        return Ok(());
    }
    let message = format!(
        "slot {} has a context of its own on GPU {gpu}, but NCCL works only in a GPU's primary context, \
         and refuses two ranks on one GPU; use that GPU's first slot",
        slot.index
    );
    Err(Error::new(ErrorKind::Configuration, message))
}

/// Links ranks, of which there is at least one. After a failure, their drops abort them.
fn connect(ranks: &[Rank], id: &UniqueId) -> Result<()> {
    let watchdogs = || ranks.iter().map(|rank| &rank.watchdog);
    let healthy = || watchdogs().try_for_each(|watchdog| watchdog.error.check());
    let joins: Vec<_> = watchdogs().map(|watchdog| watchdog.begin(Work::Join, None)).collect();
    let mut links: Vec<_> = watchdogs().map(|watchdog| lock(&watchdog.link)).collect();
    let backend = ranks[0].watchdog.backend;
    let started = backend.together(ranks[0].queue.slot, &mut || {
        healthy()?;
        for (watchdog, place) in watchdogs().zip(&mut links) {
            let (link, stopper) =
                watchdog.slot.with(|| backend.join(id, &watchdog.matcher, watchdog.rank))?;
            **place = Some(link);
            watchdog.stopper.get_or_init(|| stopper);
        }
        Ok(false)
    });
    drop(links);
    let joined =
        started.and_then(|_| watchdogs().try_for_each(|watchdog| await_ready(watchdog, &healthy)));
    process::install_handlers_after_nccl();
    // A watchdog's words say more than those of the call that it has ended.
    healthy()
        .and(joined)
        .inspect_err(|error| watchdogs().for_each(|one| one.fail(error.duplicate())))?;
    watchdogs().zip(joins).for_each(|(watchdog, join)| watchdog.end(join, None));
    Ok(())
}
