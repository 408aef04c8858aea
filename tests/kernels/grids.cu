#include <cooperative_groups.h>

namespace cg = cooperative_groups;

// Each block adds up its share of `x`, and then the first adds up those sums.
__global__ void total(const unsigned* x, unsigned* sums, unsigned* y, unsigned n) {
    cg::grid_group grid = cg::this_grid();
    __shared__ unsigned sum;
    if (threadIdx.x == 0) sum = 0;
    __syncthreads();
    for (size_t i = grid.thread_rank(); i < n; i += grid.size()) atomicAdd(&sum, x[i]);
    __syncthreads();
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
    grid.sync();
    if (grid.thread_rank() > 0) return;
    *y = 0;
    for (unsigned block = 0; block < gridDim.x; block++) *y += sums[block];
}

// It has a grid's group, but never waits for it.
__global__ void ranks(unsigned* y) { y[cg::this_grid().thread_rank()] = cg::this_grid().thread_rank(); }

#if __CUDA_ARCH__ >= 900
// Each block stores the number of the next block in its cluster, which it reads from that block's shared memory.
__global__ void neighbours(unsigned* y) {
    cg::cluster_group cluster = cg::this_cluster();
    __shared__ unsigned own;
    own = blockIdx.x;
    cluster.sync();
    y[blockIdx.x] = *cluster.map_shared_rank(&own, (cluster.block_rank() + 1) % cluster.num_blocks());
    cluster.sync();
}
#endif
