#!/usr/bin/env bash
# Runs the tests of CUDA source with the oldest NVRTC that we support, and its own headers.
set -euo pipefail
cd "$(dirname "$0")/.."
prefix=${CARGO_TARGET_DIR:-$PWD/target}/toolkit-12.0
toolkit=$prefix/targets/$(uname -m | sed s/aarch64/sbsa/)-linux
[[ -e $toolkit/lib/libnvrtc.so.12 ]] ||
    micromamba create -q -y -p "$prefix" -c conda-forge cuda-version=12.0 cuda-nvrtc cuda-cudart-dev cuda-cccl \
        "cuda-nvcc-dev_linux-$(uname -m | sed s/x86_//)"
export CUDA_HOME=$toolkit LD_LIBRARY_PATH=$toolkit/lib
cargo test --locked --workspace --lib -- --include-ignored nvrtc
for topic in host_code structs; do
    cargo test --locked --workspace --test suite -- "$topic::"
done
