#include "daemon/helpers/drm_client.h"

#include "daemon/host/files.h"

/* The card's own regions are vram for amdgpu, vram0 and on for xe, local0 and on for i915. */
static maybe_u64 sum_of_regions(const char *fdinfo, const char *kind, bool anywhere)
{
    maybe_u64 sum = UNKNOWN;

    for (const char *at = fdinfo; (at = strstr(at, kind));) {
        at += strlen(kind);
        const char *value = at + strcspn(at, ":\n");
        if (*value != ':' || !(anywhere || starts_with(at, "vram") || starts_with(at, "local")))
            continue;

        maybe_u64 size = text_number(value + strspn(value, ": \t"));
        if (!size.known)
            return UNKNOWN;
        sum = known(add_capped(sum.value, size.value));
    }
    return sum;
}

static struct drm_memory memory_of(const char *fdinfo, bool anywhere)
{
    maybe_u64 resident = sum_of_regions(fdinfo, "\ndrm-resident-", anywhere);

    /* amdgpu's older name for the same figure. */
    if (!resident.known)
        resident = sum_of_regions(fdinfo, "\ndrm-memory-", anywhere);
    return (struct drm_memory){resident,
                               value_or(sum_of_regions(fdinfo, "\ndrm-shared-", anywhere), 0)};
}

static bool has_used(const char *fdinfo, const char *engine)
{
    return value_or(text_field_number(fdinfo, engine), 0) > 0;
}

/* Desktop programs use the compute engines too, but never those alone. */
static bool is_computing(const char *fdinfo)
{
    bool computes = has_used(fdinfo, "drm-engine-compute") || has_used(fdinfo, "drm-cycles-ccs");
    bool draws = has_used(fdinfo, "drm-engine-gfx") || has_used(fdinfo, "drm-engine-render") ||
                 has_used(fdinfo, "drm-cycles-rcs");

    return computes && !draws;
}

bool drm_client_parse(const char *fdinfo, struct drm_client *client)
{
    const char *pci = text_field(fdinfo, "drm-pdev");
    maybe_u64 id = text_field_number(fdinfo, DRM_CLIENT_KEY);

    if (!pci || !id.known)
        return false;
    *client = (struct drm_client){
        .id = id.value,
        .on_card = memory_of(fdinfo, false),
        .anywhere = memory_of(fdinfo, true),
        .computing = is_computing(fdinfo),
    };
    snprintf(client->pci, sizeof(client->pci), "%.*s", (int)strcspn(pci, " \t\n"), pci);
    return true;
}
