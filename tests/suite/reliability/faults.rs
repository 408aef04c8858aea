//! Each driver call of a full workload fails in turn, each time in a new process, so that first use
//! is covered too.

use std::panic::catch_unwind;

use affinity_core::{
    ANY, Device, DeviceVec, ErrorKind, PerDevice, Pitched, Result, current_device, sim,
};

use super::{resources_settling_to, unpooled_resources};
use crate::common::{STAGED, add, mix};
use crate::harness::{Outcome, cases, child, transcript};

cases![
    every_call_can_fail: SIM,
    every_call_can_fail_without_pools: SIM,
    every_call_can_fail_in_a_staged_copy: SIM,
    fail_one_call: PROGRAM,
];

const INDEX: &str = "AFFINITY_TEST_FAULT";
const POOLS: &str = "AFFINITY_MEMORY_POOL";
/// Chooses the staged copies, which take most of the time, in place of all else.
const STAGING: &str = "AFFINITY_TEST_STAGING";

fn workload() -> Result<()> {
    static TABLE: PerDevice<DeviceVec<ANY, u32>> = PerDevice::new();
    let (first, second) = (Device::<0>::open()?, Device::<1>::open()?);
    let stream = first.new_stream()?;
    let (mut x, mut start, mut end) =
        (first.run(|gpu| gpu.upload(&[1_u32, 2]))?, first.new_event()?, first.new_event()?);
    stream.run(|gpu| {
        gpu.record(&mut start)?;
        mix(gpu, TABLE.get_or_try_init(gpu, |gpu| gpu.upload(&[10, 20]))?, &mut x)?;
        let mut graph = gpu.capture(|gpu| {
            // The first temporary comes from the pool, and the second is mapped.
            for len in [2, 1 << 20] {
                gpu.scratch::<u32>(len)?;
            }
            gpu.copy(&gpu.duplicate(&x)?, &mut x)
        })?;
        let mut sharing =
            gpu.capture_sharing(&graph, |gpu| gpu.zeros::<u32>(2).and(add(gpu, 1, &mut x)))?;
        (0..3).try_for_each(|_| gpu.replay(&mut graph))?;
        first.try_run(|gpu| gpu.replay(&mut sharing))?;
        drop((graph, sharing));
        gpu.with_raw(|raw| raw.write(&mut x).map(drop))?;
        gpu.record(&mut end)?;
        end.elapsed_since(&start)?;

        second.try_run(|other| {
            other.wait(&end)?;
            let mut y = other.fetch(&x)?;
            gpu.fill(&mut x.cast_mut()?, [7_u32, 8])?;
            let host = other.download_pinned(&y, other.pinned(2)?)?.wait()?;
            assert_eq!(*host, [14, 27]);
            other.zero(&mut y)?;
            other.upload_pinned(host, &mut y)?.wait()?;
            assert_eq!(pollster::block_on(other.download_async(&y))?, [14, 27]);

            let (mut wide, mut back) = (other.zeros(3)?, [0; 3]);
            let spread = Pitched::new(2, 1).target_pitch(2);
            other.upload_pitched(&[1, 2], &mut wide, spread)?;
            other.copy_pitched(&y, &mut wide, spread)?;
            other.fetch_pitched(&x, &mut wide, spread)?;
            other.download_pitched(&wide, &mut back, spread.source_pitch(2))?;
            assert_eq!(back, [7, 0, 8]);
            Result::<()>::Ok(())
        })?;
        assert_eq!(gpu.download(&x)?, [7, 8]);
        gpu.trim_pool()
    })
}

fn staged_copies() -> Result<()> {
    Device::<0>::open()?.try_run(|gpu| {
        let large = vec![5_u8; STAGED];
        let staged = gpu.upload(&large)?;
        assert!(gpu.download(&staged)? == large);
        let in_parts = pollster::block_on(gpu.download_async(&staged.slice(..1 << 20)))?;
        assert!(in_parts == large[..1 << 20]);
        drop(staged);
        gpu.trim_pool()
    })
}

