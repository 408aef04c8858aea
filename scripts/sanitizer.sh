#!/usr/bin/env bash
# What each tool of compute-sanitizer says of each kernel in tests/kernels/planted.cu. It needs a GPU and the toolkit.
set -euo pipefail
kernels=$(realpath "$(dirname "$0")/../tests/kernels/planted.cu")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cat >main.cpp <<'CODE'
#include <cuda_runtime.h>
#include <numeric>
int main(int, char** arguments) {
    float host[256], *x, *y, *scratch;
    std::iota(host, host + 256, 1.f);
    cudaMalloc(&x, 1024), cudaMalloc(&y, 512), cudaMalloc(&scratch, 512);
    cudaMemcpy(x, host, 1024, cudaMemcpyDefault), cudaMemset(y, 0, 512);
    cudaLibrary_t library;
    cudaKernel_t kernel;
    void* given[] = {&x, &y, &scratch};
    if (cudaLibraryLoadFromFile(&library, "planted.cubin", 0, 0, 0, 0, 0, 0) || cudaLibraryGetKernel(&kernel, library, arguments[1])) return 1;
    cudaLaunchKernel(kernel, 2, 64, given);
    cudaMemcpy(host, y, 512, cudaMemcpyDefault);
}
CODE
nvcc -arch=native -lineinfo -cubin "$kernels" -o planted.cubin
nvcc main.cpp -o main

judge() {
    local tool log verdicts=()
    for tool in memcheck racecheck initcheck synccheck; do
        log=$(timeout 60 compute-sanitizer --tool "$tool" --padding 256 ./main "$1" 2>&1 || true)
        # A fault stops every tool, and is memcheck's to report.
        if [[ $log != *SUMMARY* ]]; then
            verdicts+=("$tool:failed")
        elif [[ $log =~ SUMMARY:\ [1-9][0-9]*\ error|\([1-9][0-9]*\ error ]]; then
            verdicts+=("$tool:error")
            [[ $tool != memcheck ]] || break
        elif [[ $log =~ [1-9][0-9]*\ warning ]]; then
            verdicts+=("$tool:warning")
        fi
    done
    echo "$1 ${verdicts[*]}"
}
export -f judge
sed -n 's/^KERNEL(\(\w*\)).*/\1/p' "$kernels" | xargs -P "$(nproc)" -I{} bash -c 'judge {}' | sort
