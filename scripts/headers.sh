#!/usr/bin/env bash
# Runs scripts/check-headers.py on the toolkit's headers, and on those in NVIDIA's wheels of the libraries.
# pip downloads the wheels once, and only their headers are kept, in the target folder.
set -euo pipefail
cd "$(dirname "$0")/.."

# Those of CUDA 13.0.
wheels=(
    nvidia-cublas==13.1.0.3 nvidia-cudnn-cu13==9.15.1.9 nvidia-cufft==12.0.0.61 nvidia-curand==10.4.0.35
    nvidia-cusolver==12.0.4.66 nvidia-cusparse==12.6.3.3 nvidia-nccl-cu13==2.28.9 nvidia-nvtx==13.0.85
)
headers=${CARGO_TARGET_DIR:-target}/headers/$(cksum <<<"${wheels[*]}" | cut -d ' ' -f 1)

if [[ ! -d $headers ]]; then
    mkdir -p "$(dirname "$headers")"
    work=$(mktemp -d "$headers.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    printf '%s\n' "${wheels[@]}" |
        xargs -n 1 -P 4 python3 -m pip download --quiet --no-deps --no-cache-dir --only-binary :all: --dest "$work"
    python3 - "$work" <<'PYTHON'
import sys
from pathlib import Path
from zipfile import ZipFile

work = Path(sys.argv[1])
for wheel in map(ZipFile, work.glob("*.whl")):
    wheel.extractall(work / "kept", [name for name in wheel.namelist() if "/include/" in name])
PYTHON
    mv "$work/kept" "$headers"
fi
scripts/check-headers.py "$(scripts/toolkit.sh)/include" "$headers"/nvidia/*/include
