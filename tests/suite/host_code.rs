//! Files that were written for nvcc load as they are, and mean what they mean there.

use affinity_core::{ErrorKind, Grid, kernels};

use crate::common::first;
use crate::harness::{Outcome, cases};

cases![
    a_whole_program_loads_with_a_second_file: NVRTC,
    each_source_stores_what_it_does_under_nvcc: NVRTC,
    a_macro_of_a_host_header_is_right_or_an_error: NVRTC,
    an_architecture_among_the_options_is_kept: NVRTC,
    the_gpus_own_instructions_compile: GPU,
];

fn a_whole_program_loads_with_a_second_file() -> Outcome {
    #[kernels(file = ["tests/kernels/program.cu", "tests/kernels/after_program.cu"])]
    unsafe extern "C" {
        #[link_name = "scale<int>"]
        #[grid(Grid::new(1, y.len()))]
        safe fn scale(y: &mut [i32], factor: i32);

        #[requires(y.len() == 1)]
        #[grid(Grid::new(1, 1))]
        safe fn threads(y: &mut [i32]);
    }
    first().run(|gpu| {
        let mut y = gpu.upload(&[1, 2, 0])?;
        scale(gpu, &mut y.slice_mut(..2), 10)?;
        threads(gpu, &mut y.slice_mut(2..))?;
        assert_eq!(gpu.download(&y)?, [74, 84, 128]);
        Ok(())
    })
}

/// What the kernel `k` stores, in a source that ends in host code.
macro_rules! stored {
    ($source:literal $(, $option:literal)?) => {{
        #[kernels(source = concat!($source, "\nint main() { k<<<1, 1>>>(0); }"), options = [$($option)?])]
        unsafe extern "C" {
            fn k(y: &mut [i32]);
        }
        first().run(|gpu| {
            let mut y = gpu.zeros(1)?;
            // SAFETY: each kernel writes one number.
            unsafe { k(gpu, Grid::new(1, 1), &mut y) }?;
            gpu.download(&y).map(|y| y[0])
        })
    }};
}

/// The numbers are those of nvcc 13.0 on Linux.
fn each_source_stores_what_it_does_under_nvcc() -> Outcome {
    let aligned = stored!(
        "#ifdef __GNUC__\n#define ALIGN __attribute__((aligned(16)))\n#else\n#define ALIGN\n#endif
        struct ALIGN A { int v; }; __global__ void k(int* y) { *y = sizeof(A); }"
    );
    let copied = stored!(
        "#include <type_traits>
        struct A { int v; A(const A& o) : v(o.v) {} }; __global__ void k(int* y) { *y = 10 + std::is_trivially_copyable<A>::value; }"
    );
    let detected = stored!(
        "struct A { int width() const { return 1; } };
        template <class T> __device__ auto f(int) -> decltype(T().width(), char()); template <class T> __device__ long f(...);
        __global__ void k(int* y) { *y = sizeof(f<A>(0)); }"
    );
    let with_table = stored!(
        "struct A { int v; virtual int f() { return 1; } }; __global__ void k(int* y) { *y = sizeof(A); }"
    );
    assert_eq!([aligned?, copied?, detected?, with_table?], [16, 10, 1, 16]);

    let long = stored!(
        "template <class T> struct W { static const int v = 1; }; template <> struct W<long> { static const int v = 7; };
        __global__ void k(int* y) { *y = W<int64_t>::v; }"
    );
    let size = stored!(
        "#include <stdint.h>
        template <class T> __device__ int f(T) { return 1; } __device__ int f(uint64_t) { return 7; }
        __global__ void k(int* y) { *y = f(size_t(0)); }"
    );
    let branch = stored!(
        "#include <cuda_fp16.h>
        constexpr __device__ int min(int a, char b) { return 7; }
        __global__ void k(int* y) {\n#ifdef __CUDA_FP16_TYPES_EXIST__\n*y = min(1, 'a');\n#endif\n}"
    );
    let promoted =
        stored!("#include <cmath>\n__global__ void k(int* y) { *y = sizeof(std::pow(2.f, 2)); }");
    let wide =
        stored!("__global__ void k(int* y) { *y = ((unsigned __int128)(*y + 9) << 64) >> 64; }");
    let limit = stored!(
        "#include <limits>\n#include <cuda/atomic>\n__global__ void k(int* y) { *y = std::numeric_limits<int>::digits; }"
    );
    let order = stored!(
        "__global__ void k(int* y) {\n#if __BYTE_ORDER__ != __ORDER_BIG_ENDIAN__\n*y = __SIZEOF_POINTER__;\n#endif\n}"
    );
    let library = stored!(
        "#include <cublas_v2.h>\n#include <chrono>\nusing namespace std::chrono; __global__ void k(int* y) { *y = sizeof(__nv_bfloat16); }"
    );
    assert_eq!([order?, library?], [8, 2]);
    assert_eq!([long?, size?, branch?, promoted?, wide?, limit?], [7, 7, 7, 8, 9, 31]);
    Ok(())
}

fn a_macro_of_a_host_header_is_right_or_an_error() -> Outcome {
    let outcome = stored!(
        "#include <cublas_v2.h>\n#if CUBLAS_VER_MAJOR >= 12\n#define W 7\n#else\n#define W 1\n#endif
        __global__ void k(int* y) { *y = W; }"
    );
    match outcome {
        Ok(value) => assert_eq!(value, 7),
        Err(error) => assert!(
            error.kind() == ErrorKind::Compile && error.to_string().contains("cublas"),
            "{error}"
        ),
    }
    Ok(())
}

fn an_architecture_among_the_options_is_kept() -> Outcome {
    if first().compute_capability() == (9, 0) {
        assert_eq!(
            stored!("__global__ void k(int* y) { *y = __CUDA_ARCH__; }", "-arch=sm_90a")?,
            900
        );
    }
    assert_eq!(
        stored!("__global__ void k(int* y) { *y = __CUDA_ARCH__; }", "-arch=compute_75")?,
        750
    );
    Ok(())
}

fn the_gpus_own_instructions_compile() -> Outcome {
    #[kernels(file = "tests/kernels/wgmma.cu")]
    unsafe extern "C" {
        #[requires(y.len() == 512)]
        #[grid(Grid::new(1, 128))]
        safe fn product_of_constants(a: f32, b: f32, y: &mut [f32]);
    }
    first().run(|gpu| {
        let mut y = gpu.zeros(512)?;
        let launched = product_of_constants(gpu, 1.5, 3.0, &mut y);
        if gpu.compute_capability() == (9, 0) {
            launched?;
            assert_eq!(gpu.download(&y)?, [16.0 * 4.5; 512]);
        } else {
            assert!(launched.is_err());
        }
        Ok(())
    })
}
