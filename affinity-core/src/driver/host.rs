//! Host bodies: the plain Rust that the simulator runs in place of a kernel or a library call.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;

use super::unwritten::{FIRST_ADDRESS, Record, Unwritten};
use super::{Access, RawStream};
use crate::Result;

/// Work for a simulated stream. A graph may run it many times.
#[derive(Clone)]
pub(crate) struct HostWork {
    pub(crate) name: &'static str,
    pub(crate) accesses: Vec<Access>,
    pub(crate) effect: Effect,
    pub(crate) run: Arc<dyn Fn(&mut HostMemory<'_>) + Send + Sync>,
}

/// How work changes which memory is unwritten.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    /// Its results have to tell.
    Unknown,
    /// The same, and it may be run twice for that.
    #[allow(dead_code, reason = "only libraries have it")]
    Repeatable,
    /// The same, and it may have got unwritten bytes from elsewhere.
    Received,
    /// It keeps the record itself.
    Recorded,
}

impl HostWork {
    pub(crate) fn with(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    pub(crate) fn new(
        name: &'static str,
        accesses: impl Into<Vec<Access>>,
        run: impl Fn(&mut HostMemory<'_>) + Send + Sync + 'static,
    ) -> Self {
        Self { name, accesses: accesses.into(), effect: Effect::Unknown, run: Arc::new(run) }
    }
}

/// Work in two parts, between which the stream stops until `is_open` says yes.
pub(crate) struct Collective {
    pub(crate) before: Vec<HostWork>,
    pub(crate) is_open: Arc<dyn Fn() -> bool + Send + Sync>,
    pub(crate) after: Vec<HostWork>,
}

/// It is called each time that a collective is queued, so at each replay of a graph.
pub(crate) type NextLaunch = Arc<dyn Fn() -> Collective + Send + Sync>;

/// The memory that a kernel's pointers may lead to, as it is for one piece of work.
pub(crate) trait Allocations {
    /// The start and the bytes of the live allocation of the work's device that holds an address,
    /// or what is there instead.
    fn find(&self, address: u64) -> Result<(u64, *mut [u8]), String>;

    fn unwritten(&self) -> &RefCell<Record>;
}

/// A work's memory as a kernel sees it: any of it may be written through any pointer.
pub(crate) struct KernelMemory<'m> {
    /// Each access's.
    pub(crate) accesses: Vec<&'m [Cell<u8>]>,
    allocations: &'m dyn Allocations,
}

impl<'m> KernelMemory<'m> {
    pub(crate) fn unwritten(&self) -> &'m RefCell<Record> {
        self.allocations.unwritten()
    }

    pub(crate) fn allocation(&self, address: u64) -> Result<(u64, &'m [Cell<u8>]), String> {
        // SAFETY: `HostMemory::new` was promised that it is valid, and `for_kernel` saw that no slice
        // of it has been handed out. Cells may alias each other.
        let cells = |bytes: *mut [u8]| unsafe { &*(bytes as *const [Cell<u8>]) };
        self.allocations.find(address).map(|(start, bytes)| (start, cells(bytes)))
    }
}

/// The memory behind a work's accesses. Each is handed out once, in order.
pub(crate) struct HostMemory<'a> {
    ranges: std::vec::IntoIter<(*mut u8, Access)>,
    memory: PhantomData<&'a mut [u8]>,
    /// `None` once a slice may have been handed out.
    allocations: Option<&'a dyn Allocations>,
    /// What the work did wrong, which loses its device.
    pub(crate) fault: Option<String>,
}

impl<'a> HostMemory<'a> {
    /// # Safety
    /// Each pointer is valid for its access during `'a`, and no written range overlaps another.
    /// What `allocations` finds is valid too, and nothing else uses it.
    pub(crate) unsafe fn new(
        ranges: Vec<(*mut u8, Access)>,
        allocations: &'a dyn Allocations,
    ) -> Self {
        Self {
            ranges: ranges.into_iter(),
            memory: PhantomData,
            allocations: Some(allocations),
            fault: None,
        }
    }

