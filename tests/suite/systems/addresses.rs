//! A process with too few addresses for two pools, each of which reserves twice the GPU's memory.

use affinity_core::sim;

use super::capture::varied_work;
use crate::common::first;
use crate::harness::{Outcome, cases, child, transcript};

cases![
    a_device_whose_pools_cannot_start_does_without: SIM,
    one_pool_or_none_will_do: GPU,
    work_with_few_addresses: PROGRAM,
];

const ROOM: &str = "AFFINITY_TEST_ADDRESSES";

fn a_device_whose_pools_cannot_start_does_without() -> Outcome {
    sim::set_memory_limit(0, 0);
    let device = first();
    sim::set_memory_limit(0, 1 << 30);
    let (done, calls) = sim::record_calls(|| varied_work(device));
    assert!(calls.contains(&"cuMemAlloc") && !calls.contains(&"cuMemAllocFromPoolAsync"));
    Ok(done?)
}

fn work_with_few_addresses() -> Outcome {
    // The driver's own reservations come first.
    let _context = affinity_core::cudarc::driver::CudaContext::new(0)?;
    let pages: u64 =
        std::fs::read_to_string("/proc/self/statm")?.split(' ').next().unwrap().parse()?;
    let most = pages * 4096 + std::env::var(ROOM)?.parse::<u64>()?;
    let limit = libc::rlimit { rlim_cur: most, rlim_max: most };
    // SAFETY: it only reads `limit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &raw const limit) }, 0);
    varied_work(first())?;
    first().run(|gpu| {
        let mut x = gpu.zeros::<u8>(8 << 20)?;
        let mut graph = gpu.capture(|gpu| gpu.copy(&gpu.duplicate(&x)?, &mut x))?;
        Ok(gpu.replay(&mut graph).and(gpu.synchronize())?)
    })
}

fn one_pool_or_none_will_do() -> Outcome {
    for halves in [1, 5] {
        let room = first().total_memory() / 2 * halves;
        let output = child("systems::addresses::work_with_few_addresses")
            .env(ROOM, room.to_string())
            .output()?;
        assert!(output.status.success(), "{}", transcript(&output));
    }
    Ok(())
}
