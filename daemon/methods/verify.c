/* Verify: proves each driver's view of each card in turn, in a helper, while the caller listens. */
#include <json.h>

#include "daemon/base/log.h"
#include "daemon/ledger/proving.h"
#include "daemon/methods/caller.h"
#include "daemon/methods/methods.h"
#include "daemon/service/discovery.h"
#include "daemon/service/host_memory.h"
#include "daemon/service/meter.h"
#include "proto/text.h"
#include "proto/units.h"

/* Names, not pointers: the table can be rebuilt while a proof runs. */
struct step {
    const char *device;
    const char *platform;
    const char *library;
    const char *version;
};

/* A helper that has been killed shows on its card for a moment longer. */
#define HELPER_LINGERS_MS 1000

struct verification {
    LIST_OF(struct step) steps;
    struct verify_reply reply; /* a verdict for each step so far */
    struct books *books;       /* closed to reservations while its card is filled */
    struct helper *helper;
    uint64_t others_use; /* when the helper started */
    struct proof proof;  /* its answer */
    const struct books *last_filled;
    uint64_t lingers_until_ms;
};

static void next_step(struct call *call);

static const struct step *current_step(const struct verification *verification)
{
    return &verification->steps.items[verification->reply.verdicts.count];
}

static const struct driver_view *find_view(const struct service *service, const struct step *step,
                                           const struct device **device)
{
    *device = table_find(service->table, step->device);
    if (*device)
        EACH (view, (*device)->views)
            if (same_text(view->seen->platform, step->platform) &&
                same_text(view->probed->library, step->library) &&
                same_text(view->seen->version, step->version))
                return view;
    return nullptr;
}

static void await_sample(struct call *call, void (*then)(struct call *call))
{
    call->resume = then;
    meter_await(call->context, call);
}

static void leave_device(struct service *service, struct verification *verification)
{
    helper_stop(verification->helper);
    verification->helper = nullptr;
    if (!verification->books)
        return;
    verification->books->verifying = false;
    verification->last_filled = verification->books;
    verification->lingers_until_ms = service_now(service) + HELPER_LINGERS_MS;
    verification->books = nullptr;
    meter_outdate(service);
    service->ledger.n_changes++;
}

static void conclude(struct call *call, const char *outcome, const struct proof *proof,
                     const char *message)
{
    struct verification *verification = call->state;
    const struct step *step = current_step(verification);
    struct verdict verdict = {step->device, step->platform, outcome, nullptr,
                              arena_strdup(&call->arena, message)};

    if (proof)
        verdict.proof =
            memcpy(arena_calloc(&call->arena, 1, sizeof(*proof)), proof, sizeof(*proof));
    if (proof && !message)
        log_event(LOG_INFO, "verify", step->device, "%s: largest buffer %s, total %s", outcome,
                  format_size(proof->max_alloc_size).text, format_size(proof->total_size).text);
    else
        log_event(LOG_NOTICE, "verify", step->device, "proof %s: %s", outcome, message);
    *ARENA_APPEND(&call->arena, verification->reply.verdicts) = verdict;
    leave_device(call->context, verification);
    next_step(call);
}

static void keep_proof(struct call *call)
{
    struct service *service = call->context;
    const struct verification *verification = call->state;
    const struct proof *proof = &verification->proof;
    const struct device *device;
    const struct driver_view *view = find_view(service, current_step(verification), &device);
    struct fault fault;

    /* A proof of nothing would close the card until its next driver. */
    if (!view || proof->max_alloc_size == 0 || proof->total_size == 0) {
        conclude(call, "failed", nullptr,
                 view ? "not even a small buffer worked"
                      : "the device or its driver changed meanwhile");
        return;
    }
    if (proving_was_disturbed(device, verification->others_use,
                              sampler_living_use(&service->meter.sampler, device->id))) {
        conclude(call, "declined", nullptr,
                 "another program took memory during the proof; try again when it is idle");
        return;
    }

    struct driver_record record = driver_record_renew(&service->discovery.history, device, view);
    record.proof = proof;
    if (discovery_remember(service, &record, &fault))
        conclude(call, "proved", proof, nullptr);
    else
        conclude(call, "failed", nullptr, fault.message);
}

static void take_proof(struct call *call, const struct proof *proof)
{
    struct verification *verification = call->state;
    const struct device *device = verification->books->device;

    verification->proof = *proof;
    helper_stop(verification->helper);
    verification->helper = nullptr;
    if (device && device_is_sampled(device))
        await_sample(call, keep_proof);
    else
        keep_proof(call);
}

