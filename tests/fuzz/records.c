/* Stored records, one on each line: reservations, and what is remembered about drivers. */
#include <json.h>

#include "daemon/ledger/job.h"
#include "daemon/ledger/restore.h"
#include "daemon/service/discovery.h"
#include "tests/fuzz/rig.h"

/* Processes with odd pids still live. They lie above every real one. */
static struct process *find_process(void *ledger, const struct stored_member *stored)
{
    struct process wanted = {stored->pid + UINT32_MAX, stored->started, stored->uid, .pidfd = -1};
    struct process *process = process_find(ledger, wanted.pid);

    return process || stored->pid % 2 == 0 ? process : process_add(ledger, wanted);
}

static void load(struct service *service, struct bytes line)
{
    struct snapshot snapshot;
    struct driver_record record;
    const char *why;
    struct json_object *tree = message_parse(line.start, line.length, &why);

    if (tree && !codec_decode(&snapshot_type, tree, &snapshot) &&
        !restore_check(&service->ledger, &snapshot))
        restore_record(&service->ledger, &snapshot, find_process, &service->ledger);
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
    restore_finish(&service->ledger);
    discovery_rebuild(service);
    rig_ask_everything();
    rig_send(0, TEXT("{\"method\":\"io.gpumem.Resize\",\"parameters\":"
                     "{\"id\":\"00000000000000a1\",\"size\":2000}}\n"));
    rig_end();
    return 0;
}
