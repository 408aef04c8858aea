//! Simulated pools, cached blocks and mapped ranges: who holds how much memory.

use super::schedule::{Point, Step};
use super::{Mapping, Pool, World};
use crate::Result;
use crate::driver::Access;

/// What mapped memory comes in multiples of, as on hardware.
pub(super) const GRANULARITY: usize = 2 << 20;

impl World {
    pub(super) fn pool(&mut self, gpu: usize, pool: usize) -> &mut Pool {
        self.gpu(gpu).pools.entry(pool).or_default()
    }

    pub(super) fn free_bytes(&mut self, gpu: usize) -> usize {
        let gpu = self.gpu(gpu);
        gpu.memory_limit
            .saturating_sub(gpu.used + gpu.pools.values().map(|pool| pool.spare).sum::<usize>())
    }

    /// Whether a pool, or else the device, has `bytes` to give.
    pub(super) fn has_room(&mut self, gpu: usize, pool: Option<usize>, bytes: usize) -> bool {
        bytes <= self.free_bytes(gpu) + pool.map_or(0, |pool| self.pool(gpu, pool).spare)
    }

    pub(super) fn charge(&mut self, gpu: usize, pool: Option<usize>, bytes: usize) {
        self.gpu(gpu).used += bytes;
        if let Some(pool) = pool.map(|pool| self.pool(gpu, pool)) {
            (pool.used, pool.spare) = (pool.used + bytes, pool.spare.saturating_sub(bytes));
        }
    }

    pub(super) fn refund(&mut self, gpu: usize, pool: Option<usize>, bytes: usize) {
        self.gpu(gpu).used -= bytes;
        if let Some(pool) = pool.map(|pool| self.pool(gpu, pool)) {
            (pool.used, pool.spare) = (pool.used - bytes, pool.spare + bytes);
        }
    }

    /// Lets each pool go of what it holds beyond its threshold.
    pub(super) fn shrink_pools(&mut self, gpu: usize) {
        for pool in self.gpu(gpu).pools.values_mut() {
            pool.spare = pool.spare.min(pool.threshold.saturating_sub(pool.used));
        }
    }

    /// Puts a new block of `bytes` in the place of a cached one. Its address is new, so a pointer to
    /// the old one is still seen to dangle.
    pub(super) fn renew(&mut self, old: u64, bytes: usize, stream: usize) -> Result<u64> {
        const CALL: &str = "the reuse of a cached block";
        let Some((gpu, pool, size)) =
            self.blocks.get(&old).and_then(|block| Some((block.gpu?, block.pool, block.bytes)))
        else {
            // Its device was reset, which the next call finds.
            return Ok(old);
        };
        let tail = self.tail(CALL, gpu, stream)?;
        self.touch(
            CALL,
            Point { count: tail.count + 1, ..tail },
            &[Access { address: old, bytes: size, write: true }],
        )?;
        let new = self.add_block(gpu, bytes, pool)?;
        self.mark_freed(old);
        self.blocks.entry(old).and_modify(|block| block.is_charged = false);
        self.gpu(gpu).used = self.gpu(gpu).used + bytes - size;
        if let Some(pool) = pool.map(|pool| self.pool(gpu, pool)) {
            pool.used = pool.used + bytes - size;
        }
        self.push(tail, Step::Free(old));
        self.enqueue_allocation(CALL, gpu, stream, Access { address: new, bytes, write: true })?;
        Ok(new)
    }

    /// Maps memory at the end of a reserved range, which is one block.
    pub(super) fn map(&mut self, gpu: usize, address: u64, bytes: usize) -> Result<()> {
        let Some((&start, _)) = self.ranges.range(..=address).next_back() else {
            return Err(self.refuse("cuMemMap", "the addresses are not reserved"));
        };
        self.extend_block(gpu, start, bytes)?;
        self.ranges.entry(start).and_modify(|mapped| *mapped += bytes);
        Ok(())
    }

    pub(super) fn unmap(&mut self, gpu: usize, address: u64, bytes: usize) -> Result<()> {
        const CALL: &str = "cuMemUnmap";
        let start = self.check_unused(CALL, &Access { address, bytes, write: true })?;
        self.refund(gpu, None, bytes);
        self.ranges.entry(start).and_modify(|mapped| *mapped -= bytes);
        Ok(())
    }

    pub(super) fn free_addresses(&mut self, start: u64) -> Result<()> {
        if self.ranges.remove(&start) != Some(0) {
            return Err(
                self.refuse("cuMemAddressFree", "the range is not reserved, or is still mapped")
            );
        }
        self.blocks.remove(&start);
        Ok(())
    }

    pub(super) fn open_mapping(&mut self, address: u64, peer: usize) -> Result<()> {
        let mapping = self.mapping_of(address).map_or(Mapping::Range(address), |found| found.1);
        self.set_access("cuMemSetAccess", peer, mapping, true)
    }
}
