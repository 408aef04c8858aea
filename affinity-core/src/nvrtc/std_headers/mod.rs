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
                ">\n",
                "namespace std { using namespace ::cuda::std; }\n"
            ),
        )
    };
}

/// Each text, under the names that include it. The texts have guards, as NVRTC takes each name for a file.
const HEADERS: [(&[&str], &str); 13] = [
    (&[IMPLICIT], include_str!("implicit.h")),
    (&["stdint.h", "cstdint", "inttypes.h", "cinttypes"], include_str!("stdint.h")),
    (&["limits.h", "climits"], include_str!("limits.h")),
    (&["float.h", "cfloat"], include_str!("float.h")),
    (&["math.h", "cmath"], include_str!("math.h")),
    (&["algorithm"], include_str!("algorithm.h")),
    // NVRTC has built in what a kernel can use of these, apart from their names in `std`.
    (
        &["stddef.h", "cstddef", "stdio.h", "cstdio", "stdlib.h", "cstdlib", "string.h", "cstring"],
        include_str!("stddef.h"),
    ),
    (&["assert.h", "cassert", "stdbool.h"], ""),
    from_libcudacxx!("type_traits"),
    from_libcudacxx!("limits"),
    from_libcudacxx!("utility"),
    from_libcudacxx!("array"),
    from_libcudacxx!("tuple"),
];

fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    HEADERS.into_iter().flat_map(|(names, text)| names.iter().map(move |&name| (name, text)))
}

#[cfg(test)]
pub(super) fn names() -> impl Iterator<Item = &'static str> {
    all().map(|(name, _)| name)
}

/// Those that the program does not bring itself, as a header or in a folder among its options.
pub(super) fn for_program(program: &Program<'_>) -> Vec<(&'static str, &'static str)> {
    let folders = program.options.iter().map(|option| {
        let folder = option.strip_prefix("-I").or_else(|| option.strip_prefix("--include-path="));
        Path::new(folder.unwrap_or(option).trim())
    });
    let is_brought = |name: &str| {
        program.headers.iter().any(|header| header.0 == name)
            || folders.clone().any(|folder| folder.join(name).is_file())
    };
    all().filter(|(name, _)| !is_brought(name)).collect()
}
