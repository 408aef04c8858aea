//! Reusing the heap block of a thread's last freed resource. The allocator and the reference counts
//! would otherwise be a third of what we add to an allocation and its free.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use super::resource::Resource;

thread_local! {
    static SPARE: Cell<Option<Arc<MaybeUninit<Resource>>>> = const { Cell::new(None) };
}

/// `Arc::new`. The block is found first, so that the resource is built in it and not copied there.
#[inline]
pub(super) fn new(resource: impl FnOnce() -> Resource) -> Arc<Resource> {
    let block = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_else(Arc::new_uninit);
    // SAFETY: the block is new, or `release` found it to have no other holder.
    unsafe {
        Arc::as_ptr(&block).cast_mut().write(MaybeUninit::new(resource()));
        block.assume_init()
    }
}

/// `drop`, for a buffer's own hold. `if_shared` runs first if that is not the only one.
#[inline]
pub(crate) fn release(resource: Arc<Resource>, if_shared: impl FnOnce(&Arc<Resource>)) {
    if Arc::strong_count(&resource) == 1 {
        fence(Ordering::Acquire);
        // SAFETY: no resource has a `Weak`, so this is its only holder. `MaybeUninit` has the same
        // layout, and keeps the block's own drop from dropping the resource again.
        let block = unsafe {
            let resource = Arc::into_raw(resource).cast_mut();
            resource.drop_in_place();
            Arc::from_raw(resource.cast::<MaybeUninit<Resource>>())
        };
        // This fails only while the thread ends.
        let _ = SPARE.try_with(|spare| spare.set(Some(block)));
    } else {
        if_shared(&resource);
    }
}

/// These matter most under Miri, which tries many orders of the threads and sees a data race.
#[cfg(all(test, feature = "sim"))]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;
    use crate::track::resource::Release;
    use crate::{Device, configure};

    /// A resource that counts its frees.
    fn counted(frees: &Arc<AtomicUsize>) -> Arc<Resource> {
        configure("sim:3").unwrap();
        let free = |resource: &mut Resource| {
            let Release::Handle(_, frees) = &resource.release else { unreachable!() };
            frees.downcast_ref::<Arc<AtomicUsize>>().unwrap().fetch_add(1, Ordering::Relaxed);
        };
        let release = Release::Handle(free, Box::new(frees.clone()));
        Resource::new(Device::<0>::open().unwrap().queue(), 0..1, release)
    }

    #[test]
    fn a_block_is_used_again_as_new() {
        let frees = Arc::default();
        let first = counted(&frees);
        first.replay_lock.require();
        let address = Arc::as_ptr(&first);
        release(first, |_| {});
        // It would get the block, had that gone back to the heap.
        let _decoy = Arc::<Resource>::new_uninit();
        let second = counted(&frees);
        assert!(Arc::as_ptr(&second) == address && !second.was_captured());
        assert_eq!(frees.load(Ordering::Relaxed), 1);
    }

    #[test]
    fn two_holders_free_a_resource_once() {
        let frees = Arc::default();
        for round in 1..=16 {
            let ours = counted(&frees);
            let theirs = ours.clone();
            let graph = std::thread::spawn(move || drop(theirs.writes()));
            // Half the rounds wait for the other holder, in a way that orders nothing.
            while round % 2 == 0 && Arc::strong_count(&ours) > 1 {
                std::thread::yield_now();
            }
            release(ours, |_| {});
            graph.join().unwrap();
            assert_eq!(frees.load(Ordering::Relaxed), round);
        }
    }
}
