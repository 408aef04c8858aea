#include <cuda_fp16.h>

// A 64 x 16 matrix full of `a`, times a 16 x 8 matrix full of `b`. Only Hopper has the instruction.
__global__ void product_of_constants(float a, float b, float* y) {
    __shared__ __align__(128) half left[64 * 16], right[16 * 8];
    for (int i = threadIdx.x; i < 64 * 16; i += 128) left[i] = a;
    right[threadIdx.x] = b;
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    // Blocks of 8 x 8 lie 128 bytes apart along the sum, and 256 along the rows.
    auto describe = [](const half* matrix) { return __cvta_generic_to_shared(matrix) >> 4 | 8ull << 16 | 16ull << 32; };
    float sum[4] = {};
    asm volatile(
        "wgmma.fence.sync.aligned;\n"
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;\n"
        "wgmma.commit_group.sync.aligned;\n"
        "wgmma.wait_group.sync.aligned 0;"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "l"(describe(left)), "l"(describe(right))
        : "memory");
    for (int i = 0; i < 4; i++) y[4 * threadIdx.x + i] = sum[i];
}
