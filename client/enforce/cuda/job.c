#include "client/enforce/cuda/job.h"

#include <pthread.h>

#include "proto/records.h"
#include "proto/uuid.h"

static const struct budget *_Atomic module;
static const struct budget *budget;
static atomic_bool decided;

/* The child cannot use CUDA, and must not wait for a lock that another thread held. */
static void step_aside(void)
{
    budget = nullptr;
}

static void attach(void)
{
    if (module && module->attach(API_CUDA)) {
        pthread_atfork(nullptr, nullptr, step_aside);
        budget = module;
    }
    decided = true;
}

FIRST_USE static const struct budget *decide(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int count;

    if (driver()->cuDeviceGetCount(&count) != CUDA_SUCCESS)
        return nullptr;
    /* Not within `once`, for which a thread that holds the dynamic loader's lock may be waiting. */
    module = budget_load();
    pthread_once(&once, attach);
    return budget;
}

const struct budget *job_budget(void)
{
    return decided ? budget : decide();
}

FIRST_USE static unsigned find_view(CUdevice device)
{
    uint8_t uuid[UUID_SIZE];
    char text[UUID_TEXT_SIZE];

    if (driver()->cuDeviceGetUuid_v2(uuid, device) != CUDA_SUCCESS)
        return BUDGET_STRANGER;
    uuid_print(uuid, text);
    return budget->view(text, PLATFORM_CUDA);
}

unsigned job_view(CUdevice device)
{
    static atomic_uint views[JOB_SLOTS];

    if (device < 0 || device >= JOB_SLOTS)
        return BUDGET_STRANGER;
    if (views[device] == BUDGET_STRANGER)
        views[device] = find_view(device);
    return views[device];
}
