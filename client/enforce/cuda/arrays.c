/*
 * CUDA arrays. The driver tells the size only of an array whose mapping is deferred, which takes no
 * memory, so such a twin is made first. Where the driver makes no twin, the array is measured once
 * it exists.
 */
#include "client/enforce/cuda/blocks.h"

/* `levels` is nullptr unless it is mipmapped. Returns 0 if the driver does not say. */
static uint64_t size_of(CUDA_ARRAY3D_DESCRIPTOR twin, const unsigned *levels)
{
    CUDA_ARRAY_MEMORY_REQUIREMENTS needs = {};
    CUmipmappedArray mipmapped;
    CUarray plain;
    CUdevice device = 0;

    driver()->cuCtxGetDevice(&device);
    twin.flags |= CUDA_ARRAY3D_DEFERRED_MAPPING;
    if (levels && driver()->cuMipmappedArrayCreate(&mipmapped, &twin, *levels) == CUDA_SUCCESS) {
        driver()->cuMipmappedArrayGetMemoryRequirements(&needs, mipmapped, device);
        driver()->cuMipmappedArrayDestroy(mipmapped);
    } else if (!levels && driver()->cuArray3DCreate_v2(&plain, &twin) == CUDA_SUCCESS) {
        driver()->cuArrayGetMemoryRequirements(&needs, plain, device);
        driver()->cuArrayDestroy(plain);
    }
    return needs.size;
}

static bool charge_array(struct block *block, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                         const unsigned *levels)
{
    bool has_memory =
        shape && !(shape->flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING));

    block->budget = nullptr;
    return !has_memory || !job_budget() || block_charge(block, size_of(*shape, levels), false);
}

/* False if the new array must be destroyed again. */
static bool may_stay(struct block *block, CUresult result, const void *array)
{
    block_allocated(block, result, KIND_ARRAY, (uintptr_t)array);
    return result != CUDA_SUCCESS || !block->budget || block->charge.size > 0 ||
           block->budget->measure();
}

static CUresult plain_created(struct block *block, CUresult result, const CUarray *array)
{
    if (may_stay(block, result, result ? nullptr : *array))
        return result;
    cuArrayDestroy(*array);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape)
{
    struct block block;

    if (!shape)
        return driver()->cuArrayCreate_v2(array, shape);

    CUDA_ARRAY3D_DESCRIPTOR flat = {.width = shape->width,
                                    .height = shape->height,
                                    .format = shape->format,
                                    .channels = shape->channels};

    if (!charge_array(&block, &flat, nullptr))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return plain_created(&block, driver()->cuArrayCreate_v2(array, shape), array);
}

CUresult cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    struct block block;

    if (!charge_array(&block, shape, nullptr))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return plain_created(&block, driver()->cuArray3DCreate_v2(array, shape), array);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                                unsigned levels)
{
    struct block block;

    if (!charge_array(&block, shape, &levels))
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUresult result = driver()->cuMipmappedArrayCreate(array, shape, levels);

    if (may_stay(&block, result, result ? nullptr : *array))
        return result;
    cuMipmappedArrayDestroy(*array);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult destroyed(struct block *block, CUresult result)
{
    block_freed(block, result);
    if (block->budget && block->charge.size == 0)
        block->budget->measure();
    return result;
}

CUresult cuArrayDestroy(CUarray array)
{
    struct block block;

    block_forget(&block, KIND_ARRAY, (uintptr_t)array);
    return destroyed(&block, driver()->cuArrayDestroy(array));
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array)
{
    struct block block;

    block_forget(&block, KIND_ARRAY, (uintptr_t)array);
    return destroyed(&block, driver()->cuMipmappedArrayDestroy(array));
}
