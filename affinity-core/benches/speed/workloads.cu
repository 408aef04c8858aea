#include <cuda_fp16.h>

// One warp for each row. The length of a row is a multiple of 8.
__device__ __forceinline__ void multiply(const __half* w, const __half* x, __half* y, int rows, int k) {
    int row = blockIdx.x * 4 + threadIdx.x / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    float sum = 0;
#pragma unroll 4
    for (int i = lane * 8; i < k; i += 256) {
        uint4 weights = *(const uint4*)(w + (size_t)row * k + i), inputs = *(const uint4*)(x + i);
        for (int j = 0; j < 4; j++) {
            float2 p = __half22float2(((__half2*)&weights)[j]), q = __half22float2(((__half2*)&inputs)[j]);
            sum += p.x * q.x + p.y * q.y;
        }
    }
    for (int distance = 16; distance; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
    if (lane == 0) y[row] = sum;
}

// It is chaotic, so one wrong element early in a step changes the step's result.
__device__ __forceinline__ void combine(const __half* a, const __half* b, __half* y, int n, int wrap, int shift) {
    int i = blockIdx.x * 128 + threadIdx.x;
    if (i < n) y[i] = 1.5f * tanhf(0.7f * float(a[i]) - float(b[(i + shift) % wrap]) + 0.1f);
}

extern "C" __global__ void gemv(const __half* w, const __half* x, __half* y, int rows, int k) {
    multiply(w, x, y, rows, k);
}

extern "C" __global__ void mix(const __half* a, const __half* b, __half* y, int n, int wrap, int shift) {
    combine(a, b, y, n, wrap, shift);
}

extern "C" __global__ void gemv_restrict(
    const __half* __restrict__ w, const __half* __restrict__ x, __half* __restrict__ y, int rows, int k) {
    multiply(w, x, y, rows, k);
}

extern "C" __global__ void mix_restrict(
    const __half* __restrict__ a, const __half* __restrict__ b, __half* __restrict__ y, int n, int wrap, int shift) {
    combine(a, b, y, n, wrap, shift);
}

extern "C" __global__ void seed(__half* x, unsigned n, unsigned start) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, hash = (i + start) * 2654435761u;
    if (i < n) x[i] = (((hash ^ hash >> 15) * 2246822519u >> 16) / 65536.f - .5f) * .1f;
}

extern "C" __global__ void note_difference(const unsigned short* a, const unsigned short* b, unsigned* flag, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n && a[i] != b[i]) atomicOr(flag, 1);
}
