//! Letting two slots reach each other's memory, and taking that back.

use std::sync::atomic::{AtomicBool, Ordering};

use super::slot::Slot;
use crate::Result;
use crate::base::env;
use crate::base::lock_order::SET_UP;
use crate::base::sync::{Mutex, lock};
use crate::driver::{RawPool, code};

pub(crate) const SWITCH: &str = "AFFINITY_PEER_ACCESS";

static ASKED_FOR_ALL: AtomicBool = AtomicBool::new(false);
static CHANGES: Mutex<Changes, SET_UP> =
    Mutex::ranked(Changes { untested: Vec::new(), broken: Vec::new() });

/// Lets [`fetch`](crate::Device::fetch) copy other libraries' memory directly too, as
/// `AFFINITY_PEER_ACCESS=all` does. If that variable is `off`, it stays off.
///
/// The next fetch between two GPUs then enables peer access between their contexts, which PyTorch's
/// memory needs, and opens to each the other's default pool, which holds cudarc's. These settings are
/// shared with all CUDA code in the process: its allocations get slower, as they are mapped on the
/// peer too, and its own `cuCtxEnablePeerAccess` answers that access is already enabled.
///
/// Other pools, and PyTorch's expandable segments, are never opened. Without this call, two slots that have no pools open
/// their contexts to each other, unless one of those is another library's.
pub fn enable_all_peer_access() {
    ASKED_FOR_ALL.store(true, Ordering::Relaxed);
}

/// Whether [`enable_all_peer_access`] has been called.
pub(crate) fn was_asked_for_all() -> bool {
    ASKED_FOR_ALL.load(Ordering::Relaxed)
}

#[derive(Clone, Copy, PartialEq)]
enum Setting {
    Off,
    On,
    All,
}

fn setting() -> Result<Setting> {
    let words = [("on", Setting::On), ("off", Setting::Off), ("all", Setting::All)];
    Ok(match env::choice(SWITCH, &words)? {
        Setting::On if was_asked_for_all() => Setting::All,
        chosen => chosen,
    })
}

pub(crate) fn is_on() -> Result<bool> {
    Ok(setting()? != Setting::Off)
}

pub(crate) fn is_on_for_all() -> Result<bool> {
    Ok(setting()? == Setting::All)
}

/// A slot's memory, by what opens it to a peer.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Memory {
    /// What we allocate.
    Own,
    /// What `cuMemAlloc` gives.
    Plain,
    /// What `cuMemAllocAsync` gives.
    DefaultPool,
}

/// `user`'s access to one of `owner`'s pools, or with none to its context.
#[derive(Clone, Copy)]
struct Access {
    user: &'static Slot,
    owner: &'static Slot,
    pool: Option<RawPool>,
}

/// Two GPUs, the lower first, and a kind of their memory.
type Link = (usize, usize, Memory);

struct Changes {
    /// The access that we gave, and no copy has tested. What others gave is not ours to take back.
    untested: Vec<(Link, Access)>,
    /// These lost a copy, and are not opened again.
    broken: Vec<Link>,
}

fn link(a: &Slot, b: &Slot, memory: Memory) -> Link {
    (a.gpu.min(b.gpu), a.gpu.max(b.gpu), memory)
}

impl Access {
    /// None if there is no such memory, or it is not ours to open.
    fn to(memory: Memory, user: &'static Slot, owner: &'static Slot) -> Result<Vec<Self>> {
        let pools = match (memory, owner.pools) {
            (Memory::Own, Some(_)) => owner.distinct_pools().iter().copied().map(Some).collect(),
            (Memory::Own, None) if user.adopted || owner.adopted => Vec::new(),
            (Memory::Own | Memory::Plain, _) => vec![None],
            (Memory::DefaultPool, _) if !owner.properties.has_pools => Vec::new(),
            (Memory::DefaultPool, _) => {
                vec![Some(owner.with(|| owner.driver.default_pool(owner.gpu))?)]
            }
        };
        Ok(pools.into_iter().map(|pool| Self { user, owner, pool }).collect())
    }

    fn set(self, enabled: bool) -> Result<()> {
        let Self { user, owner, pool } = self;
        match pool {
            // Pool memory ignores the contexts' peer access, and has its own.
            Some(pool) => {
                // SAFETY: the pool lives as long as its slot, and `with` binds that slot's context.
                owner.with(|| unsafe { owner.driver.set_pool_access(pool, user.gpu, enabled) })
            }
            // SAFETY: both slots keep their contexts, and `with` binds the one that has the access.
            None => user.with(|| unsafe { user.driver.set_peer_access(owner.context, enabled) }),
        }
    }

    /// False if it was there already, or cannot be had, so that the driver copies through the host.
    fn give(self) -> Result<bool> {
        let Self { user, owner, pool } = self;
        // SAFETY: the pool lives as long as its slot, and `with` binds that slot's context.
        let is_open = |pool| owner.with(|| unsafe { owner.driver.has_pool_access(pool, user.gpu) });
        if !user.driver.can_access_peer(user.gpu, owner.gpu)? || pool.map_or(Ok(false), is_open)? {
            return Ok(false);
        }
        match self.set(true) {
            Err(error) if error.driver_code().is_some_and(code::is_no_peer_access) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }
}

/// Opens our own memory both ways, where the hardware has peer access and the user allows it.
pub(crate) fn enable(a: &'static Slot, b: &'static Slot) -> Result<()> {
    if is_on()? { open(a, b, Memory::Own) } else { Ok(()) }
}

/// Opens one kind of memory both ways, where the hardware has peer access.
pub(crate) fn open(a: &'static Slot, b: &'static Slot, memory: Memory) -> Result<()> {
    let (link, mut changes) = (link(a, b, memory), lock(&CHANGES));
    if a.gpu == b.gpu || changes.broken.contains(&link) {
        return Ok(());
    }
    for (user, owner) in [(a, b), (b, a)] {
        for access in Access::to(memory, user, owner)? {
            if access.give()? {
                changes.untested.push((link, access));
            }
        }
    }
    Ok(())
}

/// Notes that what [`open`] gave has passed its test.
pub(crate) fn keep(a: &Slot, b: &Slot, memory: Memory) {
    lock(&CHANGES).untested.retain(|(other, _)| *other != link(a, b, memory));
}

/// Undoes [`open`] for good. False if that had changed nothing.
pub(crate) fn take_back(a: &Slot, b: &Slot, memory: Memory) -> Result<bool> {
    let (link, mut changes) = (link(a, b, memory), lock(&CHANGES));
    let mut had_any = false;
    while let Some(index) = changes.untested.iter().position(|(other, _)| *other == link) {
        changes.untested[index].1.set(false)?;
        changes.untested.swap_remove(index);
        had_any = true;
    }
    if had_any {
        changes.broken.push(link);
    }
    Ok(had_any)
}
