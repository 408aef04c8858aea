//! Foreign memory for the length of a borrow.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use crate::base::size::byte_size;
use crate::memory::buffer::{buffer, lasts};
use crate::memory::region::Region;
use crate::memory::slice::deref_to_slice;
use crate::queue::Queue;
use crate::track::lender::{Lender, Listener};
use crate::track::resource::{Release, Resource};
use crate::{DeviceSlice, Error, Result};

/// How many ended loans a thread keeps.
const MAX_SPARE: usize = 16;

thread_local! {
    /// Ended loans, so that a ported call allocates nothing. None keeps a stream alive.
    static SPARE: RefCell<Vec<Arc<Resource>>> = const { RefCell::new(Vec::new()) };
}

/// Foreign memory on device `N`, to read. It derefs to [`DeviceSlice`], and never frees the memory.
///
/// Each use is ordered with the owner's work as it is queued, so dropping this waits for nothing,
/// and forgetting it does no harm.
pub struct Borrowed<'a, const N: usize, T = f32> {
    region: Region,
    reusable: bool,
    borrow: PhantomData<&'a DeviceSlice<N, T>>,
}

/// [`Borrowed`], to read and write.
pub struct BorrowedMut<'a, const N: usize, T = f32> {
    region: Region,
    reusable: bool,
    borrow: PhantomData<&'a mut DeviceSlice<N, T>>,
}

deref_to_slice!(Borrowed<'_>);
deref_to_slice!(mut BorrowedMut<'_>);
buffer!(Borrowed<'_, M, T>);
buffer!(mut BorrowedMut<'_, M, T>);
lasts!(Borrowed<'_, M, T>: read by its lifetime, write by its borrow);
lasts!(BorrowedMut<'_, M, T>: read by its borrow, write by its lifetime);

/// The addresses of `len` elements at `address`, if they can be `T`s.
#[inline]
pub(super) fn extent<T>(address: u64, len: usize) -> Result<Range<u64>> {
    let bytes = byte_size::<T>(len)? as u64;
    match address.checked_add(bytes) {
        _ if bytes == 0 => Ok(0..0),
        Some(end) if address.is_multiple_of(align_of::<T>() as u64) => Ok(address..end),
        _ => Err(misplaced(address, std::any::type_name::<T>(), align_of::<T>())),
    }
}

#[cold]
fn misplaced(address: u64, element: &str, align: usize) -> Error {
    Error::invalid(format!(
        "the address {address:#x} is not aligned for `{element}`, or is too high; \
         start the buffer at a multiple of {align} bytes"
    ))
}

/// The resource behind a borrow.
pub(super) struct Loan {
    resource: Arc<Resource>,
    reusable: bool,
}

impl Loan {
    /// Memory that other code uses and frees in order with the stream `owner`.
    pub(super) fn new(owner: &Queue, extent: Range<u64>, listener: Option<Listener>) -> Self {
        let resource =
            Resource::new(owner, extent, Release::External(Lender::new(owner, listener)));
        Self { resource, reusable: false }
    }

    /// [`Loan::new`] for an `owner` that does not keep its stream alive. `user` is that queue, or
    /// another for the same stream.
    #[inline]
    pub(super) fn reusing(
        owner: &Queue,
        user: &Queue,
        extent: Range<u64>,
        listener: Option<Listener>,
    ) -> Self {
        let spare = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten();
        let resource = spare.unwrap_or_else(|| Self::blank(owner));
        // SAFETY: it is new, or `end` saw no other holder, and no resource ever has a `Weak`.
        // `Arc::get_mut` would prove the same with a locked instruction.
        let own = unsafe { &mut *Arc::as_ptr(&resource).cast_mut() };
        own.reuse(owner, user, extent, Release::External(Lender::new(owner, listener)));
        Self { resource, reusable: true }
    }

    #[cold]
    fn blank(owner: &Queue) -> Arc<Resource> {
        Self::new(owner, 0..0, None).resource
    }

    #[inline]
    fn end(self) {
        // One that other streams have used holds events, which go back to their devices.
        if self.reusable
            && self.resource.is_single_stream()
            && Arc::strong_count(&self.resource) == 1
        {
            fence(Ordering::Acquire);
            // This fails only while the thread ends.
            let _ = SPARE.try_with(|spare| {
                let mut spare = spare.borrow_mut();
                if spare.len() < MAX_SPARE {
                    spare.push(self.resource);
                }
            });
        }
    }
}

macro_rules! holds_a_loan {
    ($($name:ident),*) => {$(
        impl<const N: usize, T> $name<'_, N, T> {
            /// The caller sees to it that the loan holds `len` aligned `T`s for the whole lifetime, as
            /// its owner stream stays alive, and that `N` is its slot or `ANY`.
            #[inline]
            pub(super) fn new(loan: Loan, len: usize) -> Self {
                let region = Region::owning(loan.resource, len);
                Self { region, reusable: loan.reusable, borrow: PhantomData }
            }
        }

        impl<const N: usize, T> Drop for $name<'_, N, T> {
            #[inline]
            fn drop(&mut self) {
                // SAFETY: the region is an owning one, and views of it have ended.
                let resource = unsafe { self.region.take_resource() };
                Loan { resource, reusable: self.reusable }.end();
            }
        }
    )*};
}
holds_a_loan!(Borrowed, BorrowedMut);

#[cfg(all(test, feature = "sim"))]
mod tests {
    use super::*;
    use crate::{Device, configure};

    #[test]
    fn an_ended_loan_is_recycled_for_other_memory() {
        configure("sim:3").unwrap();
        Device::<0>::open().unwrap().run(|gpu| {
            let x = gpu.upload(&[1_u8, 2, 3]).unwrap();
            let borrow = |offset| {
                let (queue, start) = (gpu.queue(), x.address() + offset);
                Borrowed::<0, u8>::new(Loan::reusing(queue, queue, start..start + 1, None), 1)
            };
            assert_eq!(gpu.download(&borrow(0)).unwrap(), [1]);
            assert_eq!(SPARE.with_borrow(Vec::len), 1);
            let (second, third) = (borrow(1), borrow(2));
            assert_eq!(SPARE.with_borrow(Vec::len), 0);
            assert_eq!([second, third].map(|one| gpu.download(&one).unwrap()), [[2], [3]]);
        });
    }
}
