//! Calls on a token's stream, and in graphs.

use std::ffi::{c_int, c_void};
use std::thread::sleep;

use affinity_core::ErrorKind::{Capture, InvalidInput, Library, Timeout};
use affinity_core::cudarc::driver::CudaContext;
use affinity_core::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use affinity_core::nccl::{self, Communicator, Reduction::Sum};
use affinity_core::{ANY, Bound, Device, Graph, Result, Stream, handle, sim};

use super::failures::{warm_up, works_again};
use super::{
    AMPLE, BRIEF, Script, doomed, doomed_text, let_the_peer_catch_up, on_threads, stay_away,
};
use crate::common::{add, first, refused, second, stall};
use crate::harness::{Outcome, cases};

cases![
    scripts_hold_on_threads: RANKS,
    the_owners_scripts_hold_on_threads: SIM,
    a_raw_call_reaches_nccl_on_threads: CARD,
    a_call_uses_the_tokens_stream_and_one_event: SIM,
    a_call_inside_another_is_refused: RANKS,
    a_group_is_captured_on_every_device_or_none: RANKS,
    unlike_replays_are_named: RANKS,
    a_marker_is_written_at_its_address_on_the_device: SIM,
];

/// Each runs on two ranks.
pub const SCRIPTS: &[(&str, Script)] = &[
    ("eager_and_captured", eager_and_captured),
    ("a_graph_outlives_its_communicator", a_graph_outlives_its_communicator),
    ("a_call_times_out", a_call_times_out),
    ("a_replay_times_out", a_replay_times_out),
    ("a_raw_call_fails", a_raw_call_fails),
];
/// These capture on another owner's stream.
pub const OWNERS_SCRIPTS: &[(&str, Script)] = &[
    ("captured_by_the_owner", captured_by_the_owner),
    ("the_owners_replay_times_out", the_owners_replay_times_out),
];

fn the_owners_scripts_hold_on_threads() -> Outcome {
    super::each_on_threads(OWNERS_SCRIPTS)
}

fn a_raw_call_reaches_nccl_on_threads() -> Outcome {
    on_threads(2, a_raw_call_reaches_nccl)
}

fn scripts_hold_on_threads() -> Outcome {
    super::each_on_threads(SCRIPTS)
}

/// Captures through a token that knows nothing of the capture, as with PyTorch's.
pub fn capture_externally(
    gpu: &Device<ANY, Bound>,
    body: impl FnOnce(&Device<ANY, Bound>) -> Result<()>,
) -> Result<Graph<ANY>> {
    gpu.capture(|gpu| {
        stall(gpu, 0)?;
        // SAFETY: the capture's stream outlives the closure.
        gpu.with_raw(|raw| unsafe { Stream::from_raw(raw.context(), raw.stream()) }?.run(body))
    })
}

/// The very first call is captured, so the ranks connect inside a capture.
fn eager_and_captured(gpu: &Device<ANY, Bound>, world: Communicator<ANY>) -> Result<()> {
    let (rank, peer) = (world.rank() as u32, 1 - world.rank());
    let (mut x, mut both) = (gpu.upload(&[rank, 10])?, gpu.zeros::<u32>(4)?);
    let mut graph = gpu.capture(|gpu| {
        let (nccl, mut sum) = (gpu.nccl(&world)?, gpu.scratch(2)?);
        nccl.all_reduce(&x, &mut sum, Sum)?;
        add(gpu, rank, &mut sum)?;
        nccl.all_gather(&sum, &mut both)?;
        nccl.reduce_scatter(&both, &mut x, Sum)
    })?;
    assert_eq!(gpu.download(&both)?, [0; 4]);
    gpu.replay(&mut graph)?;
    assert_eq!(gpu.download(&both)?, [1, 20, 2, 21]);
    assert_eq!(gpu.download(&x)?, [[2, 40], [4, 42]][world.rank()]);

    let side = gpu.new_stream()?;
    side.run(|gpu| gpu.nccl(&world)?.broadcast(&mut x, 1))?;
    gpu.replay(&mut graph)?;
    assert_eq!(gpu.download(&both)?, [8, 84, 9, 85]);

    let (nccl, mut theirs) = (gpu.nccl(&world)?, gpu.scratch::<u32>(2)?);
    if rank == 0 {
        nccl.send(&x, peer).and_then(|()| nccl.receive(&mut theirs, peer))?;
    } else {
        nccl.receive(&mut theirs, peer).and_then(|()| nccl.send(&x, peer))?;
    }
    assert_eq!(gpu.download(&theirs)?, [[16, 168], [18, 170]][peer]);
    Ok(())
}

fn captured_by_the_owner(gpu: &Device<ANY, Bound>, mut world: Communicator<ANY>) -> Result<()> {
    let mut x = warm_up(gpu, &world)?;
    let mut graph =
        capture_externally(gpu, |gpu| gpu.nccl(&world)?.all_reduce_in_place(&mut x, Sum))?;
    // Many short replays must not be taken for one long one.
    world.set_timeout(BRIEF)?;
    for _ in 0..20 {
        gpu.replay(&mut graph).and_then(|()| gpu.synchronize())?;
        sleep(BRIEF / 10);
    }
    assert_eq!(gpu.download(&x)?, [2 << 20; 8]);
    world.synchronize()
}

