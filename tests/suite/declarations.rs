//! Generic kernels, optional buffers, conditions, and kernels that are launched by hand.

use affinity_core::cudarc::driver::sys;
use affinity_core::{ErrorKind, Grid, Result, kernels};
use half::{bf16, f16};

use crate::common::{first, refused, stall};
use crate::harness::{Outcome, cases};

cases![
    each_instance_runs_its_own_kernel,
    an_instance_can_have_two_types,
    a_missing_buffer_is_a_null_pointer,
    an_optional_buffer_is_ordered_like_any_other,
    an_unmet_condition_is_quoted_with_its_values,
    a_condition_does_not_wrap,
    no_way_to_write_an_overflow_hides_it,
    a_grid_does_not_wrap,
    an_empty_buffer_is_not_a_missing_one,
    a_kernel_can_be_launched_by_hand: GPU,
];

#[kernels(file = "tests/kernels/declarations.cu")]
unsafe extern "C" {
    #[instances(f32 = "scale_f32", f16 = "scale_f16", bf16 = "scale_bf16")]
    #[grid(Grid::new(1, y.len()))]
    safe fn scale<T: Copy + std::ops::MulAssign>(y: &mut [T], by: T, #[len(y)] n: u32) {
        y.iter_mut().for_each(|y| *y *= by);
    }

    #[instances((f16, f32) = "convert<__half, float>", (i32, f64) = "convert<int, double>")]
    #[grid(Grid::new(1, y.len()))]
    safe fn convert<A, B>(x: &[A], y: &mut [B], #[len(x, y)] n: u32) {
        y.iter_mut().zip(x).for_each(|(y, &x)| *y = x.into());
    }

    #[grid(Grid::new(1, y.len()))]
    safe fn shift(
        y: &mut [i32],
        bias: Option<&[i32]>,
        old: Option<&mut [i32]>,
        negate: bool,
        #[len(y, bias, old)] n: u32,
    ) {
        old.into_iter().for_each(|old| old.copy_from_slice(y));
        for (i, y) in y.iter_mut().enumerate() {
            *y += if negate { -1 } else { 1 } * bias.map_or(1, |bias| bias[i]);
        }
    }

    #[requires(y.len() == x.len() * times)]
    #[grid(Grid::new(1, x.len()))]
    safe fn repeat(x: &[u32], y: &mut [u32], times: usize) {
        y.chunks_mut(times).zip(x).for_each(|(y, &x)| y.fill(x));
    }

    #[requires(y.len() >= dims.iter().product::<u32>() as usize && dims.iter().all(|d| d % 2 == 0))]
    #[requires(y.len() >= side.pow(2) as usize && y.len() >= n.next_multiple_of(2) as u32 as usize)]
    #[requires(spare.is_none_or(|spare| spare.len() < 2))]
    #[grid(Grid::new(1, spare.map_or(1, |_| 2)))]
    safe fn is_given(y: &mut [u32], spare: Option<&mut [u32]>, dims: [u32; 2], side: u32, n: u64) {
        y[0] = spare.is_some().into();
    }

    #[raw(rotate_function)]
    fn rotate(table: &[u64]);
}

fn each_instance_runs_its_own_kernel() -> Outcome {
    fn tripled<T: ScaleInstance + Into<f32>>(from: fn(f32) -> T) -> Result<Vec<f32>> {
        first().run(|gpu| {
            let mut y = gpu.upload(&[1.5, -2.0].map(from))?;
            scale(gpu, &mut y, from(3.0))?;
            Ok(gpu.download(&y)?.into_iter().map(T::into).collect())
        })
    }
    let each = [tripled(f16::from_f32)?, tripled(|x| x)?, tripled(bf16::from_f32)?];
    assert_eq!(each, [[4.5, -6.0]; 3]);
    Ok(())
}

fn an_instance_can_have_two_types() -> Outcome {
    first().run(|gpu| {
        let (mut single, mut double) = (gpu.zeros::<f32>(1)?, gpu.zeros::<f64>(1)?);
        convert(gpu, &gpu.upload(&[f16::from_f32(0.5)])?, &mut single)?;
        convert(gpu, &gpu.upload(&[-3_i32])?, &mut double)?;
        assert_eq!((gpu.download(&single)?, gpu.download(&double)?), (vec![0.5], vec![-3.0]));
        Ok(())
    })
}

