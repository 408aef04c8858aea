//! Captured calls, whose buffers NCCL registers with its peers.

use affinity_core::nccl::{self, Communicator, Reduction::Sum, UniqueId};
use affinity_core::{ANY, Bound, Device, DeviceSlice, Result};

use super::on_stream::capture_externally;
use super::terms::{assert_same, sum_of_terms, term};
use super::{AMPLE, on_threads};
use crate::harness::{Outcome, cases};

cases![
    small_calls_are_right: RANKS,
    calls_of_8_mib_are_right: CARD,
    calls_of_64_mib_are_right: CARD,
    only_one_rank_has_a_temporary: RANKS,
    a_graph_may_be_older_than_the_communicator: RANKS,
    another_librarys_graph_may_use_an_older_graphs_buffer: SIM,
];

/// A capture would map a temporary of this length, and NCCL registers it for any call.
const MAPPED: usize = (3 << 20) / 4;

/// Captures each kind of call between temporaries, the largest of which has `bytes`.
pub fn every_call(gpu: &Device<ANY, Bound>, world: &Communicator<ANY>, bytes: usize) -> Result<()> {
    let (rank, size, len) = (world.rank(), world.world_size(), bytes / 4);
    let (part, next, previous) = (len / size, (rank + 1) % size, (rank + size - 1) % size);
    let mut input = gpu.zeros::<u32>(len)?;
    let mut outputs = [len, len, part, len, len].map(|len| gpu.zeros::<u32>(len).unwrap());
    let mut graph = gpu.capture(|gpu| {
        let (nccl, ours) = (gpu.nccl(world)?, gpu.duplicate(&input)?);
        for (index, output) in outputs.iter_mut().enumerate() {
            let mut result = gpu.duplicate(&ours.slice(..output.len()))?;
            match index {
                0 => nccl.all_reduce(&ours, &mut result, Sum),
                1 => nccl.all_gather(&ours.slice(..part), &mut result),
                2 => nccl.reduce_scatter(&ours, &mut result, Sum),
                3 => nccl.broadcast(&mut result, size - 1),
                _ => nccl::group(|group| {
                    let member = group.member(gpu.nccl(world)?)?;
                    member.send(&ours, next).and_then(|()| member.receive(&mut result, previous))
                }),
            }?;
            gpu.copy(&result, output)?;
        }
        Ok(())
    })?;
    for round in 0..2 {
        gpu.copy(&gpu.upload(&term(rank, round, len))?, &mut input)?;
        gpu.replay(&mut graph).and_then(|()| gpu.replay(&mut graph))?;
        let sum = sum_of_terms(size, round, len);
        let gathered: Vec<_> = (0..size).map(|rank| term(rank, round, part)).collect();
        let expected: [&[u32]; 5] = [
            &sum,
            &gathered.concat(),
            &sum[rank * part..][..part],
            &term(size - 1, round, len),
            &term(previous, round, len),
        ];
        for (output, expected) in outputs.iter().zip(expected) {
            assert_same(&gpu.download(output)?, expected);
        }
    }
    world.synchronize()
}

fn on_two_and_four_ranks<const BYTES: usize>() -> Outcome {
    [2, 4]
        .into_iter()
        .try_for_each(|size| on_threads(size, |gpu, world| every_call(gpu, &world, BYTES)))
}

fn small_calls_are_right() -> Outcome {
    on_two_and_four_ranks::<{ 32 << 10 }>()
}

fn calls_of_8_mib_are_right() -> Outcome {
    on_two_and_four_ranks::<{ 8 << 20 }>()
}

fn calls_of_64_mib_are_right() -> Outcome {
    on_two_and_four_ranks::<{ 64 << 20 }>()
}

/// Rank 1 gets a message, and then a sum, into a temporary. Rank 0 uses buffers from before the capture.
pub fn unlike_buffers(gpu: &Device<ANY, Bound>, world: &Communicator<ANY>) -> Result<()> {
    let (rank, source) = (world.rank(), gpu.upload(&term(world.rank(), 0, MAPPED))?);
    for is_sum in [false, true] {
        let mut result = gpu.duplicate(&source)?;
        let mut graph = gpu.capture(|gpu| {
            let nccl = gpu.nccl(world)?;
            let call = |target: &mut DeviceSlice<ANY, u32>| match (is_sum, rank) {
                (true, _) => nccl.all_reduce(&source, target, Sum),
                (false, 0) => nccl.send(&source, 1),
                (false, _) => nccl.receive(target, 0),
            };
            if rank == 0 {
                return call(&mut result);
            }
            let mut temporary = gpu.scratch(MAPPED)?;
            call(&mut temporary).and_then(|()| gpu.copy(&temporary, &mut result))
        })?;
        gpu.replay(&mut graph)?;
        assert_same(&gpu.download(&result)?, &sum_of_terms(1 + usize::from(is_sum), 0, MAPPED));
    }
    world.synchronize()
}

