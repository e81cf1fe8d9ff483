#include <dlfcn.h>

#include "client/lib/api/handle.h"
#include "client/lib/environment.h"
#include "client/lib/loader.h"
#include "proto/layout.h"

/* The folder of private modules, beside this library. */
static const char modules_folder[] = PACKAGE;

static bool find_layer(char path[PATH_MAX])
{
    Dl_info self;

    return dladdr(modules_folder, &self) &&
           layout_find(self.dli_fname, modules_folder, LAYER_MODULE, path);
}

static gpumem_status warn_of_shortfall(const char *layer, const struct limits_reply *wanted)
{
    char loader[PATH_MAX];

    if (!layer)
        return report_as(GPUMEM_WARNING_NO_LAYER,
                         "limits are not enforced: %s/%s is not installed beside libgpumem",
                         modules_folder, LAYER_MODULE);
    if (!library_is_loaded(layer) && loader_ignores_layers(loader))
        return report_as(
            GPUMEM_WARNING_NO_LAYER,
            "limits are not enforced: the OpenCL loader %s cannot load the layer; put the "
            "distribution's libOpenCL.so.1 before it",
            loader);
    if (wanted->conflicts.count > 0)
        return report_as(GPUMEM_WARNING_CONFLICT, "%s", wanted->conflicts.items[0]);
    return GPUMEM_OK;
}

/* It is not too late for what is already so: after a first call, or under `gpumemctl run`. */
static bool is_in_force(const char *layer, string_map wanted)
{
    return environment_matches(wanted) &&
           (!layer || library_is_loaded(layer) || environment_lists(LAYERS_VARIABLE, layer));
}

static gpumem_status take_environment(const struct visibility *visibility,
                                      const struct limits_reply *wanted)
{
    char path[PATH_MAX];
    const char *layer = find_layer(path) ? path : nullptr;
    const struct driver *loaded = loaded_driver(&visibility->table);
    struct fault fault;

    /* Setting them now would make the environment claim what the driver never read. */
    if (loaded && !is_in_force(layer, wanted->environment))
        return report_as(GPUMEM_ERROR_TOO_LATE,
                         "gpumem_prepare() came too late: the driver of %s is already loaded; call "
                         "it before the first OpenCL call",
                         loaded->platform);
    if (!loaded && (!environment_apply(wanted->environment, &fault) ||
                    (layer && !layer_activate(layer, &fault))))
        return report(&fault);
    return warn_of_shortfall(layer, wanted);
}

gpumem_status gpumem_prepare(gpumem *service)
{
    struct visibility visibility;
    struct limits_reply wanted;
    struct raw_reply raw;
    struct fault fault;

    if (!require(service, "the handle", &fault) || !self_join(service->client, &fault) ||
        !visibility_read(&visibility, service->client, &fault))
        return report(&fault);

    struct limits_request request = {.visible = visibility_subset(&visibility),
                                     .pointer_bits = SELF_POINTER_BITS};
    gpumem_status status =
        client_call(service->client, &method_get_limits, &request, &wanted, &raw, &fault)
            ? take_environment(&visibility, &wanted)
            : report(&fault);
    raw_reply_free(&raw);
    visibility_free(&visibility);
    return status < 0 || self_share_socket(service->client, &fault) ? status : report(&fault);
}
