//! CUDA files as people write and save them, and kernels with C++ names.

use std::sync::atomic::{AtomicUsize, Ordering};

use affinity_core::{Device, ErrorKind, Grid, kernels, sim};

use crate::common::{first, refused};
use crate::harness::{Outcome, cases};

cases![
    a_file_loads_with_its_headers_however_it_was_saved,
    cpp_names_work_under_nvrtc,
    cpp_names_work_in_checked_ptx,
    cpp_names_work_in_ptx_alone,
    cpp_names_work_in_an_image,
    a_missing_kernel_lists_the_others,
    a_kernel_for_other_gpus_fails_alone: NVRTC,
    an_overload_that_is_not_singled_out_lists_the_symbols,
    ptx_shows_a_float_declared_as_an_integer,
    a_floats_bits_need_a_waiver,
    code_can_come_at_run_time: SIM,
];

#[kernels(
    file = "tests/kernels/with space/saved.cu",
    include = ["tests/kernels/include"],
    define = ["OFFSET=5"]
)]
unsafe extern "C" {
    #[requires(y.len() <= 1024)]
    #[grid(Grid::new(1, y.len()))]
    safe fn step(y: &mut [u32]) {
        y.iter_mut().for_each(|y| *y = *y * 100 + 5);
    }
}

fn a_file_loads_with_its_headers_however_it_was_saved() -> Outcome {
    first().run(|gpu| {
        let mut y = gpu.upload(&[1, 2])?;
        step(gpu, &mut y)?;
        assert_eq!(gpu.download(&y)?, [105, 205]);
        Ok(())
    })
}

/// A case that runs each kernel of names.cu from this code.
macro_rules! each_name {
    ($case:ident, $($code:tt)*) => {
        fn $case() -> Outcome {
            #[kernels($($code)*)]
            unsafe extern "C" {
                #[link_name = "ops::amount"]
                static amount: u32;

                fn mangled(y: &mut [u32]) { y[0] += 1 }
                fn internal(y: &mut [u32]) { y[0] += 10 }

                #[link_name = "ops::inner::nested"]
                fn nested(y: &mut [u32]) { y[0] += *amount }

                #[link_name = "ops::add<uint32_t, 1000>"]
                fn add_some(y: &mut [u32]) { y[0] += 1000 }

                #[link_name = "ops::add<unsigned int,20000>"]
                fn add_more(y: &mut [u32]) { y[0] += 20_000 }

                #[link_name = "overloaded"]
                fn by_integer(y: &mut [u32], by: u32) { y[0] += by }

                #[link_name = "overloaded"]
                fn by_float(y: &mut [u32], by: f32) { y[0] += 2 * by as u32 }
            }

            first().run(|gpu| {
                let (mut y, one) = (gpu.zeros(1)?, Grid::new(1, 1));
                amount.write(gpu, &100)?;
                // SAFETY: in each, one thread writes the one element.
                unsafe {
                    mangled(gpu, one, &mut y)?;
                    internal(gpu, one, &mut y)?;
                    nested(gpu, one, &mut y)?;
                    add_some(gpu, one, &mut y)?;
                    add_more(gpu, one, &mut y)?;
                    by_integer(gpu, one, &mut y, 300_000)?;
                    by_float(gpu, one, &mut y, 2e6)?;
                }
                assert_eq!(gpu.download(&y)?, [4_321_111]);
                Ok(())
            })
        }
    };
}

const PTX: &str = include_str!("../kernels/names.ptx");
each_name!(cpp_names_work_under_nvrtc, file = "tests/kernels/names.cu");
each_name!(cpp_names_work_in_checked_ptx, file = "tests/kernels/names.cu", ptx = PTX);
each_name!(cpp_names_work_in_ptx_alone, ptx = format!("\u{feff}{}", PTX.replace('\n', "\r\n")));
each_name!(cpp_names_work_in_an_image, image = include_bytes!("../kernels/names.fatbin"));

#[kernels(ptx = PTX)]
unsafe extern "C" {
    #[link_name = "ops::add<float, 1000>"]
    fn not_compiled(y: &mut [u32]) {
        y[0] = 1;
    }

    #[link_name = "overloaded"]
    fn ambiguous(y: &mut [u32], by: [u8; 4]) {
        y[0] = 1;
    }

    #[link_name = "mixed"]
    fn integer_scale(y: &mut [u32], scale: i32, shift: i32) {
        y[0] = 1;
    }

    #[link_name = "mixed"]
    fn float_shift(y: &mut [u32], scale: f32, shift: f32) {
        y[0] = 1;
    }

    #[link_name = "mixed"]
    fn unsigned_scale(y: &mut [u32], scale: u32, shift: u32) {
        y[0] = 1;
    }

    #[link_name = "mixed"]
    fn as_bits(y: &mut [u32], #[unchecked(type)] scale: u32, shift: u32) {
        y[0] = (y[0] as f32 * f32::from_bits(scale)) as u32 + shift;
    }
}

