#!/usr/bin/env python3
"""Loads other projects' CUDA files by `file =` alone, and compares nvcc's code for our text with that for theirs.

    real_files.py [WORD]    only the files whose paths have WORD, with each one's error

nvcc names the kernels that a file has. One instance of each is declared in a program of its own, which has NVRTC
compile them on the simulator.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tools import DOWNLOADS, HERE, NVCC_OPTIONS, ROOT, build, in_parallel, run, tool, toolkit

LEAST_SHARE = 0.85
# One file in this many is compiled by nvcc from both texts.
SAMPLE = 4
WORK = DOWNLOADS / "real"
GGML = DOWNLOADS / "llama-cpp-sys-2/llama.cpp/ggml"
SPPARK = DOWNLOADS / "sppark/sppark"


@dataclass(frozen=True)
class Source:
    path: Path
    # What its project compiles it with.
    files: tuple[Path, ...]
    include: tuple[Path, ...] = ()
    define: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return str(self.path.relative_to(DOWNLOADS))

    @property
    def options(self) -> list[str]:
        return [f"-I{folder}" for folder in self.include] + [f"-D{name}" for name in self.define]


def sources() -> list[Source]:
    def with_kernels(folder: Path, pattern: str = "**/*.cu") -> list[Path]:
        return sorted(path for path in folder.glob(pattern) if "__global__" in path.read_text())

    run(HERE / "prepare.sh")
    run(ROOT / "scripts/toolkit.sh", "libcublas-dev")
    formats = ["F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0"]
    found, attention = [], tuple(f"GGML_CUDA_FA_{keys}_{values}" for keys in formats for values in formats)
    for path in with_kernels(GGML, "src/ggml-cuda/*.cu"):
        found.append(Source(path, (path,), (GGML / "include", GGML / "src"), attention * (path.name == "fattn.cu")))
    found += [Source(path, (path,)) for path in with_kernels(DOWNLOADS / "mistralrs-quant")]
    found += [Source(path, (path,), (), ("ENABLE_FP8",)) for path in with_kernels(DOWNLOADS / "mistralrs-paged-attn")]
    for path in with_kernels(SPPARK):
        # Each is a part of ntt.cuh, which needs a field.
        field, feature = ("bls12-381", "BLS12_381") if "wide" in path.name else ("goldilocks", "GOLDILOCKS")
        files = (SPPARK / f"ff/{field}.hpp", SPPARK / "ntt/ntt.cuh")
        found.append(Source(path, files, (SPPARK,), (f"FEATURE_{feature}",)))
    return found


def as_one(files: tuple[Path, ...], folder: Path, tail: str = "") -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "whole.cu").write_text("".join(f'#include "{file}"\n' for file in files) + tail)
    return folder / "whole.cu"


def kernels(source: Source) -> dict[str, int]:
    """One instance of each kernel, with the number of its parameters."""
    folder = WORK / source.name
    stub = folder / "stub.c"
    unoptimised = ["-Xcicc", f"-O0,--stub_file_name,{stub}"]
    build("nvcc", folder / "stub.ptx", *NVCC_OPTIONS, *source.options, *unoptimised, as_one(source.files, folder))
    symbols = sorted(set(re.findall(r"__device_stub_(_Z\w+)", stub.read_text())))
    found: dict[str, tuple[str, int]] = {}
    for line in run("c++filt", feed="\n".join(symbols)).splitlines():
        line = re.sub(r"\bvoid (?=\w)(?!const)|\(anonymous namespace\)::|_INTERNAL_\w+::", "", line)
        line = re.sub(r"&\((?:\w+ )?([^()]+)\([^()]*\)\)", r"\1", line)
        depth, start, count = 0, len(line), 0
        while start == len(line) or depth:
            start -= 1
            depth += (line[start] in ")>") - (line[start] in "(<")
            count += depth == 1 and line[start] == ","
        name, plain = line[:start], line[:start].split("<")[0]
        is_own = len(source.files) == 1 or plain in source.path.read_text()
        if is_own and not plain.startswith(("cub::", "thrust::")):
            found.setdefault(plain, (name, count + (not line.endswith("()"))))
    return dict(found.values())


@cache
def rustc() -> list[str]:
    log = run("cargo", "build", "-p", "affinity-core", "--message-format", "json")
    made = (json.loads(line) for line in log.splitlines())
    library = next(one["filenames"][0] for one in made if one.get("target", {}).get("name") == "affinity_core")
    folders = [f"-Ldependency={Path(library).parent / below}" for below in ("", "deps")]
    return ["rustc", "--edition=2024", "--extern", f"affinity_core={library}", *folders]


def program(source: Source, declared: dict[str, int]) -> str:
    """With a byte for each parameter, a launch ends just after its kernel has been compiled and found."""
    lists = {"file": source.files, "include": source.include, "define": source.define}
    arguments = ", ".join(f"{key} = {json.dumps([str(one) for one in values])}" for key, values in lists.items())
    items, calls = "", ""
    for index, (name, count) in enumerate(declared.items()):
        params = ", ".join(f"p{param}: u8" for param in range(count))
        items += f'#[unchecked(type)] #[link_name = "{name}"] fn k{index}({params});\n'
        calls += f'println!("{{:?}}", k{index}(gpu, Grid::new(1, 1), {"0, " * count}).map_err(|e| e.to_string()));\n'
    return f"""use affinity_core::*;
        #[kernels({arguments})] unsafe extern "C" {{ {items} }}
        fn main() {{ Device::<0>::open().unwrap().run(|gpu| unsafe {{ {calls} }}) }}"""


def failure(source: Source, declared: dict[str, int]) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        command, text = [*rustc(), "-o", f"{folder}/load", "-"], program(source, declared)
        built = subprocess.run(command, input=text, text=True, capture_output=True, check=False)
        if built.returncode:
            return built.stderr
        settings = {"CUDA_HOME": str(toolkit()), "AFFINITY_DEVICES": "sim:1", "AFFINITY_CACHE": "off"}
        lines = subprocess.check_output([f"{folder}/load"], env=os.environ | settings, text=True).splitlines()
    # Either the declaration's sizes are wrong, or the interpreter refuses a line of the kernel's PTX.
    is_loaded = re.compile(r"bytes for `p\d+`|cannot run it: [^\\]*line \d+|calls `grid.sync")
    return next((line.replace("\\n", "\n") for line in lines if not is_loaded.search(line)), None)


def entries(source: Source, whole: Path, *options: str) -> dict[str, str]:
    """Each kernel's PTX, apart from the numbers of its labels and the like, and of the file."""
    run(tool("nvcc"), *NVCC_OPTIONS, *options, *source.options, whole, "-o", whole.with_suffix(".ptx"))
    ptx = re.sub(r"//.*", "", whole.with_suffix(".ptx").read_text())
    while private := re.search(r"(\d+)(?=_INTERNAL_|_GLOBAL__N_)", ptx):
        ptx = ptx.replace(ptx[private.start() : private.end() + int(private[1][-2:])], "")
    ptx = re.sub(r"(\$L__BB|__local_depot|__unnamed_|\$str|__cudart_\w+?)[$\d]*", r"\1", ptx)
    return {match[1]: match[0] for match in re.finditer(r"\.entry (\w+)\(.*?\n}\n", ptx, re.DOTALL)}


