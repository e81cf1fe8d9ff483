/* One open DRM device, as /proc/PID/fdinfo shows it (the kernel's drm-usage-stats.rst). */
#pragma once

#include "proto/pci_address.h"

/* Every DRM client's fdinfo has this key, and no other file's has. */
#define DRM_CLIENT_KEY "drm-client-id"

struct drm_memory {
    maybe_u64 resident; /* unknown on kernels that do not tell */
    uint64_t shared;    /* how much of it another client may hold too */
};

struct drm_client {
    char pci[PCI_TEXT_SIZE];
    uint64_t id; /* the same through every descriptor and process that shares the client */
    struct drm_memory on_card;
    struct drm_memory anywhere; /* with what lies in host memory */
    bool computing;             /* it has used a compute engine, and no graphics engine */
};

/* Returns false for any other descriptor's text. */
bool drm_client_parse(const char *fdinfo, struct drm_client *client);
