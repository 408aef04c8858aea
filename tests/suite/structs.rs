//! Structs as parameters, and behind pointers.

use affinity_core::{
    ANY, Device, DeviceSlice, ErrorKind, GraphCache, Grid, KernelStruct, Pod, Stream, kernels,
    launchers,
};

use crate::common::{add, first, refused, second, stall};
use crate::harness::{Outcome, cases};

cases![
    a_struct_passes_its_buffers_and_numbers,
    its_buffers_are_ordered_between_streams,
    a_graph_follows_its_fields,
    another_devices_buffer_in_it_is_refused: TWO,
    a_generic_one_serves_each_instance: NVRTC,
    the_interpreter_knows_where_its_buffers_end: NVRTC | SIM,
    a_launcher_takes_one,
    elements_that_only_the_compiler_knows_are_compared_at_the_load: NVRTC,
];

#[derive(KernelStruct)]
#[repr(C)]
struct Inputs<'a, const N: usize> {
    x: &'a DeviceSlice<N, u32>,
    bias: Option<&'a DeviceSlice<N, u32>>,
    n: i64,
}

#[derive(Clone, Copy, Pod, bytemuck::Zeroable, KernelStruct)]
#[repr(C)]
struct Scale {
    shift: i8,
    padding: [u8; 3],
    factor: u32,
}

#[derive(KernelStruct)]
#[repr(C)]
struct Params<'a, const N: usize> {
    inputs: Inputs<'a, N>,
    adds: bool,
    y: &'a mut DeviceSlice<N, u32>,
    scale: Scale,
}

#[derive(KernelStruct)]
#[repr(C)]
struct Pair<'a, const N: usize, T>(&'a DeviceSlice<N, T>, &'a mut DeviceSlice<N, T>);

#[kernels(file = "tests/kernels/structs.cu")]
unsafe extern "C" {
    #[requires(params.inputs.x.len() == params.y.len() && params.inputs.n as usize == params.y.len())]
    #[requires(params.inputs.bias.is_none_or(|bias| bias.len() == 1))]
    #[grid(Grid::for_len(params.y.len()))]
    safe fn apply(params: Params<'_, N>) {
        let (Scale { shift, factor, .. }, bias) =
            (params.scale, params.inputs.bias.map_or(0, |bias| bias[0]));
        for (y, x) in params.y.iter_mut().zip(params.inputs.x) {
            *y = ((x * factor) << shift) + bias + if params.adds { *y } else { 0 };
        }
    }

    #[instances(f32 = "copy_one<float>", u8 = "copy_one<unsigned char>")]
    #[grid(Grid::new(1, 1))]
    fn copy_one<T>(pair: Pair<'_, N, T>, past: i32);
}

fn times<'a, const N: usize>(
    factor: u32,
    x: &'a DeviceSlice<N, u32>,
    y: &'a mut DeviceSlice<N, u32>,
) -> Params<'a, N> {
    let inputs = Inputs { x, bias: None, n: x.len().try_into().unwrap() };
    Params { inputs, adds: false, y, scale: Scale { shift: 0, padding: [0; 3], factor } }
}

fn a_struct_passes_its_buffers_and_numbers() -> Outcome {
    first().run(|gpu| {
        let (x, bias, mut y) = (gpu.upload(&[1, 2, 3])?, gpu.upload(&[100])?, gpu.zeros(3)?);
        apply(gpu, times(5, &x, &mut y))?;
        let mut params = times(3, &x, &mut y);
        (params.inputs.bias, params.adds, params.scale.shift) = (Some(&*bias), true, 1);
        apply(gpu, params)?;
        assert_eq!(gpu.download(&y)?, [111, 122, 133]);
        refused(apply(gpu, times(1, &bias, &mut y)), ErrorKind::InvalidInput, &["params.y.len()"]);
        Ok(())
    })
}

fn its_buffers_are_ordered_between_streams() -> Outcome {
    let (writer, reader) = (first().new_stream()?, first().new_stream()?);
    let (mut x, mut y) =
        first().run(|gpu| Ok::<_, affinity_core::Error>((gpu.zeros(4)?, gpu.zeros(4)?)))?;
    writer.run(|gpu| stall(gpu, 5000).and_then(|()| add(gpu, 7, &mut x)))?;
    reader.run(|gpu| stall(gpu, 1000).and_then(|()| apply(gpu, times(2, &x, &mut y))))?;
    assert_eq!(writer.run(|gpu| add(gpu, 1, &mut x).and_then(|()| gpu.download(&y)))?, [14; 4]);
    Ok(())
}