fn a_missing_buffer_is_a_null_pointer() -> Outcome {
    first().run(|gpu| {
        let (mut y, bias, mut old) = (gpu.upload(&[1, 2])?, gpu.upload(&[10, 20])?, gpu.zeros(2)?);
        shift(gpu, &mut y, None, None, false)?;
        shift(gpu, &mut y, Some(&bias), Some(&mut old), true)?;
        assert_eq!((gpu.download(&y)?, gpu.download(&old)?), (vec![-8, -17], vec![2, 3]));
        let short = shift(gpu, &mut y, Some(&bias.slice(..1)), None, false);
        refused(short, ErrorKind::LengthMismatch, &["`y`", "`bias`"]);
        Ok(())
    })
}

fn an_optional_buffer_is_ordered_like_any_other() -> Outcome {
    let [feeder, worker] = [(); 2].map(|()| first().new_stream().unwrap());
    let (mut bias, mut old) = feeder.run(|gpu| Result::<_>::Ok((gpu.zeros(2)?, gpu.zeros(2)?)))?;
    feeder.run(|gpu| stall(gpu, 2000).and_then(|()| gpu.fill(&mut bias, 5)))?;
    let y = worker.run(|gpu| {
        let mut y = gpu.upload(&[1, 2])?;
        shift(gpu, &mut y, Some(&bias), None, false)?;
        stall(gpu, 2000)?;
        shift(gpu, &mut y, None, Some(&mut old), false).map(|()| y)
    })?;
    assert_eq!(feeder.run(|gpu| gpu.download(&old))?, [6, 7]);
    assert_eq!(feeder.run(|gpu| gpu.download(&y))?, [7, 8]);
    Ok(())
}

fn an_unmet_condition_is_quoted_with_its_values() -> Outcome {
    first().run(|gpu| {
        let (x, mut y) = (gpu.upload(&[1, 2])?, gpu.zeros(6)?);
        let said = ["`repeat` requires `y.len() == x.len() * times`", "`y.len()` is 6", "is 8"];
        refused(repeat(gpu, &x, &mut y, 4), ErrorKind::InvalidInput, &said);
        assert_eq!(gpu.download(&y)?, [0; 6]);
        repeat(gpu, &x, &mut y, 3)?;
        assert_eq!(gpu.download(&y)?, [1, 1, 1, 2, 2, 2]);
        Ok(())
    })
}

fn a_condition_does_not_wrap() -> Outcome {
    first().run(|gpu| {
        let launched = repeat(gpu, &gpu.zeros(2)?, &mut gpu.zeros(2)?, (1 << 63) + 1);
        refused(launched, ErrorKind::InvalidInput, &["overflows", "9223372036854775809"]);
        let mut y = gpu.zeros(4)?;
        for (dims, side, n) in [
            ([1 << 16; 2], 2, 3),
            ([2; 2], 1 << 16, 3),
            ([2; 2], 2, 1 << 32),
            ([2; 2], 2, u64::MAX),
        ] {
            refused(
                is_given(gpu, &mut y, None, dims, side, n),
                ErrorKind::InvalidInput,
                &["overflows"],
            );
        }
        Ok(is_given(gpu, &mut y, None, [2; 2], 2, 3)?)
    })
}

const LARGE: u32 = u32::MAX;
const LOWEST: i32 = i32::MIN;

enum Width {
    Narrow = 8,
    Wide = 256,
}

