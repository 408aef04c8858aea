//! What the simulator says of each kind of mistake in a kernel, and of kernels that only look wrong.

use affinity_core::{Grid, Result, kernels};

use crate::common::first;
use crate::harness::{Outcome, cases, child, transcript};

cases![each_mistake_is_named: SIM | NVRTC, right_kernels_give_their_results: SIM | NVRTC, launch: PROGRAM];

const VARIABLE: &str = "PLANTED_KERNEL";

macro_rules! planted {
    ($($name:ident $($phrase:literal)*,)*) => {
        #[kernels(file = "tests/kernels/planted.cu")]
        unsafe extern "C" {
            $(
                #[grid(Grid::new(2, 64))]
                fn $name(x: &[f32], y: &mut [f32], scratch: &mut [f32]);
            )*
        }

        const PHRASES: &[(&str, &[&str])] = &[$((stringify!($name), &[$($phrase),*])),*];

        fn results(name: &str) -> Result<Vec<f32>> {
            first().run(|gpu| {
                let x = gpu.upload(&(1..=256_u16).map(f32::from).collect::<Vec<_>>())?;
                let (mut y, mut scratch) = (gpu.zeros(128)?, gpu.scratch(128)?);
                match name {
                    // SAFETY: it is simulated.
                    $(stringify!($name) => unsafe { $name(gpu, &x.slice(..128), &mut y, &mut scratch) }?,)*
                    _ => unreachable!(),
                }
                gpu.download(&y)
            })
        }
    };
}

planted! {
    past_a_buffer "writes element 128 of `y`",
    past_a_view "reads element 128 of `x`",
    past_shared_memory "reads" "shared",
    past_a_shared_array "reads" "shared",
    past_the_stack "local",
    misaligned "aligned",
    wild_pointer "0x1000",
    write_to_const "writes" "`x`",
    shared_race "unchecked(races)",
    race_in_a_warp "unchecked(races)",
    volatile_across_warps "unchecked(races)",
    ldmatrix_before_a_barrier "unchecked(races)",
    global_race "unchecked(races)",
    block_fence_across_blocks "unchecked(races)",
    block_atomic_across_blocks "unchecked(races)",
    skipped_barrier "unchecked(barriers)",
    wrong_mask "mask",
    unwritten_global "`scratch`" "written",
    unwritten_branch "`scratch`" "branch",
    unwritten_address "`scratch`" "address",
    accumulates_into_scratch "`scratch`" "written",
    unwritten_shared "shared" "written",
    unwritten_local "local" "written",
    copy_not_waited_for "cp.async",
    shuffle_from_a_lane_that_left "lane",
    wide_load,
    masked_load,
    lock,
    last_block,
    wide_tile,
}

fn launch() -> Outcome {
    println!("{}", results(&std::env::var(VARIABLE)?).expect_err("it should be reported"));
    Ok(())
}

fn each_mistake_is_named() -> Outcome {
    let mut wrong = Vec::new();
    for (name, phrases) in PHRASES.iter().filter(|(_, phrases)| !phrases.is_empty()) {
        let output = child("planted::launch").env(VARIABLE, name).output()?;
        let (said, kernel) = (transcript(&output), format!("kernel `{name}`"));
        let is_named =
            phrases.iter().chain(&[&kernel, "planted.cu:"]).all(|phrase| said.contains(phrase));
        if !output.status.success() || !is_named {
            wrong.push(format!("{name}: {said}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    Ok(())
}

fn right_kernels_give_their_results() -> Outcome {
    for (name, expected) in [
        ("wide_load", [1.0, 2.0]),
        ("masked_load", [0.0, 2.0]),
        ("lock", [66.0, 0.0]),
        ("last_block", [66.0, 0.0]),
        ("wide_tile", [2144.0, 2144.0]),
    ] {
        assert_eq!(results(name)?[..2], expected, "{name}");
    }
    Ok(())
}
