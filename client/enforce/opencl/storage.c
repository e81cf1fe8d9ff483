#include "client/enforce/opencl/storage.h"

#include <stdlib.h>
#include <unistd.h>

/* Intel's driver starts a large buffer on a page, and programs may count on that. */
#define LARGE (64 * KIB)

#define HIDDEN_FLAGS ((cl_mem_flags)CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR)

/* Anything else says where the memory is to come from, or is for the driver to refuse. */
static bool is_plain(const struct allocation *allocation)
{
    bool copies = allocation->flags & CL_MEM_COPY_HOST_PTR;

    return copies == (allocation->host_ptr != nullptr) &&
           !(allocation->flags & CL_MEM_USE_HOST_PTR) &&
           !(allocation->properties && allocation->properties[0]);
}

/*
 * Rusticl would refuse an image over a buffer that has a host pointer. Clover, by OpenCL 1.1, shows
 * the program's pointer as that of a copy.
 */
static bool suits_driver(const struct allocation *allocation)
{
    return !allocation->mapped.rusticl && !(allocation->mapped.clover && allocation->host_ptr);
}

/* Not posix_memalign(), whose large blocks glibc maps afresh each time. */
static bool allocate(struct allocation *allocation)
{
    size_t alignment = max_u64(allocation->mapped.storage_alignment,
                               allocation->size >= LARGE ? (size_t)getpagesize() : 1);
    char *storage = malloc(min_u64(add_capped(allocation->size, alignment), SIZE_MAX));

    if (storage)
        allocation->charge.address = storage + (alignment - (uintptr_t)storage % alignment);
    allocation->storage = storage;
    return storage;
}

void storage_provide(struct allocation *allocation, cl_mem_flags *flags, void **host_ptr)
{
    struct budget_charge *charge = &allocation->charge;

    if (!charge->on_cpu || charge->size == 0 || !suits_driver(allocation) ||
        !is_plain(allocation) || !allocate(allocation))
        return;
    charge->alloc_host_ptr = *flags & CL_MEM_ALLOC_HOST_PTR;
    charge->filled = charge->copy_host_ptr = *host_ptr;
    if (*host_ptr)
        memcpy(charge->address, *host_ptr, allocation->size);
    /* PoCL fills in the default only where it gets no flag at all. */
    *flags = ((*flags ? *flags : CL_MEM_READ_WRITE) & ~HIDDEN_FLAGS) | CL_MEM_USE_HOST_PTR;
    *host_ptr = charge->address;
}

/* A sub-buffer, or an image over a buffer, lies in that buffer's memory and has its flags. */
static bool find_storage(cl_mem object, struct budget_charge *charge)
{
    cl_mem parent = nullptr;

    if (the_budget()->recall(BUDGET_OPENCL_OBJECT, (uintptr_t)object, charge))
        return charge->address;
    beneath(object)->clGetMemObjectInfo(object, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof(cl_mem),
                                        &parent, nullptr);
    return parent && find_storage(parent, charge);
}

static void restore_flags(void *value, const struct budget_charge *charge)
{
    cl_mem_flags flags;

    memcpy(&flags, value, sizeof(flags));
    if (flags & CL_MEM_USE_HOST_PTR)
        flags ^= CL_MEM_USE_HOST_PTR | (charge->alloc_host_ptr ? CL_MEM_ALLOC_HOST_PTR : 0) |
                 (charge->copy_host_ptr ? CL_MEM_COPY_HOST_PTR : 0);
    memcpy(value, &flags, sizeof(flags));
}

static cl_int CL_API_CALL get_object_info(cl_mem object, cl_mem_info name, size_t size, void *value,
                                          size_t *size_ret)
{
    cl_int status = beneath(object)->clGetMemObjectInfo(object, name, size, value, size_ret);
    struct budget_charge charge;

    if (status != CL_SUCCESS || !value || (name != CL_MEM_FLAGS && name != CL_MEM_HOST_PTR) ||
        !the_budget() || !find_storage(object, &charge))
        return status;
    if (name == CL_MEM_FLAGS)
        restore_flags(value, &charge);
    else
        memset(value, 0, sizeof(void *));
    return status;
}

void storage_hook(cl_icd_dispatch *table)
{
    table->clGetMemObjectInfo = get_object_info;
}
