//! Simulated memory: who owns each address, and which pending work touches it.

use std::alloc::Layout;
use std::cell::{Cell, RefCell};
use std::ops::Range;

use super::schedule::Point;
use super::{Mapping, World};
use crate::driver::Access;
use crate::driver::host::Allocations;
use crate::driver::unwritten::{FIRST_ADDRESS, Record};
use crate::driver::{Allocation, Context, code};
use crate::{Error, ErrorKind, Result};

const ALIGN: usize = 256;
/// Fresh memory reads as NaN in every float type.
const POISON: u8 = 0xff;

/// A device allocation, or a range of pinned host memory.
pub(super) struct Block {
    /// `None` for pinned memory, which serves every device.
    pub(super) gpu: Option<usize>,
    data: *mut u8,
    /// How many bytes at its start have a value. The rest takes no host memory until it is used.
    initialised: Cell<usize>,
    pub(super) bytes: usize,
    pub(super) pool: Option<usize>,
    /// Its free is queued, or it is cached, so later work may not use it.
    pub(super) freed: bool,
    /// How much work had been queued by then, all of which may still use it.
    freed_after: u64,
    /// Whether its release gives memory back. A block that took its place may have that.
    pub(super) is_charged: bool,
    /// It lasts as long as its context, as a module's variable does.
    is_permanent: bool,
    touches: Vec<PendingAccess>,
}

// SAFETY: `data` is either the block's own allocation or pinned memory, and neither belongs to a
// thread. Both are reached under the world's lock.
unsafe impl Send for Block {}

struct PendingAccess {
    name: &'static str,
    at: Point,
    range: Range<u64>,
    write: bool,
}

fn out_of_memory() -> Error {
    Error::new(ErrorKind::Driver, "out of simulated memory").with_code(code::OUT_OF_MEMORY)
}

impl Block {
    fn new(gpu: usize, bytes: usize, pool: Option<usize>) -> Result<Self> {
        let layout = Layout::from_size_align(bytes, ALIGN)
            .ok()
            .filter(|_| bytes > 0)
            .ok_or_else(out_of_memory)?;
        // SAFETY: the layout is not empty.
        let data = unsafe { std::alloc::alloc(layout) };
        if data.is_null() {
            return Err(out_of_memory());
        }
        Ok(Self::of(Some(gpu), data, bytes, pool))
    }

    /// Pinned memory has its contents already.
    fn of(gpu: Option<usize>, data: *mut u8, bytes: usize, pool: Option<usize>) -> Self {
        Self {
            gpu,
            data,
            initialised: Cell::new(gpu.map_or(bytes, |_| 0)),
            bytes,
            pool,
            freed: false,
            freed_after: 0,
            is_charged: gpu.is_some(),
            is_permanent: false,
            touches: Vec::new(),
        }
    }

    /// Its memory, of which the first `bytes` may then be read.
    fn data_up_to(&self, bytes: usize) -> *mut u8 {
        let (start, end) = (self.initialised.get(), bytes.min(self.bytes));
        if start < end {
            // SAFETY: the range lies in the block, and no pointer that was handed out reaches it.
            unsafe { self.data.add(start).write_bytes(POISON, end - start) };
            self.initialised.set(end);
        }
        self.data
    }

    pub(super) fn describe(&self) -> Option<String> {
        match self.gpu {
            _ if self.freed || self.is_permanent => None,
            Some(gpu) => Some(format!("{} bytes of memory on device {gpu}", self.bytes)),
            None => Some(format!("{} bytes of pinned memory", self.bytes)),
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let (Some(_), Ok(layout)) = (self.gpu, Layout::from_size_align(self.bytes, ALIGN)) {
            // SAFETY: `Block::new` got `data` with this layout.
            unsafe { std::alloc::dealloc(self.data, layout) };
        }
    }
}

fn range(access: &Access) -> Range<u64> {
    access.address..access.address.saturating_add(access.bytes as u64)
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

/// What one piece of work may reach through pointers.
pub(super) struct Reach<'a> {
    pub(super) world: &'a World,
    pub(super) gpu: usize,
    /// Its number in the order of queueing.
    pub(super) number: u64,
}

impl Allocations for Reach<'_> {
    fn unwritten(&self) -> &RefCell<Record> {
        &self.world.unwritten
    }

