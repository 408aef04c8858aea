// It needs program.cu before it.
__global__ void threads(int* y) { *y = Scale{2}(THREADS); }