fn a_graph_follows_its_fields() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let (mut x, mut y, mut cache) = (gpu.upload(&[1; 4])?, gpu.zeros(4)?, GraphCache::new());
        for factor in 1..=5 {
            gpu.graphed(&mut cache, |gpu| {
                let mut between = gpu.zeros(4)?;
                apply(gpu, times(factor, &x, &mut between))?;
                apply(gpu, times(2, &between, &mut y))
            })?;
            std::mem::swap(&mut x, &mut y);
        }
        assert_eq!(gpu.download(&x)?, [120 * 32; 4]);
        assert!(cache.stats().patched > 0, "{:?}", cache.stats());
        Ok(())
    })
}

fn another_devices_buffer_in_it_is_refused() -> Outcome {
    let x = second().run(|gpu| gpu.zeros::<u32>(1))?.into_any();
    Device::<ANY>::pick(0)?.run(|gpu| {
        refused(apply(gpu, times(1, &x, &mut gpu.zeros(1)?)), ErrorKind::WrongDevice, &["buffer"]);
        Ok(())
    })
}

fn a_generic_one_serves_each_instance() -> Outcome {
    first().run(|gpu| {
        let (mut floats, mut bytes) = (gpu.zeros(1)?, gpu.zeros(1)?);
        // SAFETY: each buffer has an element.
        unsafe {
            copy_one(gpu, Pair(&gpu.upload(&[1.5_f32])?, &mut floats), 0)?;
            copy_one(gpu, Pair(&gpu.upload(&[9_u8])?, &mut bytes), 0)?;
        }
        assert_eq!((gpu.download(&floats)?, gpu.download(&bytes)?), (vec![1.5], vec![9]));
        Ok(())
    })
}

fn the_interpreter_knows_where_its_buffers_end() -> Outcome {
    first().run(|gpu| {
        let (x, mut y) = (gpu.zeros::<f32>(1)?, gpu.zeros(4)?);
        // SAFETY: it is not sound, which the simulator is to report.
        unsafe { copy_one(gpu, Pair(&x, &mut y.slice_mut(..2)), 2) }?;
        refused(gpu.synchronize(), ErrorKind::DeviceLost, &["`pair`", "structs.cu"]);
        Ok(())
    })
}

fn a_launcher_takes_one() -> Outcome {
    #[repr(C)]
    struct Raw(*const u32, *const u32, i64);

    /// The first element of `x`, plus `n`.
    #[unsafe(no_mangle)]
    unsafe extern "C" fn suite_first(
        inputs: Raw,
        stream: affinity_core::cudarc::driver::sys::CUstream,
    ) -> i64 {
        assert!(inputs.1.is_null());
        // SAFETY: the stream and the buffer are the caller's, and outlive the call.
        let read = unsafe { Stream::<ANY>::from_raw(std::ptr::null_mut(), stream) }
            .unwrap()
            .run(|gpu| gpu.download(&unsafe { gpu.borrow_raw(inputs.0, 1) }?));
        i64::from(read.unwrap()[0]) + inputs.2
    }

    #[launchers(source = r#"struct Inputs { const unsigned *x, *bias; long n; };
        extern "C" long suite_first(Inputs inputs, cudaStream_t stream);"#)]
    unsafe extern "C" {
        #[link_name = "suite_first"]
        fn first_plus(inputs: Inputs<'_, N>, #[stream] stream: usize) -> i64 {
            i64::from(inputs.x[0]) + inputs.n
        }
    }
    let mut x = first().run(|gpu| gpu.zeros(1))?;
    first().new_stream()?.run(|gpu| stall(gpu, 5000).and_then(|()| add(gpu, 7, &mut x)))?;
    // SAFETY: `x` has an element.
    let sum = first().run(|gpu| unsafe { first_plus(gpu, Inputs { x: &x, bias: None, n: 30 }) })?;
    assert_eq!(sum, 37);
    Ok(())
}

fn elements_that_only_the_compiler_knows_are_compared_at_the_load() -> Outcome {
    #[kernels(file = "tests/kernels/structs.cu")]
    unsafe extern "C" {
        #[link_name = "last_of_three"]
        #[grid(Grid::new(1, 1))]
        fn right(x: &[[u32; 3]], y: &mut [u32]);

        #[link_name = "last_of_three"]
        #[grid(Grid::new(1, 1))]
        fn wrong(x: &[u32], y: &mut [u32]);

        #[link_name = "last_of_three"]
        #[unchecked(type)]
        #[grid(Grid::new(1, 1))]
        fn waived(x: &[u32], y: &mut [u32]);
    }
    first().run(|gpu| {
        let (flat, mut y) = (gpu.upload(&[4, 5, 6])?, gpu.zeros(2)?);
        // SAFETY: each `x` has three numbers.
        unsafe {
            right(gpu, &gpu.upload(&[[1, 2, 3]])?, &mut y)?;
            refused(
                wrong(gpu, &flat, &mut y),
                ErrorKind::Kernel,
                &["structs of 12 bytes for `x`", "`u32`, which has 4"],
            );
            waived(gpu, &flat, &mut y.slice_mut(1..))?;
        }
        assert_eq!(gpu.download(&y)?, [3, 6]);
        Ok(())
    })
}
