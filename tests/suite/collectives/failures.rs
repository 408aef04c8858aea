//! Peers that never join, never call, or are only late.

use std::sync::Barrier;
use std::thread::sleep;

use affinity_core::ErrorKind::{Library, Timeout};
use affinity_core::mesh::Mesh;
use affinity_core::nccl::{self, Communicator, Reduction::Sum, UniqueId};
use affinity_core::{ANY, Bound, Device, DeviceVec, Result, sim};

use super::{AMPLE, BRIEF, doomed, doomed_text, on_threads, stay_away};
use crate::common::{add, first, refused, second};
use crate::harness::{Outcome, cases};

cases![
    a_peer_never_joins: RANKS,
    a_peer_never_calls: RANKS,
    a_peer_stops_calling: RANKS,
    a_peer_leaves: RANKS,
    time_in_the_queue_does_not_count: RANKS,
    garbage_is_followed_to_other_devices: RANKS,
    a_failure_after_the_drop_is_still_told: RANKS,
    a_peer_that_is_sent_garbage_is_told: RANKS,
    known_garbage_is_not_sent: RANKS,
    a_new_mesh_works_after_one_of_four_stays_away: RANKS,
];

/// Makes the first call, which connects the ranks.
pub fn warm_up(gpu: &Device<ANY, Bound>, world: &Communicator<ANY>) -> Result<DeviceVec<ANY, u32>> {
    let mut x = gpu.upload(&[1; 8])?;
    gpu.nccl(world)?.overlapped().all_reduce_in_place(&mut x, Sum)?;
    assert_eq!(gpu.download(&x)?, [2; 8]);
    Ok(x)
}

pub fn works_again(gpu: &Device<ANY, Bound>) -> Result<()> {
    let mut x = gpu.upload(&[1])?;
    add(gpu, 1, &mut x)?;
    assert_eq!(gpu.download(&x)?, [2]);
    gpu.synchronize()
}

pub fn a_peer_never_joins() -> Outcome {
    let joined = Communicator::join(first(), &UniqueId::new()?, 0, 2, 2 * doomed());
    refused(
        joined,
        Timeout,
        &[&format!("rank 0 of 2 waited {:?} for its peers to join", 2 * doomed())],
    );
    Ok(first().as_any().run(works_again)?)
}

/// The first call waits on the host, to connect.
pub fn never_calls(gpu: &Device<ANY, Bound>, mut world: Communicator<ANY>) -> Result<()> {
    if world.rank() == 1 {
        stay_away(3);
        return Ok(());
    }
    world.set_timeout(doomed())?;
    let mut x = gpu.upload(&[1; 8])?;
    let outcome = gpu
        .nccl(&world)?
        .overlapped()
        .all_reduce_in_place(&mut x, Sum)
        .and_then(|()| world.synchronize());
    refused(outcome, Timeout, &["`all_reduce` (Sum) of 8 x i32", doomed_text()]);
    drop(world);
    works_again(gpu)
}

/// A later call waits on the device, with other work and the host behind it.
pub fn stops_calling(gpu: &Device<ANY, Bound>, mut world: Communicator<ANY>) -> Result<()> {
    let mut x = warm_up(gpu, &world)?;
    if world.rank() == 1 {
        stay_away(4);
        return Ok(());
    }
    let (mut event, pinned) = (gpu.new_event()?, gpu.pinned(8)?);
    world.set_timeout(doomed())?;
    gpu.nccl(&world)?.overlapped().all_reduce_in_place(&mut x, Sum)?;
    let derived = gpu.duplicate(&x)?;

    let phrases = ["rank 0 on device 0 was aborted", doomed_text(), "drop the communicator"];
    refused(gpu.download(&derived), Timeout, &phrases);
    refused(gpu.download(&x), Timeout, &phrases);
    refused(pollster::block_on(gpu.download_async(&x)), Timeout, &phrases);
    refused(gpu.download_pinned(&x, pinned)?.wait(), Timeout, &phrases);
    refused(gpu.synchronize(), Timeout, &phrases);
    refused(pollster::block_on(gpu.synchronize_async()), Timeout, &phrases);
    refused(gpu.record(&mut event).and_then(|()| event.synchronize()), Timeout, &phrases);
    refused(world.synchronize(), Timeout, &phrases);
    refused(gpu.nccl(&world)?.overlapped().all_reduce_in_place(&mut x, Sum), Timeout, &phrases);
    drop(world);
    works_again(gpu)
}

