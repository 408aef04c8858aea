//! The standard headers that kernels commonly include. NVRTC has none, and the system's hold host code.

use std::path::Path;

use super::program::Program;

/// The header with what nvcc gives every file unasked.
pub(super) const IMPLICIT: &str = "affinity/implicit.h";

/// A C++ header that the toolkit's libcu++ has, with its names made visible in `std`.
macro_rules! from_libcudacxx {
    ($name:literal) => {
        (
            &[$name],
            concat!(
                "#pragma once\n#include <cuda/std/",
                $name,
                ">\nnamespace std { using namespace ::cuda::std; }\n"
            ),
        )
    };
}

/// A header of the toolkit's that declares a `uint64_t` of its own under NVRTC. With the dot, its name is not ours.
macro_rules! as_under_nvcc {
    ($name:literal) => {
        (
            &[$name],
            concat!("#undef __CUDACC_RTC__\n#include <./", $name, ">\n#define __CUDACC_RTC__ 1\n"),
        )
    };
}

/// Each text, under the names that include it. The texts have guards, as NVRTC takes each name for a file.
const HEADERS: &[(&[&str], &str)] = &[
    (&[IMPLICIT], include_str!("implicit.h")),
    (&["affinity/elements.h"], include_str!("elements.h")),
    (&["affinity/host.h"], include_str!("host.h")),
    // What the header of cuBLAS or another library brings with it.
    (
        &["affinity/library.h"],
        "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n#include <cuComplex.h>\n#include <affinity/host.h>\n",
    ),
    (
        &["affinity/stdint.h", "stdint.h", "cstdint", "inttypes.h", "cinttypes"],
        include_str!("stdint.h"),
    ),
    (&["affinity/limits.h", "limits.h", "climits"], include_str!("limits.h")),
    (&["affinity/math.h", "math.h", "cmath"], include_str!("math.h")),
    (&["float.h", "cfloat"], include_str!("float.h")),
    (&["algorithm"], include_str!("algorithm.h")),
    // NVRTC has built in what a kernel can use of these, apart from their names in `std`.
    (
        &[
            "affinity/stddef.h",
            "stddef.h",
            "cstddef",
            "stdio.h",
            "cstdio",
            "stdlib.h",
            "cstdlib",
            "string.h",
            "cstring",
        ],
        include_str!("stddef.h"),
    ),
    (&["assert.h", "cassert", "stdbool.h", "initializer_list", "new"], ""),
    from_libcudacxx!("type_traits"),
    from_libcudacxx!("limits"),
    from_libcudacxx!("utility"),
    from_libcudacxx!("array"),
    from_libcudacxx!("tuple"),
    (&["cub/cub.cuh"], include_str!("cub.h")),
    as_under_nvcc!("cuda_pipeline_helpers.h"),
    as_under_nvcc!("cuda_awbarrier_helpers.h"),
];

fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    HEADERS.iter().flat_map(|&(names, text)| names.iter().map(move |&name| (name, text)))
}

/// Those of C and C++.
#[cfg(test)]
pub(super) fn names() -> impl Iterator<Item = &'static str> {
    all().map(|(name, _)| name).filter(|name| !name.contains('/') && !name.starts_with("cuda_"))
}

/// Those that the program does not bring itself, as a header or in a folder among its options.
pub(super) fn for_program(program: &Program<'_>) -> Vec<(&'static str, &'static str)> {
    let is_brought = |name: &str| {
        program.headers.iter().any(|header| header.0 == name)
            || !name.starts_with("cu")
                && program.folders().any(|folder: &Path| folder.join(name).is_file())
    };
    all().filter(|(name, _)| !is_brought(name)).collect()
}

/// The options that steer the implicit header.
pub(super) fn options(program: &Program<'_>) -> Vec<String> {
    let has = |words: &str| program.texts().any(|text| text.contains(words));
    let macros = [
        ("__AFFINITY_LINUX", cfg!(target_os = "linux")),
        ("__x86_64__", cfg!(all(target_os = "linux", target_arch = "x86_64"))),
        ("__aarch64__", cfg!(all(target_os = "linux", target_arch = "aarch64"))),
        // Those headers take longer to compile than most kernels.
        ("__AFFINITY_NAMES_STD", has("std::") || has("namespace std")),
        (
            "__AFFINITY_NAMES_RUNTIME",
            ["cudaGridDep", "cudaTrigger", "cudaStream_t", "cudaError", "cudaEvent_t"]
                .into_iter()
                .any(has),
        ),
        ("__AFFINITY_DECLARES_POW", has("void pow")),
    ];
    let defined = macros
        .into_iter()
        .filter(|(_, is_defined)| *is_defined)
        .map(|(name, _)| format!("-D{name}"));
    defined.chain([format!("--pre-include={IMPLICIT}")]).collect()
}
