#include "daemon/helpers/measure.h"

#include "daemon/helpers/sources.h"

static const struct {
    const char *name;
    source_reader *read;
} sources[] = {
    {"nvml", read_nvml}, {"amdgpu", read_amdgpu}, {"fdinfo", read_fdinfo}, {"host", read_fdinfo}};

static bool read_source(struct round *round, const struct sample_target *target,
                        struct sample *sample, struct fault *fault)
{
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (same_text(sources[i].name, target->source))
            return sources[i].read(round, target, sample, fault);
    return fail(fault, FAULT_INVALID_PARAMETER, "there is no source named %s", target->source);
}

static struct sample measure_target(struct round *round, const struct sample_target *target)
{
    struct sample blank = {.device = target->device, .source = target->source}, sample = blank;
    struct fault fault;

    if (read_source(round, target, &sample, &fault))
        return sample;
    blank.problem = arena_strdup(round->arena, fault.message);
    return blank;
}

struct sample_reply measure(const struct sample_request *request, struct arena *arena)
{
    struct round round = {.root = request->host_root, .arena = arena};
    struct sample_reply reply = {};

    EACH (target, request->targets)
        *ARENA_APPEND(arena, reply.samples) = measure_target(&round, target);
    return reply;
}