/// Fails one call, and then shows that nothing is the worse for it.
fn fail_one_call() -> Outcome {
    let index: usize = std::env::var(INDEX)?.parse()?;
    std::panic::set_hook(Box::new(|_| {}));
    affinity_core::set_copy_threads(1);
    let is_staging = std::env::var(STAGING)? == "true";
    let workload = if is_staging { staged_copies } else { workload };
    // With a kernel's code, a graph loads a second form of it, and rightly does without if that fails.
    sim::set_compare_host_bodies(false);
    sim::set_current(Some(3));

    let (ended, calls) = sim::fail_call(index, || catch_unwind(workload));
    drop(std::panic::take_hook());
    let Some(call) = calls.get(index) else {
        ended.unwrap()?;
        println!("{}", calls.join(" "));
        return Ok(());
    };
    assert_eq!(current_device(), Some(3), "after {call}");
    let mut reports = match ended {
        Ok(result) => Vec::from_iter(result.err().map(|error| error.to_string())),
        Err(panic) => vec![*panic.downcast::<String>().unwrap()]
            .into_iter()
            .inspect(|why| assert!(why.contains("could not be bound"), "{why}"))
            .collect(),
    };
    for device in [Device::pick(0)?, Device::pick(1)?, Device::pick(3)?] {
        let late = device.run(Device::synchronize).err();
        assert!(late.as_ref().is_none_or(|error| error.kind() == ErrorKind::Driver), "{late:?}");
        reports.extend(late.map(|error| error.to_string()));
    }
    assert!(
        reports.iter().any(|why| why.contains("injected fault")),
        "{call} failed unreported: {reports:?}"
    );

    workload()?;
    // What stays is each open device's two streams, and the table.
    let mut expected = [0, 0, 1, 1, 3, 3].map(|slot| format!("a stream on device {slot}")).to_vec();
    if !is_staging {
        expected.insert(0, "8 bytes of memory on device 0".to_owned());
    }
    assert_eq!(resources_settling_to(&expected), expected, "after {call}");
    let pooled = sim::live_resources().len() - unpooled_resources().len();
    assert!(pooled < 25, "{pooled} events and chunks are kept");
    Ok(())
}

/// Fails each call in turn, but for those in the middle of a loop, whose neighbours are as an earlier one's.
fn sweep(pools: &str, is_staging: bool) -> Outcome {
    const NEIGHBOURS: usize = 16;
    let fail = |index: usize| {
        let mut child = child("reliability::faults::fail_one_call");
        child
            .env("AFFINITY_DEVICES", "sim:4")
            // Page faults would take most of the time.
            .env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=1000000000")
            .env(POOLS, pools)
            .env(STAGING, is_staging.to_string());
        let output = child.env(INDEX, index.to_string()).output().unwrap();
        assert!(output.status.success(), "call {index}: {}", transcript(&output));
        String::from_utf8(output.stdout).unwrap()
    };
    let (calls, mut seen) = (fail(usize::MAX), std::collections::HashSet::new());
    let calls: Vec<_> = calls.split_whitespace().collect();
    for index in 0..calls.len() {
        let first = index.saturating_sub(NEIGHBOURS);
        if seen.insert((index - first, &calls[first..calls.len().min(index + NEIGHBOURS)])) {
            fail(index);
        }
    }
    assert!(seen.len() > 100, "the workload made only {} calls", seen.len());
    println!("{} of {} calls failed in turn", seen.len(), calls.len());
    Ok(())
}

fn every_call_can_fail() -> Outcome {
    sweep("on", false)
}

fn every_call_can_fail_without_pools() -> Outcome {
    sweep("off", false)
}

fn every_call_can_fail_in_a_staged_copy() -> Outcome {
    sweep("on", true)
}
