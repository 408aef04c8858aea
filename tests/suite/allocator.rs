//! The cache in front of the driver's pools, frees that other streams hold up, and the figures.

use affinity_core::{Device, DeviceVec, ErrorKind, Result, Stream, sim};

use crate::common::{add, first, mix, on_new_thread, refused, second, stall};
use crate::harness::{Outcome, cases};

cases![
    a_warm_allocation_and_its_free_call_no_driver: SIM,
    a_reused_block_waits_for_its_last_use,
    a_use_after_a_free_is_still_seen: SIM,
    the_cache_keeps_to_the_pools_limit: SIM,
    a_decoders_trace_holds_little_more_than_its_peak: ALONE,
    small_buffers_do_not_hold_large_ones_memory: ALONE,
    a_drop_does_not_make_its_stream_wait_for_another: SIM,
    a_producer_waits_once_its_frees_pass_the_limit: SIM,
    dropped_memory_is_found_beside_a_capture: SIM,
    dropped_memory_is_found_beside_an_external_stream: SIM,
    the_figures_add_up: SIM,
];

const MIB: usize = 1 << 20;

/// Those that a closure makes, but for asking which context is current.
fn calls(work: impl FnOnce() -> Result<()>) -> Vec<&'static str> {
    let mut calls = sim::record_calls(|| work().unwrap()).1;
    calls.retain(|call| !call.starts_with("cuCtxGet"));
    calls
}

fn a_warm_allocation_and_its_free_call_no_driver() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let round = || {
            let sizes = (0..=10).flat_map(|shift| [1000 << shift, 1024 << shift]);
            drop(sizes.clone().map(|bytes| gpu.scratch::<u8>(bytes)).collect::<Result<Vec<_>>>()?);
            sizes.clone().try_for_each(|bytes| gpu.scratch::<u8>(bytes).map(drop))
        };
        assert!(calls(round).contains(&"cuMemAllocFromPoolAsync"));
        assert_eq!(calls(round), [""; 0]);
        assert!(!sim::live_resources().iter().any(|line| line.contains("memory")));
        Ok(())
    })
}

fn a_reused_block_waits_for_its_last_use() -> Outcome {
    let [owner, reader] = [(); 2].map(|()| first().new_stream().unwrap());
    let mut sum = reader.run(|gpu| gpu.zeros(999))?;
    for round in 0..6 {
        let mut x = owner.run(|gpu| gpu.upload(&[1; 999]))?;
        reader.run(|gpu| {
            stall(gpu, 2000).and(mix(gpu, &x.slice(..500), &mut sum.slice_mut(..500)))
        })?;
        if round % 2 == 0 {
            owner.run(|gpu| add(gpu, 1, &mut x.slice_mut(500..)))?;
        }
        drop(x);
        for stream in [&owner, &reader] {
            stream.run(|gpu| gpu.zeros::<u32>(999).map(drop))?;
        }
    }
    assert_eq!(reader.run(|gpu| gpu.download(&sum.slice(..500)))?, [364; 500]);
    Ok(())
}

fn a_use_after_a_free_is_still_seen() -> Outcome {
    first().run(|gpu| {
        let x = gpu.zeros::<u32>(4)?;
        let dangling = gpu.with_raw(|raw| raw.read(&x))?;
        // SAFETY: the simulator refuses the address.
        let borrow = || unsafe { gpu.borrow_raw(dangling, 4) }.is_ok();
        assert!(borrow());
        drop(x);
        assert!(!borrow());
        let _reused = gpu.zeros::<u32>(4)?;
        assert!(!borrow());
        Ok(())
    })
}

fn the_cache_keeps_to_the_pools_limit() -> Outcome {
    first().run(|gpu| {
        let churn = || {
            drop((0..40).map(|_| gpu.scratch::<u8>(MIB / 2)).collect::<Result<Vec<_>>>()?);
            gpu.synchronize().and(gpu.pool_spare())
        };
        assert_eq!(churn()?, 20 * MIB);
        for limit in [8 * MIB, 0] {
            gpu.set_pool_limit(limit)?;
            assert!((limit / 2..=limit).contains(&churn()?));
        }
        gpu.set_pool_limit(usize::MAX)?;
        churn()?;
        gpu.trim_pool()?;
        assert_eq!((gpu.pool_spare()?, gpu.free_memory()?), (0, gpu.total_memory()));
        Ok(())
    })
}

/// The keys of each layer grow by a row at each step, so that no size comes twice.
fn a_decoders_trace_holds_little_more_than_its_peak() -> Outcome {
    let (layers, row) = (if sim::is_active() { 48 } else { 400 }, 16 << 10);
    first().run(|gpu| {
        let new = |bytes| gpu.scratch::<u8>(bytes);
        let mut keys: Vec<DeviceVec<0, u8>> =
            (0..layers).map(|_| new(row)).collect::<Result<_>>()?;
        let _weights = new(layers * 2 * MIB)?;
        let mut most = 0;
        for step in 2..120 {
            for keys in &mut keys {
                let _activations = [new(row)?, new(3 * row)?, new(step * 128)?];
                *keys = new(step * row)?;
                // Unlike the driver's, a simulated pool does not reuse a block whose free is queued.
                if sim::is_active() {
                    gpu.synchronize()?;
                }
            }
            gpu.synchronize()?;
            let memory = gpu.memory_use()?;
            most = most.max(memory.live + memory.cached);
        }
        let peak = gpu.memory_use()?.peak;
        assert!(most <= peak / 100 * 115, "held {most} bytes for a peak of {peak}");
        Ok(())
    })
}

