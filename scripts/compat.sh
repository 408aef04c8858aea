#!/usr/bin/env bash
# Builds a small application against affinity-core in the ways that users do. It needs no CUDA toolkit.
#
#   scripts/compat.sh [matrix] [package] [git] [nvcc] [msrv]     with no argument, all five
#
# COMPAT_ONLY=REGEX   builds the rows of the matrix that match, as in '0.19.8 cuda-12000 .* all', in place of
#                     a third of them that has each pair of choices
# MSRV_BIN=DIR        is where the oldest supported cargo and rustc are, if rustup does not have them
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}/compat CARGO_INCREMENTAL=0
# It would override the application's choice. Our .cargo/config.toml sets it too, so the application lies outside the repository.
unset CUDARC_CUDA_VERSION
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
app=$work/app
mkdir "$app"
cp -R "$root/scripts/compat/src" "$app"

checkout="path = \"$root/affinity-core\""
oldest_cudarc=$(sed -n 's/^cudarc = { version = "\([^"]*\)".*/\1/p' "$root/affinity-core/Cargo.toml")
every_feature=$(sed -n '/^\[features\]/,/^\[/s/^\([a-z][a-z0-9_-]*\) = .*/"\1",/p' "$root/affinity-core/Cargo.toml" | tr -d '\n')
declare -A our_features=([default]="" [none]=", default-features = false" [all]=", features = [$every_feature]")
failures=0

# manifest OUR_DEPENDENCY CUDARC_VERSION CUDARC_FEATURES
manifest() {
    cat >"$app/Cargo.toml" <<TOML
[package]
name = "app"
version = "0.0.0"
edition = "2021"

[dependencies]
affinity-core = { $1 }
cudarc = { version = "$2", default-features = false, features = ["std", "driver", $3] }

[profile.dev]
debug = false

[workspace]
TOML
}

# step NAME COMMAND..: runs it in the application's folder, and shows its output only if it fails.
step() {
    local name=$1 start=$SECONDS
    shift
    if (cd "$app" && "$@") >"$work/log" 2>&1; then
        echo "ok      $name ($((SECONDS - start)) s)"
    else
        cat "$work/log"
        echo "FAILED  $name"
        failures=$((failures + 1))
    fi
}

# Cargo shows users a path dependency's warnings, so they count too.
check_quietly() {
    cargo check --color never 2>&1 | tee "$work/check" && ! grep -Eq '^warning: `(affinity-|app)' "$work/check"
}

run_kernel() {
    rm -f Cargo.lock
    cargo run | grep -x 'the kernel ran'
}

check_matrix() {
    local cudarc version cuda link ours row rows=0 turn=0 sets=(default none all)
    for cudarc in "$oldest_cudarc" newest; do
        rm -f "$app/Cargo.lock"
        version="=$cudarc"
        [[ $cudarc != newest ]] || version=$oldest_cudarc
        for cuda in cuda-12000 cuda-12080 cuda-13000; do
            for link in dynamic-loading dynamic-linking; do
                turn=$((turn + 1))
                for ours in "${sets[@]}"; do
                    row="$cudarc $cuda $link $ours"
                    [[ $row =~ ${COMPAT_ONLY:-${sets[(turn + turn / 7) % 3]}$} ]] || continue
                    manifest "$checkout${our_features[$ours]}" "$version" "\"$cuda\", \"$link\""
                    step "cudarc $row" check_quietly
                    rows=$((rows + 1))
                done
            done
        done
        [[ ! -f $app/Cargo.lock ]] ||
            echo "        these used cudarc $(sed -n '/^name = "cudarc"/{n;s/.*"\(.*\)"/\1/p;}' "$app/Cargo.lock")"
    done
    ((rows > 0)) || step "COMPAT_ONLY matches no row" false
}

