#!/usr/bin/env python3
"""Has a C++ compiler compare our `function_table!`s with NVIDIA's headers.

    scripts/check-headers.py INCLUDE_DIR..

The folders hold the headers of the toolkit, cuDNN and NCCL. No GPU is needed. Each parameter and
result must have the header's size and kind, and so must whatever a typed pointer points to.
"""

import re
import subprocess
import sys
from pathlib import Path

PRELUDE = """
#include <type_traits>
#include <cuda.h>
#include <nvrtc.h>
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
// For C++, cuBLAS overloads some of its functions.
#pragma push_macro("__cplusplus")
#undef __cplusplus
#include <cublas_v2.h>
#pragma pop_macro("__cplusplus")
#include <cublasLt.h>
#include <cudnn.h>
#include <cufft.h>
#include <curand.h>
#include <cusolverDn.h>
#include <cusparse.h>
#include <nccl.h>
#include <nvtx3/nvToolsExt.h>
// The driver still exports these as CUDA 12.0 declared them.
#undef cuEventElapsedTime
#undef cuGraphAddDependencies
#undef cuGraphNodeGetDependentNodes
#undef cuGraphAddKernelNode
#undef cuGraphExecKernelNodeSetParams
extern "C" CUresult cuGraphAddKernelNode(
    CUgraphNode*, CUgraph, const CUgraphNode*, size_t, const CUDA_KERNEL_NODE_PARAMS_v1*);
extern "C" CUresult cuGraphExecKernelNodeSetParams(CUgraphExec, CUgraphNode, const CUDA_KERNEL_NODE_PARAMS_v1*);
extern "C" CUresult cuGraphAddDependencies(CUgraph, const CUgraphNode*, const CUgraphNode*, size_t);
extern "C" CUresult cuGraphNodeGetDependentNodes(CUgraphNode, CUgraphNode*, size_t*);
extern "C" CUresult cuCtxCreate_v2(CUcontext*, unsigned, CUdevice);
extern "C" CUresult cuStreamGetCaptureInfo_v2(
    CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**, size_t*);
extern "C" CUresult cuEventElapsedTime(float*, CUevent, CUevent);

template <int N> struct Bytes { char bytes[N]; };
template <class Ours, class Theirs> constexpr bool same() {
    using Target = std::remove_cv_t<std::remove_pointer_t<Ours>>;
    if constexpr (!std::is_pointer_v<Ours>)
        return sizeof(Ours) == sizeof(Theirs)
            && std::is_class_v<Ours> == (std::is_class_v<Theirs> || std::is_union_v<Theirs>)
            && std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
    else if constexpr (!std::is_pointer_v<Theirs>) return false;
    else if constexpr (std::is_void_v<Target>) return true;
    else return same<Target, std::remove_cv_t<std::remove_pointer_t<Theirs>>>();
}
template <class... Ours> struct Signature {
    template <class... Theirs> static constexpr bool is() { return (same<Ours, Theirs>() && ...); }
    template <class R, class... A> static constexpr bool of(R (*)(A...)) { return is<R, A...>(); }
};
"""

TYPES = {
    "char": "c_char u8",
    "short": "u16",
    "int": "c_int c_uint u32 Status CUdevice CUdevice_attribute CUfunction_attribute CUjit_option "
    "CUmemPool_attribute CUpointer_attribute",
    "long": "usize u64 i64",
    "float": "f32",
    "double": "f64",
    "void": "c_void",
    "void*": "Scalar Comm Stream CUstream Context RawStream RawEvent RawGraph RawTemplate nvrtcProgram "
    "RawFunction RawPool RawModule RawNode CUhostFn CUuserObject",
    "Bytes<8>": "CUmemLocation",
    "Bytes<12>": "CUmemAccessDesc",
    "Bytes<16>": "CUuuid",
    "Bytes<40>": "CUDA_MEMSET_NODE_PARAMS_st",
    "Bytes<56>": "CUDA_KERNEL_NODE_PARAMS_st Config",
    "Bytes<64>": "Value",
    "Bytes<48>": "Candidate",
    "Bytes<32>": "CUmemAllocationProp",
    "Bytes<200>": "CUDA_MEMCPY3D CUDA_MEMCPY3D_PEER",
    "Bytes<88>": "CUmemPoolProps",
    "Bytes<96>": "Heuristic",
    "Bytes<128>": "UniqueId CUDA_MEMCPY2D",
}
# An older and shorter `ncclConfig_t`, and a result that is passed as the algorithm at its start.
PARTS = {"*mut Config", "*const Heuristic"}


def in_c(rust: str) -> str:
    if rust in PARTS:
        return "void*"
    if rust.startswith("*"):
        return in_c(rust.split(" ", 1)[1]) + "*"
    for c_type, names in TYPES.items():
        if rust in names.split():
            return c_type
    sys.exit(f"add `{rust}` to TYPES")


def main(folders: list[str]) -> int:
    checks: list[str] = []
    for path in (Path(__file__).parent.parent / "affinity-core/src").rglob("*.rs"):
        for table in re.findall(r"^ *function_table! \{(.*?)\}", path.read_text(), re.M | re.S):
            for name, parameters, result in re.findall(r"fn (\w+)\(([^)]*)\) -> ([^;]+);", table):
                types = [result, *filter(None, map(str.strip, parameters.split(",")))]
                signature = ", ".join(map(in_c, types))
                checks.append(f'static_assert(Signature<{signature}>::of({name}), "{name}");')
    command = ["c++", "-std=c++17", "-w", "-fsyntax-only", "-x", "c++", "-"]
    command += [f"-I{folder}" for folder in folders]
    status = subprocess.run(command, input=PRELUDE + "\n".join(checks), text=True).returncode
    if status == 0:
        print(f"{len(checks)} functions agree with the headers")
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
