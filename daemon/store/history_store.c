#include "daemon/store/history_store.h"

#include "daemon/devices/identity.h"

static const char *take(void *history, [[maybe_unused]] const char *name, const void *record)
{
    history_put(history, record);
    return nullptr;
}

bool history_store_open(struct store *store, const char *state_dir, struct history *history,
                        struct fault *fault)
{
    *store = (struct store){
        .type = &driver_record_type, .format = DRIVER_RECORD_FORMAT, .durable = true};
    return store_open(store, state_dir, "proofs", fault) && store_load(store, take, history, fault);
}

bool history_store_put(struct store *store, const struct driver_record *record, struct fault *fault)
{
    struct arena arena = {};
    char *name = arena_printf(&arena, "%s_%s_%s", record->device, record->family,
                              slug(&arena, record->platform));

    if (record->install.known)
        name = arena_printf(&arena, "%s_%u", name, (unsigned)record->install.value);
    /* An id can hold a driver's own text. */
    for (char *slash; (slash = strchr(name, '/'));)
        *slash = '_';

    bool put = store_put(store, name, record, fault);
    arena_free(&arena);
    return put;
}
