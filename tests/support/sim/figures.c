/* What a device reports as its sizes. AMD's runtimes work them out from the environment. */
#include "tests/support/sim/icd.h"

#include <stdlib.h>

/* The value of the variable that the trait names; nullptr if unset or if this driver reads none. */
static const char *setting(json_object *traits, const char *trait)
{
    const char *variable = text_of(traits, trait);

    return variable ? getenv(variable) : nullptr;
}

/* As atoi into an unsigned: garbage is 0, and a negative number is huge. */
static unsigned careless_number(const char *text)
{
    return (unsigned)strtol(text, nullptr, 10);
}

static uint64_t percent_of(uint64_t size, const char *text, uint64_t otherwise)
{
    return size * min_u64(text ? careless_number(text) : otherwise, 100) / 100;
}

static uint64_t memory_of(json_object *traits)
{
    return min_u64(number_of(traits, "memory"), flag_of(traits, "reports_free")
                                                    ? card_free(member(traits, "card"))
                                                    : UINT64_MAX);
}

static uint64_t heap_part(json_object *traits)
{
    return percent_of(memory_of(traits), setting(traits, "heap_variable"),
                      number_of(traits, "heap_percent"));
}

static uint64_t alloc_part(json_object *traits, uint64_t size)
{
    return percent_of(size, setting(traits, "alloc_variable"), number_of(traits, "alloc_percent"));
}

static void decide_rocr(cl_device_id device)
{
    json_object *traits = device->traits;
    uint64_t total = heap_part(traits);
    uint64_t usual = total <= 512 * MIB ? 75 : number_of(traits, "alloc_percent");

    device->global_mem_size = total;
    device->max_alloc_size = percent_of(total, setting(traits, "alloc_variable"), usual) / 8 * 8;
}

/* Catalyst and PAL. */
static void decide_capped(cl_device_id device)
{
    json_object *traits = device->traits;
    const char *forced = setting(traits, "pointer_variable");

    if (forced)
        device->address_bits = same_text(forced, "true") || careless_number(forced) ? 64 : 32;

    bool narrow = device->address_bits == 32;
    uint64_t total = heap_part(traits) + number_of(traits, "shared_memory") / 2;
    uint64_t buffer = alloc_part(traits, flag_of(traits, "vm") ? memory_of(traits) : total);

    if (flag_of(traits, "vm"))
        buffer = min_u64(buffer, number_of(traits, narrow ? "ceiling_32" : "ceiling_64"));
    device->max_alloc_size = min_u64(max_u64(buffer, 128 * MIB), total);
    device->global_mem_size = min_u64(total, 4 * device->max_alloc_size);
    if (narrow)
        device->global_mem_size = min_u64(device->global_mem_size, 3 * GIB);
}

void device_decide_figures(cl_device_id device)
{
    const char *model = text_of(device->traits, "model");

    device->address_bits = number_of(device->traits, "address_bits");
    device->global_mem_size = memory_of(device->traits);
    device->max_alloc_size = number_of(device->traits, "max_alloc");
    if (same_text(model, "rocr"))
        decide_rocr(device);
    else if (same_text(model, "capped"))
        decide_capped(device);
}
