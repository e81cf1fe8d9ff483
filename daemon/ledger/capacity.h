/* What is available on a device, and what a job may use of it. */
#pragma once

#include "daemon/ledger/ledger.h"
#include "proto/job_limits.h"

/* The host's available memory, less what is promised but unused on every device that shares it. */
uint64_t capacity_host_room(const struct ledger *ledger);

/* Unknown while the device's source does not answer. The account has a card. */
maybe_u64 capacity_available(const struct ledger *ledger, const struct account *account);

struct capacity capacity_of(const struct ledger *ledger, const struct device *device,
                            uint64_t now_ms);

/* What a job may use of one card. */
struct ration {
    bool outside; /* the card is not the job's; its size is 0 */
    uint64_t size;
    enum limit_bound bound;
};

struct ration capacity_ration(const struct lease *home, const struct device *device,
                              const struct config *config);
