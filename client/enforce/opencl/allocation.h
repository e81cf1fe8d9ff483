/* The steps that every allocator's hook shares: charge, let the driver allocate, keep track. */
#pragma once

#include "client/enforce/opencl/device_map.h"

/* What a program asks a driver for. A size of 0 is charged nothing. */
struct allocation {
    cl_context context;
    cl_device_id device; /* nullptr for all of the context's */
    cl_mem_flags flags;
    const cl_mem_properties *properties;
    const void *host_ptr;
    uint64_t size;
    enum budget_shape shape;
    struct budget_charge charge; /* what allocation_charge() took; its size may be 0 */
    void *storage; /* from malloc(), if the layer provides the memory; see storage.h */
    struct mapped_device mapped; /* the last of its devices, which all have one driver */
};

/* The devices of a context. Zeroed, or invalid: none. */
struct context_devices {
    cl_device_id *items;
    size_t count;
    cl_device_id few[8];
};

/* False if memory ran out. */
bool context_devices_get(cl_context context, struct context_devices *devices);
void context_devices_free(struct context_devices *devices);

/* The extension function of the context's own driver, or nullptr. */
void *extension_beneath(cl_context context, const char *name);

/* Returns false, having stored the error that the specification gives for a memory object. */
bool allocation_charge(struct allocation *allocation, cl_int *error);

void allocation_cancel(const struct allocation *allocation);

/* These take what the driver returned, nullptr included, and return what the program gets. */
cl_mem allocation_deliver_object(const struct allocation *allocation, cl_mem object, cl_int *error);
void *allocation_deliver_pointer(const struct allocation *allocation, void *pointer);

/* Stores `code` if the program wants it. Returns nullptr. */
void *refuse(cl_int *error, cl_int code);
