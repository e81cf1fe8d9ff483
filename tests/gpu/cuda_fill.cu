// Fills the device through the CUDA runtime, reports, and holds on until its input ends.
#include <stdio.h>
#include <unistd.h>

__global__ void mark(char *block, size_t size)
{
    for (size_t i = threadIdx.x; i < size; i += 4096)
        block[i] = 1;
}

int main()
{
    size_t got = 0;
    cudaError_t error = cudaSuccess;
    char *block;

    for (size_t size = 512 << 20; size >= 2 << 20; size /= 16) {
        for (; (error = cudaMalloc(&block, size)) == cudaSuccess; got += size)
            mark<<<1, 256>>>(block, size);
    }
    if (error != cudaErrorMemoryAllocation || cudaDeviceSynchronize() != cudaSuccess)
        return 1;
    printf("{\"pid\": %d, \"got\": %zu, \"error\": \"%s\"}\n", getpid(), got,
           cudaGetErrorName(error));
    fflush(stdout);
    getchar();
}
