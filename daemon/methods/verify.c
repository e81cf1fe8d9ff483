/* Verify: proves each driver's view of each card in turn, in a helper, while the caller listens. */
#include <json.h>

#include "daemon/base/log.h"
#include "daemon/ledger/proving.h"
#include "daemon/methods/caller.h"
#include "daemon/methods/methods.h"
#include "daemon/service/devices.h"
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

struct verification {
    LIST_OF(struct step) steps;
    struct verify_reply reply; /* a verdict for each step so far */
    struct account *account;   /* closed to reservations while its card is filled */
    struct helper *helper;
    uint64_t others_use; /* when the helper started */
    struct proof proof;  /* its answer */
};

static void next_step(struct call *call);

static const struct step *current_step(const struct verification *verification)
{
    return &verification->steps.items[verification->reply.verdicts.count];
}

static const struct view *find_view(const struct service *service, const struct step *step,
                                    const struct card **card)
{
    *card = table_find(service->table, step->device);
    if (*card)
        EACH (view, (*card)->views)
            if (same_text(view->seen->platform, step->platform) &&
                same_text(view->survey->library, step->library) &&
                same_text(view->seen->version, step->version))
                return view;
    return NULL;
}

static void leave_card(struct service *service, struct verification *verification)
{
    helper_stop(verification->helper);
    verification->helper = NULL;
    if (!verification->account)
        return;
    verification->account->verifying = false;
    verification->account = NULL;
    meter_outdate(service);
    service_changed(service);
}

static void conclude(struct call *call, const char *outcome, const struct proof *proof,
                     const char *message)
{
    struct verification *verification = call->state;
    const struct step *step = current_step(verification);
    struct verdict verdict = {step->device, step->platform, outcome, NULL,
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
    leave_card(call->context, verification);
    next_step(call);
}

static void keep_proof(struct call *call)
{
    struct service *service = call->context;
    const struct verification *verification = call->state;
    const struct proof *proof = &verification->proof;
    const struct card *card;
    const struct view *view = find_view(service, current_step(verification), &card);
    struct fault fault;

    /* A proof of nothing would close the card until its next driver. */
    if (!view || proof->max_alloc_size == 0 || proof->total_size == 0) {
        conclude(call, "failed", NULL,
                 view ? "not even a small buffer worked"
                      : "the device or its driver changed meanwhile");
        return;
    }
    if (proving_was_disturbed(card, verification->others_use,
                              sampler_living_use(&service->meter.sampler, card->id))) {
        conclude(call, "declined", NULL,
                 "another program took memory during the proof; try again when it is idle");
        return;
    }

    struct memo memo = memo_renew(&service->devices.history, card, view);
    memo.proof = proof;
    if (devices_remember(service, &memo, &fault))
        conclude(call, "proved", proof, NULL);
    else
        conclude(call, "failed", NULL, fault.message);
}

static void take_proof(struct call *call, const struct proof *proof)
{
    struct verification *verification = call->state;
    const struct card *card = verification->account->card;

    verification->proof = *proof;
    helper_stop(verification->helper);
    verification->helper = NULL;
    if (card && card_is_sampled(card))
        meter_await(call->context, call, keep_proof);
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
        conclude(call, "failed", NULL, tree ? line.problem : why);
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

    verification->helper = NULL;
    conclude(call, "failed", NULL, arena_printf(&call->arena, "the helper %s", why));
}

static void start_helper(struct service *service, struct call *call,
                         const struct proof_order *order)
{
    struct verification *verification = call->state;
    struct json_object *tree = codec_encode(&proof_order_type, order);
    size_t length;
    const char *arguments[] = {"gpumem-verify", must((void *)message_print(tree, &length)), NULL};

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
    const struct card *card;
    const struct view *view = find_view(service, current_step(verification), &card);

    if (!view) {
        conclude(call, "failed", NULL, "the device is gone");
        return;
    }

    struct sample_target target = sample_target_of(card);
    struct proof_order order = {
        .host_root = service->options.host_root,
        .library = view->survey->library,
        .platform = view->seen->platform,
        .key = view->seen->key,
        .ordinal = view->seen->ordinal,
        .target = card_is_sampled(card) ? &target : NULL,
    };
    const char *why = proving_plan(&service->ledger, card, view, &order);
    if (why) {
        conclude(call, "declined", NULL, why);
        return;
    }
    verification->account = card->account;
    verification->others_use = sampler_living_use(&service->meter.sampler, card->id);
    card->account->verifying = true;
    service_changed(service);
    start_helper(service, call, &order);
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

    const struct card *card;
    const struct view *view = find_view(service, current_step(verification), &card);
    meter_outdate(service);
    meter_read_host(service);
    if (view && request->only_new && view_proof(view))
        conclude(call, "kept", view_proof(view), NULL);
    else if (view && card_is_sampled(card))
        meter_await(service, call, prove);
    else
        prove(call);
}

static void on_end(struct call *call)
{
    struct service *service = call->context;

    service->verifying = NULL;
    leave_card(service, call->state);
}

static void list_steps(struct verification *verification, const struct card *card,
                       struct arena *arena)
{
    EACH (view, card->views)
        if (!view_is_cuda(view))
            *ARENA_APPEND(arena, verification->steps) = (struct step){
                arena_strdup(arena, card->id), arena_strdup(arena, view->seen->platform),
                arena_strdup(arena, view->survey->library),
                arena_strdup(arena, view->seen->version)};
}

bool handle_verify(struct service *service, struct call *call, struct fault *fault)
{
    const struct verify_request *request = call->request;
    struct verification *verification = arena_calloc(&call->arena, 1, sizeof(*verification));
    const struct card *only;

    /* At boot, a slow driver's cards are the very ones that this is meant to prove. */
    if (!service->table->complete && !request->device) {
        call->resume = methods_dispatch;
        call_park(call, &service->devices.awaiting_whole_table);
        return true;
    }
    if (!find_card(service, request->device, &only, fault))
        return false;
    if (service->verifying)
        return fail(fault, FAULT_CONFLICT, "another verify is running");
    EACH (card, service->table->cards)
        if (!only || card == only)
            list_steps(verification, card, &call->arena);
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
