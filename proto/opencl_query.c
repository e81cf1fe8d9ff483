#include "proto/opencl_query.h"

#include <stdio.h>
#include <stdlib.h>

#include "proto/text.h"

struct question {
    void *object; /* a device, unless the fact is CL_PLATFORM_NAME */
    cl_uint fact;
};

static cl_int ask(struct question question, size_t size, void *value, size_t *needed)
{
    const cl_icd_dispatch *calls = opencl_calls(question.object);

    if (question.fact == CL_PLATFORM_NAME)
        return calls->clGetPlatformInfo(question.object, question.fact, size, value, needed);
    return calls->clGetDeviceInfo(question.object, question.fact, size, value, needed);
}

/* The text ends in a NUL even if the driver's does not. */
static char *ask_string(struct question question, cl_int *error)
{
    size_t size = 0;

    *error = ask(question, 0, nullptr, &size);
    if (*error)
        return nullptr;

    char *string = calloc(add_capped(size, 1), 1);
    *error = string ? ask(question, size, string, nullptr) : CL_OUT_OF_HOST_MEMORY;
    if (!*error)
        return string;
    free(string);
    return nullptr;
}

static cl_int ask_text(struct question question, char *text, size_t size)
{
    cl_int error;
    char *raw = ask_string(question, &error);

    snprintf(text, size, "%s", raw ? text_trim(raw) : "");
    text_clean(text);
    free(raw);
    return error;
}

cl_int opencl_device_value(cl_device_id device, cl_device_info fact, void *value, size_t size)
{
    return opencl_calls(device)->clGetDeviceInfo(device, fact, size, value, nullptr);
}

cl_int opencl_device_text(cl_device_id device, cl_device_info fact, char *text, size_t size)
{
    return ask_text((struct question){device, fact}, text, size);
}

cl_int opencl_platform_name(cl_platform_id platform, char *text, size_t size)
{
    return ask_text((struct question){platform, CL_PLATFORM_NAME}, text, size);
}

char *opencl_extensions(cl_device_id device)
{
    cl_int error;

    return ask_string((struct question){device, CL_DEVICE_EXTENSIONS}, &error);
}

bool opencl_offers(const char *extensions, const char *extension)
{
    size_t length = strlen(extension);

    for (const char *at = extensions; at && (at = strstr(at, extension)); at += length)
        if (at[length] == ' ' || at[length] == '\0')
            return true;
    return false;
}

cl_int opencl_list_devices(cl_platform_id platform, opencl_device_list *devices)
{
    const cl_icd_dispatch *calls = opencl_calls(platform);
    cl_uint count = 0;
    cl_int error = calls->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);

    *devices = (opencl_device_list){};
    if (error || count == 0)
        return error == CL_DEVICE_NOT_FOUND ? CL_SUCCESS : error;
    devices->items = calloc(count, sizeof(cl_device_id));
    if (!devices->items)
        return CL_OUT_OF_HOST_MEMORY;
    error = calls->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, devices->items, nullptr);
    devices->count = error ? 0 : count;
    return error;
}
