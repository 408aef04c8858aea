//! What is known of the compiler and of the headers that the reader does not open.

/// Headers of C, C++, POSIX and the toolkit, without their `.h`. None defines a kernel for users.
const HEADERS: &str = "assert complex ctype errno fenv float inttypes iso646 limits locale math memory setjmp \
    signal stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib string strings time wchar \
    alloca dirent dlfcn endian fcntl getopt glob altivec malloc mpi omp pthread sched unistd windows \
    builtin_types channel_descriptor common_functions cooperative_groups cuComplex cuda cudaProfiler \
    cudaTypedefs cuda_awbarrier cuda_awbarrier_primitives cuda_bf16 cuda_device_runtime_api cuda_fp16 cuda_fp4 \
    cuda_fp6 cuda_fp8 cuda_occupancy cuda_pipeline cuda_pipeline_primitives cuda_profiler_api cuda_runtime \
    cuda_runtime_api cublas cublasLt cublas_api cublas_v2 cudnn cudnn_frontend cufft curand curand_kernel \
    cusolverDn cusparse device_atomic_functions device_functions device_launch_parameters device_types \
    driver_functions driver_types host_defines library_types math_constants math_functions mma nccl nvml nvrtc \
    nvToolsExt surface_types texture_types vector_functions vector_types";

/// Folders of such headers.
const FOLDERS: &str = "arpa bits cooperative_groups crt cub cuda linux netinet nv nvtx3 sys thrust ATen c10 torch pybind11";

/// Whether an included name is a header of the system or the toolkit. C++'s have no extension.
pub fn is_system_header(name: &str) -> bool {
    let among = |list: &str, word: &str| list.split(' ').any(|known| known == word);
    match name.split_once('/') {
        Some((folder, _)) => among(FOLDERS, folder),
        None => match name.split_once('.') {
            None => true,
            Some((stem, "h" | "hpp")) => {
                among(HEADERS, stem)
                    || ["sm_", "arm_"].iter().any(|start| stem.starts_with(start))
                    || stem.ends_with("intrin")
            }
            Some(_) => false,
        },
    }
}

/// The headers that only the host can use, with how the names of their macros begin. A `*` stands for any ending.
const HOST_HEADERS: [(&str, &str); 12] = [
    ("cublas*", "CUBLAS"),
    ("cudnn*", "CUDNN"),
    ("cufft*", "CUFFT"),
    ("cusolver* cusparse*", "CUSOLVER CUSPARSE"),
    ("nccl.h mpi.h omp.h", "NCCL MPI_ OMPI_"),
    (
        "nvml.h nvrtc.h nvToolsExt.h nvtx3/* cuda_profiler_api.h cudaProfiler.h cuda_occupancy.h",
        "NVML NVTX",
    ),
    ("thrust/* cub/device/*", "THRUST_"),
    ("ATen/* c10/* torch/* pybind11/*", "TORCH_ C10_ AT_ PYBIND11"),
    ("endian.h", "BYTE_ORDER BIG_ENDIAN LITTLE_ENDIAN __BYTE_ORDER __BIG_ENDIAN __LITTLE_ENDIAN"),
    ("errno.h cerrno signal.h csignal", "EINVAL ENO EAGAIN EINTR SIG"),
    (
        "alloca.h arpa/* ctype.h dirent.h dlfcn.h fcntl.h getopt.h glob.h linux/* locale.h malloc.h memory.h netinet/* \
         pthread.h sched.h setjmp.h stdarg.h strings.h sys/* time.h unistd.h wchar.h windows.h",
        "_POSIX _SC_ __GLIBC CLOCK MAP_ O_ PATH_MAX",
    ),
    ("immintrin.h x86intrin.h emmintrin.h xmmintrin.h arm_neon.h", "_MM_"),
];

/// The headers of C++ that the load supplies, and how the names of the others' macros begin.
const SUPPLIED: &str = "algorithm array cassert cfloat cinttypes climits cmath cstddef cstdint cstdio cstdlib cstring \
    initializer_list limits new tuple type_traits utility";
const OF_CPP: &str = "__cpp_lib __GLIBCXX _GLIBCXX_RELEASE _GLIBCXX_USE _LIBCPP_VERSION";