    fn find(&self, address: u64) -> Result<(u64, *mut [u8]), String> {
        let Self { world, gpu, number } = *self;
        let Some(start) = world.block_at(address) else {
            let was_given =
                (FIRST_ADDRESS..FIRST_ADDRESS + world.address_space_used).contains(&address);
            let what = if was_given {
                "freed memory, or just past an allocation"
            } else {
                "not device memory"
            };
            return Err(what.to_owned());
        };
        let block = &world.blocks[&start];
        match block.gpu {
            _ if block.freed && block.freed_after < number => Err("freed memory".to_owned()),
            // The host may have references to it.
            None => {
                Err("pinned host memory; the simulator lets kernels use only device memory"
                    .to_owned())
            }
            Some(owner) if owner != gpu => {
                Err(format!("memory of device {owner}, but the kernel runs on device {gpu}"))
            }
            Some(_) => Ok((
                start,
                std::ptr::slice_from_raw_parts_mut(block.data_up_to(block.bytes), block.bytes),
            )),
        }
    }
}

impl World {
    pub(super) fn allocate(
        &mut self,
        gpu: usize,
        bytes: usize,
        pool: Option<usize>,
    ) -> Result<u64> {
        if !self.has_room(gpu, pool, bytes) {
            return Err(out_of_memory());
        }
        self.add_block(gpu, bytes, pool).inspect(|_| self.charge(gpu, pool, bytes))
    }

    fn new_addresses(&mut self, bytes: usize) -> u64 {
        let address = FIRST_ADDRESS + self.address_space_used;
        self.address_space_used += (bytes + 1).next_multiple_of(ALIGN) as u64;
        address
    }

    /// A block at a new address, which the caller accounts for.
    pub(super) fn add_block(
        &mut self,
        gpu: usize,
        bytes: usize,
        pool: Option<usize>,
    ) -> Result<u64> {
        let (block, address) = (Block::new(gpu, bytes, pool)?, self.new_addresses(bytes));
        self.blocks.insert(address, block);
        self.unwritten.get_mut().renew(address..address + bytes as u64);
        Ok(address)
    }

    /// Addresses with no memory yet, unless they are more than any GPU has.
    pub(super) fn reserve(&mut self, bytes: usize) -> Option<u64> {
        let start = (bytes < 1 << 40).then(|| self.new_addresses(bytes))?;
        self.ranges.insert(start, 0);
        Some(start)
    }

    /// Makes the block of a reserved range longer.
    pub(super) fn extend_block(&mut self, gpu: usize, start: u64, more: usize) -> Result<()> {
        if !self.has_room(gpu, None, more) {
            return Err(out_of_memory());
        }
        let mut block =
            Block::new(gpu, more + self.blocks.get(&start).map_or(0, |old| old.bytes), None)?;
        if let Some(mut old) = self.blocks.remove(&start) {
            // SAFETY: both are live allocations, the new one is longer, and no work is running.
            unsafe { block.data.copy_from_nonoverlapping(old.data, old.initialised.get()) };
            block.initialised = old.initialised.clone();
            block.touches = std::mem::take(&mut old.touches);
        }
        self.unwritten
            .get_mut()
            .renew(start + (block.bytes - more) as u64..start + block.bytes as u64);
        self.blocks.insert(start, block);
        self.charge(gpu, None, more);
        Ok(())
    }

    /// Checks that no pending work needs a range, and gives the start of its block.
    pub(super) fn check_unused(&mut self, call: &str, access: &Access) -> Result<u64> {
        let Some(start) = self.block_of(access) else {
            return Err(self.refuse(call, "the memory is not there"));
        };
        let mut touches = self.blocks[&start].touches.iter();
        let pending =
            touches.find(|touch| overlap(&touch.range, &range(access)) && !self.reached(touch.at));
        let Some(name) = pending.map(|touch| touch.name) else { return Ok(start) };
        // The caller may free pinned memory whatever we answer, so finish with it.
        self.run_everything();
        Err(self.refuse(call, format!("`{name}` has yet to use the memory")))
    }