    /// Lends all the memory to a kernel. It must come before any access is handed out.
    pub(crate) fn for_kernel(&mut self) -> KernelMemory<'_> {
        let allocations = self.allocations.expect("a kernel runs before its host body");
        let accesses = self.ranges.as_slice().iter().map(|&(start, access)| match access.bytes {
            0 => &[],
            // SAFETY: `new` was promised a valid range, and no slice of it is handed out while `self`
            // is borrowed.
            bytes => unsafe { std::slice::from_raw_parts(start.cast(), bytes) },
        });
        KernelMemory { accesses: accesses.collect(), allocations }
    }

    /// It must come before any access is handed out.
    pub(crate) fn unwritten(&self) -> &'a RefCell<Record> {
        self.allocations.expect("the record is asked for first").unwritten()
    }

    /// Calls `visit` with each access and its bytes. It must come before any access is handed out.
    fn each(&mut self, mut visit: impl FnMut(usize, Access, &mut [u8])) {
        assert!(self.allocations.is_some());
        for (index, &(start, access)) in
            self.ranges.as_slice().iter().enumerate().filter(|(_, (_, access))| access.bytes > 0)
        {
            // SAFETY: `new` was promised a valid range of simulated or pinned memory, and no slice of any is out.
            visit(index, access, unsafe { std::slice::from_raw_parts_mut(start, access.bytes) });
        }
    }

    /// Runs a host body that is called `name`, and notes what is unwritten after it.
    pub(crate) fn observe(
        &mut self,
        name: &str,
        effect: Effect,
        body: impl Fn(&mut HostMemory<'_>),
    ) {
        let (record, mut has_any, mut reads_any) =
            (self.unwritten(), effect == Effect::Received, false);
        self.each(|_, access, bytes| {
            let is_painted = record.borrow().paint(access.address, bytes);
            (has_any, reads_any) =
                (has_any || is_painted, reads_any || is_painted && !access.write);
        });
        // The pattern does not survive every conversion, but a result that depends on it differs from one for zeros.
        let mut for_zeros = BTreeMap::new();
        if reads_any && effect == Effect::Repeatable {
            let mut saved = BTreeMap::new();
            self.each(|index, _, bytes| drop(saved.insert(index, bytes.to_vec())));
            self.each(|_, access, bytes| record.borrow().zero(access.address, bytes));
            self.lend(&body);
            self.each(|index, _, bytes| drop(for_zeros.insert(index, bytes.to_vec())));
            self.each(|index, _, bytes| bytes.copy_from_slice(&saved[&index]));
        }
        self.lend(&body);
        let cause = has_any.then(|| {
            format!("It comes from `{name}`, which was given memory that nothing had written")
                .into()
        });
        let why = Unwritten { cause, ..Unwritten::FRESH };
        self.each(|index, access, bytes| {
            // Pinned memory is the host's.
            if has_any && access.write && access.address >= FIRST_ADDRESS {
                let differs = |at: usize| {
                    for_zeros
                        .get(&index)
                        .is_some_and(|other| other[at..at + 4] != bytes[at..at + 4])
                };
                record.borrow_mut().rescan(
                    access.address,
                    bytes,
                    differs,
                    (&why, reads_any || effect == Effect::Repeatable),
                );
            }
        });
    }

    /// Lends the accesses to a host body, whose slices end with the call.
    pub(crate) fn lend(&mut self, body: impl FnOnce(&mut HostMemory<'_>)) {
        let mut lent = HostMemory {
            ranges: self.ranges.clone(),
            memory: PhantomData,
            allocations: None,
            fault: None,
        };
        body(&mut lent);
        self.fault = self.fault.take().or(lent.fault);
    }

    /// Takes over the accesses that have not been handed out.
    pub(crate) fn rest(&mut self) -> Self {
        self.allocations = None;
        Self {
            ranges: std::mem::take(&mut self.ranges),
            memory: PhantomData,
            allocations: None,
            fault: None,
        }
    }

    /// The next access as `len` elements, or as many as its bytes hold.
    fn next<T: Pod>(&mut self, write: bool, len: Option<usize>) -> *mut [T] {
        self.allocations = None;
        let (start, access) = self.ranges.next().expect("a host body has one access per buffer");
        assert!(access.write || !write, "a host body writes only what it declared");
        let start = if access.bytes == 0 { std::ptr::dangling_mut() } else { start.cast::<T>() };
        assert!(start.is_aligned(), "a buffer is aligned for its element type");
        let room = access.bytes.checked_div(size_of::<T>());
        let len = len.or(room).expect("a buffer of zero-sized elements comes with its length");
        assert!(room.is_none_or(|room| len <= room), "a buffer has room for its elements");
        std::ptr::slice_from_raw_parts_mut(start, len)
    }

    /// The next access, to read.
    pub(crate) fn slice<T: Pod>(&mut self) -> &'a [T] {
        // SAFETY: `new` was promised a valid range that nothing writes, and any bytes are a `T`.
        unsafe { &*self.next(false, None) }
    }

    /// The next access, to write.
    pub(crate) fn slice_mut<T: Pod>(&mut self) -> &'a mut [T] {
        // SAFETY: `new` was promised a valid range that overlaps no other, it is handed out once,
        // and any bytes are a `T`.
        unsafe { &mut *self.next(true, None) }
    }

    /// [`slice`](Self::slice) for `len` elements, which may be zero-sized.
    pub(crate) fn elements<T: Pod>(&mut self, len: usize) -> &'a [T] {
        // SAFETY: as in `slice`, and `next` checks that the elements lie in the range.
        unsafe { &*self.next(false, Some(len)) }
    }

    /// [`slice_mut`](Self::slice_mut) for `len` elements, which may be zero-sized.
    pub(crate) fn elements_mut<T: Pod>(&mut self, len: usize) -> &'a mut [T] {
        // SAFETY: as in `slice_mut`, and `next` checks that the elements lie in the range.
        unsafe { &mut *self.next(true, Some(len)) }
    }
}