/// If only the host can use a header, how the names of its macros begin.
pub fn host_macros(name: &str) -> Option<&'static str> {
    let is_among = |names: &str| {
        names.split(' ').any(|known| {
            known.strip_suffix('*').map_or(known == name, |start| name.starts_with(start))
        })
    };
    // Kernels use these parts of Thrust and of the libraries' folders.
    let is_device = is_among(
        "thrust/complex.h thrust/functional.h thrust/pair.h thrust/tuple.h cublasdx* cufftdx* cusolverdx*",
    );
    let listed =
        HOST_HEADERS.iter().find(|(names, _)| !is_device && is_among(names)).map(|row| row.1);
    listed.or_else(|| (!name.contains(['.', '/']) && !is_among(SUPPLIED)).then_some(OF_CPP))
}

/// Whether a word is a type, or a namespace of types, from such a header.
pub fn is_host_type(word: &str) -> bool {
    const NAMES: &str = "string vector unordered_map unordered_set deque mt19937 mt19937_64 default_random_engine \
        random_device chrono ostream istream ofstream ifstream fstream ostringstream stringstream unique_ptr shared_ptr \
        filesystem torch c10 device_vector host_vector curandGenerator_t";
    const STARTS: [&str; 8] =
        ["cublas", "cudnn", "cufftHandle", "cusparse", "cusolver", "nccl", "nvml", "MPI_"];
    word.len() > 2
        && (NAMES.split(' ').any(|name| name == word)
            || STARTS.iter().any(|start| word.starts_with(start)) && !word.ends_with("dx")
            || word.ends_with("_distribution"))
}

/// The values that a macro of the compiler's can have, the likeliest first, if it is always defined.
pub fn compiler_values(name: &str) -> Option<&'static [i128]> {
    Some(match name {
        "__CUDA_ARCH__" => &[900, 500, 530, 600, 610, 700, 750, 800, 860, 890, 1000, 1200],
        "__CUDACC_VER_MAJOR__" => &[13, 12],
        "__CUDACC_VER_MINOR__" => &[0, 9],
        "__cplusplus" => &[201_703, 201_402, 202_002],
        "__linux__" if cfg!(target_os = "linux") => &[1],
        "__GNUC__" if cfg!(target_os = "linux") => &[12, 7, 15],
        "__CUDACC__" | "__global__" | "__device__" | "__host__" | "__constant__" | "__shared__"
        | "__forceinline__" | "__launch_bounds__" | "__has_include" | "__NVCC__" => &[1],
        _ => return None,
    })
}

/// Whether the compiler or a system header may define this macro.
pub fn may_define(name: &str) -> bool {
    const OTHER_GPUS: [&str; 6] = ["__HIP", "__AMD", "__gfx", "__GFX", "__MUSA", "__OPENCL"];
    const WINDOWS: [&str; 3] = ["_WIN", "_MSC_", "__MINGW"];
    const PREFIXES: &str = "CUDA_VERSION CUDART_ CUDA_API CU_ CUB_ CUBLAS CUDNN_ CURAND_ CCCL_ THRUST_ NCCL_ NV_ \
        TORCH_ C10_ AT_ M_ FLT_ DBL_ HUGE_VAL LDBL_ INT_M INT8_ INT16_ INT32_ INT64_ INTPTR_ INTMAX_ \
        UINT_M UINT8_ UINT16_ UINT32_ UINT64_ UINTPTR_ UINTMAX_ SIZE_MAX PTRDIFF_ WCHAR_M CHAR_ SCHAR_ UCHAR_ \
        SHRT_ USHRT_ LONG_M ULONG_ LLONG_ ULLONG_ BYTE_ORDER BIG_ENDIAN LITTLE_ENDIAN RAND_MAX EXIT_ PRIu PRId \
        INFINITY NAN NULL assert offsetof cuda CUDAAPI CUDARTAPI linux unix";
    !OTHER_GPUS.iter().any(|prefix| name.starts_with(prefix))
        && (cfg!(windows) || !WINDOWS.iter().any(|prefix| name.starts_with(prefix)))
        && (name.starts_with('_') || PREFIXES.split(' ').any(|prefix| name.starts_with(prefix)))
}
