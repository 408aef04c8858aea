#!/usr/bin/env bash
# Runs unsafe code under Miri, on the simulator. It needs rustup's nightly toolchain, and adds Miri to that.
#
#   scripts/miri.sh [CASE..]     cases of the suite, in place of those below
set -euo pipefail
cd "$(dirname "$0")/.."
unset AFFINITY_DEVICES AFFINITY_MEMORY_POOL
# Slots, and the threads that serve them, last as long as the process. The simulator keeps addresses as integers.
export MIRIFLAGS="-Zmiri-ignore-leaks -Zmiri-permissive-provenance -Zmiri-env-forward=AFFINITY_TEST_CASE ${MIRIFLAGS:-}"

# Miri is slow, so these are small.
(($# > 0)) || set -- \
    graphs::a_graph_keeps_its_buffers_alive \
    kernels::scalars_and_structs_arrive_whole \
    memory::empty_buffers_work_everywhere \
    run_time::a_cell_holds_tuples_lists_and_locks \
    tasks::async_trait_methods_are_bound \
    transfers::a_dropped_or_forgotten_upload_keeps_its_source \
    transfers::a_vec_is_pinned_in_place_and_comes_back

cargo +nightly miri --version >/dev/null 2>&1 || rustup component add --toolchain nightly miri rust-src
miri() { cargo +nightly miri test --locked --quiet "$@"; }

miri -p affinity-core --lib --no-default-features --features sim -- track::recycle interop:: memory:: |
    grep -E 'ok\. [1-9][0-9]* passed'
for case; do
    start=$SECONDS
    AFFINITY_TEST_CASE=$case miri --test suite
    echo "ok      $case ($((SECONDS - start)) s)"
done
