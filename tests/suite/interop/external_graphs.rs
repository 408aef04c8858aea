//! Library calls, allocations and our buffers, in a graph that a stream's owner captures.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each handle's owner outlives its case")]

use std::sync::Arc;
use std::time::Duration;

use affinity_core::blas::Gemm;
use affinity_core::blas_lt::Epilogue;
use affinity_core::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use affinity_core::cudarc::driver::{CudaGraph, CudaStream};
use affinity_core::{Bound, Device, ErrorKind, Graph, Result, Stream, handle, sim};

use super::{LONG, adopted, cudarc_context, warm_up};
use crate::common::{add, first, mix, refused, stall};
use crate::harness::{Outcome, cases};

cases![
    the_graph_keeps_what_it_uses_until_it_ends: ALONE,
    earlier_work_on_other_streams_comes_first: ALONE,
    each_graph_has_its_own_handles: ALONE,
    a_dropped_temporary_leaves_its_memory: ALONE,
    an_input_in_reused_memory_is_refused: ALONE,
    a_failed_call_leaves_the_capture_whole: SIM,
    cudarc_captures_libraries_and_allocations: GPU | ALONE,
    other_streams_are_ordered_with_cudarcs_replays: GPU | ALONE,
    a_forked_capture_keeps_our_work_in_order: GPU | ALONE,
];

/// Captures through a token that knows nothing of the capture, as with PyTorch's.
fn capture(
    owner: &Stream<0>,
    body: impl FnOnce(&Device<0, Bound>) -> Result<()>,
) -> Result<Graph<0>> {
    warm_up(owner)?;
    owner.run(|gpu| {
        gpu.capture(|gpu| {
            stall(gpu, 0)?;
            gpu.with_raw(|raw| unsafe { Stream::from_raw(raw.context(), raw.stream()) }?.run(body))
        })
    })
}

fn replay(owner: &Stream<0>, graph: &mut Graph<0>) -> Result<()> {
    owner.run(|gpu| gpu.replay(graph).and_then(|()| gpu.synchronize()))
}

