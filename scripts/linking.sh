#!/usr/bin/env bash
# Checks that `with_raw` lends a handle only from the copy of cuBLAS that cudarc calls, with stubs for CUDA.
#
#   scripts/linking.sh [MODE..]     cudarc's link modes; with no argument, the two that link
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}/compat CARGO_INCREMENTAL=0
# The application is built inside the repository, whose .cargo/config.toml would add a second version to its feature.
export CUDARC_CUDA_VERSION=12080
work=$CARGO_TARGET_DIR/linking
rm -rf "$work"
mkdir -p "$work/lib" "$work/found"
cp -R "$root/scripts/linking/src" "$work"
cd "$work"

# stub TABLE MAJOR OPTION..: compiles a stub with the functions that the file TABLE declares.
stub() {
    local name source=$root/tests/suite/systems/stub.c
    {
        cat "$source"
        for name in $(sed -n 's/^ *fn \(cu[A-Za-z0-9_]*\)(.*/\1/p' "$root/affinity-core/src/$1"); do
            grep -q " $name(" "$source" || echo "STUB($name)"
        done
    } | cc -fPIC -DMAJOR="$2" -DMINOR=0 "${@:3}" -x c -
}

# The linker finds cuBLAS 11 as an archive and 12 as a shared library. A search at run time finds 13.
stub driver/cuda/entry.rs 13 -DDRIVER -shared -o lib/libcuda.so
stub libraries/blas/api.rs 11 -c -o cublas.o
ar rcs lib/libcublas_static.a cublas.o
stub libraries/blas/api.rs 12 -shared -Wl,-soname,libcublas.so.12 -o lib/libcublas.so
stub libraries/blas/api.rs 13 -shared -o found/libcublas.so
cp lib/libcublas.so found/libcublas.so.12
cp lib/libcuda.so found
echo 'void __cudaRegisterFatBinary(void) {}' | cc -fPIC -c -o cudart.o -x c -
ar rcs lib/libcudart_static.a cudart.o
for name in stdc++ culibos {nvrtc,nvptxcompiler,nvrtc-builtins,cublasLt}_static nvrtc cublasLt; do
    ar rcs "lib/lib$name.a"
done

declare -A expected=(
    [static-linking]='made by Err(Configuration: *static-linking*), and given to 11'
    [dynamic-linking]='made by Ok(12), and given to 12'
    [dynamic-loading]='made by Ok(13), and given to 13'
)
(($# > 0)) || set -- static-linking dynamic-linking
for mode; do
    cat >Cargo.toml <<TOML
[package]
name = "linking"
version = "0.0.0"
edition = "2021"

[dependencies]
affinity-core = { path = "$root/affinity-core" }
cudarc = { version = "0.19.8", default-features = false, features = ["std", "cublas", "cuda-12080", "$mode"] }

[profile.dev]
debug = false

[workspace]
TOML
    CUDA_HOME=$work cargo build --quiet
    said=$(AFFINITY_DEVICES=0 LD_LIBRARY_PATH=$work/found "$CARGO_TARGET_DIR/debug/linking")
    echo "$mode: $said"
    [[ $said == ${expected[$mode]} ]]
done