fn only_one_rank_has_a_temporary() -> Outcome {
    on_threads(2, |gpu, world| unlike_buffers(gpu, &world))
}

/// Before the join, a graph leaves two mapped buffers and a hole in its memory. A later graph uses those
/// buffers, and shares that memory unless it `is_external`.
pub fn after_an_older_graph(
    gpu: &Device<ANY, Bound>,
    (id, rank): (&UniqueId, usize),
    is_external: bool,
) -> Result<()> {
    let (input, mut kept) = (gpu.upload(&term(rank, 0, MAPPED))?, None);
    let mut older = gpu.capture(|gpu| {
        kept = Some((gpu.duplicate(&input)?, gpu.zeros::<u32>(MAPPED + 2)?));
        gpu.duplicate(&input).map(drop)
    })?;
    let (mut ours, mut theirs) = kept.unwrap();
    let world = Communicator::join(gpu, id, rank, 2, AMPLE)?;
    let mut calls = |gpu: &Device<ANY>| {
        gpu.run(|gpu| {
            let mut temporary = gpu.scratch(MAPPED)?;
            nccl::group(|group| {
                let member = group.member(gpu.nccl(&world)?)?;
                member.send(&ours, 1 - rank).and_then(|()| member.receive(&mut temporary, 1 - rank))
            })?;
            let (nccl, mut middle) = (gpu.nccl(&world)?, theirs.slice_mut(1..=MAPPED));
            nccl.all_gather(&temporary.slice(..MAPPED / 2), &mut middle)?;
            nccl.all_reduce_in_place(&mut ours, Sum)
        })
    };
    let mut graph = if is_external {
        capture_externally(gpu, |gpu| calls(gpu))?
    } else {
        gpu.capture_sharing(&older, |gpu| calls(gpu))?
    };
    for _ in 0..2 {
        gpu.replay(&mut older).and_then(|()| gpu.synchronize())?;
        gpu.replay(&mut graph).and_then(|()| gpu.synchronize())?;
        assert_same(&gpu.download(&ours)?, &sum_of_terms(2, 0, MAPPED));
        let halves = [vec![0], term(1, 0, MAPPED / 2), term(0, 0, MAPPED / 2), vec![0]];
        assert_same(&gpu.download(&theirs)?, &halves.concat());
    }
    world.synchronize()
}

fn on_two_threads_after_an_older_graph(is_external: bool) -> Outcome {
    let id = UniqueId::new()?;
    affinity_core::on_each_device(|gpu| match gpu.slot() {
        rank @ ..2 => after_an_older_graph(gpu, (&id, rank), is_external),
        _ => Ok(()),
    })?;
    Ok(())
}

fn a_graph_may_be_older_than_the_communicator() -> Outcome {
    on_two_threads_after_an_older_graph(false)
}

fn another_librarys_graph_may_use_an_older_graphs_buffer() -> Outcome {
    on_two_threads_after_an_older_graph(true)
}

/// The card's free memory is all processes', so nothing else may run meanwhile.
pub fn dropped_graphs_leave_nothing(
    gpu: &Device<ANY, Bound>,
    world: &Communicator<ANY>,
) -> Result<()> {
    let (source, mut one) = (gpu.zeros::<u32>(1 << 19)?, gpu.zeros::<u32>(1)?);
    let mut free = Vec::new();
    for _ in 0..13 {
        let mut graph =
            gpu.capture(|gpu| gpu.nccl(world)?.all_gather(&source, &mut gpu.scratch(2 << 19)?))?;
        gpu.replay(&mut graph).and_then(|()| gpu.synchronize())?;
        drop(graph);
        std::thread::sleep(AMPLE / 500);
        // NCCL cleans up after a graph in its next call, which also keeps the ranks in step.
        for _ in 0..2 {
            gpu.trim_pool()?;
            gpu.nccl(world)?.all_reduce_in_place(&mut one, Sum).and_then(|()| gpu.synchronize())?;
        }
        free.push(gpu.free_memory()? >> 20);
    }
    let most = |some: &[usize]| some.iter().copied().max().unwrap();
    assert!(most(&free[..3]) < most(&free[10..]) + 16, "free MiB after each graph: {free:?}");
    Ok(())
}
