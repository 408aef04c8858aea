//! One rank of a communicator, and its calls.

use std::fmt;
use std::time::Duration;

use super::rank::{Rank, check_timeout};
use super::{Element, Reduction, group};
use crate::base::process;
use crate::base::sync::lock;
use crate::device::tagged::tagged;
use crate::health::cut_short::AsyncError;
use crate::queue::recorded::RecordedEvent;
use crate::queue::{Queue, reactor};
use crate::{ANY, Buffer, BufferMut, Device, NotCapturing, Result};

/// One rank of an NCCL communicator, on device `N`. It can move between threads.
///
/// All ranks must make matching calls in the same order, empty ones too. A mismatch is an error that names both
/// calls: always within a process, and between processes at least when a call is new or captured. The calls here take `gpu`, any token of the
/// device, by which they tell that they are not inside a graph capture. [`Device::nccl`] has the same
/// calls on a token's stream, which need only `&self` and can be captured.
///
/// # Order
/// Calls are queued on a stream of the communicator's own, and overlap with other work. They are
/// ordered with every other use of their buffers, so a kernel or a download simply sees the result.
/// [`Device::synchronize`] waits for them only as far as its stream's work does;
/// [`synchronize`](Self::synchronize) waits for them all.
///
/// # Failure
/// A call that outlasts the [timeout](Self::set_timeout), or that NCCL gives up, aborts this rank.
/// Whatever waited for it goes on, with garbage. So from then on its calls return that error, and so
/// does each download, synchronize and collective on its device, or on one that has fetched from
/// there. The device works again once the error has been returned and the communicator dropped.
///
/// The other ranks of this process are aborted with it. Those of other processes are not told, and a
/// call that they have under way may end with its garbage and no error.
///
/// Dropping waits for queued calls, for about the timeout at most, so that peers get their data. A graph
/// that holds its calls keeps the rank alive.
///
/// ```
/// use std::time::Duration;
/// use affinity_core::nccl::{Communicator, Reduction, UniqueId};
///
/// # affinity_core::configure("sim:2")?;
/// let id = UniqueId::new()?;
/// let sums = affinity_core::on_each_device(|gpu| {
///     let mut world = Communicator::join(gpu, &id, gpu.slot(), 2, Duration::from_secs(60))?;
///     let mut x = gpu.upload(&[1, 10])?;
///     world.all_reduce_in_place(gpu, &mut x, Reduction::Sum)?;
///     gpu.download(&x)
/// })?;
/// assert_eq!(sums, [[2, 20]; 2]);
/// # Ok::<(), affinity_core::Error>(())
/// ```
#[repr(transparent)]
pub struct Communicator<const N: usize>(Rank);

impl<const N: usize> Communicator<N> {
    /// The caller sees to it that `N` is the rank's slot or `ANY`.
    pub(super) fn new(rank: Rank) -> Self {
        Self(rank)
    }

    pub(super) fn untyped(&self) -> &Rank {
        &self.0
    }

    /// Fails if the device or the rank has.
    pub(crate) fn check(&self) -> Result<()> {
        self.0.watchdog.check()
    }

    pub(crate) fn error(&self) -> &AsyncError {
        &self.0.watchdog.error
    }

    /// Ends the rank, and the others of this process.
    pub(crate) fn abort(&self, cause: crate::Error) {
        // In a forked child, a thread that is gone may have held a lock.
        if process::is_running() {
            self.0.watchdog.fail(cause);
        }
    }

