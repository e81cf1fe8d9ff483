/*
 * As much of CUDA's driver interface as the shim uses, under the names that libcuda exports, so
 * that building needs no toolkit.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef enum {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_SUPPORTED = 801,
} CUresult;

typedef int CUdevice;
typedef uint64_t CUdeviceptr;
typedef uint64_t CUmemGenericAllocationHandle;
typedef struct CUarray_st *CUarray;
typedef struct CUmipmappedArray_st *CUmipmappedArray;
typedef struct CUctx_st *CUcontext;
typedef struct CUmemPoolHandle_st *CUmemoryPool;
typedef struct CUstream_st *CUstream;

#define CU_STREAM_PER_THREAD ((CUstream)0x2)

enum {
    CUDA_ARRAY3D_SPARSE = 0x40,
    CUDA_ARRAY3D_DEFERRED_MAPPING = 0x80,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR = 39,
    CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT = 2,
    CU_LIMIT_STACK_SIZE = 0,
    CU_LIMIT_PRINTF_FIFO_SIZE = 1,
    CU_LIMIT_MALLOC_HEAP_SIZE = 2,
    CU_MEMORYTYPE_DEVICE = 2,
    CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT = 5,
    CU_MEMPOOL_ATTR_USED_MEM_CURRENT = 7,
    CU_MEM_LOCATION_TYPE_DEVICE = 1,
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    CU_STREAM_CAPTURE_STATUS_NONE = 0,
};

typedef struct {
    size_t width, height;
    int format;
    unsigned channels;
} CUDA_ARRAY_DESCRIPTOR;

typedef struct {
    size_t width, height, depth;
    int format;
    unsigned channels, flags;
} CUDA_ARRAY3D_DESCRIPTOR;

typedef struct {
    size_t size, alignment;
    unsigned reserved[4];
} CUDA_ARRAY_MEMORY_REQUIREMENTS;

/* Its first members only. */
typedef struct {
    int type, handle_types, location_type, location_id;
} CUmemAllocationProp;

/*
 * The functions that the shim hooks. A name that ends in _ptsz takes stream 0 as the thread's own.
 */
#define CUDA_HOOKS(X)                                                                        \
    X(cuGetProcAddress, const char *name, void **function, int version, uint64_t flags)      \
    X(cuGetProcAddress_v2, const char *name, void **function, int version, uint64_t flags,   \
      int *status)                                                                           \
    X(cuDeviceTotalMem_v2, size_t *total, CUdevice device)                                   \
    X(cuMemGetInfo_v2, size_t *available, size_t *total)                                     \
    X(cuCtxCreate_v2, CUcontext *context, unsigned flags, CUdevice device)                   \
    X(cuCtxCreate_v3, CUcontext *context, void *affinities, int count, unsigned flags,       \
      CUdevice device)                                                                       \
    X(cuCtxCreate_v4, CUcontext *context, void *parameters, unsigned flags, CUdevice device) \
    X(cuCtxDestroy_v2, CUcontext context)                                                    \
    X(cuCtxSetLimit, int limit, size_t value)                                                \
    X(cuDevicePrimaryCtxRetain, CUcontext *context, CUdevice device)                         \
    X(cuDevicePrimaryCtxRelease, CUdevice device)                                            \
    X(cuDevicePrimaryCtxRelease_v2, CUdevice device)                                         \
    X(cuDevicePrimaryCtxReset, CUdevice device)                                              \
    X(cuDevicePrimaryCtxReset_v2, CUdevice device)                                           \
    X(cuMemAlloc_v2, CUdeviceptr *pointer, size_t size)                                      \
    X(cuMemAllocManaged, CUdeviceptr *pointer, size_t size, unsigned flags)                  \
    X(cuMemAllocPitch_v2, CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height,  \
      unsigned element_size)                                                                 \
    X(cuMemFree_v2, CUdeviceptr pointer)                                                     \
    X(cuMemFreeAsync, CUdeviceptr pointer, CUstream stream)                                  \
    X(cuMemFreeAsync_ptsz, CUdeviceptr pointer, CUstream stream)                             \
    X(cuArrayCreate_v2, CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape)                  \
    X(cuArray3DCreate_v2, CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)              \
    X(cuArrayDestroy, CUarray array)                                                         \
    X(cuMipmappedArrayCreate, CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape, \
      unsigned levels)                                                                       \
    X(cuMipmappedArrayDestroy, CUmipmappedArray array)                                       \
    X(cuMemAllocAsync, CUdeviceptr *pointer, size_t size, CUstream stream)                   \
    X(cuMemAllocAsync_ptsz, CUdeviceptr *pointer, size_t size, CUstream stream)              \
    X(cuMemAllocFromPoolAsync, CUdeviceptr *pointer, size_t size, CUmemoryPool pool,         \
      CUstream stream)                                                                       \
    X(cuMemAllocFromPoolAsync_ptsz, CUdeviceptr *pointer, size_t size, CUmemoryPool pool,    \
      CUstream stream)                                                                       \
    X(cuMemPoolTrimTo, CUmemoryPool pool, size_t keep)                                       \
    X(cuMemPoolDestroy, CUmemoryPool pool)                                                   \
    X(cuDeviceGraphMemTrim, CUdevice device)                                                 \
    X(cuMemCreate, CUmemGenericAllocationHandle *handle, size_t size,                        \
      const CUmemAllocationProp *properties, uint64_t flags)                                 \
    X(cuMemRetainAllocationHandle, CUmemGenericAllocationHandle *handle, void *address)      \
    X(cuMemRelease, CUmemGenericAllocationHandle handle)                                     \
    X(cuMemMap, CUdeviceptr pointer, size_t size, size_t offset,                             \
      CUmemGenericAllocationHandle handle, uint64_t flags)                                   \
    X(cuMemUnmap, CUdeviceptr pointer, size_t size)