#[expect(non_snake_case, reason = "a parameter may look like a constant")]
fn no_way_to_write_an_overflow_hides_it() -> Outcome {
    /// Each condition holds for the first argument, and overflows for the second.
    macro_rules! overflows {
        ($($name:ident: $ty:ty = $good:expr, $bad:expr => { $($condition:tt)* })*) => {$({
            #[kernels(source = r#"extern "C" __global__ void check(int n) {}"#)]
            unsafe extern "C" {
                #[requires($($condition)*)]
                #[grid(Grid::new(1, 1))]
                safe fn check(#[unchecked(type)] $name: $ty) {}
            }
            first().run(|gpu| check(gpu, $good))?;
            refused(first().run(|gpu| check(gpu, $bad)), ErrorKind::InvalidInput, &["overflows"]);
        })*};
    }
    overflows! {
        N: u32 = 1, LARGE => { N as i32 <= 4 }
        N: i32 = 1, LOWEST => { -N <= 4 }
        n: i32 = 0, 1 => { n == 0 || LARGE as i32 <= n }
        n: i32 = 0, 1 => { n == 0 || -LOWEST <= n }
        n: u32 = 8, 0 => { n == Width::Narrow as u32 || n == u32::from(Width::Wide as u8) }
        n: f32 = 2.5, -1.0 => { n as usize <= 4 }
        n: f32 = -0.5, f32::NAN => { n as usize <= 4 }
        n: u32 = 2, 1 << 16 => { { let mut all = n; all *= all; all <= 4 } }
        n: u32 = 2, LARGE => { { let mut all = 1; while all < n { all <<= 1 } all <= 4 } }
        n: u32 = 2, 1 << 16 => { matches!(n * n, 0..=4) }
        n: i32 = -2, 1 << 16 => { matches!(n, -1 | -2 | 0.. if n * n <= 4) }
        n: u32 = 2, 1 << 16 => { [n * n; 2].iter().all(move |all| all + 1 <= 5) }
        n: u32 = 2, 1 << 16 => { u32::pow(n, 2) <= 4 }
        n: u32 = 2, 1 << 16 => { n.mul(n) <= 4 }
        n: u32 = 2, LARGE => { n.cast_signed() <= 4 }
        n: u32 = 2, 0 => { n.ilog2() <= 4 }
        n: u32 = 2, 1 => { 16_u32.ilog(n) <= 4 }
        n: i32 = 2, -1 => { n.isqrt() <= 4 }
        n: i32 = 2, -1 => { LOWEST.div_euclid(n) <= 4 }
    }
    Ok(())
}

fn a_grid_does_not_wrap() -> Outcome {
    #[kernels(source = "__global__ void tiles(unsigned rows, unsigned tile) {}")]
    unsafe extern "C" {
        #[grid(Grid::new((rows * rows / tile) as usize, 1 << 5))]
        safe fn tiles(rows: u32, tile: u32) {}
    }
    first().run(|gpu| {
        for (rows, tile) in [((1 << 16) + 1, 1), (4, 0)] {
            refused(
                tiles(gpu, rows, tile),
                ErrorKind::InvalidInput,
                &["has the grid", "overflows", "`rows` is"],
            );
        }
        Ok(tiles(gpu, 4, 2)?)
    })
}

fn an_empty_buffer_is_not_a_missing_one() -> Outcome {
    first().run(|gpu| {
        let mut y = gpu.zeros(4)?;
        is_given(gpu, &mut y, Some(&mut gpu.zeros(0)?), [2; 2], 2, 3)?;
        assert_eq!(gpu.download(&y)?[0], 1);
        Ok(())
    })
}

fn a_kernel_can_be_launched_by_hand() -> Outcome {
    first().run(|gpu| {
        let (mut x, mut y) = (gpu.upload(&[10_u32, 20, 30])?, gpu.zeros::<u32>(3)?);
        let mut table = gpu.zeros::<u64>(2)?;
        let addresses = gpu.with_raw(|raw| Ok([raw.write(&mut x)?, raw.write(&mut y)?]))?;
        gpu.upload_into(&addresses.map(|address| address as u64), &mut table)?;
        gpu.with_raw(|raw| {
            let (function, mut table) = (rotate_function(raw)?, raw.read(&table)?);
            let _ = (raw.write(&mut x)?, raw.write(&mut y)?);
            let (stream, params) = (raw.stream(), &mut [(&raw mut table).cast()]);
            // SAFETY: the table points to two buffers with an element for each block.
            let status = unsafe {
                sys::cuLaunchCooperativeKernel(
                    function,
                    3,
                    1,
                    1,
                    1,
                    1,
                    1,
                    0,
                    stream,
                    params.as_mut_ptr(),
                )
            };
            assert_eq!(status, sys::CUresult::CUDA_SUCCESS);
            Ok(())
        })?;
        assert_eq!(gpu.download(&y)?, [21, 31, 11]);
        Ok(())
    })
}
