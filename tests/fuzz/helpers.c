/* What the probes, the sampler and the verifier say, through to the limits. See script.h. */
#include "daemon/service/discovery.h"
#include "tests/fuzz/rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct service *service = rig_begin();

    script_use((struct bytes){(const char *)data, size});
    discovery_rescan(service, nullptr);
    rig_settle();
    rig_send(0, TEXT("{\"method\":\"io.gpumem.Verify\",\"more\":true}\n"));
    rig_ask_everything();
    rig_end();
    return 0;
}