/* The functions that it only calls. */
#define CUDA_CALLS(X)                                                                              \
    X(cuArrayGetMemoryRequirements, CUDA_ARRAY_MEMORY_REQUIREMENTS *needs, CUarray array,          \
      CUdevice device)                                                                             \
    X(cuCtxGetCurrent, CUcontext *context)                                                         \
    X(cuCtxGetDevice, CUdevice *device)                                                            \
    X(cuCtxGetLimit, size_t *value, int limit)                                                     \
    X(cuCtxPopCurrent_v2, CUcontext *context)                                                      \
    X(cuCtxPushCurrent_v2, CUcontext context)                                                      \
    X(cuDeviceGetAttribute, int *value, int attribute, CUdevice device)                            \
    X(cuDeviceGetCount, int *count)                                                                \
    X(cuDeviceGetGraphMemAttribute, CUdevice device, int attribute, uint64_t *value)               \
    X(cuDeviceGetMemPool, CUmemoryPool *pool, CUdevice device)                                     \
    X(cuDeviceGetUuid_v2, uint8_t uuid[16], CUdevice device)                                       \
    X(cuDevicePrimaryCtxGetState, CUdevice device, unsigned *flags, int *active)                   \
    X(cuMemPoolGetAttribute, CUmemoryPool pool, int attribute, uint64_t *value)                    \
    X(cuMipmappedArrayGetMemoryRequirements, CUDA_ARRAY_MEMORY_REQUIREMENTS *needs,                \
      CUmipmappedArray array, CUdevice device)                                                     \
    X(cuPointerGetAttributes, unsigned count, int *attributes, void **values, CUdeviceptr pointer) \
    X(cuStreamGetCaptureInfo, CUstream stream, int *status, uint64_t *id)                          \
    X(cuStreamGetCtx, CUstream stream, CUcontext *context)                                         \
    X(cuStreamSynchronize, CUstream stream)                                                        \
    X(cuThreadExchangeStreamCaptureMode, int *mode)

#define CUDA_EXPORT(name, ...) __attribute__((visibility("default"))) CUresult name(__VA_ARGS__);
CUDA_HOOKS(CUDA_EXPORT)
