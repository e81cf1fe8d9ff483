/* A PCI address, and the one way that it is written. */
#pragma once

#include <stdio.h>

#include "proto/basics.h"

#define PCI_TEXT_SIZE 20

struct pci_address {
    maybe_u64 domain;
    unsigned bus;
    unsigned device;
    unsigned function;
};

/* Writes it as sysfs does, less an unknown domain. Empty if no GPU can have that address. */
static inline void pci_address_print(struct pci_address address, char text[PCI_TEXT_SIZE])
{
    unsigned domain = (unsigned)value_or(address.domain, 0);
    /* The first address is the host bridge's, and what a driver gives when it does not know. */
    bool is_zero = (domain | address.bus | address.device | address.function) == 0;

    if (is_zero || address.bus > 0xff || address.device > 0x1f || address.function > 7)
        text[0] = '\0';
    else if (address.domain.known)
        snprintf(text, PCI_TEXT_SIZE, "%04x:%02x:%02x.%x", domain, address.bus, address.device,
                 address.function);
    else
        snprintf(text, PCI_TEXT_SIZE, "%02x:%02x.%x", address.bus, address.device,
                 address.function);
}
