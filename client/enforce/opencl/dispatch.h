/* The layer's hooks, and what lies beneath them: the loader's next layer, or a driver itself. */
#pragma once

#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#include <CL/cl_icd.h>

#include "proto/basics.h"

#define EXPORTED __attribute__((visibility("default")))
#define DISPATCH_ENTRIES (sizeof(cl_icd_dispatch) / sizeof(void *))

/* Each of these files fills in its own entries. */
void visibility_hook(cl_icd_dispatch *table);
void figures_hook(cl_icd_dispatch *table);
void contexts_hook(cl_icd_dispatch *table);
void buffers_hook(cl_icd_dispatch *table);
void images_hook(cl_icd_dispatch *table);
void pointers_hook(cl_icd_dispatch *table);
void storage_hook(cl_icd_dispatch *table);
void waits_hook(cl_icd_dispatch *table);
void extensions_hook(cl_icd_dispatch *table);

/* Entries that the layer does not hook are nullptr. */
const cl_icd_dispatch *dispatch_hooks(void);

/* As a layer: calls go on to `target`, which has that many entries. */
void dispatch_stack_on(const cl_icd_dispatch *target, size_t n_entries);

/* Under a loader that has no layers: writes the hooks into the driver's own table. */
bool dispatch_take_over(cl_platform_id platform);

/* The functions that come after ours for a call on this OpenCL object, which may be nullptr. */
const cl_icd_dispatch *beneath(const void *object);

/* The first platform that was taken over, or nullptr. An `unwanted` one is the last resort. */
cl_platform_id dispatch_first_platform(bool (*unwanted)(cl_platform_id platform));