fn small_buffers_do_not_hold_large_ones_memory() -> Outcome {
    first().run(|gpu| {
        let pairs = (0..50).map(|_| Ok((gpu.scratch::<u8>(4096)?, gpu.scratch::<u8>(16 * MIB)?)));
        let _small: Vec<_> =
            pairs.collect::<Result<Vec<_>>>()?.into_iter().map(|pair| pair.0).collect();
        gpu.trim_pool()?;
        assert!(gpu.pool_spare()? <= 32 * MIB);
        Ok(())
    })
}

fn a_drop_does_not_make_its_stream_wait_for_another() -> Outcome {
    // The variables of a kernel's code would stay.
    sim::set_compare_host_bodies(false);
    let consumers = [second().new_stream()?.into_any(), first().new_stream()?.into_any()];
    for (consumer, len) in
        consumers.iter().flat_map(|consumer| [(consumer, 4), (consumer, 4 * MIB)])
    {
        let mut x = first().run(|gpu| gpu.zeros::<u32>(len))?;
        let y = consumer.run(|gpu| gpu.fetch(&x.slice(1..)))?;
        first().run(|gpu| add(gpu, 1, &mut x.slice_mut(..1)))?;
        let after = calls(|| {
            drop(x);
            first().run(|gpu| gpu.zeros::<u32>(len).and(gpu.synchronize()))
        });
        assert!(!after.contains(&"cuStreamWaitEvent"), "{after:?}");
        assert!(consumer.run(|gpu| gpu.download(&y))?.iter().all(|&value| value == 0));
    }
    first().trim_pool()?;
    assert_eq!(first().free_memory()?, first().total_memory());
    Ok(())
}

fn a_producer_waits_once_its_frees_pass_the_limit() -> Outcome {
    first().set_pool_limit(8 * MIB)?;
    let mut y = second().run(|gpu| gpu.zeros::<u8>(2 * MIB))?;
    for _ in 0..20 {
        let x = first().run(|gpu| gpu.zeros::<u8>(2 * MIB))?;
        second().run(|gpu| gpu.fetch_into(&x, &mut y))?;
    }
    assert!(first().memory_use()?.cached <= 12 * MIB);
    Ok(())
}

/// Each buffer is dropped before the next is made, on streams that stay and on some that go.
fn take_turns() -> Result<()> {
    let streams = [first().new_stream()?, first().new_stream()?];
    (0..9).try_for_each(|round| {
        let stream = streams.get(round % 3).cloned().map_or_else(|| first().new_stream(), Ok)?;
        stream.run(|gpu| gpu.zeros::<u8>((40 + round) * MIB).map(drop))
    })
}

fn dropped_memory_is_found_beside_a_capture() -> Outcome {
    sim::set_memory_limit(0, 64 * MIB);
    Ok(first().run(|gpu| gpu.capture(|_| on_new_thread(take_turns))).map(drop)?)
}

fn dropped_memory_is_found_beside_an_external_stream() -> Outcome {
    sim::set_memory_limit(0, 64 * MIB);
    let null = std::ptr::null_mut();
    // SAFETY: null is the current context's default stream.
    first().run(|_| unsafe { Stream::<0>::from_raw(null, null.cast()) })?;
    Ok(take_turns()?)
}

fn the_figures_add_up() -> Outcome {
    sim::set_memory_limit(0, 64 * MIB);
    let figures =
        |gpu: &Device<0>| gpu.memory_use().map(|m| [m.live, m.cached, m.in_graphs, m.peak]);
    first().run(|gpu| {
        let (x, mut y) = (gpu.zeros::<u8>(1024)?, gpu.zeros::<u8>(1024)?);
        drop(gpu.scratch::<u8>(4096)?);
        assert_eq!(figures(gpu.idle())?, [2048, 4096, 0, 6144]);
        let mut graph = gpu.capture(|gpu| gpu.copy(&gpu.duplicate(&x)?, &mut y))?;
        graph.keep(x);
        assert_eq!(figures(gpu.idle())?, [2048, 4096, 1024, 6144]);
        let said = ["2.0 KiB live", "0 bytes cached", "1.0 KiB in graphs"];
        refused(gpu.scratch::<u8>(64 * MIB), ErrorKind::OutOfMemory, &said);
        drop((graph, y));
        assert_eq!(figures(gpu.idle())?, [0, 3072, 0, 6144]);
        Ok(())
    })
}
