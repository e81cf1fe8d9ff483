/* Which view of the budget an OpenCL device draws on. */
#pragma once

#include "client/enforce/budget/budget.h"
#include "client/enforce/opencl/dispatch.h"

/* Joins the job at the first call. nullptr if calls are to pass through unchanged. */
const struct budget *the_budget(void);

/* Whether the program has come upon a CPU device. */
bool device_map_has_cpu(void);

/* The rest need the_budget(). */

struct mapped_device {
    unsigned view;
    bool nvidia;
    bool pocl;
    bool rusticl;
    bool clover;
    bool cpu;
    size_t storage_alignment; /* on a CPU */
};

/* A sub-device draws on its root's view. */
struct mapped_device device_map_find(cl_device_id device);

/* Whether the device lies outside the job. A process that could not join its job sees all. */
bool device_map_hides(cl_device_id device);

/* Whether this thread is identifying a device, and must see the driver's whole list. */
bool device_map_is_asking(void);