static void on_line(void *context, const char *text, size_t length)
{
    struct call *call = context;
    const struct step *step = current_step(call->state);
    struct proof_line line;
    const char *why;
    struct json_object *tree = message_read_record(text, length, &proof_line_type, &line, &why);

    if (!tree || line.problem)
        conclude(call, "failed", nullptr, tree ? line.problem : why);
    else if (line.proof)
        take_proof(call, line.proof);
    else if (line.progress && call->envelope.more)
        call_reply_more(
            call, &(struct verify_reply){
                      .progress = &(struct progress){step->device, step->platform, line.progress}});
    json_object_put(tree);
}

static void on_helper_end(void *context, const char *why)
{
    struct call *call = context;
    struct verification *verification = call->state;

    verification->helper = nullptr;
    conclude(call, "failed", nullptr, arena_printf(&call->arena, "the helper %s", why));
}

static void start_helper(struct service *service, struct call *call, const struct proof_task *task)
{
    struct verification *verification = call->state;
    struct json_object *tree = codec_encode(&proof_task_type, task);
    size_t length;
    const char *arguments[] = {"gpumem-verify", must((void *)message_print(tree, &length)),
                               nullptr};

    verification->helper = helper_spawn(service->loop, arguments, TRIAL_UNLOCKED,
                                        (struct helper_owner){on_line, on_helper_end, call});
    helper_set_deadline(verification->helper, service->config->verify_timeout_ms);
    json_object_put(tree);
}

/* The card's figures are fresh. */
static void prove(struct call *call)
{
    struct service *service = call->context;
    struct verification *verification = call->state;
    const struct device *device;
    const struct driver_view *view = find_view(service, current_step(verification), &device);

    if (!view) {
        conclude(call, "failed", nullptr, "the device is gone");
        return;
    }

    struct sample_target target = sample_target_of(device);
    struct proof_task task = {
        .host_root = service->options.host_root,
        .library = view->probed->library,
        .platform = view->seen->platform,
        .key = view->seen->key,
        .ordinal = view->seen->ordinal,
        .target = device_is_sampled(device) ? &target : nullptr,
    };
    const char *why = proving_plan(&service->ledger, device, view, &task);
    if (why && task.target && device->books == verification->last_filled &&
        service_now(service) < verification->lingers_until_ms) {
        await_sample(call, prove);
        return;
    }
    if (why) {
        conclude(call, "declined", nullptr, why);
        return;
    }
    verification->books = device->books;
    verification->others_use = sampler_living_use(&service->meter.sampler, device->id);
    device->books->verifying = true;
    service->ledger.n_changes++;
    start_helper(service, call, &task);
}

static void next_step(struct call *call)
{
    struct service *service = call->context;
    const struct verify_request *request = call->request;
    struct verification *verification = call->state;

    if (verification->reply.verdicts.count == verification->steps.count) {
        call_reply(call, &verification->reply);
        return;
    }

    const struct device *device;
    const struct driver_view *view = find_view(service, current_step(verification), &device);
    meter_outdate(service);
    if (view) {
        books_take_back_slack(device->books);
        accounts_publish(&service->ledger);
    }
    host_memory_read(service);
    if (view && request->only_new && view_proof(view))
        conclude(call, "kept", view_proof(view), nullptr);
    else if (view && device_is_sampled(device))
        await_sample(call, prove);
    else
        prove(call);
}

static void on_end(struct call *call)
{
    struct service *service = call->context;

    service->verifying = nullptr;
    leave_device(service, call->state);
}

static void list_steps(struct verification *verification, const struct device *device,
                       struct arena *arena)
{
    EACH (view, device->views)
        if (!view_is_cuda(view))
            *ARENA_APPEND(arena, verification->steps) = (struct step){
                arena_strdup(arena, device->id), arena_strdup(arena, view->seen->platform),
                arena_strdup(arena, view->probed->library),
                arena_strdup(arena, view->seen->version)};
}

bool handle_verify(struct service *service, struct call *call, struct fault *fault)
{
    const struct verify_request *request = call->request;
    struct verification *verification = arena_calloc(&call->arena, 1, sizeof(*verification));
    const struct device *only;

    /* At boot, a slow driver's cards are the very ones that this is meant to prove. */
    if (!service->table->complete && !request->device) {
        call_park(call, &service->discovery.awaiting_whole_table);
        return true;
    }
    if (!find_device(service->table, request->device, &only, fault))
        return false;
    if (service->verifying)
        return fail(fault, FAULT_CONFLICT, "another verify is running");
    EACH (device, service->table->devices)
        if (!only || device == only)
            list_steps(verification, device, &call->arena);
    if (only && verification->steps.count == 0)
        return fail(fault, FAULT_CONFLICT, "a proof needs an OpenCL driver, and none shows %s",
                    only->id);

    /* An empty list, unlike a null one, tells the client that this is the last reply. */
    verification->reply.verdicts.items = arena_calloc(&call->arena, 1, sizeof(struct verdict));
    service->verifying = call;
    call->state = verification;
    call->on_end = on_end;
    next_step(call);
    return true;
}
