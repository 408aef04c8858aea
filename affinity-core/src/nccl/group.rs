//! Groups, whose calls start together.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::launch::{Batch, launch};
use super::mode::List;
use super::{Member, Mode, Nccl};
use crate::Result;
use crate::base::debug::debug_as;

/// Starts the calls that `body` lists as one, when it returns.
///
/// Calls that wait for each other need it: those of several ranks on one thread, or a send and a
/// receive around a ring. Buffers and communicators stay borrowed until the group ends. If `body`
/// fails or panics, nothing is queued.
///
/// ```
/// # use affinity_core::nccl::{self, Communicator};
/// # use affinity_core::{Device, DeviceSlice, Result};
/// fn pass_on<const N: usize>(
///     gpu: &Device<N>,
///     ring: &Communicator<N>,
///     ours: &DeviceSlice<N>,
///     theirs: &mut DeviceSlice<N>,
/// ) -> Result<()> {
///     let (rank, size) = (ring.rank(), ring.world_size());
///     nccl::group(|group| {
///         let member = group.member(gpu.nccl(ring)?)?;
///         member.send(ours, (rank + 1) % size)?;
///         member.receive(theirs, (rank + size - 1) % size)
///     })
/// }
/// ```
pub fn group<'a, R>(body: impl FnOnce(&mut Group<'a>) -> Result<R>) -> Result<R> {
    let mut group = Group { lists: SmallVec::new() };
    let value = body(&mut group)?;
    let lists = group.lists.iter().filter(|list| !list.calls.is_empty());
    let batches =
        lists.map(|List { rank, queue, calls, uses }| Batch { rank: rank.0, queue, calls, uses });
    launch(&batches.collect::<SmallVec<[_; 8]>>()).map(|()| value)
}

/// The calls that [`group`] has been given so far. They borrow for `'a`.
pub struct Group<'a> {
    lists: SmallVec<[List<'a>; 1]>,
}

impl<'a> Group<'a> {
    /// Adds a rank to the group, given `gpu.nccl(&communicator)?` or that with [`overlapped`](Nccl::overlapped).
    /// The result has the same calls on the same stream, but they start when the group ends.
    pub fn member<const N: usize, S, M: Mode<'a>>(
        &mut self,
        nccl: Nccl<'a, N, S, M>,
    ) -> Result<Nccl<'a, N, S, Member<'_, 'a>>> {
        let ((rank, queue), index) = (nccl.claim()?, self.lists.len());
        self.lists.push(List { rank, queue, calls: SmallVec::new(), uses: SmallVec::new() });
        Ok(nccl.with_mode(Member(RefCell::new(&mut self.lists[index]))))
    }
}

debug_as!([] Group<'_>, |it| { members: it.lists.len() });
