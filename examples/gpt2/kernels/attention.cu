#include <assert.h>
#include <cuda_fp16.h>
#include <math.h>

#include "reduce.cuh"

constexpr unsigned HEAD = 64, WARPS = 16;

// Adds a token's keys and values to the cache, and attends to all so far. A block is a head, and each of its
// warps keeps a running softmax over some positions. `qkv` is [3][n], and `cache` is [positions][2][n].
__global__ void attend(const unsigned* input, const half* qkv, const half* bias, half* cache, unsigned cache_len,
                       half* y, unsigned n) {
    __shared__ float tops[WARPS], totals[WARPS], sums[WARPS][HEAD];
    unsigned lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, head = blockIdx.x * HEAD, last = input[1];
    assert(last < cache_len / (2 * n));

    if (threadIdx.x < 2 * HEAD) {
        unsigned i = threadIdx.x / HEAD * n + head + threadIdx.x % HEAD;
        cache[last * 2 * n + i] = qkv[n + i] + bias[n + i];
    }
    unsigned a = head + lane, b = a + WARP;
    float query_a = qkv[a] + bias[a], query_b = qkv[b] + bias[b];
    __syncthreads();

    float top = -INFINITY, total = 0, sum_a = 0, sum_b = 0;
#pragma unroll 4
    for (unsigned position = warp; position <= last; position += WARPS) {
        const half *key = cache + position * 2 * n, *value = key + n;
        float score = warp_sum(query_a * float(key[a]) + query_b * float(key[b])) / sqrtf(HEAD);
        float new_top = fmaxf(top, score), kept = expf(top - new_top), weight = expf(score - new_top);
        total = total * kept + weight;
        sum_a = sum_a * kept + weight * float(value[a]);
        sum_b = sum_b * kept + weight * float(value[b]);
        top = new_top;
    }
    if (lane == 0) tops[warp] = top, totals[warp] = total;
    sums[warp][lane] = sum_a, sums[warp][lane + WARP] = sum_b;
    __syncthreads();

    if (threadIdx.x >= HEAD) return;
    float sum = total = 0;
    for (unsigned other = 0; other < WARPS; other++) top = fmaxf(top, tops[other]);
    for (unsigned other = 0; other < WARPS; other++) {
        float kept = expf(tops[other] - top);
        total += totals[other] * kept;
        sum += sums[other][threadIdx.x] * kept;
    }
    y[head + threadIdx.x] = sum / total;
}
