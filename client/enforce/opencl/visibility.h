/* Lists of devices, with those outside the job left out. */
#pragma once

#include "client/enforce/opencl/dispatch.h"

struct visible_cl_devices {
    cl_device_id *items; /* for the caller to free */
    cl_uint count;
    cl_uint n_hidden;
};

/* The platform to use where a program passes nullptr. nullptr leaves the choice to the loader. */
cl_platform_id visibility_default_platform(void);

/* Returns what clGetDeviceIDs() should. */
cl_int visibility_list(cl_platform_id platform, cl_device_type type,
                       struct visible_cl_devices *list);
