#include "client/enforce/budget/handles.h"

#include <stdlib.h>

#include "client/enforce/budget/pagemap.h"

struct handle_key {
    uint64_t kind;
    uint64_t value;
};

/* Handles are mostly aligned addresses; one multiplication spreads them over the low bits. */
static unsigned hash_key(const struct handle_key *key)
{
    uint64_t mixed = (key->value + key->kind) * UINT64_C(0x9e3779b97f4a7c15);

    return (unsigned)(mixed >> 32) ^ (unsigned)(mixed >> 48);
}

#define HASH_FUNCTION(key, length, hash) ((hash) = hash_key(key))
#define HASH_NONFATAL_OOM 1
#include <uthash.h>

struct handle {
    struct handle_key key;
    struct budget_charge charge;
    uint64_t references;
    uint64_t due_in_round;
    uint64_t touched;
    UT_hash_handle hh;
};

static struct handle *find(struct handles *handles, unsigned kind, uint64_t value)
{
    struct handle_key key = {kind, value};
    struct handle *handle;

    HASH_FIND(hh, handles->table, &key, sizeof(key), handle);
    return handle;
}

static void stop_expecting(struct handles *handles, const struct handle *handle)
{
    if (handle->references == 0 && handle->due_in_round == handles->round)
        handles->n_due--;
}

/* A driver may free memory of its own from the last release on, before it says so. */
static bool can_be_counted(const struct handle *handle)
{
    const struct budget_charge *charge = &handle->charge;

    return charge->on_cpu && (charge->address || (charge->filled && handle->references > 0));
}

static uint64_t untouched_part(const struct handle *handle)
{
    return can_be_counted(handle) ? handle->charge.size - handle->touched : 0;
}

static void add_to_totals(struct handles *handles, const struct handle *handle)
{
    handles->touched += handle->touched;
    handles->untouched += untouched_part(handle);
}

static void take_from_totals(struct handles *handles, const struct handle *handle)
{
    handles->touched -= handle->touched;
    handles->untouched -= untouched_part(handle);
}

static void set_touched(struct handles *handles, struct handle *handle, uint64_t touched)
{
    take_from_totals(handles, handle);
    handle->touched = touched;
    add_to_totals(handles, handle);
}

static void discard(struct handles *handles, struct handle *handle)
{
    take_from_totals(handles, handle);
    stop_expecting(handles, handle);
    /* NOLINTNEXTLINE(clang-analyzer-*): it takes uthash to free a table that still has items */
    HASH_DEL(handles->table, handle);
    free(handle);
}

void handles_add(struct handles *handles, unsigned kind, uint64_t value,
                 const struct budget_charge *charge, bool may_be_shared)
{
    struct handle *handle = malloc(sizeof(*handle));

    if (!handle)
        return;
    handle->key = (struct handle_key){kind, value};
    handle->charge = *charge;
    handle->references = 1;
    handle->touched = charge->on_cpu && charge->filled && !may_be_shared ? charge->size : 0;
    HASH_ADD(hh, handles->table, key, sizeof(handle->key), handle);
    if (handle->hh.tbl)
        add_to_totals(handles, handle);
    else
        free(handle);
}

bool handles_find(struct handles *handles, unsigned kind, uint64_t value,
                  struct budget_charge *charge)
{
    const struct handle *handle = find(handles, kind, value);

    if (handle)
        *charge = handle->charge;
    return handle;
}

bool handles_remove(struct handles *handles, unsigned kind, uint64_t value,
                    struct budget_charge *charge)
{
    struct handle *handle = find(handles, kind, value);

    if (!handle)
        return false;
    *charge = handle->charge;
    discard(handles, handle);
    return true;
}

void handles_remove_owned(struct handles *handles, uintptr_t owner,
                          void (*each)(const struct budget_charge *charge))
{
    struct handle *handle;
    struct handle *next;

    HASH_ITER (hh, handles->table, handle, next) {
        if (handle->charge.owner == owner) {
            each(&handle->charge);
            discard(handles, handle);
        }
    }
}

void handles_count_touched(struct handles *handles, int pagemap, bool is_alone)
{
    for (struct handle *handle = handles->table; handle; handle = handle->hh.next) {
        const struct budget_charge *charge = &handle->charge;

        if (untouched_part(handle) == 0)
            continue;
        if (charge->address)
            set_touched(handles, handle, pagemap_touched(pagemap, charge->address, charge->size));
        else if (is_alone)
            set_touched(handles, handle, charge->size);
    }
}

void handles_forget_touched(struct handles *handles)
{
    for (struct handle *handle = handles->table; handle && handles->touched > 0;
         handle = handle->hh.next)
        if (handle->touched > 0)
            set_touched(handles, handle, 0);
}

void handles_retain(struct handles *handles, unsigned kind, uint64_t value)
{
    struct handle *handle = find(handles, kind, value);

    if (!handle)
        return;
    stop_expecting(handles, handle);
    take_from_totals(handles, handle);
    handle->references++;
    add_to_totals(handles, handle);
}

bool handles_release(struct handles *handles, unsigned kind, uint64_t value)
{
    struct handle *handle = find(handles, kind, value);

    if (!handle || handle->references == 0)
        return false;
    take_from_totals(handles, handle);
    handle->references--;
    handle->touched = can_be_counted(handle) ? handle->touched : 0;
    add_to_totals(handles, handle);
    if (handle->references > 0)
        return false;
    handle->due_in_round = handles->round;
    handles->n_due++;
    return true;
}

void handles_give_up_waiting(struct handles *handles)
{
    handles->round++;
    handles->n_due = 0;
}
