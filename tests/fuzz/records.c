/* Stored records, one on each line: reservations, and what is remembered about drivers. */
#include <json.h>

#include "daemon/ledger/snapshot.h"
#include "daemon/service/discovery.h"
#include "tests/fuzz/rig.h"

/* Processes with odd pids still live. They lie above every real one. */
static struct holder *find_holder(void *ledger, const struct stored_hold *hold)
{
    struct process process = {hold->pid + UINT32_MAX, hold->started, hold->uid, -1};
    struct holder *holder = holders_find(ledger, process.pid);

    return holder || hold->pid % 2 == 0 ? holder : holders_add(ledger, &process);
}

static void load(struct service *service, struct bytes line)
{
    struct snapshot snapshot;
    struct driver_record record;
    const char *why;
    struct json_object *tree = message_parse(line.start, line.length, &why);

    if (tree && !codec_decode(&snapshot_type, tree, &snapshot) &&
        !snapshot_check(&service->ledger, &snapshot))
        snapshot_restore(&service->ledger, &snapshot, find_holder, &service->ledger);
    else if (tree && !codec_decode(&driver_record_type, tree, &record))
        history_put(&service->discovery.history, &record);
    json_object_put(tree);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct service *service = rig_begin();
    struct bytes rest = {(const char *)data, size}, line;

    while (cut(&rest, '\n', &line))
        load(service, line);
    snapshot_end_abandoned(&service->ledger);
    discovery_rebuild(service);
    rig_ask_everything();
    rig_send(0, TEXT("{\"method\":\"io.gpumem.Resize\",\"parameters\":"
                     "{\"id\":\"00000000000000a1\",\"size\":2000}}\n"));
    while (service->ledger.holders)
        holder_died(&service->ledger, service->ledger.holders);
    rig_end();
    return 0;
}
