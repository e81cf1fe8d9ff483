/* A program that is linked with libcuda. Prints the driver's answer for each size in MiB. */
#include <stdio.h>
#include <stdlib.h>

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxSetCurrent(void *context);
int cuMemAlloc_v2(void **pointer, size_t size);

int main(int argc, char **argv)
{
    void *context, *pointer;

    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context))
        return 1;
    for (int i = 1; i < argc; i++)
        printf("%d\n", cuMemAlloc_v2(&pointer, strtoul(argv[i], nullptr, 10) << 20));
    return 0;
}
