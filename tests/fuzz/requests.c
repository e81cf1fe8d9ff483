/*
 * Clients' bytes, from the socket through to the ledger. Sections @0 to @3 are what each client
 * sends; before its bytes, @x makes the last one hang up, and @d makes the calling process die.
 */
#include "tests/fuzz/rig.h"

/* No sequence of requests may promise more than a heap, or nest more than a reservation holds. */
static void check_promises(const struct service *service)
{
    EACH (device, service->table->devices) {
        REQUIRE(device->books->pool.sums.reserved <= device->heap_size);
        EACH_LINKED (account, device->books->accounts, next)
            REQUIRE(account->inner.sums.reserved <= account->reserved);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct service *service = rig_begin();
    struct bytes rest = {(const char *)data, size}, body;
    size_t client = 0;

    for (char tag; cut_section(&rest, &tag, &body);) {
        if (tag == 'x') {
            rig_hang_up(client);
        } else if (tag == 'd' && service->ledger.processes) {
            process_leave(&service->ledger, service->ledger.processes);
            service_refresh(service);
        } else {
            client = (unsigned char)tag % RIG_CLIENTS;
        }
        rig_send(client, body);
        check_promises(service);
    }
    rig_end();
    return 0;
}
