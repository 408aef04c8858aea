"""The engines' CUDA files, and running the programs that read them."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TypeVar

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
DOWNLOADS = HERE / "target"
NVCC_OPTIONS = ["-ptx", "-arch=compute_89", "-std=c++17", "-w", "--expt-relaxed-constexpr", "--expt-extended-lambda"]

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def run(*command: str | Path, feed: str | None = None, folder: Path = ROOT) -> str:
    done = subprocess.run(command, input=feed, text=True, capture_output=True, cwd=folder, check=False)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout


def in_parallel(work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(work, items))


@cache
def toolkit() -> Path:
    return Path(run(ROOT / "scripts/toolkit.sh").strip())


def tool(name: str) -> Path:
    return (toolkit() / "bin/nvcc").resolve().with_name(name)


@cache
def compiled() -> dict[Path, Path]:
    """Each file's PTX, built with its engine's options. nvcc's launch stubs lie beside it, as `.stub.c`."""
    run(HERE / "prepare.sh")
    sources = sorted(file for file in DOWNLOADS.glob("[cm]*-*/**/*.cu") if "dummy" not in file.name)

    def compile_one(source: Path) -> Path:
        engine = source.relative_to(DOWNLOADS).parts[0]
        ptx = DOWNLOADS / "ptx" / f"{engine[:6]}-{source.stem}.ptx"
        if not ptx.exists():
            ptx.parent.mkdir(exist_ok=True)
            options = ["-O3", "-Xcicc", f"--stub_file_name,{ptx.with_suffix('.stub.c')}"]
            options += ["--use_fast_math"] * (engine == "mistralrs-quant")
            run(tool("nvcc"), *NVCC_OPTIONS, *options, source, "-o", ptx.with_suffix(".new"))
            ptx.with_suffix(".new").rename(ptx)
        return ptx

    return dict(zip(sources, in_parallel(compile_one, sources), strict=True))
