//! What compute-sanitizer sees of our buffers.

use std::process::Command;

use affinity_core::{Device, Grid, Result, kernels, sim};

use crate::common::first;
use crate::harness::{Outcome, cases, child, transcript};

cases![
    each_buffer_is_a_new_allocation_under_it,
    allocate_twice: PROGRAM,
    it_sees_an_overrun_and_a_read_of_reused_memory: GPU,
    make_a_mistake: PROGRAM,
];

const MISTAKE: &str = "AFFINITY_TEST_MISTAKE";

fn allocate_twice() -> Outcome {
    first().run(|gpu| {
        let twice = |gpu: &Device<0>| {
            gpu.run(|gpu| (0..2).try_for_each(|_| gpu.zeros::<u8>(100).map(drop)))
        };
        let (done, calls) = sim::record_calls(|| twice(gpu).and(gpu.capture(|gpu| twice(gpu))));
        assert_eq!(calls.iter().filter(|&&call| call == "cuMemAllocFromPoolAsync").count(), 4);
        let _graph = done?;
        assert_eq!(gpu.memory_use()?.in_graphs, 200);
        Ok(())
    })
}

fn each_buffer_is_a_new_allocation_under_it() -> Outcome {
    let mut program = child("systems::sanitizer::allocate_twice");
    program.env("AFFINITY_DEVICES", "sim:1").env("NV_SANITIZER_INJECTION_PORT_BASE", "49152");
    let output = program.output()?;
    assert!(output.status.success(), "{}", transcript(&output));
    Ok(())
}

#[kernels(source = "__global__ void bump(unsigned* y, unsigned at) { y[at] += 1; }")]
unsafe extern "C" {
    fn bump(y: &mut [u32], at: u32);
}

fn make_a_mistake() -> Outcome {
    let mistake = std::env::var(MISTAKE)?;
    let step = |gpu: &Device<0>| -> Result<()> {
        gpu.run(|gpu| {
            drop(gpu.zeros::<u32>(25)?);
            let mut y = if mistake.contains("reuse") { gpu.scratch(25)? } else { gpu.zeros(25)? };
            // SAFETY: the element after the last is in the driver's padding, and the sanitizer stops the write.
            unsafe {
                bump(gpu, Grid::new(1, 1), &mut y, 24 + u32::from(mistake.contains("overrun")))
            }
        })
    };
    first().run(|gpu| {
        if mistake.contains("graph") {
            gpu.replay(&mut gpu.capture(|gpu| step(gpu))?)?;
        } else {
            step(gpu)?;
        }
        Ok(gpu.synchronize()?)
    })
}

fn it_sees_an_overrun_and_a_read_of_reused_memory() -> Outcome {
    for (tool, mistake, report) in [
        ("memcheck", "none", "ERROR SUMMARY: 0 errors"),
        ("initcheck", "none", "ERROR SUMMARY: 0 errors"),
        ("memcheck", "overrun", "Invalid __global__"),
        ("memcheck", "overrun in a graph", "Invalid __global__"),
        ("initcheck", "reuse", "Uninitialized __global__"),
        ("initcheck", "reuse in a graph", "Uninitialized __global__"),
    ] {
        let program = child("systems::sanitizer::make_a_mistake");
        let mut sanitizer = Command::new("compute-sanitizer");
        sanitizer.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let output = sanitizer
            .env(MISTAKE, mistake)
            .args(["--tool", tool])
            .arg(program.get_program())
            .output()?;
        assert!(transcript(&output).contains(report), "{mistake}: {}", transcript(&output));
    }
    Ok(())
}
