#include "daemon/sources/sampler.h"

#include <errno.h>
#include <json.h>
#include <signal.h>

#include "daemon/ledger/account.h"
#include "proto/message.h"

/* Callers wait this long; a helper's first answer includes loading the vendor's library. */
#define PATIENCE_MS 1000
#define FIRST_PATIENCE_MS 3000
/* Within a client's usual timeout. */
#define FIRST_PATIENCE_MOST_MS 8000
#define HUNG_MS 30000
/* Long enough that a scheduler polling twice a minute finds it warm. */
#define IDLE_MS 45000

static void ask(struct sampler *sampler);

struct sample_target sample_target_of(const struct device *device)
{
    return (struct sample_target){device->id,  source_name(device->source), device->uuid,
                                  device->pci, device->partition,           device->size};
}

static bool round_is_open(const struct sampler *sampler)
{
    return sampler->rounds_begun > sampler->rounds_ended;
}

static void on_overdue(uv_timer_t *timer);

/* Without persistence mode, NVML takes seconds to wake the cards, and does so at every start. */
static uint64_t first_patience(const struct sampler *sampler)
{
    return max_u64(FIRST_PATIENCE_MS, min_u64(2 * sampler->start_took_ms, FIRST_PATIENCE_MOST_MS));
}

static void begin_round(struct sampler *sampler)
{
    sampler->rounds_begun++;
    sampler->wanted = sampler->retried = false;
    /* A helper that still owes an overdue answer is not waited for again. */
    uint64_t patience = sampler->asking   ? 0
                        : sampler->helper ? PATIENCE_MS
                                          : first_patience(sampler);
    uv_timer_start(&sampler->patience, on_overdue, patience, 0);
    if (!sampler->asking)
        ask(sampler);
}

static void end_round(struct sampler *sampler, const char *why)
{
    uv_timer_stop(&sampler->patience);
    if (why)
        sampler->reply = (struct sample_reply){};
    sampler->rounds_ended++;
    sampler->on_round(sampler->context, why ? nullptr : &sampler->reply, why);
    if (sampler->wanted && !round_is_open(sampler))
        begin_round(sampler);
}

static void on_overdue(uv_timer_t *timer)
{
    end_round(timer->data, "does not answer");
}

/* A first answer that is stale on arrival, or a helper that had just died, gets a second try. */
static bool try_again(struct sampler *sampler)
{
    if (sampler->retried)
        return false;
    sampler->retried = true;
    ask(sampler);
    return true;
}

static void on_end(void *context, const char *why)
{
    struct sampler *sampler = context;

    sampler->helper = nullptr;
    sampler->asking = false;
    if (round_is_open(sampler) && !try_again(sampler))
        end_round(sampler, why);
}

static void on_line(void *context, const char *line, size_t length)
{
    struct sampler *sampler = context;
    const char *why;

    json_object_put(sampler->tree);
    sampler->tree = message_read_record(line, length, &sample_reply_type, &sampler->reply, &why);
    if (!sampler->tree || !sampler->asking) {
        sampler->reply = (struct sample_reply){};
        sampler_stop(sampler);
        on_end(sampler, "sent nonsense");
        return;
    }
    sampler->asking = false;
    helper_set_deadline(sampler->helper, IDLE_MS);

    uint64_t took_ms = uv_now(sampler->patience.loop) - sampler->asked_ms;
    if (sampler->starting)
        sampler->start_took_ms = took_ms;
    if (round_is_open(sampler) && !(took_ms > SAMPLE_FRESH_MS && try_again(sampler)))
        end_round(sampler, nullptr);
}

/* Only other users' fdinfo takes privilege, and systemd's instance is slower to start. */
static void find_helper(struct sampler *sampler, bool needs_privilege)
{
    struct helper_owner owner = {on_line, on_end, sampler};
    const char *arguments[] = {"gpumem-sampler", nullptr};

    if (needs_privilege != sampler->privileged)
        sampler_stop(sampler);
    sampler->privileged = needs_privilege;
    sampler->starting = !sampler->helper;
    if (!sampler->helper && needs_privilege)
        sampler->helper = helper_connect(sampler->patience.loop, sampler->privileged_socket, owner);
    if (!sampler->helper)
        sampler->helper = helper_spawn(sampler->patience.loop, arguments, TRIAL_UNTOUCHED, owner);
}

static void ask(struct sampler *sampler)
{
    struct arena arena = {};
    struct sample_request request = {.host_root = sampler->host_root};
    bool needs_privilege = false;

    EACH (device, (*sampler->table)->devices) {
        if (books_need_sample(device->books))
            *ARENA_APPEND(&arena, request.targets) = sample_target_of(device);
        needs_privilege |= device->in_fdinfo && device->source != SOURCE_NVML;
    }
    find_helper(sampler, needs_privilege);
    helper_set_deadline(sampler->helper, HUNG_MS);
    helper_send(sampler->helper, &sample_request_type, &request);
    sampler->asking = true;
    sampler->asked_ms = uv_now(sampler->patience.loop);
    arena_free(&arena);
}

void sampler_start(struct sampler *sampler, uv_loop_t *loop)
{
    uv_timer_init(loop, &sampler->patience);
    sampler->patience.data = sampler;
}

uint64_t sampler_want(struct sampler *sampler)
{
    uint64_t round = sampler->rounds_begun + 1;

    if (round_is_open(sampler))
        sampler->wanted = true;
    else
        begin_round(sampler);
    return round;
}

const struct sample *sampler_find(const struct sampler *sampler, const char *id)
{
    EACH (sample, sampler->reply.samples)
        if (same_text(sample->device, id))
            return sample;
    return nullptr;
}

static bool is_alive(uint64_t pid)
{
    return pid > 0 && pid <= INT32_MAX && (kill((pid_t)pid, 0) == 0 || errno == EPERM);
}

uint64_t sampler_living_use(const struct sampler *sampler, const char *id)
{
    const struct sample *sample = sampler_find(sampler, id);
    uint64_t sum = 0;

    if (sample)
        EACH (use, sample->processes)
            sum = add_capped(sum, is_alive(use->pid) ? use->used : 0);
    return sum;
}

void sampler_stop(struct sampler *sampler)
{
    helper_stop(sampler->helper);
    sampler->helper = nullptr;
}