/// Rank 0's side of a peer's end, which NCCL may notice before the timeout.
pub fn outlives_its_peer(gpu: &Device<ANY, Bound>, mut world: Communicator<ANY>) -> Result<()> {
    let mut x = warm_up(gpu, &world)?;
    if world.rank() == 1 {
        return Ok(());
    }
    world.set_timeout(2 * doomed())?;
    let outcome = gpu
        .nccl(&world)?
        .overlapped()
        .all_reduce_in_place(&mut x, Sum)
        .and_then(|()| gpu.download(&x));
    let error = outcome.expect_err("nobody gave the other half of the sum");
    assert!(matches!(error.kind(), Timeout | Library), "{error:?}");
    assert!(error.to_string().contains("rank 0 on device 0 was aborted"), "{error}");
    drop(world);
    works_again(gpu)
}

/// A hasty communicator's call is queued behind a patient one's, whose peer is late.
pub fn waits_its_turn(gpu: &Device<ANY, Bound>, patient: Communicator<ANY>) -> Result<()> {
    let rank = patient.rank();
    let id = if rank == 0 { UniqueId::new()?.to_bytes() } else { [0; UniqueId::BYTES] };
    let mut id = gpu.upload(&id)?;
    gpu.nccl(&patient)?.overlapped().broadcast(&mut id, 0)?;
    let id = UniqueId::from_bytes(&gpu.download(&id)?)?;
    let mut hasty = Communicator::join(gpu, &id, rank, 2, AMPLE)?;
    warm_up(gpu, &patient)?;
    let mut x = warm_up(gpu, &hasty)?;

    hasty.set_timeout(BRIEF.max(2 * doomed()))?;
    if rank == 1 {
        sleep(BRIEF.max(2 * doomed()) * 3 / 2);
    }
    gpu.nccl(&patient)?.overlapped().all_reduce_in_place(&mut x, Sum)?;
    gpu.nccl(&hasty)?.overlapped().all_reduce_in_place(&mut x, Sum)?;
    assert_eq!(gpu.download(&x)?, [8; 8]);
    Ok(())
}

fn a_peer_never_calls() -> Outcome {
    on_threads(2, never_calls)
}

fn a_peer_stops_calling() -> Outcome {
    on_threads(2, stops_calling)
}

fn a_peer_leaves() -> Outcome {
    on_threads(2, outlives_its_peer)
}

fn time_in_the_queue_does_not_count() -> Outcome {
    on_threads(2, waits_its_turn)
}

/// Two connected ranks, of which rank 0 has made a call on its buffer that rank 1 never makes.
fn stuck() -> Result<(Vec<Communicator<ANY>>, DeviceVec<ANY, u32>)> {
    let devices = [first().as_any(), second().as_any()];
    let mut ranks = Communicator::for_devices(&devices, AMPLE)?;
    let mut buffers = devices.map(|device| device.run(|gpu| gpu.upload(&[1])).unwrap());
    nccl::group(|group| {
        ranks.iter().zip(&mut buffers).try_for_each(|(rank, buffer)| {
            group.member(rank.device().nccl(rank)?.overlapped())?.all_reduce_in_place(buffer, Sum)
        })
    })?;
    let [mut x, _] = buffers;
    ranks[0].set_timeout(doomed())?;
    devices[0].nccl(&ranks[0])?.overlapped().all_reduce_in_place(&mut x, Sum)?;
    Ok((ranks, x))
}

