/*
 * Times CUDA's start, or with LIVE and THREADS an allocation and free of 4 KiB beside LIVE others.
 * With the one argument "refuses" it succeeds if 11 GiB is refused.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define BLOCK 4096
#define PAIRS 2000
#define ROUNDS 9
#define THREADS_MAX 64

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxSetCurrent(void *context);
int cuMemAlloc_v2(void **pointer, size_t size);
int cuMemFree_v2(void *pointer);

static void must(int result)
{
    if (result) {
        fprintf(stderr, "error %d\n", result);
        exit(1);
    }
}

static double now_us(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static void *churn(void *context)
{
    void *pointer;

    must(cuCtxSetCurrent(context));
    for (int i = 0; i < PAIRS; i++) {
        must(cuMemAlloc_v2(&pointer, BLOCK));
        must(cuMemFree_v2(pointer));
    }
    return NULL;
}

static double time_pair(void *context, long n_threads)
{
    pthread_t threads[THREADS_MAX];
    double start = now_us();

    for (long i = 1; i < n_threads; i++)
        must(pthread_create(&threads[i], NULL, churn, context));
    churn(context);
    for (long i = 1; i < n_threads; i++)
        pthread_join(threads[i], NULL);
    return (now_us() - start) / PAIRS / (double)n_threads;
}

/* Prints microseconds, one figure for each round. */
int main(int argc, char **argv)
{
    double start = now_us();
    void *context, *pointer;

    must(cuInit(0));
    must(cuDevicePrimaryCtxRetain(&context, 0));
    must(cuCtxSetCurrent(context));
    must(cuMemAlloc_v2(&pointer, BLOCK));
    if (argc == 1)
        return printf("%f\n", now_us() - start) < 0;
    if (argc == 2)
        return cuMemAlloc_v2(&pointer, (size_t)11 << 30) != 2;

    long n_threads = strtol(argv[2], NULL, 10);

    must(n_threads < 1 || n_threads > THREADS_MAX);
    for (long live = strtol(argv[1], NULL, 10); live > 1; live--)
        must(cuMemAlloc_v2(&pointer, BLOCK));
    for (int round = 0; round < ROUNDS; round++)
        printf("%f\n", time_pair(context, n_threads));
    return 0;
}
