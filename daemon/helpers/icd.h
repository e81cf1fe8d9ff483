/* Loads one OpenCL driver directly. Loaders differ in which drivers they let a process choose. */
#pragma once

#include "proto/fault.h"
#include "proto/opencl_query.h"

typedef LIST_OF(cl_platform_id) platform_list;

/* A driver that finds no hardware may give no platform. The caller frees `platforms->items`. */
bool icd_load(const char *library, platform_list *platforms, struct fault *fault);

/* True for CL_SUCCESS. Otherwise says that `action` failed, and with which error. */
bool icd_check(cl_int error, const char *action, struct fault *fault);
