#!/usr/bin/env python3
"""Our checks on the kernels of candle-kernels and mistralrs-quant, which this downloads and compiles.

    engines.py declare          no right declaration may get an error, and each wrong one must get exactly one
    engines.py time             what that check adds to a compilation, for each file and for larger ones
    engines.py load             how many load on the interpreter; at least 97% must
    engines.py run              launches those that launches.py knows, and prints what is reported
    engines.py gpu              runs those launches and the arithmetic sweep on this machine's Hopper GPU, compares the
                                interpreter with that, and writes the sweep's fixture

For a GPU host without Rust, the last is three steps:

    engines.py bundle FOLDER
    OUT=RESULTS FOLDER/run.sh   there
    engines.py compare RESULTS
"""

import gzip
import math
import re
import shutil
import struct
import subprocess
import sys
import tarfile
from collections import Counter
from functools import cache
from pathlib import Path

import declare
from launches import Launch, launch_of, unpack
from tools import DOWNLOADS as WORK, HERE, ROOT, build, in_parallel, ptx_of, run, sources, toolkit

PTX, JOBS = WORK / "ptx", WORK / "jobs"
# ptxas may fuse a `mul` and an `add` that have no rounding mode. The interpreter never does.
BUILDS = {"unfused": "--fmad=false", "fused": "--fmad=true"}
# How far from the GPU's a result of approximate instructions may be, relative to the buffer's largest.
TOLERANCE = {"f64": 2**-20, "f32": 2**-20, "f16": 2**-10, "bf16": 2**-7}
RUN = """#!/usr/bin/env bash
set -u
cd "$(dirname "$0")"
out=$(realpath "${OUT:-.}") work=$(mktemp -d)
tar -xzf jobs.tar.gz -C "$work" && cp record "$work" && cd "$work" || exit
nvidia-smi --query-gpu=name,driver_version --format=csv,noheader
for pass in "sweep sweep" "engines unfused" "engines fused"; do
    set -- $pass
    timeout 12 ./record "$1" "$2" "$2.bin"
    gzip -c "$2.bin" >"$out/$2.bin.gz" &
done
wait
"""


def jobs_tool(*arguments: str | Path) -> list[str]:
    return ["cargo", "run", "--quiet", "--release", "-p", "affinity-ptx", "--example", "jobs", "--", *arguments]


def launch_named(name: str) -> Launch | None:
    return launch_of(re.sub(r"^(void )?(\w+::)*|\([^()]*\)$", "", name))


@cache
def bodies(file: Path) -> dict[str, str]:
    """Each kernel's text, up to the next function."""
    parts = re.split(r"^(?:\.\w+ )?\.(entry|func)\s", file.read_text(), flags=re.MULTILINE)
    return {text.split("(")[0]: text for kind, text in zip(parts[1::2], parts[2::2]) if kind == "entry"}


def load() -> bool:
    rows = [line.split("\t") for line in run(*jobs_tool("load", *in_parallel(ptx_of, sources()))).splitlines()]
    refused = Counter(re.sub(r"line \d+ ", "", why) for _, _, why in rows if why)
    for why, count in refused.most_common():
        print(count, why)
    loaded = len(rows) - refused.total()
    print(f"{loaded} of {len(rows)} kernels load ({loaded / len(rows):.1%})")
    return len(rows) > 1000 and loaded >= 0.97 * len(rows)


def write_jobs() -> list[tuple[Path, str, Launch]]:
    jobs, lines, data, offsets = [], [], bytearray(), {}
    launched = [file for file, kernels in declare.all_kernels().items() if any(launch_named(k.name) for k in kernels)]
    for file in sorted(in_parallel(ptx_of, launched)):
        for symbol, name in zip(bodies(file), run("c++filt", feed="\n".join(bodies(file))).splitlines()):
            if not (launch := launch_named(name)):
                continue
            words = [file.stem, symbol]
            for size in launch.blocks, launch.threads:
                words += [*(size if isinstance(size, tuple) else [size]), 1, 1][:3]
            words.append(launch.shared)
            for argument in launch.arguments:
                if offsets.setdefault(argument.data, len(data)) == len(data):
                    data += argument.data
                words.append(f"{argument.kind}:{offsets[argument.data]}:{len(argument.data)}")
            lines.append(" ".join(map(str, words)) + "\n")
            jobs.append((file, symbol, launch))
    (JOBS / "engines").mkdir(parents=True, exist_ok=True)
    (JOBS / "engines/jobs.txt").write_text("".join(lines))
    (JOBS / "engines/data.bin").write_bytes(data)
    return jobs


