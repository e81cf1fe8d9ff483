#include "client/layer/activation.h"

#include <stdio.h>
#include <stdlib.h>

#include "client/lib/answer.h"
#include "client/lib/environment.h"
#include "client/lib/loader.h"

bool environment_append(const char *name, const char *entry, struct fault *fault)
{
    const char *rest = getenv(name);
    char *joined;

    if (!rest || !*rest || environment_lists(name, entry))
        return environment_prepend(name, entry, fault);
    if (asprintf(&joined, "%s:%s", rest, entry) < 0)
        return fail_no_memory(fault);

    bool set = environment_set(name, joined, fault);

    free(joined);
    return set;
}

/* First among layers: it then lies next to the drivers, and survives a loader's cutting the list.
 */
bool layer_activate(const char *path, struct fault *fault)
{
    return environment_prepend(LAYERS_VARIABLE, path, fault) &&
           environment_append(DRIVERS_VARIABLE, path, fault);
}