    /// Memory for a module's variable. Its initialiser is not run, so if it has one it reads as fresh.
    pub(super) fn allocate_variable(
        &mut self,
        gpu: usize,
        bytes: usize,
        zeroed: bool,
    ) -> Result<u64> {
        let address = self.allocate(gpu, bytes.max(1), None)?;
        if let Some(block) = self.blocks.get_mut(&address) {
            block.is_permanent = true;
            self.unwritten.get_mut().set(address..address + block.bytes as u64, Vec::new());
            // SAFETY: the block was just allocated with at least this size.
            unsafe { block.data_up_to(bytes).write_bytes(if zeroed { 0 } else { POISON }, bytes) };
        }
        Ok(address)
    }

    /// Sets a variable that nothing has used yet.
    pub(super) fn initialise(&mut self, address: u64, value: &[u8]) {
        if let Some(start) = self.host_pointer(&Access { address, bytes: value.len(), write: true })
        {
            // SAFETY: the range lies in a live block, and the world's lock keeps work out.
            unsafe { start.copy_from_nonoverlapping(value.as_ptr(), value.len()) };
        }
    }

    /// The access that freeing the block at `address` amounts to.
    pub(super) fn whole_block(&mut self, call: &'static str, address: u64) -> Result<Access> {
        match self.blocks.get(&address) {
            Some(block) if !block.freed => Ok(Access { address, bytes: block.bytes, write: true }),
            _ => Err(self.refuse(call, "the memory was already freed, or never allocated")),
        }
    }

    pub(super) fn mark_freed(&mut self, address: u64) {
        if let Some(block) = self.blocks.get_mut(&address).filter(|block| !block.freed) {
            (block.freed, block.freed_after) = (true, self.queued);
        }
    }

    /// Frees or unpins at once, which no pending work may need.
    pub(super) fn release_now(&mut self, call: &'static str, address: u64) -> Result<()> {
        let whole = self.whole_block(call, address)?;
        self.check_unused(call, &whole)?;
        self.release(address);
        Ok(())
    }

    pub(super) fn release(&mut self, address: u64) {
        let bytes = self.blocks.get(&address).map_or(0, |block| block.bytes as u64);
        self.unwritten.get_mut().set(address..address + bytes, Vec::new());
        if let Some(block) = self.blocks.remove(&address).filter(|block| block.is_charged)
            && let Some(gpu) = block.gpu
        {
            self.refund(gpu, block.pool, block.bytes);
        }
    }

    pub(super) fn pin(&mut self, data: *mut u8, bytes: usize) -> Result<()> {
        if self.system.no_host_register {
            let error = Error::new(ErrorKind::Driver, "cuMemHostRegister is not supported");
            return Err(error.with_code(code::NOT_SUPPORTED));
        }
        let address = data as u64;
        let before_end = self.blocks.range(..address + bytes as u64).next_back();
        if before_end.is_some_and(|(&start, block)| start + block.bytes as u64 > address) {
            return Err(self.refuse("cuMemHostRegister", "part of the memory is already pinned"));
        }
        self.blocks.insert(address, Block::of(None, data, bytes, None));
        Ok(())
    }

    /// Pinned memory that is never freed.
    pub(super) fn allocate_host(&mut self, bytes: usize) -> Option<*mut u8> {
        let data = (!self.system.no_host_register).then(|| vec![0; bytes].leak().as_mut_ptr())?;
        let mut block = Block::of(None, data, bytes, None);
        block.is_permanent = true;
        self.blocks.insert(data as u64, block);
        Some(data)
    }

    /// The start of the block that holds all of an access.
    pub(super) fn block_of(&self, access: &Access) -> Option<u64> {
        let (&start, block) = self.blocks.range(..=access.address).next_back()?;
        (range(access).end <= start + block.bytes as u64).then_some(start)
    }

    pub(super) fn block_at(&self, address: u64) -> Option<u64> {
        self.block_of(&Access { address, bytes: 1, write: false })
    }

