#include "client/ctl/job_table.h"

#include <inttypes.h>
#include <stdio.h>

#include "client/ctl/naming.h"
#include "client/ctl/output.h"

#define PIDS_SHOWN 3

struct cell {
    char text[160];
};

static struct cell format_pids(int_list pids)
{
    struct cell cell = {"-"};
    size_t end = 0;

    for (size_t i = 0; i < pids.count && i < PIDS_SHOWN; i++)
        end += (size_t)snprintf(cell.text + end, sizeof(cell.text) - end, "%s%" PRIu64,
                                i > 0 ? "," : "", pids.items[i]);
    if (pids.count > PIDS_SHOWN)
        snprintf(cell.text + end, sizeof(cell.text) - end, ",+%zu", pids.count - PIDS_SHOWN);
    return cell;
}

maybe_u64 grant_overrun(const struct reservation_info *reservation, const struct grant_info *grant)
{
    return grant->used.known && !reservation->elastic
               ? known(sub_capped(grant->used.value, grant->size))
               : UNKNOWN;
}

static struct cell format_note(const struct reservation_info *reservation,
                               const struct grant_info *grant)
{
    struct cell cell = {""};
    uint64_t excess = grant_overrun(reservation, grant).value;
    size_t end = 0;

    if (excess > 0)
        end = (size_t)snprintf(cell.text, sizeof(cell.text), "OVERRUN by %s%s",
                               format_size(excess).text, reservation->parent ? ", " : "");
    if (reservation->parent)
        snprintf(cell.text + end, sizeof(cell.text) - end, "inside %s", reservation->parent);
    return cell;
}

static void add_row(struct invocation *invocation, struct text_table *table,
                    const struct reservation_info *reservation, const struct grant_info *grant,
                    const char *unreserved)
{
    const char *enforced = join_texts(invocation, reservation->enforced, ",");
    maybe_u64 left = reservation->expires_in_ms;

    TABLE_ROW(table, reservation->id, reservation->name, user_name(reservation->uid), grant->device,
              reservation->elastic ? unreserved : format_size(grant->size).text,
              format_maybe_size(grant->used).text, enforced ? enforced : "no",
              left.known ? format_duration(left.value).text : nullptr,
              format_pids(reservation->pids).text, format_note(reservation, grant).text);
}

/* A job that reserved nothing lists every device, but only those that it uses are shown. */
static void add_rows(struct invocation *invocation, struct text_table *table,
                     const struct reservation_info *reservation, const char *device,
                     const char *unreserved)
{
    bool shown = false;

    EACH (grant, reservation->grants) {
        if (device ? same_text(grant->device, device)
                   : !reservation->elastic || value_or(grant->used, 0) > 0) {
            add_row(invocation, table, reservation, grant, unreserved);
            shown = true;
        }
    }
    if (!shown)
        add_row(invocation, table, reservation, &(struct grant_info){.device = "any"}, unreserved);
}

bool job_passes(const struct reservation_info *reservation, struct job_filter filter)
{
    bool on_device = !filter.device;

    EACH (grant, reservation->grants)
        on_device |= same_text(grant->device, filter.device);
    return on_device && reservation->uid == value_or(filter.uid, reservation->uid);
}

bool any_job_passes(const struct reservations_reply *reply, struct job_filter filter)
{
    EACH_LISTED (reservation, *reply)
        if (job_passes(reservation, filter))
            return true;
    return false;
}

void print_jobs(struct invocation *invocation, const struct reservations_reply *reply,
                struct job_filter filter)
{
    struct text_table *table = TABLE("RESERVATION", "NAME", "USER", "DEVICE", ">GRANTED", ">USED",
                                     "ENFORCED", ">EXPIRES", "PIDS", "NOTE");

    EACH (reservation, reply->reservations)
        if (job_passes(reservation, filter))
            add_rows(invocation, table, reservation, filter.device, "elastic");
    EACH (reservation, reply->ended)
        if (job_passes(reservation, filter))
            add_rows(invocation, table, reservation, filter.device, "ended");
    table_print(table, 0);
}