/// The driver lets go of a graph's objects on a thread of its own. If never, the harness reports a hang.
fn wait_until(mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    while !holds()? {
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

fn held() -> Result<usize> {
    handle::release_idle(first())?;
    first().memory_use().map(|memory| memory.live + memory.in_graphs)
}

fn the_graph_keeps_what_it_uses_until_it_ends() -> Outcome {
    let owner = first().new_stream()?;
    let (x, mut y) =
        first().run(|gpu| gpu.upload(&[1_u32; 64]).and_then(|x| Ok((x, gpu.zeros(64)?))))?;
    let mut graph = capture(&owner, |gpu| mix(gpu, &gpu.duplicate(&x)?, &mut y))?;
    drop(x);
    let _next = first().run(|gpu| gpu.upload(&[9_u32; 64]))?;
    assert_eq!(first().memory_use()?.in_graphs, 512);
    replay(&owner, &mut graph)?;
    // The last launch outlives its graph.
    owner.run(|gpu| stall(gpu, LONG).and_then(|()| gpu.replay(&mut graph)))?;
    drop(graph);
    assert_eq!(adopted(&owner)?.run(|gpu| gpu.download(&y))?, [4; 64]);
    Ok(wait_until(|| Ok(held()? == 512))?)
}

fn earlier_work_on_other_streams_comes_first() -> Outcome {
    let (owner, other) = (first().new_stream()?, first().new_stream()?);
    warm_up(&other)?;
    let mut x = other.run(|gpu| gpu.zeros::<u32>(4))?;
    other.run(|gpu| stall(gpu, 20 * LONG).and_then(|()| gpu.fill(&mut x, 5)))?;
    let mut graph = capture(&owner, |gpu| add(gpu, 1, &mut x))?;
    replay(&owner, &mut graph)?;
    assert_eq!(other.run(|gpu| gpu.download(&x))?, [6; 4]);
    Ok(())
}

fn each_graph_has_its_own_handles() -> Outcome {
    let (owner, one) = (first().new_stream()?, Gemm::new(1, 1, 1).beta(1));
    let (x, mut y) =
        first().run(|gpu| gpu.upload(&[2.0_f32]).and_then(|x| Ok((x, gpu.zeros(1)?))))?;
    let mut seen = Vec::new();
    let mut step = |gpu: &Device<0, Bound>| {
        gpu.blas()?.gemm(one, &x, &x, &mut y)?;
        gpu.blas_lt()?.matmul(one, &x, &x, &mut y, Epilogue::new().bias(&x))?;
        seen.push(gpu.blas()?.with_raw(|handle, _| Ok(handle.addr()))?);
        seen.push(gpu.blas_lt()?.with_raw(|_, workspace, _| Ok(workspace.addr()))?);
        Ok(())
    };
    let mut graphs = [capture(&owner, &mut step)?, capture(&owner, &mut step)?];
    graphs.iter_mut().try_for_each(|graph| replay(&owner, graph))?;
    adopted(&owner)?.run(&mut step)?;
    seen.sort_unstable();
    seen.dedup();
    assert_eq!((seen.len(), handle::count(first())?), (6, 6));
    assert_eq!(handle::release_idle(first())?, 2);
    graphs.iter_mut().try_for_each(|graph| replay(&owner, graph))?;
    assert_eq!(first().run(|gpu| gpu.download(&y))?, [50.0]);
    drop(graphs);
    Ok(wait_until(|| Ok(held()? == 8))?)
}

fn a_dropped_temporary_leaves_its_memory() -> Outcome {
    const LEN: usize = 1 << 19;
    let (owner, mut result) = (first().new_stream()?, None);
    let mut graph = capture(&owner, |gpu| {
        let mut x = gpu.zeros::<u32>(LEN)?;
        for _ in 0..10 {
            x = gpu.duplicate(&x)?;
            add(gpu, 1, &mut x.slice_mut(..2))?;
        }
        result = Some(x);
        Ok(())
    })?;
    assert_eq!(first().memory_use()?.in_graphs, 2 * 4 * LEN);
    replay(&owner, &mut graph)?;
    drop(graph);
    assert_eq!(first().run(|gpu| gpu.download(&result.unwrap().slice(..3)))?, [10, 10, 0]);
    Ok(wait_until(|| Ok(held()? == 0))?)
}

fn an_input_in_reused_memory_is_refused() -> Outcome {
    let (owner, mut inputs) = (first().new_stream()?, Vec::new());
    let mut y = first().run(|gpu| gpu.zeros::<u32>(4))?;
    let mut graph = capture(&owner, |gpu| {
        inputs.push(gpu.scratch::<u32>(4)?);
        drop(gpu.zeros::<u32>(4)?);
        inputs.push(gpu.scratch(4)?);
        mix(gpu, &inputs[0], &mut y)?;
        gpu.duplicate(&inputs[1]).map(drop)
    })?;
    first().run(|gpu| {
        refused(
            gpu.fill(&mut inputs[1], 1),
            ErrorKind::Capture,
            &["allocate it before the capture"],
        );
        gpu.fill(&mut inputs[0], 7).and_then(|()| gpu.synchronize())
    })?;
    replay(&owner, &mut graph)?;
    assert_eq!(first().run(|gpu| gpu.download(&y))?, [7; 4]);
    Ok(())
}

fn a_failed_call_leaves_the_capture_whole() -> Outcome {
    let owner = first().new_stream()?;
    for index in 0.. {
        let (mut y, mut count) = (first().run(|gpu| gpu.upload(&[1.0_f32]))?, 0);
        let mut graph = capture(&owner, |gpu| {
            let mut step = |alpha| gpu.blas()?.axpy(alpha, &gpu.duplicate(&y)?, &mut y);
            count = sim::fail_call(index, || step(0.0)).1.len();
            step(2.0)
        })?;
        // A failed drop is reported by the next wait.
        let reported = replay(&owner, &mut graph).err();
        assert!(
            reported.is_none_or(|error| error.to_string().contains("injected")),
            "call {index}"
        );
        assert_eq!(first().run(|gpu| gpu.download(&y))?, [3.0], "call {index}");
        if count <= index {
            assert!(index > 20);
            break;
        }
    }
    Ok(wait_until(|| Ok(held()? == 0))?)
}

fn cudarcs_capture(
    stream: &Arc<CudaStream>,
    body: impl FnOnce(&Device<0, Bound>) -> Outcome,
) -> std::result::Result<CudaGraph, Box<dyn std::error::Error + Send + Sync>> {
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    Device::<0>::from_cudarc(stream)?.run(body)?;
    let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    Ok(stream.end_capture(flags)?.expect("something was captured"))
}

fn cudarc_captures_libraries_and_allocations() -> Outcome {
    let context = cudarc_context(false);
    for stream in [context.per_thread_stream(), context.new_stream()?] {
        let (x, mut y) = (stream.clone_htod(&[2.0_f32; 256])?, stream.alloc_zeros::<f32>(256)?);
        let weights = first().run(|gpu| gpu.upload(&[0.5_f32; 256]))?;
        let graph = cudarcs_capture(&stream, |gpu| {
            let (shape, mut hidden, mut out) =
                (Gemm::new(16, 16, 16), gpu.scratch(1 << 20)?, gpu.scratch(256)?);
            gpu.blas()?.gemm(shape, &gpu.borrow_cudarc(&x)?, &weights, &mut hidden)?;
            gpu.blas_lt()?.matmul(
                shape,
                &hidden,
                &weights,
                &mut out,
                Epilogue::new().bias(&weights.slice(..16)),
            )?;
            Ok(stream.memcpy_dtod(&out.into_cudarc(&stream)?, &mut y)?)
        })?;
        drop(weights);
        for _ in 0..2 {
            stream.memset_zeros(&mut y)?;
            graph.launch()?;
            assert_eq!(stream.clone_dtoh(&y)?, [128.5; 256]);
        }
        drop(graph);
        wait_until(|| Ok(held()? == 0))?;
    }
    Ok(())
}

fn other_streams_are_ordered_with_cudarcs_replays() -> Outcome {
    warm_up(first())?;
    let (stream, ours) = (cudarc_context(false).new_stream()?, first().new_stream()?);
    let (mut x, mut y) =
        ours.run(|gpu| gpu.zeros::<u32>(4).and_then(|x| Ok((x, gpu.zeros(4)?))))?;
    let graph =
        cudarcs_capture(&stream, |gpu| Ok(stall(gpu, LONG).and_then(|()| gpu.copy(&x, &mut y))?))?;
    for round in 1..40 {
        ours.run(|gpu| {
            stall(gpu, if round % 2 == 0 { 2 * LONG } else { 0 })
                .and_then(|()| gpu.fill(&mut x, round))
        })?;
        graph.launch()?;
        assert_eq!(ours.run(|gpu| gpu.download(&y))?, [round; 4]);
    }
    Ok(())
}

fn a_forked_capture_keeps_our_work_in_order() -> Outcome {
    warm_up(first())?;
    let context = cudarc_context(false);
    let (stream, branch) = (context.new_stream()?, context.new_stream()?);
    let mut x = first().run(|gpu| gpu.zeros::<u32>(4))?;
    let graph = cudarcs_capture(&stream, |gpu| {
        branch.join(&stream)?;
        Device::<0>::from_cudarc(&branch)?
            .run(|gpu| stall(gpu, LONG).and_then(|()| gpu.fill(&mut x, 5)))?;
        add(gpu, 1, &mut x)?;
        Ok(stream.join(&branch)?)
    })?;
    graph.launch()?;
    assert_eq!(first().run(|gpu| gpu.download(&x))?, [6; 4]);
    Ok(())
}
