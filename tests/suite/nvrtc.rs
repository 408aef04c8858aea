//! Kernels with no host body, from their CUDA source. They give the same on a GPU and on the simulator.

use affinity_core::{ErrorKind, Grid, kernels};

use crate::common::{first, refused};
use crate::harness::{Outcome, cases, child, transcript};

cases![
    checked_and_unchecked_source_are_one_dialect: NVRTC,
    cub_sorts_and_scans: NVRTC,
    groups_reduce_under_divergence: NVRTC,
    lock_step_and_fences_are_no_races: NVRTC,
    carries_chain: NVRTC,
    small_floats_round: NVRTC,
    calls_recurse_and_go_through_tables: NVRTC,
    printf_prints_and_assert_names_its_line: NVRTC | SIM,
    print_and_fail: PROGRAM,
    an_inline_source_has_the_lines_of_its_rust_file: NVRTC,
    without_it_the_error_says_what_to_do: NO_NVRTC,
];

#[kernels(file = "tests/kernels/features.cu")]
unsafe extern "C" {
    #[requires(x.len() == 256 && y.len() == 256)]
    #[grid(Grid::new(1, 128))]
    fn sort_and_scan(x: &[u32], y: &mut [u32]);

    #[requires(x.len() % 64 == 0 && y.len() == 2)]
    #[grid(Grid::new(x.len() / 64, 64))]
    safe fn sum_by_parity(x: &[u32], y: &mut [u32]);

    #[requires(x.len() == 64 * partial.len() && y.len() == 2)]
    #[grid(Grid::new(partial.len(), 64))]
    fn sum_in_lock_step(x: &[u32], y: &mut [u32], partial: &mut [u32]);

    #[requires(x.len() == y.len())]
    #[grid(Grid::new(1, y.len()))]
    fn multiply_add(x: &[[u64; 2]], y: &mut [[u64; 2]]);

    #[requires(x.len() == y.len())]
    #[grid(Grid::new(1, y.len()))]
    safe fn through_small_floats(x: &[f32], y: &mut [f32]);

    #[grid(Grid::new(1, y.len()))]
    safe fn call(y: &mut [u32]);

    #[grid(Grid::new(1, x.len()))]
    safe fn report(x: &[f32]);
}

fn checked_and_unchecked_source_are_one_dialect() -> Outcome {
    /// As under nvcc, a `constexpr` function needs no `__device__`, and `INT_MAX` no header.
    macro_rules! put {
        ($name:ident $(, $word:ident)?) => {
            #[kernels(define = ["SEVEN=7"], $($word,)? source = "
                constexpr unsigned seven() { return SEVEN & INT_MAX; }
                __global__ void put(unsigned* y) { y[threadIdx.x] = seven(); }")]
            unsafe extern "C" {
                #[link_name = "put"]
                #[grid(Grid::new(1, y.len()))]
                safe fn $name(y: &mut [u32]);
            }
        };
    }
    put!(checked);
    put!(not_checked, unchecked);
    first().run(|gpu| {
        let mut y = gpu.zeros(2)?;
        checked(gpu, &mut y.slice_mut(..1))?;
        not_checked(gpu, &mut y.slice_mut(1..))?;
        assert_eq!(gpu.download(&y)?, [7, 7]);
        Ok(())
    })
}

fn scrambled() -> Vec<u32> {
    (0..256_u32).map(|i| i.wrapping_mul(0x9e37_79b9) >> 12).collect()
}

fn cub_sorts_and_scans() -> Outcome {
    first().run(|gpu| {
        let (mut x, mut y) = (scrambled(), gpu.zeros(256)?);
        // SAFETY: a whole buffer is aligned for pairs.
        unsafe { sort_and_scan(gpu, &gpu.upload(&x)?, &mut y) }?;
        x.sort_unstable();
        assert_eq!(
            gpu.download(&y)?,
            (1..=256).map(|end| x[..end].iter().sum()).collect::<Vec<u32>>()
        );
        Ok(())
    })
}

fn groups_reduce_under_divergence() -> Outcome {
    first().run(|gpu| {
        let (x, mut y) = (scrambled(), gpu.zeros(2)?);
        sum_by_parity(gpu, &gpu.upload(&x)?, &mut y)?;
        assert_eq!(
            gpu.download(&y)?,
            [1, 0].map(|parity| x.iter().filter(|&value| value % 2 == parity).sum::<u32>())
        );
        Ok(())
    })
}