fn a_missing_kernel_lists_the_others() -> Outcome {
    first().run(|gpu| {
        // SAFETY: one thread writes the one element.
        let launched = unsafe { not_compiled(gpu, Grid::new(1, 1), &mut gpu.zeros(1)?) };
        let there = ["`ops::add<unsigned int, 1000>`", "`ops::inner::nested`", "`mixed`"];
        refused(launched, ErrorKind::Kernel, &there);
        Ok(())
    })
}

#[kernels(source = r"
    #if __CUDA_ARCH__ < 600
    __global__ void old(int* y) {}
    template <class T> __global__ void old_template(T* y) {}
    #endif
    template <int K> __global__ void any(int* y) { *y = K; }")]
unsafe extern "C" {
    fn old(y: &mut [i32]);

    #[link_name = "old_template<int>"]
    fn old_template(y: &mut [i32]);

    #[link_name = "any<3>"]
    fn any(y: &mut [i32]);
}

fn a_kernel_for_other_gpus_fails_alone() -> Outcome {
    first().run(|gpu| {
        let (mut y, one) = (gpu.zeros(1)?, Grid::new(1, 1));
        // SAFETY: in each, one thread writes at most the one element.
        unsafe {
            for launched in [old(gpu, one, &mut y), old_template(gpu, one, &mut y)] {
                refused(launched, ErrorKind::Kernel, &["compute capability", "`any<3>`"]);
            }
            any(gpu, one, &mut y)?;
        }
        assert_eq!(gpu.download(&y)?, [3]);
        Ok(())
    })
}

fn an_overload_that_is_not_singled_out_lists_the_symbols() -> Outcome {
    first().run(|gpu| {
        // SAFETY: one thread writes the one element.
        let launched = unsafe { ambiguous(gpu, Grid::new(1, 1), &mut gpu.zeros(1)?, [0; 4]) };
        refused(launched, ErrorKind::Kernel, &["_Z10overloadedPjf", "_Z10overloadedPjj"]);
        Ok(())
    })
}

fn ptx_shows_a_float_declared_as_an_integer() -> Outcome {
    first().run(|gpu| {
        let (mut y, one) = (gpu.zeros(1)?, Grid::new(1, 1));
        // SAFETY: in each, one thread writes the one element.
        let (scale, shift) = unsafe {
            (integer_scale(gpu, one, &mut y, 2, 1), float_shift(gpu, one, &mut y, 2.0, 1.0))
        };
        refused(scale, ErrorKind::Kernel, &["takes a float for `scale`", "`i32`"]);
        refused(shift, ErrorKind::Kernel, &["takes an integer", "`shift`", "`f32`"]);
        assert_eq!(gpu.download(&y)?, [0]);
        Ok(())
    })
}

fn a_floats_bits_need_a_waiver() -> Outcome {
    first().run(|gpu| {
        let mut y = gpu.upload(&[4])?;
        // SAFETY: one thread writes the one element.
        let unwaived = unsafe { unsigned_scale(gpu, Grid::new(1, 1), &mut y, 3, 1) };
        refused(unwaived, ErrorKind::Kernel, &["takes a float for `scale`", "#[unchecked(type)]"]);
        // SAFETY: as above.
        unsafe { as_bits(gpu, Grid::new(1, 1), &mut y, 2.5_f32.to_bits(), 1) }?;
        assert_eq!(gpu.download(&y)?, [11]);
        Ok(())
    })
}

static EVALUATIONS: AtomicUsize = AtomicUsize::new(0);

fn late_ptx() -> std::io::Result<String> {
    match EVALUATIONS.fetch_add(1, Ordering::Relaxed) {
        0 => Err(std::io::Error::other("not built yet")),
        _ => Ok(PTX.to_owned()),
    }
}

#[kernels(ptx = late_ptx()?)]
unsafe extern "C" {
    #[link_name = "mangled"]
    #[requires(!y.is_empty())]
    #[grid(Grid::new(1, 1))]
    safe fn late(y: &mut [u32]) {
        y[0] += 1;
    }
}

fn code_can_come_at_run_time() -> Outcome {
    let launch = |slot| Device::pick(slot)?.run(|gpu| late(gpu, &mut gpu.zeros(1)?));
    assert!(sim::is_active() && EVALUATIONS.load(Ordering::Relaxed) == 0);
    refused(launch(0), ErrorKind::Compile, &["`mangled`", "not built yet"]);
    [0, 1, 0].into_iter().try_for_each(launch)?;
    assert_eq!(EVALUATIONS.load(Ordering::Relaxed), 2);
    Ok(())
}
