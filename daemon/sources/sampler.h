/* Asks the sampler helper what is in use. It starts when needed, and leaves when it is not. */
#pragma once

#include "daemon/devices/table.h"
#include "daemon/sources/helper.h"

struct sampler {
    const char *host_root;
    const char *privileged_socket;
    const struct table *const *table;
    /* A round has ended. `reply` is nullptr if there is no answer, and `why` then says why. */
    void (*on_round)(void *context, const struct sample_reply *reply, const char *why);
    void *context;

    /* The last round: when its figures were asked for, and its answer until the next. */
    uint64_t asked_ms;
    struct sample_reply reply;
    struct json_object *tree;
    uint64_t rounds_begun;
    uint64_t rounds_ended;

    struct helper *helper;
    bool privileged;
    bool asking;            /* the helper owes an answer */
    uint64_t start_took_ms; /* the last helper's first answer */
    bool starting;          /* that is the answer which is asked for */
    bool retried;           /* this round is on its second question */
    bool wanted;            /* another round must follow this one */
    uv_timer_t patience;
};

/* How old a figure may be, less the time to send it. */
#define SAMPLE_FRESH_MS 90

/* The members before `asked_ms` are set. */
void sampler_start(struct sampler *sampler, uv_loop_t *loop);

/* Returns the number of a round that begins after now. on_round is never called from here. */
uint64_t sampler_want(struct sampler *sampler);

/* The device's part of the last round, or nullptr. */
const struct sample *sampler_find(const struct sampler *sampler, const char *id);

struct sample_target sample_target_of(const struct device *device);

void sampler_stop(struct sampler *sampler);

/* What that sample's processes use, less those that have ended: a driver may list them a while. */
uint64_t sampler_living_use(const struct sampler *sampler, const char *id);
