//! What users have dropped comes back once its work has ended, with no further call.

use std::sync::Arc;
use std::time::{Duration, Instant};

use affinity_core::cudarc::driver::CudaContext;
use affinity_core::{ANY, Device, ErrorKind, Result, Stream, handle, kernels, sim};

use crate::common::{STAGED, add, eventually, first, mix, on_new_thread, refused, stall};
use crate::harness::{Outcome, cases};
use crate::interop::ownership::{create_context, wrap};

cases![
    results_and_graphs_do_not_keep_their_stream: SIM,
    a_buffer_is_ordered_after_its_dropped_stream,
    dropped_graphs_stay_within_the_limit: GREEDY,
    a_buffer_of_two_finished_streams_is_free_at_once: GPU | GREEDY,
    a_buffer_that_drops_while_in_use_comes_back_by_itself: GREEDY,
    dropped_graphs_leave_few_handles: ALONE,
    idle_handles_make_room: SIM,
    a_dropped_context_is_released: GPU | GREEDY,
    a_static_token_keeps_its_context: GPU | GREEDY,
];

fn results_and_graphs_do_not_keep_their_stream() -> Outcome {
    let request = |_| {
        first().new_stream()?.run(|gpu| {
            let mut x = gpu.zeros::<u32>(4)?;
            let mut graph =
                gpu.capture(|gpu| add(gpu, 1, &mut x).and(gpu.zeros::<u8>(9).map(drop)))?;
            (0..3).try_for_each(|_| gpu.replay(&mut graph)).map(|()| (x, graph))
        })
    };
    let mut cache = (0..100).map(request).collect::<Result<Vec<_>>>()?;
    assert_eq!(sim::live_resources().iter().filter(|line| line.contains("stream")).count(), 2);
    let (x, graph) = &mut cache[99];
    assert_eq!(first().run(|gpu| gpu.replay(graph).and(gpu.download(x)))?, [4; 4]);
    Ok(())
}

fn a_buffer_is_ordered_after_its_dropped_stream() -> Outcome {
    let busy = |len| {
        first().new_stream()?.run(|gpu| {
            let mut x = gpu.zeros(len)?;
            stall(gpu, 5000).and(add(gpu, 7, &mut x)).map(|()| x)
        })
    };
    for len in [64, 1 << 19] {
        let (read, freed) = (busy(len)?, busy(len)?);
        drop(freed);
        first().run(|gpu| {
            let mut y = gpu.zeros(len)?;
            mix(gpu, &read, &mut y)?;
            assert_eq!(gpu.download(&y.slice(..2))?, [7; 2]);
            Result::<()>::Ok(())
        })?;
    }
    Ok(())
}

fn dropped_graphs_stay_within_the_limit() -> Outcome {
    first().run(|gpu| {
        let (mut y, size) = (gpu.zeros::<u8>(16)?, gpu.pool_limit() / 8);
        for _ in 0..40 {
            let mut graph = gpu.capture(|gpu| gpu.copy(&gpu.scratch(size)?.slice(..16), &mut y))?;
            gpu.replay(&mut graph).and(gpu.synchronize())?;
            assert!(gpu.memory_use()?.cached <= gpu.pool_limit());
        }
        Ok(())
    })
}

fn a_buffer_of_two_finished_streams_is_free_at_once() -> Outcome {
    let theirs = CudaContext::new(0)?.default_stream();
    let (worker, bytes) = (first().new_stream()?, first().free_memory()? / 3 * 2);
    let mut cache = first().run(|gpu| gpu.scratch::<u8>(bytes))?;
    first().run(|gpu| gpu.zero(&mut cache))?;
    worker.run(|gpu| gpu.download(&cache.slice(..4)))?;
    drop(cache);
    theirs.context().synchronize()?;
    Ok(theirs.alloc_zeros::<u8>(bytes).map(drop)?)
}

fn a_buffer_that_drops_while_in_use_comes_back_by_itself() -> Outcome {
    let (reader, free) = (first().new_stream()?, first().free_memory()?);
    for other in [first(), &*reader] {
        let mut x = first().run(|gpu| gpu.scratch::<u32>(free / 8))?;
        first().run(|gpu| gpu.zero(&mut x.slice_mut(..4)))?;
        let _copy = other.run(|gpu| stall(gpu, 100_000).and(gpu.duplicate(&x.slice(..4))))?;
        drop(x);
        // The simulator runs work only for someone who waits, and this wait releases no memory.
        if sim::is_active() {
            let mut end = other.new_event()?;
            other.run(|gpu| gpu.record(&mut end))?;
            eventually(|| end.is_done().unwrap());
        }
        eventually(|| first().free_memory().unwrap() + first().pool_limit() >= free);
    }
    Ok(())
}

