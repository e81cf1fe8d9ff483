/*
 * Clients' bytes, from the socket through to the ledger. Sections @0 to @3 are what each client
 * sends; before its bytes, @x makes the last one hang up, and @d makes the calling process die.
 */
#include "tests/fuzz/rig.h"

/* No sequence of requests may promise more than a heap, or more than a reservation to nested ones.
 */
static void check_promises(const struct service *service)
{
    EACH (device, service->table->devices)
        REQUIRE(device->account->pool.promised <= device->heap_size);
    for (const struct lease *lease = service->ledger.leases; lease; lease = lease->by_id.next)
        for (const struct grant *share = lease->shares; share; share = share->next)
            REQUIRE(share->pool.promised <= share->size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct service *service = rig_begin();
    struct bytes rest = {(const char *)data, size}, body;
    size_t client = 0;

    for (char tag; cut_section(&rest, &tag, &body);) {
        if (tag == 'x') {
            rig_hang_up(client);
        } else if (tag == 'd' && service->ledger.holders) {
            holder_died(&service->ledger, service->ledger.holders);
            service_changed(service);
        } else {
            client = (unsigned char)tag % RIG_CLIENTS;
        }
        rig_send(client, body);
        check_promises(service);
    }
    rig_end();
    return 0;
}
