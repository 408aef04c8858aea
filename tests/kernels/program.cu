// A whole program, as people write one for nvcc.
#include <chrono>
#include <cstdio>
#include <iostream>
#include <string>
#include <vector>

#include <cuda_runtime.h>

#define CHECK(call) do { if ((call) != cudaSuccess) std::cerr << #call << std::endl; } while (0)

static std::vector<std::string> names;
constexpr int THREADS = 64;

struct Scale {
    int factor;
    __host__ __device__ int operator()(int x) const { return factor * x; }
    std::string describe() const { return "times " + std::to_string(factor); }
};

template <class T> __global__ void scale(T* y, int factor) { y[threadIdx.x] = Scale{factor}(y[threadIdx.x]) + THREADS; }

template <class T> void scale(std::vector<T>& values, cudaStream_t stream) {
    T* y;
    CHECK(cudaMalloc(&y, THREADS * sizeof(T)));
    scale<T><<<1, THREADS, 0, stream>>>(y, 3);
}
template void scale<int>(std::vector<int>&, cudaStream_t);

int main() {
    std::vector<int> values(THREADS);
    names.push_back(Scale{3}.describe());
    scale(values, 0);
}
