/* How much storage an image will take, before any driver has seen it. */
#pragma once

#include "client/enforce/opencl/dispatch.h"

/*
 * 0 for a view of another object, and for what the driver must reject or alone understands: a
 * missing or unknown format, or dimensions above those of every device of the context.
 */
uint64_t image_size(cl_context context, const cl_image_format *format, const cl_image_desc *desc);