fn garbage_is_followed_to_other_devices() -> Outcome {
    let (ranks, x) = stuck()?;
    let (fetcher, bystander) = (Device::pick(2)?, Device::pick(3)?);
    refused(fetcher.run(|gpu| gpu.download(&gpu.fetch(&x)?)), Timeout, &["rank 0 on device 0"]);
    bystander.run(works_again)?;
    drop(ranks);
    Ok(fetcher.run(works_again)?)
}

fn a_failure_after_the_drop_is_still_told() -> Outcome {
    let (ranks, x) = stuck()?;
    drop(ranks);
    assert!(!sim::live_resources().iter().any(|line| line.contains("nccl")));
    refused(x.device().run(|gpu| gpu.download(&x)), Timeout, &["was aborted"]);
    Ok(x.device().run(works_again)?)
}

/// Rank 0's abort lets its queued send go ahead, which ends rank 1's receive as if all were well.
fn a_peer_that_is_sent_garbage_is_told() -> Outcome {
    on_threads(3, |gpu, mut world| {
        let (nccl, mut x) = (gpu.nccl(&world)?.overlapped(), gpu.upload(&[1; 8])?);
        match world.rank() {
            0 => {
                nccl.receive(&mut x, 2).and_then(|()| nccl.send(&x, 1))?;
                world.set_timeout(BRIEF)?;
                let nccl = gpu.nccl(&world)?.overlapped();
                nccl.receive(&mut x, 2).and_then(|()| nccl.send(&x, 1))?;
                refused(world.synchronize(), Timeout, &["rank 0 on device 0 was aborted"]);
            }
            1 => {
                nccl.receive(&mut x, 0).and_then(|()| nccl.receive(&mut x, 0))?;
                refused(gpu.download(&x), Timeout, &["rank 1 on device 1", "its peer, rank 0"]);
            }
            _ => nccl.send(&x, 0)?,
        }
        drop(world);
        works_again(gpu)
    })
}

fn known_garbage_is_not_sent() -> Outcome {
    let other = Communicator::for_devices(&[first().as_any()], AMPLE)?.remove(0);
    let nccl = other.device().nccl(&other)?.overlapped();
    let (ranks, mut x) = stuck()?;
    refused(ranks[0].synchronize(), Timeout, &["was aborted"]);
    refused(nccl.broadcast(&mut x, 0), Timeout, &["drop the communicator"]);
    drop(ranks);
    Ok(nccl.broadcast(&mut x, 0).and_then(|()| other.synchronize())?)
}

/// The last rank stays away from a call, or else from a replay.
fn one_of_four_stays_away(
    gpu: &Device<ANY, Bound>,
    mut world: Communicator<ANY>,
    is_replay: bool,
) -> Result<()> {
    static ALL: Barrier = Barrier::new(4);
    let mut x = gpu.upload(&[1_u32; 1024])?;
    gpu.nccl(&world)?.all_reduce_in_place(&mut x, Sum)?;
    assert_eq!(gpu.download(&x)?, [4; 1024]);
    let mut graph = gpu.capture(|gpu| gpu.nccl(&world)?.all_reduce_in_place(&mut x, Sum))?;
    world.set_timeout(doomed())?;
    let mut go = || {
        let queued = if is_replay {
            gpu.replay(&mut graph)
        } else {
            gpu.nccl(&world)?.all_reduce_in_place(&mut x, Sum)
        };
        queued.and_then(|()| gpu.download(&x))
    };
    ALL.wait();
    let early = (world.rank() < 3).then(&mut go);
    ALL.wait();
    refused(early.unwrap_or_else(go), Timeout, &[doomed_text()]);
    Ok(())
}

fn a_new_mesh_works_after_one_of_four_stays_away() -> Outcome {
    on_threads(4, |gpu, world| one_of_four_stays_away(gpu, world, false))?;
    on_threads(4, |gpu, world| one_of_four_stays_away(gpu, world, true))?;
    Ok(crate::mesh::sizes::every_collective::<{ 32 << 10 }>(&Mesh::all(AMPLE)?)?)
}
