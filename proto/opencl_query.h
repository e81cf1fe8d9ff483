/* Asks a driver about its objects through their own dispatch table, with no loader or layer. */
#pragma once

#include <CL/cl_icd.h>

#include "proto/basics.h"

#define AMD_QUERIES "cl_amd_device_attribute_query"
#define NVIDIA_QUERIES "cl_nv_device_attribute_query"

typedef LIST_OF(cl_device_id) opencl_device_list;

/* Every object of an installable driver starts with a pointer to the driver's functions. */
static inline const cl_icd_dispatch *opencl_calls(const void *object)
{
    return *(const cl_icd_dispatch *const *)object;
}

/* A fact of fixed size. */
cl_int opencl_device_value(cl_device_id device, cl_device_info fact, void *value, size_t size);

/* These two give printable text with no space around it, cut to fit; empty if they fail. */
cl_int opencl_device_text(cl_device_id device, cl_device_info fact, char *text, size_t size);
cl_int opencl_platform_name(cl_platform_id platform, char *text, size_t size);

/* The device's extensions, which the caller frees. nullptr if the driver does not answer. */
char *opencl_extensions(cl_device_id device);

/* Whether `extension` is among those `extensions`, which may be nullptr. */
bool opencl_offers(const char *extensions, const char *extension);

/* A platform with no device gives an empty list. The caller frees `devices->items`. */
cl_int opencl_list_devices(cl_platform_id platform, opencl_device_list *devices);