    /// The own token of this rank's device.
    pub fn device(&self) -> &'static Device<N> {
        Device::from_queue(Queue::root_of(self.0.queue.slot))
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.watchdog.rank
    }

    /// How many ranks there are.
    pub fn world_size(&self) -> usize {
        self.0.watchdog.matcher.world_size
    }

    /// How long a call may run. See [`set_timeout`](Self::set_timeout).
    pub fn timeout(&self) -> Duration {
        lock(&self.0.watchdog.state).timeout
    }

    /// Sets how long each later call, or group, may run before this rank is aborted.
    ///
    /// The time that it is queued behind this device's other work does not count. The time that it
    /// waits for a slower peer does. `Duration::MAX` is no limit. [On a token's stream](super::Nccl), both count.
    pub fn set_timeout(&mut self, timeout: Duration) -> Result<()> {
        check_timeout(timeout).map(|()| lock(&self.0.watchdog.state).timeout = timeout)
    }

    /// The same rank, with its slot known at run time only.
    pub fn into_any(self) -> Communicator<ANY> {
        Communicator(self.0)
    }

    /// The same rank as device `M`'s, if that is its slot. The error holds the communicator.
    pub fn into_fixed<const M: usize>(self) -> Result<Communicator<M>> {
        let slot = self.device().slot();
        if M == ANY || M == slot {
            Ok(Communicator(self.0))
        } else {
            Err(crate::Error::wrong_device("communicator", slot, M).returning(self))
        }
    }

    /// Combines all ranks' sources, element by element, into every rank's target of equal length.
    pub fn all_reduce<T: Element, S: NotCapturing>(
        &mut self,
        gpu: &Device<N, S>,
        source: &(impl Buffer<N, T> + ?Sized),
        target: &mut (impl BufferMut<N, T> + ?Sized),
        how: Reduction,
    ) -> Result<()> {
        group(|group| group.member(gpu, self)?.all_reduce(source, target, how))
    }

    /// [`all_reduce`](Self::all_reduce) with one buffer as source and target.
    pub fn all_reduce_in_place<T: Element, S: NotCapturing>(
        &mut self,
        gpu: &Device<N, S>,
        buffer: &mut (impl BufferMut<N, T> + ?Sized),
        how: Reduction,
    ) -> Result<()> {
        group(|group| group.member(gpu, self)?.all_reduce_in_place(buffer, how))
    }

    /// Copies rank `root`'s buffer into every other rank's.
    pub fn broadcast<T: Element, S: NotCapturing>(
        &mut self,
        gpu: &Device<N, S>,
        buffer: &mut (impl BufferMut<N, T> + ?Sized),
        root: usize,
    ) -> Result<()> {
        group(|group| group.member(gpu, self)?.broadcast(buffer, root))
    }

    /// Puts all ranks' sources, in the order of the ranks, into every rank's target, which is
    /// [`world_size`](Self::world_size) times as long.
    pub fn all_gather<T: Element, S: NotCapturing>(
        &mut self,
        gpu: &Device<N, S>,
        source: &(impl Buffer<N, T> + ?Sized),
        target: &mut (impl BufferMut<N, T> + ?Sized),
    ) -> Result<()> {
        group(|group| group.member(gpu, self)?.all_gather(source, target))
    }

    /// Combines all ranks' sources, and gives rank `i` part `i` of the result. The source is
    /// [`world_size`](Self::world_size) times as long as the target.
    pub fn reduce_scatter<T: Element, S: NotCapturing>(
        &mut self,
        gpu: &Device<N, S>,
        source: &(impl Buffer<N, T> + ?Sized),
        target: &mut (impl BufferMut<N, T> + ?Sized),
        how: Reduction,
    ) -> Result<()> {
        group(|group| group.member(gpu, self)?.reduce_scatter(source, target, how))
    }

    /// Sends a buffer to rank `to`, which [receives](Self::receive) as many elements.
    ///
    /// This rank's later calls wait until it has, so two ranks that exchange buffers need a
    /// [`group`](group()).
    pub fn send<T: Element, S: NotCapturing>(
        &mut self,
        gpu: &Device<N, S>,
        source: &(impl Buffer<N, T> + ?Sized),
        to: usize,
    ) -> Result<()> {
        group(|group| group.member(gpu, self)?.send(source, to))
    }

    /// Receives what rank `from` [sends](Self::send).
    pub fn receive<T: Element, S: NotCapturing>(
        &mut self,
        gpu: &Device<N, S>,
        target: &mut (impl BufferMut<N, T> + ?Sized),
        from: usize,
    ) -> Result<()> {
        group(|group| group.member(gpu, self)?.receive(target, from))
    }

    /// Blocks until this rank's calls and our replays of them have finished, or it has failed.
    pub fn synchronize(&self) -> Result<()> {
        self.0.watchdog.check()?;
        let ends = self.0.watchdog.ends();
        ends.iter().try_for_each(RecordedEvent::synchronize)?;
        self.0.watchdog.forget(&ends);
        self.0.watchdog.check().and_then(|()| self.0.queue.slot.check_results())
    }

    /// [`synchronize`](Self::synchronize) without blocking the thread, on any executor.
    pub fn synchronize_async(&self) -> crate::Waiting<'_, ()> {
        crate::Waiting::new(async {
            self.0.watchdog.check()?;
            for end in self.0.watchdog.ends() {
                reactor::after(end, || ()).await?;
            }
            self.0.watchdog.check().and_then(|()| self.0.queue.slot.check_results())
        })
    }
}

// SAFETY: it is a transparent wrapper of a rank, whatever its `N`.
tagged!(unsafe [] Communicator<ANY>, Communicator<N>, "communicator", |it| it.device().slot());

impl<const N: usize> std::panic::UnwindSafe for Communicator<N> {}
impl<const N: usize> std::panic::RefUnwindSafe for Communicator<N> {}

impl<const N: usize> fmt::Debug for Communicator<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Communicator")
            .field("device", &self.device().slot())
            .field("rank", &self.rank())
            .field("world_size", &self.world_size())
            .field("timeout", &self.timeout())
            .finish()
    }
}
