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
        sys.exit(f"{command[0]} failed:\n{done.stderr[-4000:]}")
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
def sources() -> list[Path]:
    run(HERE / "prepare.sh")
    files = (file for crate in ("candle-kernels", "mistralrs-quant") for file in (DOWNLOADS / crate).glob("**/*.cu"))
    return sorted(file for file in files if "dummy" not in file.name)


def build(name: str, target: Path, *arguments: str | Path) -> Path:
    """Runs a tool of the toolkit in the target's folder, where nvcc may leave files, unless the target exists."""
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        run(tool(name), *arguments, "-o", target.with_suffix(".new"), folder=target.parent)
        target.with_suffix(".new").rename(target)
    return target


def stub_of(source: Path) -> Path:
    """The launch stubs that nvcc writes for a file. Optimising would take several times as long, and change none."""
    stub = DOWNLOADS / "stubs" / f"{source.stem}.stub.c"
    build("nvcc", stub.with_suffix(".ptx"), *NVCC_OPTIONS, "-Xcicc", f"-O0,--stub_file_name,{stub}", source)
    return stub


def ptx_of(source: Path) -> Path:
    """A file's PTX, built with its engine's options."""
    engine = source.relative_to(DOWNLOADS).parts[0]
    options = ["-O3"] + ["--use_fast_math"] * (engine == "mistralrs-quant")
    return build("nvcc", DOWNLOADS / "ptx" / f"{engine[:6]}-{source.stem}.ptx", *NVCC_OPTIONS, *options, source)
