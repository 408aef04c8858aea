#!/usr/bin/env bash
# Runs the models in affinity-core/src/track/models.rs. Arguments go to the test binary.
set -euo pipefail
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}/loom RUSTFLAGS="--cfg loom"
unset LOOM_MAX_PREEMPTIONS

# The models run no kernel.
unoptimised=profile.dev.package.affinity-ptx.opt-level=0
models() { cargo test --locked --quiet --config "$unoptimised" -p affinity-core --lib -- track::models "$@"; }
models --list | grep ': test$' >/dev/null || { echo "no model was built" >&2 && exit 1; }
models "$@"
