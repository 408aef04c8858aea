"""Declares every kernel of the engines, and holds `#[kernels]` to account.

The types are nvcc's, not our reader's: they are demangled from the launch stubs that it writes.
"""

import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tools import HERE, in_parallel, run, sources, stub_of

WORK = HERE / "target" / "declared"
NUMBERS = {
    "bool": "bool", "char": "i8", "signed char": "i8", "unsigned char": "u8", "short": "i16",
    "unsigned short": "u16", "int": "i32", "unsigned int": "u32", "long": "i64", "unsigned long": "usize",
    "long long": "i64", "unsigned long long": "u64", "float": "f32", "double": "f64", "__half": "f16",
    "__nv_bfloat16": "bf16", "__nv_fp8_e4m3": "u8", "__half2": "[f16; 2]", "__nv_bfloat162": "[bf16; 2]",
    "float2": "[f32; 2]", "float4": "[f32; 4]", "int2": "[i32; 2]", "int4": "[i32; 4]",
    "uint2": "[u32; 2]", "uint3": "[u32; 3]", "uint4": "[u32; 4]",
}
# Each has the size of the type that it replaces, so that only the source can tell them apart.
MUTATIONS = {
    "bool": "i8", "i8": "f16", "u8": "i8", "i16": "u16", "u16": "f16", "i32": "f32", "u32": "i32",
    "i64": "u64", "usize": "f64", "u64": "i64", "f32": "i32", "f64": "i64", "f16": "bf16", "bf16": "f16",
}

# The stubs do not tell a struct's size.
WAIVED = "#[unchecked(type)] "

# A C++ name and Rust types.
Declaration = tuple[str, list[str]]


@dataclass
class Param:
    right: str
    # A declaration that must be refused, unless this is a struct or an enum passed by value.
    wrong: str | None
    # Whether its data is numbers, and not `void` or a struct.
    is_numeric: bool


@dataclass
class Kernel:
    name: str
    params: list[Param]


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def parameter(c_type: str) -> Param:
    is_pointer, is_const = "*" in c_type, " const*" in c_type
    data = "u64" if c_type.count("*") > 1 else NUMBERS.get(re.sub(r" const|\*| restrict", "", c_type))
    form = "{}" if not is_pointer else "&[{}]" if is_const else "&mut [{}]"
    if data is None:
        return Param(WAIVED + form.format("u8"), "u64", False) if is_pointer else Param(WAIVED + "u32", None, False)
    data = "u8" if is_pointer and data == "bool" else data
    wrong = re.sub(r"[a-z]\w+", lambda word: MUTATIONS[word[0]], data)
    return Param(form.format(data), form.format(wrong), True)


def kernels_of(stub: Path) -> list[Kernel]:
    symbols = sorted(set(re.findall(r"__device_stub_(_Z\w+)", stub.read_text())))
    kernels = []
    for line in run("c++filt", feed="\n".join(symbols)).splitlines():
        if "cub::" in line or "thrust::" in line:
            continue
        name, types = line.removeprefix("void ").replace("(anonymous namespace)::", "")[:-1].rsplit("(", 1)
        kernels.append(Kernel(name, [parameter(c_type) for c_type in types.split(", ") if c_type]))
    return kernels


def program(source: Path, declarations: list[Declaration], checked: bool = True) -> tuple[str, list[range]]:
    """A crate with these declarations, and the lines of each one's parameters."""
    lines = [
        "#![allow(unused)] use affinity_core::kernels; use half::{bf16, f16};",
        "#[kernels(%s)] unsafe extern \"C\" {" % (f"file = {json.dumps(str(source))}" if checked else 'ptx = ""'),
    ]
    places = []
    for name, types in declarations:
        lines.append(f'#[link_name = "{name}"] fn k{len(places)}(')
        places.append(range(len(lines) + 1, len(lines) + 1 + len(types)))
        lines += [f"{WAIVED * (WAIVED in rust)}p{index}: {rust.removeprefix(WAIVED)}," for index, rust in enumerate(types)] + [");"]
    return "\n".join([*lines, "}"]), places