    pub(super) fn locate(&self, address: u64) -> Option<Allocation> {
        let start = self.block_at(address)?;
        let block = Some(&self.blocks[&start]).filter(|block| !block.freed)?;
        let end = Some(start + block.bytes as u64);
        Some(Allocation { gpu: Some(block.gpu?), context: Context::NONE, end })
    }

    /// The device that has the memory at `address`, and what another needs access to.
    pub(super) fn mapping_of(&self, address: u64) -> Option<(usize, Mapping)> {
        let start = self.block_at(address)?;
        let block = &self.blocks[&start];
        let unpooled = |gpu| {
            if self.ranges.contains_key(&start) {
                Mapping::Range(start)
            } else {
                Mapping::Context(gpu)
            }
        };
        block.gpu.map(|gpu| (gpu, block.pool.map_or(unpooled(gpu), Mapping::Pool)))
    }

    /// Memory as another library would allocate it: from the default pool, or from none.
    pub(crate) fn allocate_foreign(
        &mut self,
        gpu: usize,
        bytes: usize,
        pooled: bool,
    ) -> Result<u64> {
        let pool = pooled.then(|| self.default_pool(gpu));
        self.allocate(gpu, bytes, pool)
    }

    /// Where an access lies in this process's memory.
    pub(super) fn host_pointer(&self, access: &Access) -> Option<*mut u8> {
        let start = self.block_of(access)?;
        let offset = usize::try_from(access.address - start).ok()?;
        Some(self.blocks[&start].data_up_to(offset + access.bytes).wrapping_add(offset))
    }

    /// Checks that the accesses are to live memory of the right devices. `peer` is a second device
    /// that may be read.
    pub(super) fn check_owners(
        &mut self,
        name: &str,
        gpu: usize,
        peer: Option<usize>,
        accesses: &[Access],
    ) -> Result<()> {
        for (index, access) in accesses.iter().enumerate().filter(|(_, access)| access.bytes > 0) {
            let block = self
                .block_of(access)
                .map(|start| &self.blocks[&start])
                .filter(|block| !block.freed);
            let Some(block) = block else {
                return Err(
                    self.refuse(name, "the memory was freed, or the range is out of bounds")
                );
            };
            if let Some(owner) =
                block.gpu.filter(|&owner| owner != gpu && (access.write || Some(owner) != peer))
            {
                return Err(self.refuse(
                    name,
                    format!("the memory is on device {owner}, but the work runs on device {gpu}"),
                ));
            }
            let clashes = |other: &Access| {
                (access.write || other.write) && overlap(&range(access), &range(other))
            };
            if accesses[..index].iter().any(clashes) {
                return Err(self.refuse(name, "one argument is written and overlaps another"));
            }
        }
        Ok(())
    }

    /// Checks that the work to be queued as `at` comes after all pending work that it conflicts
    /// with, and notes its accesses.
    pub(super) fn touch(
        &mut self,
        name: &'static str,
        at: Point,
        accesses: &[Access],
    ) -> Result<()> {
        let located: Vec<_> = accesses
            .iter()
            .filter(|a| a.bytes > 0)
            .filter_map(|a| Some((self.block_of(a)?, a)))
            .collect();
        for &(start, access) in &located {
            let race = self.blocks[&start].touches.iter().find(|earlier| {
                (earlier.write || access.write)
                    && overlap(&earlier.range, &range(access))
                    && !self.precedes(earlier.at, at.stream)
            });
            if let Some(earlier) = race.map(|earlier| earlier.name) {
                return Err(self.refuse(
                    name,
                    format!(
                        "it races with `{earlier}` on another stream, which it has not waited for"
                    ),
                ));
            }
        }
        for (start, access) in located {
            let new = PendingAccess { name, at, range: range(access), write: access.write };
            let mut touches = self
                .blocks
                .get_mut(&start)
                .map(|block| std::mem::take(&mut block.touches))
                .unwrap_or_default();
            let repeats = |old: &PendingAccess| {
                old.at.stream == at.stream && old.range == new.range && (new.write || !old.write)
            };
            touches.retain(|old| !self.reached(old.at) && !repeats(old));
            touches.push(new);
            self.blocks.entry(start).and_modify(|block| block.touches = touches);
        }
        Ok(())
    }
}
