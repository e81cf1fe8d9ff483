#include "client/enforce/cuda/job.h"

#include <pthread.h>
#include <stdio.h>

#include "proto/records.h"

static const struct budget *_Atomic module;
static const struct budget *budget;
static atomic_bool decided;

/* The child cannot use CUDA, and must not wait for a lock that another thread held. */
static void step_aside(void)
{
    budget = NULL;
}

static void attach(void)
{
    if (module && module->attach(BUDGET_CUDA)) {
        pthread_atfork(NULL, NULL, step_aside);
        budget = module;
    }
    decided = true;
}

FIRST_USE static const struct budget *decide(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int count;

    if (driver()->cuDeviceGetCount(&count) != CUDA_SUCCESS)
        return NULL;
    /* Not within `once`, for which a thread that holds the dynamic loader's lock may be waiting. */
    module = budget_load();
    pthread_once(&once, attach);
    return budget;
}

const struct budget *job_budget(void)
{
    return decided ? budget : decide();
}

FIRST_USE static unsigned find_account(CUdevice device)
{
    uint8_t uuid[16];
    char text[sizeof("01234567-89ab-cdef-0123-456789abcdef")], *end = text;

    if (driver()->cuDeviceGetUuid_v2(uuid, device) != CUDA_SUCCESS)
        return BUDGET_STRANGER;
    for (size_t i = 0; i < sizeof(uuid); i++)
        end += sprintf(end, i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x", uuid[i]);
    return budget->account(text, PLATFORM_CUDA);
}

unsigned job_account(CUdevice device)
{
    static atomic_uint accounts[JOB_SLOTS];

    if (device < 0 || device >= JOB_SLOTS)
        return BUDGET_STRANGER;
    if (accounts[device] == BUDGET_STRANGER)
        accounts[device] = find_account(device);
    return accounts[device];
}