class Compiler:
    """rustc, as `cargo check` would call it on one crate."""

    def __init__(self) -> None:
        log = run("cargo", "check", "--manifest-path", HERE / "Cargo.toml", "--message-format", "json")
        self.options = []
        for message in map(json.loads, log.splitlines()):
            if message["reason"] == "compiler-artifact" and message["target"]["name"] in ("affinity_core", "half"):
                library = Path(message["filenames"][0])
                self.options += ["--extern", f"{message['target']['name']}={library}", "-L", str(library.parent)]

    def errors(self, source: str) -> list[dict]:
        with tempfile.TemporaryDirectory() as folder:
            command = ["rustc", "--edition=2024", "--crate-type=lib", "--emit=metadata", "--error-format=json"]
            done = subprocess.run([*command, *self.options, "--out-dir", folder, "-"], input=source, text=True, capture_output=True)
        messages = map(json.loads, done.stderr.splitlines())
        errors = [message for message in messages if message["level"] == "error" and message["spans"]]
        if done.returncode and not errors:
            sys.exit(done.stderr)
        return errors

    def refused(self, source: Path, declarations: list[Declaration]) -> list[list[int]]:
        """For each declaration, the number of errors on each parameter. An error elsewhere ends the run."""
        text, places = program(source, declarations)
        spans = (span for error in self.errors(text) for span in error["spans"])
        lines = Counter(span["line_start"] for span in spans if span["is_primary"])
        counts = [[lines.pop(line, 0) for line in own] for own in places]
        assert not lines, f"{source}: errors on no parameter"
        return counts

    def added_ms(self, source: Path, declarations: list[Declaration]) -> float:
        best = {True: float("inf"), False: float("inf")}
        for checked in [True, False] * 7:
            text = program(source, declarations, checked)[0]
            start = cpu_seconds()
            assert not self.errors(text)
            best[checked] = min(best[checked], cpu_seconds() - start)
        return 1000 * (best[True] - best[False])


def rightly(kernels: list[Kernel]) -> list[Declaration]:
    return [(kernel.name, [param.right for param in kernel.params]) for kernel in kernels]


def check_batch(source: Path, kernels: list[Kernel], rustc: Compiler) -> int:
    """Gives the number of kernels whose parameters are all numbers, or pointers to numbers."""
    false = rustc.errors(program(source, rightly(kernels))[0])
    assert not false, f"{source}: false errors:\n" + "".join(error["rendered"] for error in false[:5])

    # With every parameter wrong at once, the errors show which ones are typed.
    counts = rustc.refused(source, [(k.name, [p.wrong or p.right for p in k.params]) for k in kernels])
    for kernel, own in zip(kernels, counts):
        assert own == [param.wrong is not None for param in kernel.params], f"{source}: {kernel.name}: {own}"
    typed = [kernel for kernel in kernels if all(param.is_numeric for param in kernel.params)]

    mutants = rightly([kernel for kernel in typed if kernel.params])
    for index, (kernel, (_, types)) in enumerate(zip((k for k in typed if k.params), mutants)):
        types[index % len(types)] = kernel.params[index % len(types)].wrong
    for index, ((name, _), own) in enumerate(zip(mutants, rustc.refused(source, mutants))):
        assert sum(own) == own[index % len(own)] == 1, f"{source}: {name} with one wrong type: {own}"
    return len(typed)


def check(files: dict[Path, list[Kernel]], rustc: Compiler) -> None:
    kernels = [kernel for each in files.values() for kernel in each]
    assert len(kernels) > 1000, f"only {len(kernels)} kernels were found"
    # rustc's time grows with the square of the number of errors.
    batches = [(file, each[start : start + 40]) for file, each in files.items() for start in range(0, len(each), 40)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        typed = sum(pool.map(lambda batch: check_batch(*batch, rustc), batches))
    print(f"{len(kernels)} kernels in {len(files)} files, {sum('<' in k.name for k in kernels)} of them template instances")
    print("no false error; every number, and every pointer to numbers, is typed, and every other pointer is known as one")
    print(f"{typed} are fully typed ({typed / len(kernels):.1%}), and with one wrong type each gets one error, on that parameter")


def measure(files: dict[Path, list[Kernel]], rustc: Compiler) -> None:
    added = {file: rustc.added_ms(file, rightly(kernels)) for file, kernels in files.items()}
    for file, ms in added.items():
        print(f"{ms:6.1f} ms  {file.name}, {len(files[file])} kernels")
    print(f"median {statistics.median(added.values()):.1f} ms, most {max(added.values()):.1f} ms")
    source = next(file for file in files if file.name == "quantized.cu")
    text = source.read_text()
    for copies in (1, 10):
        larger = WORK / "larger.cu"
        larger.write_text("".join(f"namespace copy{copy} {{\n{text}\n}}\n" for copy in range(copies)))
        declarations = [(f"copy{copy}::{name}", types) for copy in range(copies) for name, types in rightly(files[source])]
        print(f"{rustc.added_ms(larger, declarations):6.1f} ms  {source.name} x {copies}, {len(declarations)} kernels")


def all_kernels() -> dict[Path, list[Kernel]]:
    stubs = zip(sources(), in_parallel(stub_of, sources()))
    return {source: kernels for source, stub in stubs if (kernels := kernels_of(stub))}


def main(step) -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    step(all_kernels(), Compiler())
