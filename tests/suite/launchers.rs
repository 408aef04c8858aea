//! Host functions that launch kernels. They are written in Rust here, so that the suite needs no nvcc.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each declaration is true to its function")]

use std::cell::Cell;
use std::ptr::null_mut;

use affinity_core::cudarc::driver::sys::CUstream;
use affinity_core::{ANY, Device, ErrorKind, Result, Stream, current_device, launchers, sim};

use crate::common::{add, first, mix, refused, second, stall};
use crate::harness::{Outcome, cases};

cases![
    arguments_arrive_and_a_status_is_an_error,
    a_value_comes_back_for_each_instance,
    uses_are_ordered_and_captured,
    without_a_stream_the_default_one_is_ordered: ALONE,
    the_context_is_current_and_comes_back: GPU | TWO,
    another_devices_buffer_is_refused: TWO,
    the_runtimes_last_error_is_the_launchers: GPU,
    raw_gives_the_c_function,
    only_the_simulator_needs_a_body_and_only_a_gpu_a_symbol,
    a_warm_call_makes_no_other_driver_call: SIM,
];

/// `y = 3 * y + x`, or `y + amount` without `x`, after a while.
#[unsafe(no_mangle)]
unsafe extern "C" fn suite_step(
    x: *const u32,
    y: *mut u32,
    n: i32,
    amount: u32,
    stream: CUstream,
) -> i32 {
    let launch = || -> Result<()> {
        let (stream, n) = (unsafe { Stream::<ANY>::from_raw(null_mut(), stream) }?, n as usize);
        let mut y = unsafe { stream.borrow_raw_mut(y, n) }?;
        stream.run(|gpu| {
            stall(gpu, 3000)?;
            if x.is_null() {
                add(gpu, amount, &mut y)
            } else {
                mix(gpu, &unsafe { gpu.borrow_raw(x, n) }?, &mut y)
            }
        })
    };
    if amount == 13 { 9 } else { launch().map_or(1, |()| 0) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn suite_increment(y: *mut u32, n: i32) {
    assert_eq!(unsafe { suite_step(std::ptr::null(), y, n, 1, null_mut()) }, 0);
}

#[unsafe(no_mangle)]
extern "C" fn suite_twice_f32(value: f32, negate: bool) -> f32 {
    value * if negate { -2.0 } else { 2.0 }
}

#[unsafe(no_mangle)]
extern "C" fn suite_twice_i64(value: i64, negate: bool) -> i64 {
    value * if negate { -2 } else { 2 }
}

#[unsafe(no_mangle)]
extern "C" fn suite_switch(context: usize) -> usize {
    let before = current_device().unwrap_or(usize::MAX);
    unsafe { affinity_core::cudarc::driver::sys::cuCtxSetCurrent(context as _) }.result().unwrap();
    before
}

thread_local! {
    static LAST_ERROR: Cell<u32> = const { Cell::new(0) };
}

/// Stands for a CUDA runtime that is linked into the program.
#[unsafe(no_mangle)]
extern "C" fn cudaGetLastError() -> u32 {
    LAST_ERROR.take()
}

#[unsafe(no_mangle)]
extern "C" fn suite_fail_with(error: u32) {
    if error != 0 {
        LAST_ERROR.set(error);
    }
}

#[launchers]
unsafe extern "C" {
    #[link_name = "suite_fail_with"]
    safe fn fail_with(error: u32);
}

#[launchers(source = r#"
    #define TWICE(T, NAME) T suite_twice_##NAME(T value, bool negate);
    extern "C" int suite_step(const unsigned* x, void* y, int n, unsigned amount, cudaStream_t stream);
    extern "C" {
        void suite_increment(unsigned* y, int n) { kernel<<<1, n>>>(y); }
        TWICE(float, f32)
        TWICE(long long, i64)
        size_t suite_switch(size_t context);
    }"#)]
unsafe extern "C" {
    #[status]
    #[link_name = "suite_step"]
    #[requires(amount < 100)]
    safe fn step(
        x: Option<&[u32]>,
        y: &mut [u32],
        #[len(x, y)] n: i32,
        amount: u32,
        #[stream] stream: CUstream,
    ) -> i32 {
        if amount == 13 {
            return 9;
        }
        for (i, y) in y.iter_mut().enumerate() {
            *y = x.map_or(*y + amount, |x| 3 * *y + x[i]);
        }
        0
    }

    #[link_name = "suite_increment"]
    safe fn increment(y: &mut [u32], #[len(y)] n: i32) {
        y.iter_mut().for_each(|y| *y += 1);
    }

    #[instances(f32 = "suite_twice_f32", i64 = "suite_twice_i64")]
    #[raw(twice_function)]
    safe fn twice<T>(value: T, negate: bool) -> T {
        if negate { -value - value } else { value + value }
    }

    #[link_name = "suite_switch"]
    fn switch(context: usize) -> usize;
}

#[launchers(unlinked)]
unsafe extern "C" {
    safe fn suite_has_no_symbol(y: &mut [u32], #[stream] stream: i64) {
        y.fill(8);
    }
}

fn arguments_arrive_and_a_status_is_an_error() -> Outcome {
    first().run(|gpu| {
        let (x, mut y) = (gpu.upload(&[1, 2, 3])?, gpu.zeros(2)?);
        step(gpu, None, &mut y, 4)?;
        step(gpu, Some(&x.slice(1..)), &mut y, 0)?;
        refused(
            step(gpu, None, &mut y, 13),
            ErrorKind::Kernel,
            &["launcher `suite_step`", "status 9"],
        );
        refused(
            step(gpu, None, &mut y, 100),
            ErrorKind::InvalidInput,
            &["launcher `step` requires"],
        );
        refused(
            step(gpu, Some(&x), &mut y, 0),
            ErrorKind::LengthMismatch,
            &["launcher `step` needs equal"],
        );
        assert_eq!(gpu.download(&y)?, [14, 15]);
        Ok(())
    })
}

fn a_value_comes_back_for_each_instance() -> Outcome {
    first().run(|gpu| {
        assert_eq!((twice(gpu, 1.5_f32, false)?, twice(gpu, 1_i64 << 40, true)?), (3.0, -1 << 41));
        Ok(())
    })
}

fn uses_are_ordered_and_captured() -> Outcome {
    let (one, other) = (first().new_stream()?, first().new_stream()?);
    let mut y = other.run(|gpu| gpu.zeros::<u32>(4))?;
    other.run(|gpu| stall(gpu, 9000).and_then(|()| gpu.fill(&mut y, 5)))?;
    one.run(|gpu| step(gpu, None, &mut y, 1))?;
    assert_eq!(other.run(|gpu| gpu.download(&y))?, [6; 4]);
    let mut graph = one.run(|gpu| gpu.capture(|gpu| step(gpu, None, &mut y, 10)))?;
    one.run(|gpu| gpu.replay(&mut graph).and_then(|()| gpu.replay(&mut graph)))?;
    assert_eq!(other.run(|gpu| gpu.download(&y))?, [26; 4]);
    Ok(())
}

fn without_a_stream_the_default_one_is_ordered() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let mut y = gpu.zeros::<u32>(4)?;
        for round in [1, 5] {
            stall(gpu, 9000).and_then(|()| gpu.fill(&mut y, round))?;
            increment(gpu, &mut y)?;
            assert_eq!(gpu.download(&y)?, [round + 1; 4]);
        }
        refused(gpu.capture(|gpu| increment(gpu, &mut y)), ErrorKind::Capture, &["no `#[stream]`"]);
        Ok(())
    })
}

