#include "daemon/devices/explain.h"

#include "daemon/devices/history.h"
#include "daemon/devices/limits.h"
#include "daemon/devices/views.h"
#include "proto/units.h"

/* One driver's view of one card, with all that was worked out about it. */
struct explained {
    const struct device *device;
    const struct driver_view *view;
    const struct policy *policy;
    const struct environment *environment;
    struct effective limits;
    const char *job_bound;
    struct arena *arena;
};

static const char *size_setting_text(struct size_setting setting, struct arena *arena)
{
    if (setting.form == SIZE_AUTO)
        return "auto";
    return arena_strdup(arena, setting.form == SIZE_SHARE ? format_percent(setting.value).text
                                                          : format_size(setting.value).text);
}

static void list_settings(struct explanation *out, const struct device *device,
                          const struct settings *settings, struct arena *arena)
{
    uint64_t bits = settings->pointer_bits.value;

    *ARENA_APPEND(arena, out->settings) = (struct setting){
        "heap_size", size_setting_text(settings->heap_size, arena), settings->heap_size.origin};
    *ARENA_APPEND(arena, out->settings) = (struct setting){
        "alloc_percent", arena_strdup(arena, format_percent(settings->alloc_share.value).text),
        settings->alloc_share.origin};
    *ARENA_APPEND(arena, out->settings) = (struct setting){"pointer_mode",
                                                           bits == 0    ? "auto"
                                                           : bits == 32 ? "32"
                                                                        : "64",
                                                           settings->pointer_bits.origin};
    if (device->unified_memory)
        *ARENA_APPEND(arena, out->settings) = (struct setting){
            "host_memory_size", size_setting_text(settings->host_memory_size, arena),
            settings->host_memory_size.origin};
}

static const char *set_at(const struct explained *subject, const char *key, origin where)
{
    return arena_printf(subject->arena, "the policy: %s at %s", key, where);
}

static const char *bound_text(const struct explained *subject, enum bound bound,
                              const char *policy_text)
{
    switch (bound) {
    case BOUND_DRIVER:
        return "the driver";
    case BOUND_PROOF:
        return "the proof";
    case BOUND_32_BITS:
        return subject->policy->narrow
                   ? set_at(subject, "pointer_mode", subject->policy->settings.pointer_bits.origin)
                   : "the driver's 32-bit pointers";
    case BOUND_JOB:
        return subject->job_bound;
    case BOUND_OVERHEAD:
        return arena_printf(subject->arena, "the heap, less %s for the driver's own use",
                            format_size(subject->limits.overhead).text);
    default:
        return policy_text;
    }
}

static void name_bounds(struct driver_explanation *out, const struct explained *subject)
{
    const struct settings *settings = &subject->policy->settings;

    out->heap_bound = bound_text(subject, subject->limits.heap.by,
                                 settings->heap_size.form == SIZE_AUTO
                                     ? "the reserve for the display"
                                     : set_at(subject, "heap_size", settings->heap_size.origin));
    out->alloc_bound =
        bound_text(subject, subject->limits.max_alloc.by,
                   settings->alloc_share.value == SHARE_WHOLE
                       ? "the heap"
                       : set_at(subject, "alloc_percent", settings->alloc_share.origin));
}

static void list_variables(struct driver_explanation *out, const struct explained *subject)
{
    for (size_t i = 0; i < N_VARIABLES; i++) {
        struct variable *variable = ARENA_APPEND(subject->arena, out->variables);

        variable->name = driver_variables[i].name;
        variable->obeyed = subject->view->obeys[i];
        EACH (handed, subject->environment->variables)
            if (same_text(handed->name, variable->name))
                variable->value = handed->value;
    }
}

/* Whether the driver alone keeps the largest buffer well below the heap. */
static bool buffer_is_capped(const struct explained *subject)
{
    const struct effective *limits = &subject->limits;

    return limits->max_alloc.by == BOUND_DRIVER &&
           limits->max_alloc.size < limits->heap.size / 4 * 3;
}

