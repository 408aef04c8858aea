#include <cuda/std/array>

struct Inputs {
    using index_t = long long;
    const unsigned* __restrict__ x;
    const unsigned* bias;
    index_t n;
};

struct Scale { char shift; unsigned factor; };

struct Params : Inputs {
    bool adds;
    unsigned* y;
    Scale scale;
};

__global__ void apply(Params params) {
    Inputs::index_t i = blockIdx.x * 256ll + threadIdx.x;
    if (i >= params.n) return;
    unsigned value = (params.x[i] * params.scale.factor << params.scale.shift) + (params.bias ? *params.bias : 0);
    params.y[i] = value + (params.adds ? params.y[i] : 0);
}

template <class T> struct Pair { const T* from; T* to; };
template <class T> __global__ void copy_one(Pair<T> pair, int past) { pair.to[past] = *pair.from; }

// Only the compiler knows the size of its elements.
__global__ void last_of_three(const cuda::std::array<unsigned, 3>* x, unsigned* y) { *y = (*x)[2]; }
