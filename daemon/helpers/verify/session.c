#include "daemon/helpers/verify/session.h"

#include <stdlib.h>

#include "proto/opencl_device.h"

static bool is_requested(cl_device_id device, const struct proof_task *task)
{
    struct opencl_identity identity;

    return opencl_identify(device, &identity) && same_text(identity.platform, task->platform) &&
           same_text(identity.key, task->key);
}

/* Twins share a key, and only their place tells them apart. Any other device may have moved. */
static cl_device_id find_in_platform(cl_platform_id platform, const struct proof_task *task)
{
    opencl_device_list devices;
    cl_device_id found = nullptr;

    opencl_list_devices(platform, &devices);
    for (size_t i = 0; i < devices.count; i++)
        if ((!found || i == task->ordinal) && is_requested(devices.items[i], task))
            found = devices.items[i];
    free(devices.items);
    return found;
}

static bool create_context(struct session *session, cl_platform_id platform, struct fault *fault)
{
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    cl_int error;

    session->calls = opencl_calls(session->device);
    session->context =
        session->calls->clCreateContext(properties, 1, &session->device, nullptr, nullptr, &error);
    if (!icd_check(error, "creating a context", fault))
        return false;
    session->queue =
        session->calls->clCreateCommandQueue(session->context, session->device, 0, &error);
    return icd_check(error, "creating a queue", fault);
}

static bool build_program(struct session *session, const char *source, struct fault *fault)
{
    const cl_icd_dispatch *calls = session->calls;
    char log[4096] = "";
    cl_int error;

    session->program =
        calls->clCreateProgramWithSource(session->context, 1, &source, nullptr, &error);
    if (!icd_check(error, "creating the kernels", fault))
        return false;
    error = calls->clBuildProgram(session->program, 1, &session->device, "", nullptr, nullptr);
    if (icd_check(error, "building the kernels", fault))
        return true;
    calls->clGetProgramBuildInfo(session->program, session->device, CL_PROGRAM_BUILD_LOG,
                                 sizeof(log) - 1, log, nullptr);
    log[strcspn(log, "\n")] = '\0';
    return fail(fault, fault->kind, "%s%s%s", fault->message, log[0] ? ": " : "", log);
}

bool session_open(struct session *session, const struct proof_task *task, const char *source,
                  struct fault *fault)
{
    platform_list platforms;
    cl_platform_id platform = nullptr;
    bool loaded = icd_load(task->library, &platforms, fault);

    *session = (struct session){};
    for (size_t i = 0; i < platforms.count && !session->device; i++) {
        platform = platforms.items[i];
        session->device = find_in_platform(platform, task);
    }
    free(platforms.items);
    if (!loaded)
        return false;
    if (!session->device)
        return fail(fault, FAULT_NO_SUCH_DEVICE, "the driver no longer shows this device");
    return create_context(session, platform, fault) && build_program(session, source, fault);
}
