/*
 * Identifies an OpenCL device. It calls through the device's own ICD dispatch table, so it needs no
 * loader and passes under every layer. The probe and the clients both use it, so they agree.
 */
#pragma once

#include "proto/basics.h"
#include "proto/uuid.h"

struct _cl_device_id;

struct opencl_identity {
    char platform[128];
    char name[256];
    char uuid[UUID_TEXT_SIZE]; /* empty if missing or doubtful */
    char pci[20];              /* likewise; see pci_address_print */
    char key[256];             /* Driver.key: the UUID, else the PCI address, else the name */
};

/* A sub-device gives its root's identity. Returns false if the driver does not answer. */
bool opencl_identify(struct _cl_device_id *device, struct opencl_identity *identity);

/* How many devices with the same key come before it in its platform's list. */
size_t opencl_twins_before(struct _cl_device_id *device, const struct opencl_identity *identity);
