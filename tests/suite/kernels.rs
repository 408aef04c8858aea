//! Loading and launching kernels.

use affinity_core::{Device, ErrorKind, Grid, Result, kernels, on_each_device, sim};
use half::f16;

use crate::common::{add, first, refused};
use crate::harness::{Outcome, cases};

cases![
    grids_have_three_dimensions,
    scalars_and_structs_arrive_whole,
    options_reach_the_compiler,
    ptx_and_fatbins_load,
    a_cubin_loads_on_its_own_architecture: GPU,
    threads_and_devices_use_different_large_shared_sizes,
    a_grid_beyond_the_limits_is_refused,
    an_empty_grid_is_only_for_an_empty_batch,
    a_host_body_counts_zero_sized_elements,
    copies_count_zero_sized_elements,
    a_length_that_does_not_fit_is_refused,
    a_missing_kernel_is_named,
    a_kernel_that_an_unchecked_source_lacks_is_named: NVRTC,
    a_damaged_image_is_refused,
    bad_source_gives_the_compilers_log: GPU,
    a_declaration_that_disagrees_is_refused: NVRTC,
    a_module_compiles_once_and_loads_once_per_device: SIM,
];

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable, affinity_core::KernelStruct)]
#[repr(C)]
struct Affine {
    scale: f64,
    shift: f32,
    skip: u32,
}

#[kernels(file = "tests/kernels/shapes.cu")]
unsafe extern "C" {
    fn number(out: &mut [u32], width: u32, height: u32, depth: u32) {
        for i in 0..width * height * depth {
            out[i as usize] = 10000 * (i / width / height) + 100 * (i / width % height) + i % width;
        }
    }

    #[grid(Grid::new(1, 256).shared_memory(4 * x.len()))]
    safe fn reverse(x: &mut [u32], #[len(x)] n: u32) {
        x[..n as usize].reverse();
    }

    #[grid(Grid::new(1, 256))]
    safe fn affine(sign: u8, map: Affine, x: &[f16], y: &mut [f32], #[len(x, y)] n: u8) {
        for i in (0..usize::from(n)).filter(|&i| i != map.skip as usize) {
            y[i] =
                if sign == 0 { 1.0 } else { -1.0 } * (map.scale * x[i].to_f64()) as f32 + map.shift;
        }
    }
}

fn grids_have_three_dimensions() -> Outcome {
    first().run(|gpu| {
        let mut out = gpu.zeros(5 * 7 * 3)?;
        // SAFETY: `out` has a place for each point.
        unsafe { number(gpu, Grid::covering((5, 7, 3), (4, 2, 2)), &mut out, 5, 7, 3) }?;
        let expected = (0..3)
            .flat_map(|z| (0..7).flat_map(move |y| (0..5).map(move |x| 10000 * z + 100 * y + x)));
        assert_eq!(gpu.download(&out)?, expected.collect::<Vec<_>>());
        Ok(())
    })
}

fn scalars_and_structs_arrive_whole() -> Outcome {
    first().run(|gpu| {
        let (x, mut y) = (gpu.upload(&[1.0, 2.0, 0.5].map(f16::from_f32))?, gpu.zeros(3)?);
        affine(gpu, 1, Affine { scale: 4.0, shift: 0.25, skip: 1 }, &x, &mut y)?;
        assert_eq!(gpu.download(&y)?, [-3.75, 0.0, -1.75]);
        Ok(())
    })
}

#[kernels(source = r#"extern "C" __global__ void NAME(unsigned* x) { *x = ANSWER; }"#, options = ["-DANSWER=42", "-DNAME=answer"])]
unsafe extern "C" {
    fn answer(x: &mut [u32]) {
        x[0] = 42;
    }
}

fn options_reach_the_compiler() -> Outcome {
    first().run(|gpu| {
        let mut x = gpu.zeros(1)?;
        // SAFETY: one thread writes the one element.
        unsafe { answer(gpu, Grid::new(1, 1), &mut x) }?;
        assert_eq!(gpu.download(&x)?, [42]);
        Ok(())
    })
}

