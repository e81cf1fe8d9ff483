#include "client/ctl/reserving.h"

#include <pthread.h>
#include <semaphore.h>
#include <time.h>

#include "client/ctl/naming.h"
#include "client/ctl/output.h"

/* A reply that takes longer than this means that the request has been queued. */
#define QUEUED_AFTER_MS 300

/* Asking first with no wait would be simpler, but the daemon would count it as a refusal. */
struct notice {
    sem_t answered;
    const struct reserve_request *request;
    const char *devices;
};

static void *announce_wait(void *argument)
{
    struct notice *notice = argument;
    uint64_t due = deadline_after(QUEUED_AFTER_MS);
    struct timespec when = {(time_t)(due / 1000), (long)(due % 1000) * 1000000};
    uint64_t wait_ms = notice->request->wait_ms.value;

    if (sem_clockwait(&notice->answered, CLOCK_MONOTONIC, &when) < 0)
        complain("waiting%s%s for %s on %s", wait_ms < WAIT_FOREVER ? " up to " : "",
                 wait_ms < WAIT_FOREVER ? format_duration(wait_ms).text : "",
                 format_size(notice->request->size).text,
                 notice->devices ? notice->devices : "any device");
    return nullptr;
}

struct json_object *reserve_memory(struct invocation *invocation, struct reserve_request request,
                                   struct reservation_reply *reply)
{
    struct notice notice = {.request = &request,
                            .devices = join_texts(invocation, request.devices, " and ")};
    pthread_t announcer;
    struct raw_reply raw;
    struct fault fault;

    ask_visibility(invocation);
    sem_init(&notice.answered, 0, 0);

    bool announces = value_or(request.wait_ms, 0) > 0 &&
                     pthread_create(&announcer, nullptr, announce_wait, &notice) == 0;
    bool granted = self_reserve(&invocation->visibility, request, reply, &raw, &fault);
    sem_post(&notice.answered);
    if (announces)
        pthread_join(announcer, nullptr);
    sem_destroy(&notice.answered);
    if (!granted)
        die(invocation, &fault);
    return keep_reply(invocation, raw);
}
