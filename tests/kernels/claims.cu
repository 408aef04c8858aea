// Right kernels, and kernels with planted mistakes. claims.ptx is from `nvcc -ptx -lineinfo -arch=compute_80`,
// with the folder taken out of its `.file` and its `.version` lowered to 8.0.
#include <assert.h>

#define KERNEL extern "C" __global__ void
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL one_too_far(float* y, unsigned n) {
    if (THREAD <= n) y[THREAD] = 1;
}

KERNEL copy(const float* x, float* y, unsigned n) {
    if (THREAD < n) y[THREAD] = x[THREAD];
}

KERNEL gather(const float* x, const unsigned* index, float* y, unsigned n) {
    if (THREAD < n) y[THREAD] = x[index[THREAD]];
}

KERNEL checked_gather(const float* x, unsigned len, const unsigned* index, float* y, unsigned n) {
    if (THREAD >= n) return;
    assert(index[THREAD] < len);
    y[THREAD] = x[index[THREAD]];
}

KERNEL window(float* y, unsigned n, unsigned start, unsigned count) {
    if (start + count <= n && count > 0) y[start] = 1;
}

KERNEL last_wins(const unsigned* x, unsigned* y) {
    *y = x[threadIdx.x];
}

template <class T> __device__ void shift(T* y, const T* bias, unsigned width) {
    y[blockIdx.x * (size_t)width + threadIdx.x] += bias ? bias[threadIdx.x] : T(1);
}
KERNEL shift_f32(float* y, const float* bias, unsigned width) { shift(y, bias, width); }
KERNEL shift_f64(double* y, const double* bias, unsigned width) { shift(y, bias, width); }
KERNEL shift_too_far(double* y, const double* bias, unsigned width) { shift(y + 1, bias, width); }

KERNEL sums(const unsigned* x, unsigned* partial) {
    atomicAdd(partial + blockIdx.x, x[THREAD]);
}

KERNEL product(const float* a, const float* b, float* c, unsigned m, unsigned k, unsigned n) {
    if (THREAD >= m * n) return;
    float sum = 0;
#pragma unroll 1
    for (unsigned i = 0; i < k; i++) sum += a[THREAD / n * k + i] * b[i * n + THREAD % n];
    c[THREAD] = sum;
}

KERNEL iterate(unsigned* y, unsigned long long steps, bool odd) {
#pragma unroll 1
    for (; steps > 0; steps--) y[threadIdx.x] = y[threadIdx.x] * y[threadIdx.x] + odd;
}

struct Shape { unsigned rows, columns; };
struct Inner { const float* x; const float* bias; };
struct Params { Inner in; float* y; Shape shape; };

KERNEL rows(Params p) {
    unsigned i = blockIdx.x * p.shape.columns + threadIdx.x;
    p.y[i] = p.in.x[i] + (p.in.bias ? p.in.bias[threadIdx.x] : 0);
}

KERNEL areas(const Shape* shapes, unsigned* y, Shape most) {
    Shape own = shapes[threadIdx.x];
    if (own.rows < most.rows && own.columns < most.columns) y[own.rows * most.columns + own.columns] = 1;
}

__constant__ unsigned place = 0;

KERNEL mark(unsigned* y) {
    y[place] = 1;
}

KERNEL multiprocessor(unsigned* y) {
    asm("mov.u32 %0, %%smid;" : "=r"(*y));
}
