/* Keeps the files of every enforced reservation in line with the ledger. */
#pragma once

#include "daemon/service/service.h"
#include "daemon/store/job_files.h"

struct job {
    struct lease *lease;
    struct job_files files;
    struct job *prev, *next;
};

/* Opens the files of the reservations that were just loaded. */
bool jobs_start(struct service *service, struct fault *fault);

/* Gives the reservation its files, if it has none yet. */
bool job_open(struct service *service, struct lease *lease, struct fault *fault);
void job_end(struct service *service, struct lease *lease);

/* Writes what each job may use now. */
void jobs_refresh(struct service *service);

/* Makes the processes of that reservation, which may be NULL, attach again. */
void job_outdate(const struct lease *lease);
void jobs_outdate_all(struct service *service);

/* Books what jobs have charged on the devices that no sampler measures. */
void jobs_book_counters(struct service *service);
