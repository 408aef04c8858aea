//! Groups, and the checks on each call's arguments.

use std::fmt;

use smallvec::SmallVec;

use super::call::{Call, Operation};
use super::launch::{Batch, launch};
use super::rank::check_rank;
use super::{Communicator, Element, Reduction};
use crate::base::size::same_length;
use crate::driver::Access;
use crate::queue::Queue;
use crate::track::usage::Use;
use crate::{Buffer, BufferMut, Device, DeviceSlice, Error, ErrorKind, NotCapturing, Result};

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
///     ring: &mut Communicator<N>,
///     ours: &DeviceSlice<N>,
///     theirs: &mut DeviceSlice<N>,
/// ) -> Result<()> {
///     let (rank, size) = (ring.rank(), ring.world_size());
///     nccl::group(|group| {
///         let mut member = group.member(gpu, ring)?;
///         member.send(ours, (rank + 1) % size)?;
///         member.receive(theirs, (rank + size - 1) % size)
///     })
/// }
/// ```
pub fn group<'a, R>(body: impl FnOnce(&mut Group<'a>) -> Result<R>) -> Result<R> {
    let mut group = Group { batches: SmallVec::new() };
    let value = body(&mut group)?;
    launch(&group.batches).map(|()| value)
}

/// The calls that [`group`] has been given so far. They borrow for `'a`.
pub struct Group<'a> {
    batches: SmallVec<[Batch<'a>; 1]>,
}

impl<'a> Group<'a> {
    /// Adds a rank to the group, to list calls on its own stream. `gpu` is any token of its device.
    pub fn member<const N: usize, S: NotCapturing>(
        &mut self,
        gpu: &Device<N, S>,
        communicator: &'a mut Communicator<N>,
    ) -> Result<Member<'_, 'a, N>> {
        gpu.check_slot("communicator", communicator.device().slot())?;
        if gpu.queue().is_capture() || gpu.queue().is_externally_captured()? {
            let message = "a collective cannot be captured on its communicator's own stream; make the call \
                           through `gpu.nccl(&communicator)`, or in a group through `member_on`";
            return Err(Error::new(ErrorKind::Capture, message));
        }
        self.add(&communicator.untyped().queue, communicator)
    }

    /// Adds a rank to the group, to list calls on `gpu`'s stream, as [`Device::nccl`] makes them.
    pub fn member_on<const N: usize, S>(
        &mut self,
        gpu: &'a Device<N, S>,
        communicator: &'a Communicator<N>,
    ) -> Result<Member<'_, 'a, N>> {
        gpu.check_slot("communicator", communicator.device().slot())?;
        self.add(gpu.queue(), communicator)
    }

    fn add<const N: usize>(
        &mut self,
        queue: &'a Queue,
        communicator: &'a Communicator<N>,
    ) -> Result<Member<'_, 'a, N>> {
        let (device, rank) = (communicator.device(), communicator.untyped().start_calling()?);
        let index = self.batches.len();
        self.batches.push(Batch { rank, queue, calls: SmallVec::new(), uses: SmallVec::new() });
        Ok(Member { device, batch: &mut self.batches[index] })
    }
}

impl fmt::Debug for Group<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group").field("members", &self.batches.len()).finish()
    }
}

/// A rank in a [`Group`]. It has [`Communicator`]'s calls, which here wait for the group's end.
pub struct Member<'g, 'a, const N: usize> {
    device: &'static Device<N>,
    batch: &'g mut Batch<'a>,
}