run_from_package() {
    rm -f "$CARGO_TARGET_DIR"/package/affinity-*.crate
    (cd "$root" && cargo package --no-verify --allow-dirty -p affinity-cuda -p affinity-macros -p affinity-ptx -p affinity-core) || return
    local crate
    for crate in affinity-cuda affinity-macros affinity-ptx affinity-core; do
        mkdir "$work/$crate" &&
            tar -xzmf "$CARGO_TARGET_DIR/package/$crate"-*.crate -C "$work/$crate" --strip-components 1 || return
    done
    manifest "path = \"$work/affinity-core\"" "$oldest_cudarc" ""
    echo '[patch.crates-io]' >>Cargo.toml
    for crate in affinity-cuda affinity-macros affinity-ptx; do
        echo "$crate = { path = \"$work/$crate\" }" >>Cargo.toml
    done
    run_kernel
}

check_package() { step "a kernel runs from the output of cargo package" run_from_package; }

# A new repository of the tracked files, so that a shallow or edited checkout will do.
run_from_git() {
    local copy=$work/affinity
    mkdir "$copy" &&
        (cd "$root" && git ls-files -z | tar --null -T - -cf -) | tar -xf - -C "$copy" &&
        git -C "$copy" init -q &&
        git -C "$copy" add -A &&
        git -C "$copy" -c user.name=ci -c user.email=ci@example.invalid commit -qm Snapshot || return
    manifest "git = \"file://$copy\"" "$oldest_cudarc" ""
    run_kernel
}

check_git() { step "a kernel runs from a git dependency" run_from_git; }

# What the README tells dependents to set, which is what this repository sets.
run_beside_unknown_nvcc() {
    mkdir "$work/bin" .cargo
    printf '#!/bin/sh\nprintf "nvcc\\n\\n\\nCuda compilation tools, release 99.0, V99.0.0\\n"\n' >"$work/bin/nvcc"
    chmod +x "$work/bin/nvcc"
    sed -n '/^\[env\]/,+1p' "$root/README.md" >.cargo/config.toml
    grep -v '^#' "$root/.cargo/config.toml" | diff - .cargo/config.toml || return
    manifest "$checkout" "$oldest_cudarc" ""
    PATH=$work/bin:$PATH run_kernel
}

check_nvcc() {
    step "a kernel runs beside an nvcc that cudarc does not know" run_beside_unknown_nvcc
    rm -rf "$app/.cargo"
}

# Prints the folder that holds this version's cargo and rustc, if there is or can be one.
toolchain() {
    local prefix=$CARGO_TARGET_DIR/rust-$1 name rustc
    if [[ -n ${MSRV_BIN:-} ]]; then
        echo "$MSRV_BIN"
    elif name=$(rustup toolchain list 2>/dev/null | grep -o -m 1 "^$1[^ ]*") &&
        rustc=$(rustup which --toolchain "$name" rustc); then
        dirname "$rustc"
    elif [[ -x $prefix/bin/rustc ]] ||
        micromamba create -q -y -p "$prefix" -c conda-forge "rust=$1" >/dev/null 2>&1; then
        echo "$prefix/bin"
    fi
}

# run_with VERSION FOLDER
run_with() {
    # The application's own linker, whichever the toolchain's packager prefers.
    export PATH=$2:$PATH RUSTC=$2/rustc RUSTFLAGS="-C linker=$(command -v cc)"
    export CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS=fallback
    "$RUSTC" --version | grep "^rustc $1" || return
    (cd "$root" && cargo check --locked --workspace --all-targets) || return
    manifest "$checkout${our_features[all]}" "$oldest_cudarc" ""
    run_kernel
}

check_msrv() {
    local version folder
    version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$root/Cargo.toml")
    folder=$(toolchain "$version")
    if [[ -n $folder ]]; then
        step "with Rust $version, the tests build and a kernel runs" run_with "$version" "$folder"
    else
        echo "SKIPPED Rust $version: install it with rustup or micromamba, or set MSRV_BIN"
    fi
}

(($# > 0)) || set -- matrix package git nvcc msrv
for part; do
    case $part in
    matrix | package | git | nvcc | msrv) "check_$part" ;;
    *) echo "there is no part '$part'; choose among matrix, package, git, nvcc and msrv" >&2 && exit 2 ;;
    esac
done
((failures == 0)) || { echo "$failures failed" >&2 && exit 1; }
