/* A config file, through to the policy that it gives. */
#include "daemon/config/reader.h"
#include "daemon/service/discovery.h"
#include "proto/text.h"
#include "tests/fuzz/rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct service *service = rig_begin();
    struct config *usual = service->config;
    struct fault fault;

    rig_write("tried.conf", (struct bytes){(const char *)data, size});

    struct config *config = config_read("tried.conf", true, &fault);
    if (!config) {
        REQUIRE(strncmp(fault.message, "tried.conf", 10) == 0 && text_is_printable(fault.message));
        return 0;
    }
    service->config = config;
    discovery_rebuild(service);
    rig_ask_everything();
    service->config = usual;
    rig_end();
    config_free(config);
    return 0;
}