macro_rules! increment {
    ($name:ident, $($source:tt)*) => {
        #[kernels($($source)*)]
        unsafe extern "C" {
            #[link_name = "increment"]
            #[grid(Grid::for_len(x.len()))]
            safe fn $name(x: &mut [u32], #[len(x)] n: u32) {
                x[..n as usize].iter_mut().for_each(|x| *x += 1);
            }
        }
    };
}

const CUBIN: &[u8] = include_bytes!("../kernels/increment.sm_90.cubin");
const FATBIN: &[u8] = include_bytes!("../kernels/increment.fatbin");
increment!(from_ptx, ptx = include_str!("../kernels/increment.ptx"));
increment!(from_fatbin, image = FATBIN);
increment!(from_cubin, image = CUBIN);
increment!(from_short_cubin, image = CUBIN.split_at(1000).0);
increment!(from_short_fatbin, image = FATBIN.split_at(1000).0);
increment!(from_text, image = b"not an image");
increment!(from_bad_ptx, ptx = ".version 7.0\n.target sm_75\n.entry increment() { nonsense; }");
increment!(
    from_bad_source,
    source = "extern \"C\" __global__ void increment() {\n  undeclared_name;\n}",
    unchecked
);

fn ptx_and_fatbins_load() -> Outcome {
    first().run(|gpu| {
        let mut x = gpu.upload(&[1, 5])?;
        from_ptx(gpu, &mut x)?;
        from_fatbin(gpu, &mut x)?;
        assert_eq!(gpu.download(&x)?, [3, 7]);
        Ok(())
    })
}

fn a_cubin_loads_on_its_own_architecture() -> Outcome {
    first().run(|gpu| {
        let mut x = gpu.upload(&[1, 5])?;
        if gpu.compute_capability().0 == 9 {
            from_cubin(gpu, &mut x)?;
            assert_eq!(gpu.download(&x)?, [2, 6]);
        } else {
            refused(from_cubin(gpu, &mut x), ErrorKind::Compile, &["no code for this GPU"]);
        }
        Ok(())
    })
}

