/*
 * On a CPU the layer allocates an object's memory itself, and hands it to the driver as a host
 * pointer. It then knows the address, by which the budget can tell how much has been touched. The
 * program is shown the flags that it gave.
 */
#pragma once

#include "client/enforce/opencl/allocation.h"

/* Once it is charged: changes what the driver is given. allocation.c frees the memory. */
void storage_provide(struct allocation *allocation, cl_mem_flags *flags, void **host_ptr);
