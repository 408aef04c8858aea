#!/usr/bin/env bash
# Shows that the random programs and loom's models can fail: in a copy of the tree, each safeguard is
# removed in turn, and the test must then fail.
#
#   scripts/mutants.sh [programs] [loom]     with no argument, both
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}/mutants RUST_BACKTRACE=0
copy=$CARGO_TARGET_DIR/tree
rm -rf "$copy"
mkdir -p "$copy"
(cd "$root" && git ls-files -z --cached --others --exclude-standard | tar --null -T - -cf -) | tar -xmf - -C "$copy"
cd "$copy"

# The programs' kernels have host bodies.
unoptimised=profile.dev.package.affinity-ptx.opt-level=0
programs() { cargo test --quiet --config "$unoptimised" --test suite -- "$@" random_programs_agree >log 2>&1; }
loom() { scripts/loom.sh "$@" >log 2>&1; }
give_up() { cat log >&2 && echo "$1" >&2 && exit 1; }

# mutant WHAT FILE OLD NEW
mutant() {
    local file=affinity-core/src/$2 original
    original=$(<"$file")
    [[ $original == *"$3"* ]] || give_up "$2 no longer has: $3"
    printf '%s\n' "${original/"$3"/"$4"}" >"$file"
    "$test" --list || give_up "without $1, the library does not build"
    if "$test"; then give_up "SURVIVED: without $1, the test still passes"; fi
    echo "caught: without $1"
    printf '%s\n' "$original" >"$file"
}

programs_mutants() {
    mutant "a scope's restore" context/entered.rs 'restore(slot.driver, self.previous)' 'Ok::<(), Error>(())'
    mutant "an operation's restore" context/bind.rs 'restore(self.slot.driver, self.previous)' 'Ok::<(), Error>(())'
    mutant "a read's wait for writes" track/resource.rs '(write || entry.write)' 'write'
    mutant "a write's wait for reads" track/resource.rs '(write || entry.write)' 'entry.write'
    mutant "a free's wait" alloc/pending.rs 'free.events.iter().all(RecordedEvent::is_over)' 'true'
    mutant "a cached block's wait for other streams" track/resource.rs 'entries.iter().all(is_behind)' 'true'
    mutant "the end of a temporary before its memory is reused" alloc/graph/ring.rs 'Some((at, end))' 'Some((at, start))'
    mutant "the turns of graphs that share memory" alloc/graph/temporaries.rs 'capture::hold(queue, piece, true);' ''
    mutant "one edge of a graph" nodes/graph.rs 'driver.add_edges(raw, &edges)' 'driver.add_edges(raw, &edges[edges.len().min(1)..])'
    mutant "one patch" nodes/graph.rs 'for &at in changes {' 'for &at in &changes[1..] {'
    mutant "the check that a graph's edges still hold" nodes/graph.rs '!self.schedule.still_holds(&self.list, list, changes)' 'false'
    mutant "the device check" device/token.rs 'if N == ANY { same_slot' 'if false { same_slot'
}

loom_mutants() {
    mutant "the fast path's recheck" track/submit.rs \
        'resources.clone().all(|resource| resource.is_single_stream_on(self))' 'true'
    mutant "the fast path's test for a replay lock" track/submit.rs ' && !resource.replay_lock.is_needed()' ''
    mutant "the wait for replays" track/graph/replay_lock.rs ' || meets_replay' ''
    mutant "a replay's wait for operations" track/graph/replay_lock.rs ' || meets_operation' ''
    mutant "the note of a graph that kept its lock" track/graph/replay_lock.rs 'resource.note_replay(&footprint, &mut last)?;' ''
    mutant "a replay's wait for the last" track/graph/last_replay.rs 'queue.wait(event)' 'Ok(())'
}

(($# > 0)) || set -- programs loom
for test; do
    [[ $test == programs || $test == loom ]] || { echo "choose among programs and loom" >&2 && exit 2; }
    "$test" || give_up "$test: the test fails with every safeguard in place"
    "${test}_mutants"
done