/// What libraries need of the simulator. Each call counts as a driver call named `name`: it is
/// logged, and can be made to fail.
pub(crate) trait Host: Sync {
    /// Queues work, after checking the current device, the stream, the memory and the ordering.
    fn enqueue(&self, stream: RawStream, work: HostWork) -> Result<()>;
    /// Queues or captures work that waits for other devices. Other streams run meanwhile. A capture
    /// is refused if any of `shared`, the memory that NCCL would register with its peers, is mapped.
    #[cfg_attr(not(feature = "nccl"), expect(dead_code))]
    fn enqueue_collective(
        &self,
        name: &'static str,
        stream: RawStream,
        shared: &[Access],
        next_launch: NextLaunch,
    ) -> Result<()>;
    /// Makes a stand-in for a library's handle on the current device.
    #[cfg_attr(not(any(feature = "_library", feature = "nccl")), expect(dead_code))]
    fn create_object(&self, name: &'static str) -> Result<usize>;
    /// Starts a call on a handle. Refused under another device, or during another call.
    #[cfg_attr(not(feature = "_library"), expect(dead_code))]
    fn enter_object(&self, name: &'static str, object: usize) -> Result<()>;
    /// Ends the call that `enter_object` started.
    #[cfg_attr(not(feature = "_library"), expect(dead_code))]
    fn leave_object(&self, object: usize);
    #[cfg_attr(not(any(feature = "_library", feature = "nccl")), expect(dead_code))]
    fn destroy_object(&self, name: &'static str, object: usize) -> Result<()>;
}