def results(data: bytes) -> dict[int, bytes]:
    found, at = {}, 0
    while at < len(data):
        number, size = struct.unpack_from("<II", data, at)
        found[number], at = data[at + 8 : at + 8 + size], at + 8 + size
    return found


def interpret(jobs: list[tuple[Path, str, Launch]]) -> dict[int, bytes]:
    print(run(*jobs_tool("run", JOBS / "engines", PTX, JOBS / "interpreted.bin")), end="")
    ours = results((JOBS / "interpreted.bin").read_bytes())
    idle = [jobs[n][1] for n, data in ours.items() if data == b"".join(one.data for one in jobs[n][2].arguments if one.kind == "w")]
    assert not idle, f"these launches change nothing: {idle}"
    print(f"{len(jobs)} kernels launched, {len(jobs) - len(ours)} reported")
    return ours


def bundle(folder: Path) -> bool:
    files = {file for file, _, _ in write_jobs()}
    for name, option in BUILDS.items():
        in_parallel(lambda file: build("ptxas", JOBS / name / f"{file.stem}.cubin", "-arch=sm_90", option, file), files)
    shutil.rmtree(JOBS / "sweep", ignore_errors=True)
    (JOBS / "sweep").mkdir()
    run(*jobs_tool("write-sweep", JOBS / "sweep"))
    build("ptxas", JOBS / "sweep/sweep.cubin", "-arch=sm_90", JOBS / "sweep/sweep.ptx")
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(folder / "jobs.tar.gz", "w:gz") as archive:
        for name in "engines", "sweep", *BUILDS:
            archive.add(JOBS / name, name)
    run("cc", "-O1", "-Wall", "-s", f"-I{toolkit()}/include", HERE / "record.c", "-ldl", "-o", folder / "record")
    (folder / "run.sh").write_text(RUN)
    (folder / "run.sh").chmod(0o755)
    return True


def is_close(launch: Launch, ours: bytes, theirs: bytes) -> bool:
    at = 0
    for argument in (one for one in launch.arguments if one.kind == "w"):
        a, b = (unpack(argument.type, data[at : at + len(argument.data)]) for data in (ours, theirs))
        at += len(argument.data)
        error = TOLERANCE.get(argument.type, 0) * max((abs(x) for x in b if math.isfinite(x)), default=0)
        if not all(x == y or abs(x - y) <= error or x != x and y != y for x, y in zip(a, b)):
            return False
    return True


def compare(folder: Path) -> bool:
    jobs, counts = write_jobs(), {}
    ours = interpret(jobs)
    for name in BUILDS:
        theirs, counts[name] = results(gzip.decompress((folder / f"{name}.bin.gz").read_bytes())), Counter()
        for number, (file, symbol, launch) in enumerate(jobs):
            rough = r"\.(approx|full)\.|\bmma\..*f32" + r"|\b(add|sub|mul)(\.ftz)?\.b?f\d" * (name == "fused")
            if number not in ours or number not in theirs:
                verdict = "reported" if number in theirs else "not recorded"
            elif ours[number] == theirs[number]:
                verdict = "bit for bit"
            elif re.search(rough, bodies(file)[symbol]) and is_close(launch, ours[number], theirs[number]):
                verdict = "within the error"
            else:
                verdict = "different"
                print(f"{name}: {symbol} differs")
            counts[name][verdict] += 1
        print(f"{name}: {dict(counts[name])}")
    (JOBS / "sweep.bin").write_bytes(gzip.decompress((folder / "sweep.bin.gz").read_bytes()))
    sweep = subprocess.run(jobs_tool("compare-sweep", JOBS / "sweep.bin", ROOT / "affinity-core/ptx/tests/sweep/hopper.txt"), cwd=ROOT)
    return sweep.returncode == 0 and counts["unfused"]["bit for bit"] >= 300 and set(counts["unfused"]) <= {"bit for bit", "within the error"}


match sys.argv[1:]:
    case ["declare" | "time" as step]:
        declare.main(declare.check if step == "declare" else declare.measure)
    case ["load"]:
        sys.exit(not load())
    case ["run"]:
        launches = write_jobs()
        sys.exit(len(interpret(launches)) < max(len(launches), 300))
    case ["gpu"]:
        bundle(WORK / "bundle")
        print(run("env", f"OUT={WORK / 'bundle'}", WORK / "bundle/run.sh"), end="")
        sys.exit(not compare(WORK / "bundle"))
    case ["bundle" | "compare" as step, folder]:
        sys.exit(not (bundle if step == "bundle" else compare)(Path(folder).resolve()))
    case _:
        sys.exit(__doc__)