fn lock_step_and_fences_are_no_races() -> Outcome {
    first().run(|gpu| {
        let (x, mut y) = (scrambled(), gpu.zeros(2)?);
        // SAFETY: the count of blocks starts at zero.
        unsafe { sum_in_lock_step(gpu, &gpu.upload(&x)?, &mut y, &mut gpu.zeros(4)?) }?;
        assert_eq!(gpu.download(&y)?, [x.iter().sum(), 4]);
        Ok(())
    })
}

fn carries_chain() -> Outcome {
    first().run(|gpu| {
        let (x, mut y) = ([[u64::MAX, u64::MAX], [u64::MAX, 1], [1 << 40, 3 << 30]], gpu.zeros(3)?);
        // SAFETY: whole buffers are aligned for 16 bytes.
        unsafe { multiply_add(gpu, &gpu.upload(&x)?, &mut y) }?;
        let wide = x.map(|[a, b]| u128::from(a) * (u128::from(b) + 1));
        assert_eq!(gpu.download(&y)?, wide.map(|wide| [wide as u64, (wide >> 64) as u64]));
        Ok(())
    })
}

fn small_floats_round() -> Outcome {
    first().run(|gpu| {
        let mut y = gpu.zeros(4)?;
        through_small_floats(gpu, &gpu.upload(&[0.25, 8.0, 9.0, -1e4])?, &mut y)?;
        // Ties go to even, and 448 is the largest.
        assert_eq!(gpu.download(&y)?, [1.5, 16.0, 20.0, -448.0]);
        Ok(())
    })
}

fn calls_recurse_and_go_through_tables() -> Outcome {
    first().run(|gpu| {
        let mut y = gpu.zeros(9)?;
        call(gpu, &mut y)?;
        assert_eq!(
            gpu.download(&y)?,
            [0, 3, 1, 9, 3, 15, 8, 21, 21].map(|value| value + 100 * (value % 3 + 1))
        );
        Ok(())
    })
}

fn print_and_fail() -> Outcome {
    Ok(first()
        .run(|gpu| report(gpu, &gpu.upload(&[1.5, -2.0])?).and_then(|()| gpu.synchronize()))?)
}

fn printf_prints_and_assert_names_its_line() -> Outcome {
    let output = transcript(&child("nvrtc::print_and_fail").output()?);
    for phrase in [
        "x[0] is 1.5!\nx[1] is -2.0!\n",
        "fails the assertion `x[threadIdx.x] > 0`",
        "thread (1, 0, 0)",
        "features.cu:86",
    ] {
        assert!(output.contains(phrase), "{output}");
    }
    Ok(())
}

const LINE_BEFORE: u32 = line!();
#[kernels(source = "
    __global__ void own_line(unsigned* y) { *y = __LINE__; }
    __global__ void own_file(char* y, unsigned n) { for (int i = 0; i < n && __FILE__[i]; i++) y[i] = __FILE__[i]; }")]
unsafe extern "C" {
    #[requires(y.len() == 1)]
    #[grid(Grid::new(1, 1))]
    safe fn own_line(y: &mut [u32]);

    #[grid(Grid::new(1, 1))]
    safe fn own_file(y: &mut [i8], #[len(y)] n: u32);
}

fn an_inline_source_has_the_lines_of_its_rust_file() -> Outcome {
    first().run(|gpu| {
        let (mut line, mut file) = (gpu.zeros(1)?, gpu.zeros(file!().len())?);
        own_line(gpu, &mut line)?;
        own_file(gpu, &mut file)?;
        assert_eq!(gpu.download(&line)?, [LINE_BEFORE + 2]);
        assert_eq!(gpu.download(&file.cast::<u8>()?)?, file!().as_bytes());
        Ok(())
    })
}

fn without_it_the_error_says_what_to_do() -> Outcome {
    first().run(|gpu| {
        let mut y = gpu.zeros(1)?;
        refused(
            call(gpu, &mut y),
            ErrorKind::Kernel,
            &["no host body", "needs NVRTC", "pip install", "plain Rust"],
        );
        assert_eq!(gpu.download(&y)?, [0]);
        Ok(())
    })
}
