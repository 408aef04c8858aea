// A kernel for each kind of mistake, and some that only look like one. docs/interpreter.md lists them.
//
// Each is launched on 2 blocks of 64 threads. `x` is the first 128 floats of 256, `y` has 128 zeros, and `scratch` has
// 128 floats that nothing has written. Then `y` is downloaded.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_pipeline.h>

#define KERNEL(name) extern "C" __global__ void name(const float* x, float* y, float* scratch)
#define T threadIdx.x
#define I (blockIdx.x * blockDim.x + threadIdx.x)

__device__ unsigned tile_row(const float* row) {
    unsigned value, address = __cvta_generic_to_shared(row);
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(value) : "r"(address) : "memory");
    return value;
}

KERNEL(past_a_buffer) { y[I + 1] = 1; }

KERNEL(past_a_view) { y[I] = x[I + 1]; }

KERNEL(past_shared_memory) {
    __shared__ float s[64];
    s[T] = x[I];
    __syncthreads();
    y[I] = s[T + 4096 * (int)x[0]];
}

KERNEL(past_a_shared_array) {
    __shared__ float s[64], next[64];
    s[T] = next[T] = x[I];
    __syncthreads();
    y[I] = s[T + 1] + next[63 - T];
}

KERNEL(past_the_stack) {
    float own[8];
    for (int i = 0; i < 8; i++) own[i] = x[i];
    y[I] = own[T % 8 + 100000 * (int)x[0]];
}

KERNEL(misaligned) { y[I] = *(const float*)((const char*)x + 2); }

KERNEL(wild_pointer) { y[I] = *(const float*)(4096ull * (unsigned)x[0]); }

KERNEL(write_to_const) { const_cast<float*>(x)[I] = 2; }

KERNEL(shared_race) {
    __shared__ float s[64];
    s[T] = x[I];
    y[I] = s[63 - T];
}

KERNEL(race_in_a_warp) {
    __shared__ float s[64];
    s[T] = x[I];
    y[I] = s[T ^ 1];
}

KERNEL(volatile_across_warps) {
    __shared__ volatile float s[64];
    s[T] = x[I];
    y[I] = s[63 - T];
}

KERNEL(ldmatrix_before_a_barrier) {
    __shared__ __align__(16) float s[64];
    s[T] = x[I];
    y[I] = tile_row(s + (T < 32 ? 32 : 0) + T % 8 * 4);
}

KERNEL(global_race) { y[0] += x[I]; }

KERNEL(block_fence_across_blocks) {
    if (T > 0) return;
    y[1 + blockIdx.x] = 1;
    __threadfence_block();
    if (atomicAdd((unsigned*)y + 63, 1) == 1) y[0] = y[1] + y[2];
}

KERNEL(block_atomic_across_blocks) { atomicAdd_block(y, x[I]); }

KERNEL(skipped_barrier) {
    __shared__ float s[64];
    s[T] = x[I];
    if (T % 2) __syncthreads();
    y[I] = s[T];
}

KERNEL(wrong_mask) {
    __syncwarp(T % 32 < 16 + (int)x[0] ? 0xffff : 0xffff0000);
    y[I] = 1;
}

KERNEL(unwritten_global) { y[I] = fmaxf(scratch[I], 1); }

KERNEL(unwritten_branch) {
    if (scratch[I] > 0) y[I] = 1;
}

KERNEL(unwritten_address) { y[I] = x[__float_as_uint(scratch[I]) % 128]; }

KERNEL(accumulates_into_scratch) { y[I] = atomicAdd(scratch + I, x[I]); }

KERNEL(unwritten_shared) {
    __shared__ float s[64];
    if (T < 2) s[T] = x[I];
    __syncthreads();
    y[I] = fmaxf(s[0], s[T]);
}

KERNEL(unwritten_local) {
    float own[8];
    for (int i = 0; i < 4 * (int)x[0]; i++) own[i] = x[i];
    y[I] = fmaxf(own[T % 8], 1);
}

KERNEL(copy_not_waited_for) {
    __shared__ float s[64];
    __pipeline_memcpy_async(s + T, x + I, 4);
    __pipeline_commit();
    __syncthreads();
    y[I] = fmaxf(s[T], 1);
}

KERNEL(shuffle_from_a_lane_that_left) {
    if (T % 32 >= 16) return;
    y[I] = __shfl_down_sync(0xffff, x[I], 8);
}

// No mistakes.

KERNEL(wide_load) {
    scratch[I] = x[I];
    __shared__ __align__(8) float s[128];
    s[2 * T] = scratch[I];
    [[maybe_unused]] float used, unused;
    asm volatile("ld.v2.f32 {%0, %1}, [%2];" : "=f"(used), "=f"(unused) : "l"(s + 2 * T) : "memory");
    y[I] = used;
}

KERNEL(masked_load) {
    if (T % 2) scratch[I] = x[I];
    float loaded = *(volatile float*)(scratch + I);
    y[I] = x[T % 2] > 1 ? loaded : 0;
}

KERNEL(lock) {
    if (T > 0) return;
    while (atomicCAS((unsigned*)y + 63, 0, 1)) {}
    __threadfence();
    *(volatile float*)y += x[I];
    __threadfence();
    atomicExch((unsigned*)y + 63, 0);
}

KERNEL(last_block) {
    if (T > 0) return;
    scratch[blockIdx.x] = x[I];
    __threadfence();
    if (atomicAdd((unsigned*)y + 63, 1) == 1) y[0] = scratch[0] + scratch[1], y[63] = 0;
}

KERNEL(wide_tile) {
    auto tile = cooperative_groups::tiled_partition<64>(cooperative_groups::this_thread_block());
    y[I] = tile.shfl(x[I], 63) + cooperative_groups::reduce(tile, x[I], cooperative_groups::plus<float>());
}