fn the_context_is_current_and_comes_back() -> Outcome {
    let others = first().run(|gpu| gpu.with_raw(|raw| Ok(raw.context().addr())))?;
    second().run(|gpu| {
        assert_eq!((unsafe { switch(gpu, others) }?, current_device()), (1, Some(1)));
        first().run(|_| {
            assert_eq!((unsafe { switch(gpu, others) }?, current_device()), (1, Some(0)));
            Ok(())
        })
    })
}

fn another_devices_buffer_is_refused() -> Outcome {
    let mut y = Device::pick(0)?.run(|gpu| gpu.zeros::<u32>(1))?;
    let call = Device::pick(1)?.run(|gpu| step(gpu, None, &mut y, 1));
    refused(call, ErrorKind::WrongDevice, &["on device 0", "runs on device 1"]);
    Ok(())
}

fn the_runtimes_last_error_is_the_launchers() -> Outcome {
    first().run(|gpu| {
        refused(fail_with(gpu, 9), ErrorKind::Kernel, &["`suite_fail_with` failed", "error 9"]);
        assert_eq!(LAST_ERROR.get(), 0);
        LAST_ERROR.set(9);
        Ok(fail_with(gpu, 0)?)
    })
}

fn raw_gives_the_c_function() -> Outcome {
    let value = first()
        .run(|gpu| gpu.with_raw(|raw| Ok(unsafe { twice_function::<i64, 0>(raw)?(4, true) })))?;
    assert_eq!(value, -8);
    Ok(())
}

fn only_the_simulator_needs_a_body_and_only_a_gpu_a_symbol() -> Outcome {
    first().run(|gpu| {
        let mut y = gpu.zeros(1)?;
        let unlinked = suite_has_no_symbol(gpu, &mut y);
        if sim::is_active() {
            assert_eq!(unlinked.and_then(|()| gpu.download(&y))?, [8]);
            refused(unsafe { switch(gpu, 0) }, ErrorKind::Kernel, &["has no host body"]);
        } else {
            refused(unlinked, ErrorKind::Kernel, &["`unlinked`"]);
        }
        Ok(())
    })
}

fn a_warm_call_makes_no_other_driver_call() -> Outcome {
    first().run(|gpu| {
        let mut y = gpu.zeros(1)?;
        let (result, calls) = sim::record_calls(|| suite_has_no_symbol(gpu, &mut y));
        assert_eq!(calls, ["cuCtxGetId", "suite_has_no_symbol"]);
        Ok(result?)
    })
}
