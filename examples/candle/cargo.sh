#!/usr/bin/env bash
# Runs cargo for this package on a machine with no GPU, and installs what candle builds and links with.
#
#   examples/candle/cargo.sh build --release
#
# Most of candle's build goes into kernels that these ops never call, so nvcc gets an empty file for those.
set -euo pipefail
cd "$(dirname "$0")"
toolkit=$(../../scripts/toolkit.sh cuda-driver-dev libcublas-dev libcurand-dev)
mkdir -p target/bin
cat >target/bin/nvcc <<SCRIPT
#!/usr/bin/env bash
for argument; do
    shift
    if [[ \${argument##*/} =~ ^(moe_.*|mmq_.*|mmvq_.*|quantized)\.cu$ ]]; then
        argument=$PWD/target/\${argument##*/}
        touch "\$argument"
    fi
    set -- "\$@" "\$argument"
done
exec "$(realpath "$toolkit/bin/nvcc")" "\$@"
SCRIPT
chmod +x target/bin/nvcc
export PATH=$PWD/target/bin:$PATH NVCC=$PWD/target/bin/nvcc CUDA_HOME=$toolkit
export CUDA_COMPUTE_CAP=${CUDA_COMPUTE_CAP:-90} LIBRARY_PATH=$toolkit/lib:$toolkit/lib/stubs:$toolkit/lib64/stubs
# candle links to this toolkit, so its version takes the place of the one in the repository's .cargo/config.toml.
version=$("$NVCC" --version | sed -n 's/.*release \([0-9]*\)\.\([0-9]*\),.*/\10\20/p')
export CUDARC_CUDA_VERSION=${CUDARC_CUDA_VERSION:-$version}
exec cargo "$@"