fn threads_and_devices_use_different_large_shared_sizes() -> Outcome {
    let work = |device: &Device<{ affinity_core::ANY }>, kib: u32| {
        device.new_stream()?.run(|gpu| {
            let values: Vec<u32> = (0..kib * 256).collect();
            let mut x = gpu.upload(&values)?;
            (0..21).try_for_each(|_| reverse(gpu, &mut x))?;
            assert!(gpu.download(&x)?.iter().eq(values.iter().rev()));
            Result::<()>::Ok(())
        })
    };
    on_each_device(|gpu| {
        let device = gpu.idle();
        std::thread::scope(|scope| {
            let threads = [64, 50, 56].map(|kib| scope.spawn(move || work(device, kib)));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    })?;
    Ok(())
}

fn a_grid_beyond_the_limits_is_refused() -> Outcome {
    first().run(|gpu| {
        let mut out = gpu.zeros(1)?;
        for (grid, why) in [
            (Grid::new(1, 2048), "blocks of 2048 x 1 x 1 threads; use from 1 to 1024"),
            (Grid::new(1, (64, 32)), "blocks of 64 x 32 x 1 threads"),
            (Grid::new(1, (1, 1, 128)), "at most 1024 x 1024 x 64"),
            (Grid::new(1, (usize::MAX, usize::MAX)), "threads"),
            (Grid::covering(8, 0), "blocks of 0 x 1 x 1 threads"),
            (Grid::new((1, 65536), 1), "1 x 65536 x 1 blocks"),
            (Grid::for_len(usize::MAX), "blocks; use at most 2147483647"),
            (Grid::new(1, 1).shared_memory(1 << 32), "4294967296 bytes of dynamic shared memory"),
        ] {
            // SAFETY: `out` has a place for the one point.
            refused(
                unsafe { number(gpu, grid, &mut out, 1, 1, 1) },
                ErrorKind::InvalidInput,
                &["`number`", why],
            );
        }
        add(gpu, 1, &mut out)?;
        assert_eq!(gpu.download(&out)?, [1]);
        Ok(())
    })
}

#[kernels(source = "__global__ void no_blocks(const unsigned* x, unsigned* y) {}")]
unsafe extern "C" {
    #[grid(Grid::new(x.len() / 128, 128))]
    safe fn no_blocks(x: &[u32], y: &mut [u32]) {}
}

fn an_empty_grid_is_only_for_an_empty_batch() -> Outcome {
    first().run(|gpu| {
        let mut x = gpu.zeros(1)?;
        // SAFETY: no thread runs.
        let short = unsafe { answer(gpu, Grid::new((3, 0), 1), &mut x) };
        refused(short, ErrorKind::InvalidInput, &["3 x 0 x 1 blocks", "`x` has 1 elements"]);
        // SAFETY: as above.
        unsafe { answer(gpu, Grid::new((3, 0), 1), &mut x.slice_mut(..0)) }?;
        let empty = gpu.zeros(0)?;
        no_blocks(gpu, &empty, &mut x)?;
        refused(no_blocks(gpu, &gpu.zeros(2)?, &mut x), ErrorKind::InvalidInput, &["`y` has 1"]);
        assert_eq!(gpu.download(&x)?, [0]);
        Ok(())
    })
}

fn a_length_that_does_not_fit_is_refused() -> Outcome {
    first().run(|gpu| {
        let launched =
            affine(gpu, 0, bytemuck::Zeroable::zeroed(), &gpu.zeros(256)?, &mut gpu.zeros(256)?);
        refused(launched, ErrorKind::InvalidInput, &["256 elements", "`n: u8`", "`affine`"]);
        Ok(())
    })
}

#[kernels(ptx = include_str!("../kernels/increment.ptx"))]
unsafe extern "C" {
    #[grid(Grid::new(1, 1))]
    safe fn incrment() {}

    #[link_name = "increment"]
    fn too_few(x: &mut [u32]);

    #[link_name = "increment"]
    fn too_wide(x: &mut [u32], n: u64);
}

fn a_missing_kernel_is_named() -> Outcome {
    refused(
        first().run(incrment),
        ErrorKind::Kernel,
        &["`incrment` is not in its module", "extern \"C\""],
    );
    Ok(())
}

fn a_kernel_that_an_unchecked_source_lacks_is_named() -> Outcome {
    #[kernels(source = include_str!("../kernels/shapes.cu"), unchecked)]
    unsafe extern "C" {
        #[grid(Grid::new(1, 1))]
        safe fn nowhere();
    }
    refused(first().run(nowhere), ErrorKind::Kernel, &["`nowhere` is not in its module"]);
    Ok(())
}

fn a_damaged_image_is_refused() -> Outcome {
    first().run(|gpu| {
        let mut x = gpu.zeros(1)?;
        refused(
            from_short_cubin(gpu, &mut x),
            ErrorKind::Compile,
            &["`increment`", "cut short at 1000 bytes"],
        );
        refused(from_short_fatbin(gpu, &mut x), ErrorKind::Compile, &["cut short"]);
        refused(from_text(gpu, &mut x), ErrorKind::Compile, &["neither a cubin nor a fatbin"]);
        Ok(())
    })
}

fn bad_source_gives_the_compilers_log() -> Outcome {
    first().run(|gpu| {
        let mut x = gpu.zeros(1)?;
        refused(
            from_bad_source(gpu, &mut x),
            ErrorKind::Compile,
            &["`increment`", "kernels.cu(2)", "undeclared_name"],
        );
        refused(from_bad_ptx(gpu, &mut x), ErrorKind::Compile, &["not valid", "nonsense"]);
        from_ptx(gpu, &mut x)?;
        assert_eq!(gpu.download(&x)?, [1]);
        Ok(())
    })
}

fn a_declaration_that_disagrees_is_refused() -> Outcome {
    first().run(|gpu| {
        let (mut x, grid) = (gpu.zeros(1)?, Grid::new(1, 1));
        // SAFETY: neither is launched.
        let (few, wide) = unsafe { (too_few(gpu, grid, &mut x), too_wide(gpu, grid, &mut x, 1)) };
        refused(few, ErrorKind::Kernel, &["has 2 parameters, but is declared with 1"]);
        refused(wide, ErrorKind::Kernel, &["takes 4 bytes for `n`, but is declared with 8"]);
        Ok(())
    })
}

fn a_module_compiles_once_and_loads_once_per_device() -> Outcome {
    let (launched, calls) = sim::record_calls(|| {
        [0, 1, 0, 1].into_iter().try_for_each(|slot| {
            Device::pick(slot)?.run(|gpu| {
                reverse(gpu, &mut gpu.zeros(4)?)?;
                affine(gpu, 0, bytemuck::Zeroable::zeroed(), &gpu.zeros(4)?, &mut gpu.zeros(4)?)
            })
        })
    });
    let count = |name| calls.iter().filter(|call| **call == name).count();
    assert_eq!(
        (count("nvrtcCompileProgram"), count("cuModuleLoadData"), count("cuLaunchKernel")),
        (1, 2, 8)
    );
    Ok(launched?)
}

/// It has no bytes, and as much alignment as device memory.
#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(256))]
struct Unit;

#[kernels(source = r#"
    extern "C" __global__ void count(
        const void* x, unsigned n, void* y, unsigned m, const void* z, unsigned k, unsigned* out
    ) { out[0] = n; out[1] = m; out[2] = k; }"#)]
unsafe extern "C" {
    #[requires(out.len() == 3)]
    #[grid(Grid::new(1, 1))]
    safe fn count(
        x: &[[f32; 0]],
        #[len(x)] n: u32,
        y: &mut [Unit],
        #[len(y)] m: u32,
        z: Option<&[()]>,
        #[len(z)] k: u32,
        out: &mut [u32],
    ) {
        out.copy_from_slice(&[x.len(), y.len(), z.map_or(0, <[()]>::len)].map(|len| len as u32));
    }
}

fn a_host_body_counts_zero_sized_elements() -> Outcome {
    first().run(|gpu| {
        let (x, mut y, z, mut out) = (gpu.zeros(5)?, gpu.zeros(9)?, gpu.zeros(7)?, gpu.zeros(3)?);
        count(gpu, &x, &mut y.slice_mut(3..), Some(&z), &mut out)?;
        assert_eq!(gpu.download(&out)?, [5, 6, 7]);
        gpu.replay(&mut gpu.capture(|gpu| count(gpu, &x.slice(1..), &mut y, None, &mut out))?)?;
        assert_eq!(gpu.download(&out)?, [4, 9, 0]);
        Ok(())
    })
}

fn copies_count_zero_sized_elements() -> Outcome {
    first().run(|gpu| {
        let (mut x, units) = (gpu.upload(&[Unit; 5])?, [Unit; 5]);
        let mut y = gpu.duplicate(&x)?;
        gpu.fill(&mut x, Unit)?;
        gpu.zero(&mut x)?;
        gpu.copy(&x, &mut y)?;
        refused(gpu.copy(&x.slice(1..), &mut y), ErrorKind::LengthMismatch, &[]);
        gpu.upload_into(&units, &mut y)?;
        gpu.download_into(&y, &mut [Unit; 5])?;
        assert_eq!(gpu.download(&y)?, units);
        assert_eq!(pollster::block_on(gpu.download_async(&y))?, units);
        let pinned = gpu.upload_pinned(gpu.pin(units.to_vec())?, &mut x)?.wait()?;
        assert_eq!(pinned.into_vec(), units);
        assert_eq!(gpu.download_pinned(&x, gpu.pinned(5)?)?.wait()?.into_vec(), units);
        for device in Device::all()?.iter().take(2) {
            assert_eq!(device.run(|other| other.download(&other.fetch(&x)?))?, units);
        }
        Ok(())
    })
}