pub fn captured_by_cudarc(gpu: &Device<ANY, Bound>, world: Communicator<ANY>) -> Result<()> {
    let (context, world) = (CudaContext::new(0).unwrap(), world.into_fixed::<0>()?);
    // SAFETY: cudarc uses the slice on its own stream only.
    unsafe { context.disable_event_tracking() };
    for stream in [context.per_thread_stream(), context.new_stream().unwrap()] {
        let mut x = stream.clone_htod(&[1_u32; 8]).unwrap();
        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
        Device::<0>::from_cudarc(&stream)?.run(|gpu| {
            gpu.nccl(&world)?.all_reduce_in_place(&mut gpu.borrow_cudarc_mut(&mut x)?, Sum)
        })?;
        let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
        let graph = stream.end_capture(flags).unwrap().unwrap();
        (0..3).for_each(|_| graph.launch().unwrap());
        assert_eq!(stream.clone_dtoh(&x).unwrap(), [8; 8]);
    }
    world.synchronize().and_then(|()| gpu.synchronize())
}

fn a_graph_outlives_its_communicator(
    gpu: &Device<ANY, Bound>,
    world: Communicator<ANY>,
) -> Result<()> {
    let mut x = gpu.upload(&[1_u32])?;
    let mut graph = gpu.capture(|gpu| gpu.nccl(&world)?.all_reduce_in_place(&mut x, Sum))?;
    drop(world);
    sleep(BRIEF / 10);
    gpu.replay(&mut graph).and_then(|()| gpu.replay(&mut graph))?;
    assert_eq!(gpu.download(&x)?, [4]);
    Ok(())
}

fn a_call_times_out(gpu: &Device<ANY, Bound>, mut world: Communicator<ANY>) -> Result<()> {
    let mut x = warm_up(gpu, &world)?;
    if world.rank() == 1 {
        stay_away(3);
        return Ok(());
    }
    world.set_timeout(doomed())?;
    gpu.nccl(&world)?.all_reduce_in_place(&mut x, Sum)?;
    refused(
        gpu.synchronize(),
        Timeout,
        &["rank 0 on device 0 was aborted", "`all_reduce` (Sum) of 8 x u32"],
    );
    drop(world);
    works_again(gpu)
}

/// Rank 1 stops after one replay. Rank 0 then waits for two more.
fn replay_alone(
    gpu: &Device<ANY, Bound>,
    world: &mut Communicator<ANY>,
    graph: &mut Graph<ANY>,
) -> Result<()> {
    gpu.replay(graph).and_then(|()| gpu.synchronize())?;
    if world.rank() == 1 {
        stay_away(3);
        // In one process it may have been aborted with its peer.
        drop(world.synchronize());
        return Ok(());
    }
    world.set_timeout(doomed())?;
    gpu.replay(graph).and_then(|()| gpu.replay(graph)).and_then(|()| gpu.synchronize())
}

fn a_replay_times_out(gpu: &Device<ANY, Bound>, mut world: Communicator<ANY>) -> Result<()> {
    let mut x = warm_up(gpu, &world)?;
    let mut graph = gpu.capture(|gpu| gpu.nccl(&world)?.all_reduce_in_place(&mut x, Sum))?;
    let outcome = replay_alone(gpu, &mut world, &mut graph);
    if world.rank() == 1 {
        return outcome;
    }
    let phrases =
        ["rank 0 on device 0 was aborted", "the replay of a graph with collectives", doomed_text()];
    refused(outcome, Timeout, &phrases);
    drop(world);
    refused(gpu.replay(&mut graph), Timeout, &phrases);
    works_again(gpu)
}

fn the_owners_replay_times_out(
    gpu: &Device<ANY, Bound>,
    mut world: Communicator<ANY>,
) -> Result<()> {
    let mut x = warm_up(gpu, &world)?;
    let mut graph =
        capture_externally(gpu, |gpu| gpu.nccl(&world)?.all_reduce_in_place(&mut x, Sum))?;
    let outcome = replay_alone(gpu, &mut world, &mut graph);
    if world.rank() == 1 {
        return outcome;
    }
    let phrases = ["a collective in another library's graph", doomed_text()];
    refused(outcome, Timeout, &phrases);
    refused(world.synchronize(), Timeout, &phrases);
    drop((world, graph));
    works_again(gpu)
}