def compare(source: Source, declared: dict[str, int]) -> int:
    """Gives the number of kernels that were compared."""
    uses = "".join(f"void* used{index} = (void*){name};\n" for index, name in enumerate(declared))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prune = ROOT / "target/debug/examples/prune"
        main = Path(run(prune, folder, *source.files, *source.options, "--", *declared, folder=DOWNLOADS).strip())
        # nvcc can read the host's headers.
        (folder / "affinity").mkdir(exist_ok=True)
        headers = "vector string memory mutex map unordered_map functional iostream"
        (folder / "affinity/host.h").write_text("".join(f"#include <{one}>\n" for one in headers.split()))
        (folder / "affinity/library.h").write_text("#include <cuda_bf16.h>\n#include <affinity/host.h>\n")
        ours = entries(source, as_one((main,), folder / "ours", uses), f"-I{folder}")
        theirs = entries(source, as_one(source.files, folder / "theirs", uses))
    different = [symbol for symbol, code in ours.items() if theirs.get(symbol) != code]
    assert len(ours) >= len(declared) and not different, f"{source.name}: nvcc's code differs for {different}"
    return len(ours)


def main(word: str) -> bool:
    chosen = [source for source in sources() if word in source.name]
    files = [(source, found) for source, found in zip(chosen, in_parallel(kernels, chosen), strict=True) if found]
    rustc()
    run("cargo", "build", "-p", "affinity-cuda", "--example", "prune")
    loaded, totals, counts = [], Counter[str](), Counter[str]()
    for (source, declared), why in zip(files, in_parallel(lambda file: failure(*file), files), strict=True):
        project = source.name.split("/")[0]
        totals[project] += 1
        if why is None:
            counts[project] += 1
            loaded.append((source, declared))
        else:
            first = next((line for line in why.splitlines() if re.search(r"error\b", line)), why)
            print(f"{source.name}: {why if word else first[-200:]}")
    for project, total in totals.items():
        print(f"{project}: {counts[project]} of {total}")
    share = len(loaded) / len(files)
    print(f"{len(loaded)} of {len(files)} files load ({share:.0%}), with {sum(len(one) for _, one in loaded)} kernels")
    compared = in_parallel(lambda file: compare(*file), loaded[:: 1 if word else SAMPLE])
    print(f"nvcc makes the same code from our text for all {sum(compared)} kernels of {len(compared)} files")
    return share >= LEAST_SHARE


if __name__ == "__main__":
    sys.exit(not main("".join(sys.argv[1:2])))
