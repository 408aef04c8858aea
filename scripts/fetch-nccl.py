#!/usr/bin/env python3
"""Prints the path of an xz-compressed NCCL that lets several ranks share one GPU.

    scripts/fetch-nccl.py [SM..]

pip downloads NVIDIA's wheel for CUDA 13 into the target folder, once. The parts of the library that no
running program reads are zeroed. With compute capabilities, such as 90, so are the kernels for all other
GPUs, which leaves about 15 MB. Nothing is moved, so every address in the library stays right.
"""

import lzma
import os
import struct
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

VERSION = "2.30.7"
TARGET = Path(os.environ.get("CARGO_TARGET_DIR") or Path(__file__).resolve().parent.parent / "target")

# An ELF section's name, offset and size.
SECTION = struct.Struct("<I20xQQ")
# A fat binary's magic number, the size of this header, and the size of the images that follow it.
CONTAINER = struct.Struct("<I2xHQ")
MAGIC = 0xBA55ED50
# An image's kind, the sizes of its header and its body, and its compute capability.
IMAGE = struct.Struct("<H2xIQ12xI")
CUBIN = 2


def download(folder: Path) -> bytearray:
    pattern = f"nvidia_nccl_cu13-{VERSION}-*.whl"
    if not any(folder.glob(pattern)):
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", str(folder)]
        subprocess.run([*pip, f"nvidia-nccl-cu13=={VERSION}"], check=True, stdout=sys.stderr)
    with zipfile.ZipFile(next(folder.glob(pattern))) as wheel:
        return bytearray(wheel.read("nvidia/nccl/lib/libnccl.so.2"))


def sections(library: bytearray) -> Iterator[tuple[str, memoryview]]:
    table, stride, count, names = struct.unpack_from("<Q10xHHH", library, 0x28)
    headers = [SECTION.unpack_from(library, table + index * stride) for index in range(count)]
    for name, offset, size in headers:
        start = headers[names][1] + name
        yield library[start : library.index(0, start)].decode(), memoryview(library)[offset : offset + size]


def cubins(images: memoryview, capabilities: set[int]) -> Iterator[bytes]:
    while images:
        kind, header, body, capability = IMAGE.unpack_from(images)
        if kind == CUBIN and capability in capabilities:
            yield bytes(images[: header + body])
        images = images[header + body :]


def keep_only(section: memoryview, capabilities: set[int]) -> bool:
    """Drops the other images from each fat binary that has one of these, and says whether any has."""
    found = False
    while len(section) >= CONTAINER.size:
        magic, header, size = CONTAINER.unpack_from(section)
        if magic != MAGIC:
            # Fat binaries are padded to a multiple of eight bytes.
            section = section[8:]
            continue
        images = section[header : header + size]
        if kept := b"".join(cubins(images, capabilities)):
            images[:] = kept + bytes(size - len(kept))
            section[8:16] = len(kept).to_bytes(8, "little")
            found = True
        section = section[header + size :]
    return found


def main(arguments: list[str]) -> None:
    if not all(argument.isdecimal() for argument in arguments):
        sys.exit(__doc__)
    folder = TARGET / "nccl"
    result = folder / ("-".join(["libnccl", VERSION, *arguments]) + ".xz")
    if not result.exists():
        library = download(folder)
        for name, section in sections(library):
            # Only a debugger reads the first, and only the device linker the second.
            if name.startswith(".debug_") or name == "__nv_relfatbin":
                section[:] = bytes(len(section))
            elif name == ".nv_fatbin" and arguments and not keep_only(section, set(map(int, arguments))):
                sys.exit(f"NCCL {VERSION} has no kernels for {' or '.join(arguments)}; name none to keep them all")
        partial = result.with_suffix(".partial")
        partial.write_bytes(lzma.compress(library, preset=1))
        partial.rename(result)
    print(result)


if __name__ == "__main__":
    main(sys.argv[1:])