impl<'a, const N: usize> Member<'_, 'a, N> {
    /// Lists an [`all_reduce`](Communicator::all_reduce).
    pub fn all_reduce<T: Element>(
        &mut self,
        source: &'a (impl Buffer<N, T> + ?Sized),
        target: &'a mut (impl BufferMut<N, T> + ?Sized),
        how: Reduction,
    ) -> Result<()> {
        let (source, target) = (source.as_device_slice(), target.as_device_slice_mut());
        same_length("all_reduce", source.len(), target.len())?;
        self.add(Operation::AllReduce(how), source.len(), Some(source), Some(target))
    }

    /// Lists an [`all_reduce_in_place`](Communicator::all_reduce_in_place).
    pub fn all_reduce_in_place<T: Element>(
        &mut self,
        buffer: &'a mut (impl BufferMut<N, T> + ?Sized),
        how: Reduction,
    ) -> Result<()> {
        let buffer = buffer.as_device_slice_mut();
        let count = buffer.len();
        let usage = buffer.written_by(self.device)?;
        let target = usage.access();
        let source = Access { write: false, ..target };
        self.batch.uses.push(usage);
        self.list::<T>(Operation::AllReduce(how), count, Some(source), Some(target));
        Ok(())
    }

    /// Lists a [`broadcast`](Communicator::broadcast).
    pub fn broadcast<T: Element>(
        &mut self,
        buffer: &'a mut (impl BufferMut<N, T> + ?Sized),
        root: usize,
    ) -> Result<()> {
        check_rank(root, self.world_size())?;
        let (operation, buffer) = (Operation::Broadcast { root }, buffer.as_device_slice_mut());
        if root == self.batch.watchdog().rank {
            self.add(operation, buffer.len(), Some(buffer), None)
        } else {
            self.add(operation, buffer.len(), None, Some(buffer))
        }
    }

    /// Lists an [`all_gather`](Communicator::all_gather).
    pub fn all_gather<T: Element>(
        &mut self,
        source: &'a (impl Buffer<N, T> + ?Sized),
        target: &'a mut (impl BufferMut<N, T> + ?Sized),
    ) -> Result<()> {
        let (source, target) = (source.as_device_slice(), target.as_device_slice_mut());
        self.check_parts("all_gather", ("source", source.len()), ("target", target.len()))?;
        self.add(Operation::AllGather, source.len(), Some(source), Some(target))
    }

    /// Lists a [`reduce_scatter`](Communicator::reduce_scatter).
    pub fn reduce_scatter<T: Element>(
        &mut self,
        source: &'a (impl Buffer<N, T> + ?Sized),
        target: &'a mut (impl BufferMut<N, T> + ?Sized),
        how: Reduction,
    ) -> Result<()> {
        let (source, target) = (source.as_device_slice(), target.as_device_slice_mut());
        self.check_parts("reduce_scatter", ("target", target.len()), ("source", source.len()))?;
        self.add(Operation::ReduceScatter(how), target.len(), Some(source), Some(target))
    }

    /// Lists a [`send`](Communicator::send).
    pub fn send<T: Element>(
        &mut self,
        source: &'a (impl Buffer<N, T> + ?Sized),
        to: usize,
    ) -> Result<()> {
        check_rank(to, self.world_size())?;
        let source = source.as_device_slice();
        self.add(Operation::Send { to }, source.len(), Some(source), None)
    }

    /// Lists a [`receive`](Communicator::receive).
    pub fn receive<T: Element>(
        &mut self,
        target: &'a mut (impl BufferMut<N, T> + ?Sized),
        from: usize,
    ) -> Result<()> {
        check_rank(from, self.world_size())?;
        let target = target.as_device_slice_mut();
        self.add(Operation::Receive { from }, target.len(), None, Some(target))
    }

    fn world_size(&self) -> usize {
        self.batch.watchdog().matcher.world_size
    }

    /// Checks that the whole has one part for each rank.
    fn check_parts(
        &self,
        call: &str,
        (part, part_len): (&str, usize),
        (whole, whole_len): (&str, usize),
    ) -> Result<()> {
        let ranks = self.world_size();
        let needed = part_len as u128 * ranks as u128;
        if needed == whole_len as u128 {
            return Ok(());
        }
        let message = format!(
            "`{call}` needs a {whole} of {needed} elements, the {part}'s {part_len} for each of {ranks} \
             ranks, but it has {whole_len}; change one of the lengths"
        );
        Err(Error::new(ErrorKind::LengthMismatch, message))
    }

    fn add<T: Element>(
        &mut self,
        operation: Operation,
        count: usize,
        source: Option<&'a DeviceSlice<N, T>>,
        target: Option<&'a mut DeviceSlice<N, T>>,
    ) -> Result<()> {
        let source = source.map(|source| source.read_by(self.device)).transpose()?;
        let target = target.map(|target| target.written_by(self.device)).transpose()?;
        let [from, to] = [&source, &target].map(|usage| usage.as_ref().map(Use::access));
        self.batch.uses.extend(source.into_iter().chain(target));
        self.list::<T>(operation, count, from, to);
        Ok(())
    }

    fn list<T: Element>(
        &mut self,
        operation: Operation,
        count: usize,
        source: Option<Access>,
        target: Option<Access>,
    ) {
        self.batch.calls.push(Call { operation, element: T::TYPE, count, source, target });
    }
}

impl<const N: usize> fmt::Debug for Member<'_, '_, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Member")
            .field("device", &self.device.slot())
            .field("rank", &self.batch.watchdog().rank)
            .field("calls", &self.batch.calls.len())
            .finish()
    }
}
