/* /proc/PID/fdinfo, which the privileged sampler reads for every user's processes. */
#include "daemon/helpers/drm_client.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    struct drm_client client;

    if (drm_client_parse(text, &client))
        REQUIRE(strstr(text, DRM_CLIENT_KEY) && strstr(text, client.pci));
    free(text);
    return 0;
}
