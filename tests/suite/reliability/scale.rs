//! An operation's calls and memory do not grow with what else is alive. The benchmark times it.

use affinity_core::{Device, DeviceVec, Result, sim};

use crate::common::{add, first, mix};
use crate::harness::{Outcome, cases};
use crate::heap::{allocations, live_bytes};

cases![live_buffers_do_not_slow_an_operation: ALONE, dropped_streams_leave_nothing_behind: GREEDY];

/// The driver calls, on the simulator, and the heap allocations of 1,000 rounds.
fn cost(mut round: impl FnMut() -> Result<()>) -> (usize, usize) {
    let mut calls = 0;
    let allocated = allocations(|| {
        calls = sim::record_calls(|| (0..1000).try_for_each(|_| round()).unwrap()).1.len();
    });
    (calls, allocated)
}

#[track_caller]
fn assert_flat(what: &str, early: usize, late: usize) {
    assert!(late <= early + early / 4 + 100, "{what} grew from {early} to {late}");
}

fn live_buffers_do_not_slow_an_operation() -> Outcome {
    let other = first().new_stream()?;
    first().run(|gpu| {
        let mut live: Vec<DeviceVec<0, u32>> = Vec::with_capacity(100_000);
        let mut measure = |count: usize| {
            let (bytes, added) = (live_bytes(), count - live.len());
            while live.len() < count {
                live.push(gpu.scratch(4)?);
            }
            gpu.synchronize()?;
            let each = (live_bytes() - bytes).unsigned_abs() / added;
            let round = || {
                let mut x = gpu.zeros(4)?;
                other.run(|gpu| mix(gpu, &live[count / 2], &mut x))
            };
            Result::<_>::Ok((cost(round), each))
        };
        let ((early, early_bytes), (late, late_bytes)) = (measure(10_000)?, measure(100_000)?);
        assert_flat("calls", early.0, late.0);
        assert_flat("allocations", early.1, late.1);
        assert_flat("bytes per buffer", early_bytes, late_bytes);
        Ok(())
    })
}

fn dropped_streams_leave_nothing_behind() -> Outcome {
    let (weights, mut total) =
        first().run(|gpu| Result::<_>::Ok((gpu.upload(&[1])?, gpu.zeros(1)?)))?;
    let mut round = || {
        first()
            .new_stream()?
            .run(|gpu| add(gpu, 1, &mut total).and(gpu.duplicate(&weights).map(drop)))
    };
    let mut measure = |rounds| {
        (0..rounds - 1000).try_for_each(|_| round())?;
        let cost = cost(&mut round);
        first().run(Device::synchronize)?;
        Result::<_>::Ok((
            cost,
            live_bytes().unsigned_abs(),
            first().total_memory() - first().free_memory()?,
        ))
    };
    let (early, late) = (measure(2000)?, measure(10_000)?);
    assert_flat("calls", early.0.0, late.0.0);
    assert_flat("allocations", early.0.1, late.0.1);
    assert!(late.1 < early.1 + (64 << 10), "the heap grew from {} to {}", early.1, late.1);
    // A GPU's pools grow in pieces of 32 MiB.
    let slack = if sim::is_active() { 4096 } else { 64 << 20 };
    assert!(late.2 <= early.2 + slack, "device memory grew from {} to {}", early.2, late.2);
    assert_eq!(first().run(|gpu| gpu.download(&total))?, [12_000]);
    Ok(())
}
