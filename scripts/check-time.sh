#!/usr/bin/env bash
# Times `cargo check` of 500 functions: plain, under #[on_device], and under #[tracing::instrument].
# Each figure is the best of several interleaved, non-incremental checks of that one crate.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
work=${CARGO_TARGET_DIR:-$root/target}/check-time
functions=${FUNCTIONS:-500}
rounds=${ROUNDS:-5}
export CARGO_TARGET_DIR=$work/target CARGO_INCREMENTAL=0

variants=(plain on_device instrument)
declare -A attribute=(
    [plain]=''
    [on_device]='#[affinity_core::on_device]'
    [instrument]='#[tracing::instrument(skip_all)]'
)

mkdir -p "$work/src/bin"
cd "$work"
cat > Cargo.toml <<TOML
[workspace]

[package]
name = "check-time"
edition = "2024"

[dependencies]
affinity-core = { path = "$root/affinity-core" }
tracing = "0.1"
TOML

# Prints a program whose functions have the attribute $1 and the qualifier $2.
program() {
    echo '#![allow(dead_code)] use affinity_core::{Device, DeviceSlice, Result}; fn main() {}'
    for ((i = 0; i < functions; i++)); do
        echo "$1 $2 fn f$i<const N: usize>(gpu: &Device<N>, x: &DeviceSlice<N>, step: usize) -> Result<usize> {
            let mut total = gpu.slot() + $i;
            for k in 0..x.len() { total += k * step; }
            Ok(total)
        }"
    done
}

for kind in sync async; do
    declare -A best=()
    for variant in "${variants[@]}"; do
        program "${attribute[$variant]}" "${kind#sync}" > "src/bin/$variant.rs"
        cargo check --quiet --bin "$variant"
    done
    for ((round = 0; round < rounds; round++)); do
        for variant in "${variants[@]}"; do
            touch "src/bin/$variant.rs"
            start=${EPOCHREALTIME//[.,]/}
            cargo check --quiet --bin "$variant"
            ms=$(((${EPOCHREALTIME//[.,]/} - start) / 1000))
            if ((round == 0 || ms < best[$variant])); then best[$variant]=$ms; fi
        done
    done
    awk -v kind="$kind" -v n="$functions" -v plain="${best[plain]}" \
        -v ours="${best[on_device]}" -v theirs="${best[instrument]}" 'BEGIN {
        printf "%d %s functions: plain %d ms, on_device %d ms, instrument %d ms, ratio %.2f\n",
            n, kind, plain, ours, theirs, ours / theirs }'
done
