/* Linear memory, arrays, virtual memory, and sharing between processes. */
#include "tests/support/cuda/simulated.h"

#include <unistd.h>

#define PAGE (2 * MIB)

struct shape {
    size_t width, height, depth;
    int format;
    unsigned channels, flags;
};

struct flat_shape {
    size_t width, height;
    int format;
    unsigned channels;
};

struct mapping {
    uint64_t address;
    struct block *block;
    struct mapping *next;
};

static struct block *blocks;
static struct block *open_page; /* its size is how much of it has been handed out */
static struct mapping *mappings;

int block_new(struct block **made, int device, uint64_t size, uint64_t on_card)
{
    if (on_card > INT64_MAX || !take(device, (int64_t)on_card))
        return OUT_OF_MEMORY;
    *made = allocate(sizeof(**made));
    **made = (struct block){.size = size, .on_card = on_card, .device = device, .references = 1};
    DL_APPEND(blocks, *made);
    return SUCCESS;
}

void block_drop(struct block *block)
{
    while (block && --block->references == 0) {
        struct block *page = block->page;

        take(block->device, -(int64_t)block->on_card);
        if (block == open_page)
            open_page = nullptr;
        /* The newest block's room is handed out again. */
        if (page && page == open_page && block == blocks->prev)
            page->size -= block->size;
        DL_DELETE(blocks, block);
        free(block);
        block = page;
    }
}

/* A page comes before its blocks in the list, so dropping it leaves `next` alone. */
void blocks_drop_all(const struct context *context)
{
    struct block *block, *next;

    DL_FOREACH_SAFE (blocks, block, next)
        if (block->context == context)
            block_drop(block);
}

static int new_in_context(struct block **made, uint64_t size, uint64_t on_card)
{
    int result = block_new(made, current->device, size, on_card);

    if (result == SUCCESS)
        (*made)->context = current;
    return result;
}

static int new_in_page(struct block **made, uint64_t size)
{
    if (open_page && open_page->device == current->device && open_page->size + size <= PAGE)
        open_page->references++;
    else if (block_new(&open_page, current->device, 0, PAGE) != SUCCESS)
        return OUT_OF_MEMORY;
    open_page->size += size;
    new_in_context(made, size, 0);
    (*made)->page = open_page;
    return SUCCESS;
}

EXPORT int cuMemAlloc_v2(struct block **pointer, size_t size)
{
    ENTER_CONTEXT;
    if (!pointer || !size)
        return INVALID_VALUE;
    return size <= PAGE / 2 ? new_in_page(pointer, round_up(size, 512))
                            : new_in_context(pointer, size, max_u64(size, round_up(size, PAGE)));
}

EXPORT int cuMemAllocPitch_v2(struct block **pointer, size_t *pitch, size_t width, size_t height,
                              unsigned element_size)
{
    *pitch = round_up(width, 512);
    return cuMemAlloc_v2(pointer, *pitch * height);
}

/* NVML never shows managed memory as a process's. */
EXPORT int cuMemAllocManaged(struct block **pointer, size_t size, unsigned flags)
{
    ENTER_CONTEXT;
    return new_in_context(pointer, size, 0);
}

EXPORT int cuMemFree_v2(struct block *pointer)
{
    ENTER;
    if (pointer && pointer->pool)
        pool_take_back(pointer, nullptr);
    block_drop(pointer);
    return SUCCESS;
}

/* Elements are floats. */
EXPORT int cuMipmappedArrayCreate(struct block **array, const struct shape *shape, unsigned levels)
{
    ENTER_CONTEXT;

    uint64_t size = shape->width * max_u64(shape->height, 1) * max_u64(shape->depth, 1) * 4;
    bool deferred = shape->flags & 0x80;

    size = size * shape->channels * (levels > 1 ? 4 : 3) / 3;
    if (deferred && !flag_of(description, "defers_mapping"))
        return NOT_SUPPORTED;
    return new_in_context(array, size, deferred ? 0 : round_up(size, PAGE));
}

EXPORT int cuArray3DCreate_v2(struct block **array, const struct shape *shape)
{
    return cuMipmappedArrayCreate(array, shape, 1);
}

EXPORT int cuArrayCreate_v2(struct block **array, const struct flat_shape *flat)
{
    return cuArray3DCreate_v2(
        array, &(struct shape){flat->width, flat->height, 0, flat->format, flat->channels});
}

EXPORT int cuArrayGetMemoryRequirements(size_t *size, const struct block *array, int device)
{
    *size = array->size;
    return array->on_card ? INVALID_VALUE : SUCCESS;
}

EXPORT int cuMipmappedArrayGetMemoryRequirements(size_t *size, struct block *array, int device)
{
    return cuArrayGetMemoryRequirements(size, array, device);
}

EXPORT int cuArrayDestroy(struct block *array)
{
    return cuMemFree_v2(array);
}

EXPORT int cuMipmappedArrayDestroy(struct block *array)
{
    return cuMemFree_v2(array);
}

/* The properties begin: type, handle types, location type, location id. */
EXPORT int cuMemCreate(struct block **handle, size_t size, const int *properties, uint64_t flags)
{
    ENTER;
    if (size % PAGE)
        return INVALID_VALUE;
    return block_new(handle, properties[3], size, properties[2] == 1 ? size : 0);
}

EXPORT int cuMemRelease(struct block *handle)
{
    return cuMemFree_v2(handle);
}

EXPORT int cuMemAddressReserve(uint64_t *address, size_t size, size_t alignment, uint64_t hint,
                               uint64_t flags)
{
    static uint64_t end = UINT64_C(1) << 48;

    ENTER;
    *address = end;
    end += size;
    return SUCCESS;
}

EXPORT int cuMemMap(uint64_t address, size_t size, size_t offset, struct block *handle,
                    uint64_t flags)
{
    ENTER;

    struct mapping *mapping = allocate(sizeof(*mapping));

    *mapping = (struct mapping){address, handle};
    handle->references++;
    LL_PREPEND(mappings, mapping);
    return SUCCESS;
}

EXPORT int cuMemUnmap(uint64_t address, size_t size)
{
    ENTER;
    for (struct mapping **link = &mappings, *mapping; (mapping = *link);) {
        if (mapping->address < address || mapping->address >= address + size) {
            link = &mapping->next;
            continue;
        }
        *link = mapping->next;
        block_drop(mapping->block);
        free(mapping);
    }
    return SUCCESS;
}

EXPORT int cuMemRetainAllocationHandle(struct block **handle, uint64_t address)
{
    struct mapping *mapping;

    ENTER;
    LL_SEARCH_SCALAR(mappings, mapping, address, address);
    if (!mapping)
        return INVALID_VALUE;
    *handle = mapping->block;
    (*handle)->references++;
    return SUCCESS;
}

EXPORT int cuMemExportToShareableHandle(int *file, struct block *handle, int type, uint64_t flags)
{
    *file = dup(STDERR_FILENO);
    return SUCCESS;
}

/* NVML shows shared memory as the exporter's alone. */
EXPORT int cuMemImportFromShareableHandle(struct block **handle, void *file, int type)
{
    ENTER;
    return block_new(handle, 0, 0, 0);
}
