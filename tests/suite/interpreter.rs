//! Kernels that the simulator runs from PTX, and the mistakes that it catches in them.

use affinity_core::{Bound, Device, DeviceSlice, ErrorKind, Grid, Result, kernels, sim};

use crate::common::{first, refused};
use crate::harness::{Outcome, cases, child, transcript};

cases![
    ptx_needs_no_host_body,
    variables_start_with_their_values_and_are_shared_with_the_host,
    a_table_reaches_memory_that_is_freed_after_the_launch,
    an_access_outside_a_view_is_caught: SIM,
    a_write_through_a_shared_slice_is_caught: SIM,
    pointers_to_other_devices_and_freed_memory_are_caught: SIM,
    races_and_barriers_are_caught_unless_waived: SIM,
    an_endless_kernel_is_stopped: SIM,
    a_host_body_wins_until_it_is_compared: SIM,
    what_cannot_run_is_refused_before_it_is_queued: SIM,
    the_environment_has_the_same_switches: SIM,
    launch_for_the_environment: PROGRAM,
];

#[kernels(file = "tests/kernels/mistakes.cu", ptx = include_str!("../kernels/mistakes.ptx"))]
unsafe extern "C" {
    fn copy(x: &[f32], y: &mut [f32], bias: Option<&[f32]>);
    #[link_name = "copy"]
    fn copy_to_input(x: &[f32], #[unchecked(const)] y: &[f32], bias: Option<&[f32]>);
    #[link_name = "copy"]
    fn copy_with_body(x: &[f32], y: &mut [f32], bias: Option<&[f32]>) {
        y.copy_from_slice(x);
    }

    fn gather(table: &[u64], y: &mut [u32]);

    fn reverse(y: &mut [u32], syncing: u32);
    #[link_name = "reverse"]
    #[unchecked(races)]
    fn reverse_racing(y: &mut [u32], syncing: u32);
    #[link_name = "reverse"]
    #[unchecked(races, barriers)]
    fn reverse_anyhow(y: &mut [u32], syncing: u32);

    fn collatz(y: &mut [u32]);
    fn multiprocessor(y: &mut [u32]);
}

#[kernels(file = "tests/kernels/mistakes.cu", ptx = include_str!("../kernels/mistakes.ptx"))]
unsafe extern "C" {
    static calls: u32;
    fn count(y: &mut [u32]);
}

#[kernels(ptx = ".version 8.0\n.entry broken(.param .u64 y) {\n st.u32 [y] 1; }")]
unsafe extern "C" {
    fn broken(y: &mut [u32]);
}

#[kernels(image = include_bytes!("../kernels/increment.fatbin"))]
unsafe extern "C" {
    fn increment(y: &mut [u32], n: u32);
}

fn one() -> Grid {
    Grid::new(1, 1)
}

fn address<const N: usize>(gpu: &Device<N, Bound>, x: &DeviceSlice<N, u32>) -> Result<u64> {
    gpu.with_raw(|raw| Ok(raw.read(x)? as u64))
}

/// Checks that some work loses a device, with a message that has these phrases.
#[track_caller]
fn faults<const N: usize>(work: impl FnOnce(&Device<N, Bound>) -> Result<()>, phrases: &[&str]) {
    let outcome = Device::<N>::open().unwrap().run(|gpu| {
        work(gpu).unwrap();
        gpu.synchronize()
    });
    refused(outcome, ErrorKind::DeviceLost, phrases);
}

fn ptx_needs_no_host_body() -> Outcome {
    first().run(|gpu| {
        let (x, mut y) = (gpu.upload(&[1.0, 2.0, 3.0, 4.0])?, gpu.zeros(4)?);
        // SAFETY: each thread has an element of both views.
        let mut graph = gpu.capture(|gpu| unsafe {
            copy(gpu, Grid::new(2, 1), &x.slice(2..), &mut y.slice_mut(1..3), None)
        })?;
        gpu.replay(&mut graph)?;
        assert_eq!(gpu.download(&y)?, [0.0, 3.0, 4.0, 0.0]);
        Ok(())
    })
}

fn variables_start_with_their_values_and_are_shared_with_the_host() -> Outcome {
    first().run(|gpu| {
        let mut y = gpu.zeros(1)?;
        assert_eq!(calls.read(gpu)?, 5);
        calls.write(gpu, &10)?;
        // SAFETY: there is one thread.
        unsafe { count(gpu, one(), &mut y) }?;
        assert_eq!((calls.read(gpu)?, gpu.download(&y)?), (12, vec![12]));
        // SAFETY: it is not launched.
        refused(
            unsafe { count(gpu, Grid::new(1, 65), &mut y) },
            ErrorKind::InvalidInput,
            &["from 1 to 64"],
        );
        Ok(())
    })
}

fn a_table_reaches_memory_that_is_freed_after_the_launch() -> Outcome {
    first().run(|gpu| {
        let (x, mut y) = (gpu.upload(&[7, 8])?, gpu.zeros(2)?);
        let table = gpu.upload(&[address(gpu, &x)? + 4, address(gpu, &x)?])?;
        // SAFETY: the table points into `x`, which is freed in the order of this stream.
        unsafe { gather(gpu, Grid::new(1, 2), &table, &mut y) }?;
        drop(x);
        let _in_its_place = gpu.upload(&[0_u32, 0])?;
        assert_eq!(gpu.download(&y)?, [8, 7]);
        Ok(())
    })
}

// The launches from here on break their contracts. They run only on the simulator, which stops them.

fn an_access_outside_a_view_is_caught() -> Outcome {
    faults::<0>(
        // SAFETY: it is simulated.
        |gpu| unsafe {
            copy(
                gpu,
                Grid::for_len(300),
                &gpu.zeros(512)?,
                &mut gpu.zeros(512)?.slice_mut(..300),
                None,
            )
        },
        &[
            "kernel `copy` writes element 300 of `y`, which has 300 elements: block (1, 0, 0), thread (44, 0, 0), at mistakes.cu:5",
        ],
    );
    faults::<1>(
        // SAFETY: it is simulated.
        |gpu| unsafe { copy(gpu, Grid::new((1, 2), 1), &gpu.zeros(1)?, &mut gpu.zeros(1)?, None) },
        &["reads element 0 of `bias`, which is null", "block (0, 1, 0)"],
    );
    Ok(())
}

fn a_write_through_a_shared_slice_is_caught() -> Outcome {
    faults::<0>(
        // SAFETY: it is simulated.
        |gpu| unsafe { copy_to_input(gpu, one(), &gpu.zeros(1)?, &gpu.zeros(1)?, None) },
        &["writes element 0 of `y`, which is a `&[T]` and so read-only"],
    );
    Ok(())
}

fn pointers_to_other_devices_and_freed_memory_are_caught() -> Outcome {
    fn through<const N: usize>(
        gpu: &Device<N, Bound>,
        table: &DeviceSlice<N, u64>,
        y: &mut DeviceSlice<N, u32>,
    ) -> Result<()> {
        // SAFETY: it is simulated.
        unsafe { gather(gpu, one(), table, y) }
    }
    fn freed<const N: usize>(len: usize) {
        let work = |gpu: &Device<N, Bound>| {
            let (x, mut y) = (gpu.zeros::<u32>(len)?, gpu.zeros(1)?);
            let table = gpu.upload(&[address(gpu, &x)?])?;
            drop(x);
            through(gpu, &table, &mut y)
        };
        faults::<N>(work, &["from a pointer in `table`, which is freed memory"]);
    }
    let x = first().run(|gpu| gpu.upload(&[1]))?;
    let far = first().run(|gpu| address(gpu, &x))?;
    faults::<1>(
        |gpu| through(gpu, &gpu.upload(&[far])?, &mut *gpu.zeros(1)?),
        &[
            "from a pointer in `table`, which is memory of device 0, but the kernel runs on device 1",
            "mistakes.cu:9",
        ],
    );
    // A small block is kept for reuse, and a large one goes back to the driver.
    freed::<2>(1);
    freed::<3>(1 << 22);
    Ok(())
}

fn races_and_barriers_are_caught_unless_waived() -> Outcome {
    let grid = Grid::new(1, 64);
    first().run(|gpu| {
        let mut y = gpu.zeros(64)?;
        // SAFETY: it is simulated.
        unsafe {
            reverse_racing(gpu, grid, &mut y, 0)?;
            reverse_anyhow(gpu, grid, &mut y, 32)?;
            reverse(gpu, grid, &mut y, 64)?;
        }
        gpu.download(&y).map(|y| assert!(y.into_iter().rev().eq(0..64)))
    })?;
    faults::<1>(
        // SAFETY: it is simulated.
        |gpu| unsafe { reverse(gpu, grid, &mut gpu.zeros(64)?, 0) },
        &[
            "has a race",
            "shared variable `staged`",
            "mistakes.cu:14",
            "mistakes.cu:16",
            "#[unchecked(races)]",
        ],
    );
    faults::<2>(
        // SAFETY: it is simulated.
        |gpu| unsafe { reverse_racing(gpu, grid, &mut gpu.zeros(64)?, 32) },
        &[
            "a barrier that not all threads reach",
            "mistakes.cu:15",
            "Thread (32, 0, 0) went past it",
        ],
    );
    Ok(())
}

fn steps<const N: usize>(gpu: &Device<N, Bound>, start: u32) -> Result<()> {
    // SAFETY: there is one thread, and it is simulated.
    unsafe { collatz(gpu, one(), &mut gpu.upload(&[start, 0])?) }
}

fn an_endless_kernel_is_stopped() -> Outcome {
    faults::<0>(
        |gpu| steps(gpu, 0),
        &[
            "has not ended after 20000000 instructions",
            "mistakes.cu:20",
            "sim::set_instruction_limit",
        ],
    );
    sim::set_instruction_limit(100);
    faults::<1>(|gpu| steps(gpu, 27), &["after 100 instructions"]);
    sim::set_instruction_limit(10_000);
    Ok(Device::<2>::open()?.run(|gpu| steps(gpu, 27).and_then(|()| gpu.synchronize()))?)
}

/// Copies two elements with this many threads.
fn copy_two<const N: usize>(gpu: &Device<N, Bound>, threads: usize) -> Result<Vec<f32>> {
    let mut y = gpu.zeros(2)?;
    // SAFETY: there are at most two threads.
    unsafe { copy_with_body(gpu, Grid::new(1, threads), &gpu.upload(&[1.0, 2.5])?, &mut y, None) }?;
    gpu.download(&y)
}

const DIFFERS: &str = "kernel `copy` differs from its host body in 1 of the 2 elements of `y`. \
                       The first is element 1, where the kernel gives 0 and the host body 2.5";

fn a_host_body_wins_until_it_is_compared() -> Outcome {
    first().run(|gpu| {
        sim::set_compare_host_bodies(false);
        assert_eq!(copy_two(gpu, 1)?, [1.0, 2.5]);
        sim::set_compare_host_bodies(true);
        assert_eq!(copy_two(gpu, 2)?, [1.0, 2.5]);
        refused(copy_two(gpu, 1), ErrorKind::DeviceLost, &[DIFFERS]);
        Ok(())
    })
}

fn what_cannot_run_is_refused_before_it_is_queued() -> Outcome {
    first().run(|gpu| {
        let mut y = gpu.zeros(1)?;
        // SAFETY: none is launched.
        unsafe {
            refused(
                multiprocessor(gpu, one(), &mut y),
                ErrorKind::Compile,
                &["`%smid`, which the interpreter lacks", "plain Rust"],
            );
            refused(
                broken(gpu, one(), &mut y),
                ErrorKind::Compile,
                &["line 3 of the PTX is malformed: expected `,` or `;`"],
            );
            refused(
                increment(gpu, one(), &mut y, 1),
                ErrorKind::Kernel,
                &["not a cubin or a fatbin", "`ptx = ..`"],
            );
        }
        assert_eq!(gpu.download(&y)?, [0]);
        Ok(())
    })
}

fn launch_for_the_environment() -> Outcome {
    Ok(first().run(|gpu| steps(gpu, 27).and_then(|()| copy_two(gpu, 1)).map(drop))?)
}

fn the_environment_has_the_same_switches() -> Outcome {
    for (variable, value, phrase) in [
        ("AFFINITY_COMPARE_HOST_BODIES", "on", DIFFERS),
        ("AFFINITY_COMPARE_HOST_BODIES", "yes", "write `auto`"),
        ("AFFINITY_INSTRUCTION_LIMIT", "1_00", "after 100 instructions"),
        ("AFFINITY_INSTRUCTION_LIMIT", "many", "write a whole number"),
    ] {
        let output = transcript(
            &child("interpreter::launch_for_the_environment").env(variable, value).output()?,
        );
        assert!(output.contains(phrase), "{output}");
    }
    Ok(())
}