fn dropped_graphs_leave_few_handles() -> Outcome {
    let x = first().run(|gpu| gpu.upload(&[1.0_f32; 4]))?;
    let client = |_| {
        let stream = first().new_stream()?;
        let mut y = stream.run(|gpu| gpu.zeros::<f32>(4))?;
        let mut graph = stream.run(|gpu| gpu.capture(|gpu| gpu.blas()?.axpy(1.0, &x, &mut y)))?;
        stream.run(|gpu| stall(gpu, 1000).and(gpu.replay(&mut graph))).map(|()| (graph, y, stream))
    };
    let clients = (0..12).map(client).collect::<Result<Vec<_>>>()?;
    assert_eq!(handle::count(first())?, 12);
    drop(clients);
    eventually(|| handle::count(first()).unwrap() == 2);
    Ok(())
}

fn idle_handles_make_room() -> Outcome {
    sim::set_memory_limit(0, 1 << 20);
    first().run(|gpu| {
        gpu.blas()?.scal(2.0_f32, &mut gpu.zeros(4)?)?;
        gpu.scratch::<u8>(1 << 19)?;
        assert_eq!(handle::count(gpu)?, 1);
        gpu.scratch::<u8>(1 << 20)?;
        assert_eq!(handle::count(gpu)?, 0);
        Ok(())
    })
}

/// Uses each kind of thing that a slot keeps, in a context that is not the primary one.
fn work_in_a_new_context() -> Result<(Stream<ANY>, std::sync::Weak<CudaContext>)> {
    #[kernels(file = "tests/kernels/variables.cu")]
    unsafe extern "C" {
        static table: [u32; 4];
    }
    first();
    on_new_thread(|| {
        let context = wrap(create_context());
        let per_thread = context.per_thread_stream();
        let fetched = Device::<ANY>::from_cudarc(&per_thread)?.run(|gpu| {
            table.write(gpu, &[1; 4])?;
            let x = gpu.zeros::<u8>(4)?;
            first().run(|gpu| gpu.fetch(&x))
        })?;
        drop(fetched);
        let stream = Device::<ANY>::from_cudarc(&context.default_stream())?.new_stream()?;
        stream.run(|gpu| {
            let (mut x, mut y) = (gpu.upload(&vec![1_u32; STAGED])?, gpu.zeros::<f32>(4)?);
            let mut graph =
                gpu.capture(|gpu| add(gpu, 1, &mut x).and(gpu.blas()?.scal(2.0, &mut y)))?;
            gpu.replay(&mut graph).and(gpu.pinned::<u8>(4096))?;
            assert_eq!(gpu.download(&x.slice(..1))?, [2]);
            Result::<()>::Ok(())
        })?;
        Ok((stream, Arc::downgrade(&context)))
    })
}

fn a_dropped_context_is_released() -> Outcome {
    let free = first().free_memory()?;
    for _ in 0..3 {
        let (stream, context) = work_in_a_new_context()?;
        let (slot, kept) = (stream.slot(), stream.run(|gpu| gpu.upload(&[5]))?);
        std::thread::sleep(Duration::from_millis(200));
        assert_eq!(stream.run(|gpu| gpu.download(&kept))?, [5]);
        drop(stream);
        std::thread::sleep(Duration::from_millis(200));
        assert_eq!(context.strong_count(), 1);
        drop(kept);
        eventually(|| context.strong_count() == 0);
        refused(Device::pick(slot)?.new_stream(), ErrorKind::DeviceLost, &["was released"]);
    }
    eventually(|| first().free_memory().unwrap() + (200 << 20) > free);
    Ok(())
}

fn a_static_token_keeps_its_context() -> Outcome {
    let (stream, context) = work_in_a_new_context()?;
    let (device, start) = (stream.root(), Instant::now());
    drop(stream);
    while start.elapsed() < Duration::from_millis(300) {
        assert_eq!(device.run(|gpu| gpu.download(&gpu.zeros::<u8>(1)?))?, [0]);
        std::thread::sleep(Duration::from_millis(60));
    }
    assert_eq!(context.strong_count(), 1);
    Ok(())
}
