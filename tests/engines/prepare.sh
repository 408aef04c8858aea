#!/usr/bin/env bash
# Downloads other projects' kernels into target/ here, and builds the PTX that main.rs loads.
set -euo pipefail
cd "$(dirname "$0")"
mkdir -p target
for crate in candle-kernels@0.11.1 mistralrs-quant@0.8.1 mistralrs-paged-attn@0.8.1 llama-cpp-sys-2@0.1.161 sppark@0.1.16; do
    [[ ! -d target/${crate%@*} ]] || continue
    # Cargo downloads a crate to describe it.
    (cd / && cargo info --quiet "$crate" >/dev/null)
    archives=("${CARGO_HOME:-$HOME/.cargo}"/registry/cache/*/"${crate/@/-}".crate)
    tar -xzf "${archives[0]}" -C target
    mv "target/${crate/@/-}" "target/${crate%@*}"
done
nvcc=$(realpath "$(../../scripts/toolkit.sh)/bin/nvcc")
[[ -e target/rotary.ptx ]] ||
    "$nvcc" -ptx -arch=compute_80 target/mistralrs-quant/kernels/rotary/rotary.cu -o target/rotary.ptx
