//! What each collective computes, and its order with other work.

use std::fmt::Debug;

use affinity_core::nccl::{self, Communicator, Element, Reduction};
use affinity_core::{ANY, Bound, Device, Result, current_device, sim};
use half::{bf16, f16};

use super::{AMPLE, on_threads};
use crate::common::{add, stall};
use crate::harness::{Outcome, cases, ranks_share_a_gpu};

cases![
    four_ranks_agree_with_the_host: RANKS,
    one_rank_is_a_world_too: RANKS,
    a_rank_moves_between_threads: RANKS,
    nothing_is_left_behind: SIM,
];

/// Distinct for each rank and index.
fn numbers(rank: usize, len: usize) -> Vec<u32> {
    (0..len).map(|index| (1000 * rank + index) as u32).collect()
}

fn sums(world_size: usize, len: usize) -> Vec<u32> {
    let ranks: Vec<_> = (0..world_size).map(|rank| numbers(rank, len)).collect();
    (0..len).map(|index| ranks.iter().map(|rank| rank[index]).sum()).collect()
}

/// Rank `r` gives `r + 1` times the world size, and its mirror image. Every result is exact.
fn reductions<T: Element + PartialEq + Debug>(
    gpu: &Device<ANY, Bound>,
    world: &Communicator<ANY>,
    from: fn(u8) -> T,
) -> Result<()> {
    let (rank, size) = (world.rank() as u8, world.world_size() as u8);
    let check = |how, given: [u8; 2], expected: u8| {
        let (x, mut y) = (gpu.upload(&given.map(from))?, gpu.zeros(2)?);
        gpu.nccl(world)?.overlapped().all_reduce(&x, &mut y, how)?;
        assert_eq!(gpu.download(&y)?, [from(expected); 2], "{how:?}");
        Ok(())
    };
    let counting = [rank + 1, size - rank];
    check(Reduction::Sum, counting, size * (size + 1) / 2)?;
    check(Reduction::Product, counting.map(|n| n + 1), (2..size + 2).product())?;
    check(Reduction::Max, counting, size)?;
    check(Reduction::Min, counting, 1)?;
    check(Reduction::Average, counting.map(|n| 2 * n), size + 1)
}

pub fn every_collective(gpu: &Device<ANY, Bound>, world: Communicator<ANY>) -> Result<()> {
    let (rank, size, len) = (world.rank(), world.world_size(), 300);
    let nccl = gpu.nccl(&world)?.overlapped();
    let ours = gpu.upload(&numbers(rank, len))?;

    let mut total = gpu.zeros(len)?;
    nccl.all_reduce(&ours, &mut total, Reduction::Sum)?;
    assert_eq!(gpu.download(&total)?, sums(size, len));

    let mut copy = gpu.duplicate(&ours)?;
    nccl.broadcast(&mut copy, size - 1)?;
    assert_eq!(gpu.download(&copy)?, numbers(size - 1, len));

    let mut all = gpu.zeros(size * len)?;
    nccl.all_gather(&ours, &mut all)?;
    let gathered: Vec<u32> = (0..size).flat_map(|rank| numbers(rank, len)).collect();
    assert_eq!(gpu.download(&all)?, gathered);

    let mut part = gpu.zeros(len / size)?;
    nccl.reduce_scatter(&ours, &mut part, Reduction::Sum)?;
    assert_eq!(gpu.download(&part)?, sums(size, len)[rank * part.len()..][..part.len()]);

    let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    nccl::group(|group| {
        let member = group.member(nccl)?;
        member.send(&ours, next)?;
        member.receive(&mut copy, previous)
    })?;
    assert_eq!(gpu.download(&copy)?, numbers(previous, len));

    if rank == 0 && size > 1 {
        nccl.send(&ours.slice(10..20), 1)?;
    } else if rank == 1 {
        nccl.receive(&mut copy.slice_mut(..10), 0)?;
        assert_eq!(gpu.download(&copy.slice(..11))?, [10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 10]);
    }

    nccl.all_reduce_in_place(&mut gpu.zeros::<f32>(0)?, Reduction::Sum)?;
    is_ordered_with_other_streams(gpu, &world)?;

    reductions(gpu, &world, u8::cast_signed)?;
    reductions(gpu, &world, u8::from)?;
    reductions(gpu, &world, i32::from)?;
    reductions(gpu, &world, u32::from)?;
    reductions(gpu, &world, i64::from)?;
    reductions(gpu, &world, u64::from)?;
    reductions(gpu, &world, f16::from)?;
    reductions(gpu, &world, bf16::from)?;
    reductions(gpu, &world, f32::from)?;
    reductions(gpu, &world, f64::from)?;

    // Only a signed type has the negative number as its least.
    let mut signs = gpu.upload(&[if rank == 0 { -1_i32 } else { 1 }])?;
    nccl.all_reduce_in_place(&mut signs, Reduction::Min)?;
    pollster::block_on(world.synchronize_async())?;
    assert_eq!(gpu.download(&signs)?, [-1]);

    drop(world);
    assert_eq!(current_device(), Some(if ranks_share_a_gpu() { 0 } else { gpu.slot() }));
    gpu.synchronize()
}

/// A slow writer comes before, a writer and a free after, and nothing waits on the host.
fn is_ordered_with_other_streams(
    gpu: &Device<ANY, Bound>,
    world: &Communicator<ANY>,
) -> Result<()> {
    let (before, after) = (gpu.new_stream()?, gpu.new_stream()?);
    let (mut x, mut y) = (gpu.zeros(1 << 18)?, gpu.zeros(1 << 18)?);
    before.run(|gpu| stall(gpu, 20_000).and_then(|()| add(gpu, 5, &mut x)))?;
    gpu.nccl(world)?.overlapped().all_reduce(&x, &mut y, Reduction::Sum)?;
    after.run(|gpu| add(gpu, 100, &mut x))?;
    drop(x);
    after.run(|gpu| add(gpu, 1, &mut y))?;
    let expected = 5 * world.world_size() as u32 + 1;
    assert!(gpu.download(&y)?.iter().all(|&y| y == expected));
    Ok(())
}

fn four_ranks_agree_with_the_host() -> Outcome {
    on_threads(4, every_collective)
}

fn one_rank_is_a_world_too() -> Outcome {
    on_threads(1, every_collective)
}

fn a_rank_moves_between_threads() -> Outcome {
    let run = |world: Communicator<ANY>| {
        std::thread::spawn(move || {
            let gpu = world.device();
            let mut x = gpu.run(|gpu| gpu.upload(&[1.5f32]))?;
            gpu.nccl(&world)?.overlapped().all_reduce_in_place(&mut x, Reduction::Sum)?;
            drop(world);
            assert_eq!(current_device(), None);
            gpu.run(|gpu| gpu.download(&x))
        })
    };
    let threads: Vec<_> = Communicator::all(AMPLE)?.into_iter().map(run).collect();
    for thread in threads {
        assert_eq!(thread.join().unwrap()?, [6.0]);
    }
    Ok(())
}

fn nothing_is_left_behind() -> Outcome {
    let handles = || sim::live_resources().iter().filter(|line| line.contains("nccl")).count();
    Device::all()?;
    let before = sim::live_resources();
    let ranks = Communicator::all(AMPLE)?;
    assert_eq!(handles(), 4);
    drop(ranks);
    assert_eq!(sim::live_resources(), before);
    Ok(())
}