static const char *pointer_note(const struct explained *subject)
{
    uint64_t asked = subject->policy->settings.pointer_bits.value;

    if (asked == 0 || asked == subject->limits.address_bits)
        return nullptr;
    return arena_printf(
        subject->arena, "pointer_mode = %u is ignored%s: pointers have %u bits", (unsigned)asked,
        subject->view->obeys[VARIABLE_64BIT] ? " beside another card" : " by this driver",
        (unsigned)subject->limits.address_bits);
}

static const char *heap_note(const struct explained *subject)
{
    struct size_setting asked = subject->policy->settings.heap_size;

    if (asked.form != SIZE_BYTES || asked.value <= subject->device->size)
        return nullptr;
    return arena_printf(subject->arena, "heap_size = %s is more than the device has",
                        format_size(asked.value).text);
}

static const char *proof_note(const struct explained *subject)
{
    const struct proof *proof = view_proof(subject->view);

    if (!proof || !proof->spilled)
        return nullptr;
    return arena_printf(subject->arena,
                        "the driver accepts more than %s, but the rest spills to host memory",
                        format_size(proof->total_size).text);
}

static const char *host_memory_note(const struct explained *subject)
{
    if (!subject->device->host_memory_size.known ||
        !subject->view->family->host_pointers_escape_limits)
        return nullptr;
    return arena_printf(
        subject->arena,
        "buffers made with CL_MEM_USE_HOST_PTR or CL_MEM_ALLOC_HOST_PTR are outside "
        "these limits, and can reach %s of host memory",
        format_size(subject->device->host_memory_size.value).text);
}

static void list_notes(struct driver_explanation *out, const struct explained *subject)
{
    const char *notes[] = {
        driver_record_describe_change(subject->view->record, subject->arena),
        buffer_is_capped(subject) ? subject->view->family->cap_note : nullptr,
        pointer_note(subject),
        heap_note(subject),
        proof_note(subject),
        host_memory_note(subject),
    };

    for (size_t i = 0; i < COUNT_OF(notes); i++)
        if (notes[i])
            *ARENA_APPEND(subject->arena, out->notes) = notes[i];
}

static const char *next_step(const struct explained *subject)
{
    const struct driver_view *view = subject->view;
    bool unproved = !view_proof(view) && !view_is_cuda(view);

    if (figures_differ(&view->seen->figures, &view->unlocked))
        return arena_printf(
            subject->arena,
            "start programs with gpumemctl run, or after eval \"$(gpumemctl env)\", "
            "to get the unlocked figures%s",
            unproved ? "; as an admin, run gpumemctl verify to prove them" : "");
    if (buffer_is_capped(subject))
        return unproved && view->family->proof_may_raise
                   ? "as an admin, run gpumemctl verify: it raises the largest buffer to what "
                     "really works"
                   : "split larger data into pieces; gpumemctl fit SIZE says how";
    return unproved ? "as an admin, run gpumemctl verify to prove these figures" : nullptr;
}

static struct driver_explanation explain_view(const struct explained *subject)
{
    const struct driver_view *view = subject->view;
    struct driver_explanation out = {
        .platform = view->seen->platform,
        .family = view->family->name,
        .version = view->seen->version,
        .untouched = view->seen->figures,
        .unlocked = view->unlocked,
        .proof = view_proof(view),
        .effective = {subject->limits.heap.size, subject->limits.max_alloc.size,
                      subject->limits.address_bits},
        .next_step = next_step(subject),
    };

    name_bounds(&out, subject);
    list_variables(&out, subject);
    list_notes(&out, subject);
    return out;
}

struct explanation explain_device(const struct device *device, const struct user *user,
                                  const struct environment *environment, uint64_t job_limit,
                                  const char *job_bound, struct arena *arena)
{
    struct policy policy = policy_for(device, user);
    struct program program = {.narrow_environment = environment->narrow};
    struct explanation out = {
        .device = device->id,
        .name = device_seen(device)->name,
        .physical_size = device->physical_size,
        .size = device->size,
        .host_memory_size = device->host_memory_size,
    };

    list_settings(&out, device, &policy.settings, arena);
    EACH (view, device->views) {
        struct explained subject = {
            device,
            view,
            &policy,
            environment,
            limits_of_view(device, view, &policy, program, known(job_limit)),
            job_bound,
            arena};

        *ARENA_APPEND(arena, out.drivers) = explain_view(&subject);
    }
    return out;
}
