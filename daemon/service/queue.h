/* Requests for memory, from their arrival until they are granted, refused or out of time. */
#pragma once

#include "daemon/ledger/admission.h"
#include "daemon/service/service.h"

/* A call's place in the queue. It lives in the call's arena, as the call's state. */
struct ticket {
    struct demand demand;
    uint64_t wait_ms;
    /* Brings the demand up to date before it is judged. False if it has ended the call instead. */
    bool (*revise)(struct call *call, struct ticket *ticket);
    /* Books the demand, and ends the call. */
    void (*grant)(struct call *call, struct ticket *ticket, struct account *chosen);
    char lease_id[LEASE_ID_SIZE]; /* for those two: the parent, if any */
    uint64_t placed_in_table;     /* the one from which the demand's accounts were chosen */

    uint64_t arrived_ms;
    uint64_t round; /* the first round of sampling that is fresh enough; 0 if it needs none */
};

void queue_start(struct service *service);
void queue_add(struct service *service, struct call *call, struct ticket *ticket);

/* Judges every request in order. Those for GPUs are decided only just after a sample. */
void queue_run(struct service *service, bool just_sampled);

/* Memory may have come free. */
void queue_wake(struct service *service);