pub fn a_raw_call_reaches_nccl(gpu: &Device<ANY, Bound>, world: Communicator<ANY>) -> Result<()> {
    type Reduce = unsafe extern "C" fn(
        *mut u32,
        *mut u32,
        usize,
        c_int,
        c_int,
        c_int,
        *mut c_void,
        *mut c_void,
    ) -> c_int;
    let mut x = warm_up(gpu, &world)?;
    // SAFETY: it is loaded already.
    let library = unsafe { libloading::Library::new("libnccl.so.2") }.unwrap();
    gpu.nccl(&world)?.with_raw(|comm, raw| {
        let (x, (u32_type, sum, root)) = (raw.write(&mut x)?, (3, 0, 1));
        // SAFETY: this is its type in nccl.h, and `x` has 8 elements.
        let code = unsafe {
            library.get::<Reduce>(b"ncclReduce".as_slice()).unwrap()(
                x,
                x,
                8,
                u32_type,
                sum,
                root,
                comm,
                raw.stream().cast(),
            )
        };
        assert_eq!(code, 0);
        Ok(())
    })?;
    assert_eq!(gpu.download(&x)?, [[2; 8], [4; 8]][world.rank()]);
    warm_up(gpu, &world).and_then(|_| world.synchronize())
}

fn a_raw_call_fails(gpu: &Device<ANY, Bound>, world: Communicator<ANY>) -> Result<()> {
    let mut x = warm_up(gpu, &world)?;
    // No rank may end while the other still needs it.
    world.synchronize()?;
    let_the_peer_catch_up(BRIEF);
    let failed = gpu.nccl(&world)?.with_raw(|_, _| Err::<(), _>(handle::error("it went wrong")));
    refused(failed, Library, &["it went wrong"]);
    refused(gpu.nccl(&world)?.broadcast(&mut x, 0), Library, &["it went wrong"]);
    drop(world);
    works_again(gpu)
}

fn alone() -> Result<Communicator<0>> {
    Communicator::for_devices(&[first().as_any()], AMPLE)?.remove(0).into_fixed()
}

fn a_call_uses_the_tokens_stream_and_one_event() -> Outcome {
    let world = alone()?;
    first().run(|gpu| {
        let mut x = gpu.upload(&[1_u32])?;
        let (outcome, mut calls) =
            sim::record_calls(|| gpu.nccl(&world)?.all_reduce_in_place(&mut x, Sum));
        calls.retain(|call| !matches!(*call, "cuCtxGetId" | "cuEventCreate"));
        assert_eq!(calls, ["ncclAllReduce", "cuEventRecord"]);
        Ok(outcome?)
    })
}

fn a_marker_is_written_at_its_address_on_the_device() -> Outcome {
    let world = alone()?.into_any();
    first().as_any().run(|gpu| {
        let mut x = gpu.upload(&[1_u32])?;
        let (graph, calls) = sim::record_calls(|| {
            capture_externally(gpu, |gpu| gpu.nccl(&world)?.broadcast(&mut x, 0))
        });
        assert!(calls.contains(&"cuMemHostGetDevicePointer"), "{calls:?}");
        Ok(graph.map(drop)?)
    })
}

fn a_call_inside_another_is_refused() -> Outcome {
    let world = alone()?;
    first().run(|gpu| {
        let (nccl, mut x) = (gpu.nccl(&world)?, gpu.upload(&[1_u32])?);
        let phrases = ["rank 0 is in another call or group"];
        refused(nccl.with_raw(|_, _| Ok(nccl.broadcast(&mut x, 0)))?, InvalidInput, &phrases);
        let mut graph = gpu.capture(|gpu| gpu.nccl(&world)?.broadcast(&mut x, 0))?;
        refused(nccl.with_raw(|_, _| Ok(gpu.replay(&mut graph)))?, InvalidInput, &phrases);
        let twice = nccl::group(|group| {
            group.member(gpu.nccl(&world)?)?;
            group.member(gpu.nccl(&world)?).map(drop)
        });
        refused(twice, InvalidInput, &phrases);
        Ok(nccl.broadcast(&mut x, 0).and_then(|()| world.synchronize())?)
    })
}

fn a_group_is_captured_on_every_device_or_none() -> Outcome {
    let (a, b) = (first().as_any(), second().as_any());
    let ranks = Communicator::for_devices(&[a, b], AMPLE)?;
    let [mut x, mut y] = [a, b].map(|device| device.run(|gpu| gpu.upload(&[1_u32])).unwrap());
    let mut sum = |a: &Device<ANY>| {
        nccl::group(|group| {
            group.member(a.nccl(&ranks[0])?)?.all_reduce_in_place(&mut x, Sum)?;
            group.member(b.nccl(&ranks[1])?)?.all_reduce_in_place(&mut y, Sum)
        })
    };
    refused(a.run(|gpu| gpu.capture(|gpu| sum(gpu))), Capture, &["some are not"]);
    sum(a)?;
    assert_eq!(b.run(|gpu| gpu.download(&y))?, [2]);
    Ok(())
}

fn unlike_replays_are_named() -> Outcome {
    on_threads(2, |gpu, world| {
        let mut x = gpu.zeros::<u32>(2)?;
        // A broadcast's root could end before its peer has begun.
        let mut capture = |len| {
            gpu.capture(|gpu| gpu.nccl(&world)?.all_reduce_in_place(&mut x.slice_mut(..len), Sum))
        };
        let mut graphs = [capture(1)?, capture(2)?];
        let outcome = gpu.replay(&mut graphs[world.rank()]).and_then(|()| world.synchronize());
        refused(outcome, InvalidInput, &["(Sum) of 1 x u32", "(Sum) of 2 x u32"]);
        Ok(())
    })
}
