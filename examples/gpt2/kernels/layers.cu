// One token's way through GPT-2, but for attention and the matrix products. The residual stream is float.
#include <assert.h>
#include <cuda_fp16.h>
#include <math.h>

#include "reduce.cuh"

// `input` is the token and its position.
__global__ void embed(const unsigned* input, const half* words, unsigned words_len, const half* positions,
                      unsigned positions_len, float* x, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    assert(input[0] < words_len / n && input[1] < positions_len / n);
    x[i] = float(words[input[0] * n + i]) + float(positions[input[1] * n + i]);
}

// One block.
__global__ void layer_norm(const float* x, const half* weight, const half* bias, half* y, unsigned n, float epsilon) {
    float sum = 0, squares = 0;
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) sum += x[i];
    float mean = block_sum(sum) / n;
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) squares += (x[i] - mean) * (x[i] - mean);
    float scale = rsqrtf(block_sum(squares) / n + epsilon);
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) {
        y[i] = (x[i] - mean) * scale * float(weight[i]) + float(bias[i]);
    }
}

__global__ void bias_gelu(half* y, const half* bias, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float x = float(y[i]) + float(bias[i]);
    y[i] = 0.5f * x * (1 + tanhf(0.7978845608f * (x + 0.044715f * x * x * x)));
}

__global__ void add_residual(float* x, const half* y, const half* bias, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] += float(y[i]) + float(bias[i]);
}

// One block of 1,024 threads. Of equal values, the first wins.
__global__ void argmax(const float* x, unsigned n, unsigned* index) {
    __shared__ float values[1024];
    __shared__ unsigned places[1024];
    unsigned own = threadIdx.x, place = 0;
    float value = -INFINITY;
    for (size_t i = own; i < n; i += 1024) {
        if (x[i] > value) value = x[i], place = i;
    }
    for (unsigned step = 512; step > 0; step /= 2) {
        if (own >= step && own < 2 * step) values[own] = value, places[own] = place;
        __syncthreads();
        unsigned other = own + step;
        if (own < step && (values[other] > value || (values[other] == value && places[other] < place))) {
            value = values[other], place = places[other];
        }
    }
    if (own == 0) *index = place;
}
