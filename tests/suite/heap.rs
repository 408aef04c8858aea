//! What the hot paths allocate, counted by the suite's allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, Ordering};

use affinity_core::{Device, Result, on_device};

use crate::common::{first, mix};
use crate::harness::{Outcome, cases};

cases![a_warm_entry_allocates_nothing, a_warm_launch_allocates_nothing: GPU];

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}
static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);

struct Counting;

#[global_allocator]
static COUNTING: Counting = Counting;

fn counted(block: *mut u8, layout: Layout) -> *mut u8 {
    ALLOCATIONS.set(ALLOCATIONS.get() + 1);
    LIVE_BYTES.fetch_add(
        if block.is_null() { 0 } else { layout.size().cast_signed() },
        Ordering::Relaxed,
    );
    block
}

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's duties are the same.
        counted(unsafe { System.alloc(layout) }, layout)
    }

    /// The default would write every page.
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's duties are the same.
        counted(unsafe { System.alloc_zeroed(layout) }, layout)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size().cast_signed(), Ordering::Relaxed);
        // SAFETY: the caller's duties are the same.
        unsafe { System.dealloc(block, layout) };
    }
}

/// How often this thread allocates during `work`.
pub fn allocations(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

/// The bytes that the whole process has allocated and not freed.
pub fn live_bytes() -> isize {
    LIVE_BYTES.load(Ordering::Relaxed)
}

fn a_warm_entry_allocates_nothing() -> Outcome {
    #[on_device]
    fn enter<const N: usize>(gpu: &Device<N>, depth: u32) {
        if depth > 0 {
            enter(gpu, depth - 1);
        }
    }
    assert_eq!(allocations(|| drop(std::hint::black_box(Box::new(1)))), 1);
    enter(first(), 0);
    assert_eq!(allocations(|| enter(first(), 3)), 0);
    Ok(())
}

fn a_warm_launch_allocates_nothing() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let (x, mut y) = (gpu.zeros(64)?, gpu.zeros(64)?);
        let mut launches = || -> Result<()> {
            mix(gpu, &x, &mut y).and(mix(
                gpu.as_any(),
                x.slice(1..).as_any(),
                y.slice_mut(1..).as_any_mut(),
            ))
        };
        launches()?;
        assert_eq!(allocations(|| launches().unwrap()), 0);
        Ok(())
    })
}
