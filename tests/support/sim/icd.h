/* The simulated OpenCL driver's objects. Every command has finished when its call returns. */
#pragma once

#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS

#include "tests/support/sim/card.h"
#include "tests/support/sim/contents.h"

#include <CL/cl_icd.h>
#include <stdatomic.h>

#define DEVICES_MAX 64
#define ARGUMENTS_MAX 8

/* Intel's, and missing from Khronos's headers. */
#define CL_MEM_ALLOW_UNRESTRICTED_SIZE_INTEL (1 << 23)

extern cl_icd_dispatch dispatch;
extern json_object *driver;

struct _cl_device_id {
    cl_icd_dispatch *dispatch;
    json_object *traits;
    cl_ulong global_mem_size;
    cl_ulong max_alloc_size;
    cl_uint address_bits;
    struct account account;
};

struct device_list {
    cl_device_id items[DEVICES_MAX];
    size_t count;
};

struct _cl_platform_id {
    cl_icd_dispatch *dispatch;
    struct device_list devices; /* those that the environment leaves visible */
};

extern struct _cl_platform_id platform;

/* How every counted object begins. */
struct object {
    cl_icd_dispatch *dispatch;
    atomic_uint references;
};

struct _cl_context {
    struct object object;
    struct device_list devices;
};

struct _cl_command_queue {
    struct object object;
    cl_context context;
    cl_device_id device;
};

/* Where some bytes lie on behalf of one device. */
struct placement {
    cl_device_id device; /* nullptr until placed */
    int64_t on_card;
    int64_t in_host;
};

struct _cl_mem {
    struct object object;
    cl_context context;
    cl_mem_object_type type;
    cl_mem_flags flags;
    size_t size;
    cl_mem parent; /* which holds the storage, from `origin` on */
    size_t origin;
    size_t element_size;
    bool stays_in_host;
    struct contents contents;
    struct placement placements[DEVICES_MAX]; /* by the device's place in the context */
    struct destructor *destructors;
};

struct _cl_program {
    struct object object;
    cl_context context;
    bool reaches_far; /* built with Intel's option for buffers above 4 GiB */
};

struct _cl_kernel {
    struct object object;
    cl_program program;
    const struct emulation *emulation;
    union {
        cl_mem buffer;
        cl_ulong number;
    } arguments[ARGUMENTS_MAX];
};

/* object.c */
void *object_new(size_t size, cl_int *error);
cl_int object_retain(void *object);
bool object_drop(void *object); /* true if that was the last reference */
void *refuse(cl_int code, cl_int *error);

/* The last three arguments of every clGet...Info call. */
struct query {
    size_t room;
    void *value;
    size_t *size;
};

cl_int answer(struct query query, const void *value, size_t size);
#define ANSWER(query, type, value) answer(query, (type[]){value}, sizeof(type))

/* figures.c and visibility.c, which read the environment */
void device_decide_figures(cl_device_id device);
void devices_keep_visible(struct device_list *devices);

/* platform.c */
cl_int devices_of_type(cl_device_type type, struct device_list *found);

/* context.c */
cl_int command_done(cl_event *event);

/* placement.c */
bool place(struct placement *placement, cl_device_id device, size_t size, bool in_host);
void unplace(struct placement *placement);
bool device_accepts_size(cl_device_id device, size_t size, cl_mem_flags flags);

/* memory.c */
cl_int memory_commit(cl_mem memory, cl_device_id device);
struct contents *memory_contents(cl_mem memory);
void *memory_find_extension(const char *name);

/* pointers.c */
void *pointers_find_extension(const char *name);

/* kernels.c */
const struct emulation *emulation_find(const char *name);
cl_int emulation_run(cl_kernel kernel, cl_device_id device);

/* Each of these fills in its part of the dispatch table. */
void contexts_install(void);
void memory_install(void);
void transfers_install(void);
void pointers_install(void);
void programs_install(void);
