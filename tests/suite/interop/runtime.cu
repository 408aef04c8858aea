// A library as nvcc builds it: it launches through the runtime API, and chooses its own device.

__global__ void add_one(unsigned* y, unsigned n) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i < n) y[i] += 1;
}

// `seen` gets the current slot after the launch, and after `cudaSetDevice`.
extern "C" int launch_add_one(unsigned* y, unsigned n, cudaStream_t stream, int gpu, int (*current_slot)(), int* seen) {
    add_one<<<(n + 255) / 256, 256, 0, stream>>>(y, n);
    cudaError_t launched = cudaGetLastError();
    seen[0] = current_slot();
    cudaError_t switched = cudaSetDevice(gpu);
    seen[1] = current_slot();
    return launched != cudaSuccess ? launched : switched;
}

// It reports nothing, and a grid can have at most 65,535 blocks in z.
extern "C" void add_one_in_layers(unsigned* y, unsigned layers, cudaStream_t stream) {
    add_one<<<dim3(1, 1, layers), 1, 0, stream>>>(y, layers == 1);
}
