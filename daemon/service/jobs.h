/* Keeps the files of every job to which enforcement has attached in line with the ledger. */
#pragma once

#include "daemon/service/state.h"

/* Opens the files of the jobs that were just loaded. */
bool jobs_reopen(struct service *service, struct fault *fault);

/* Gives the job its files, if it has none yet. */
bool job_open_files(struct service *service, struct job *job, struct fault *fault);

/* The device's place in the job's files; or -1. */
int job_slot(const struct job *job, const struct books *books);

/* What its process writes in its row of the counters. */
uint64_t member_signature(const struct member *member);

/* See counters_read_touched(). The job must have files. */
uint64_t job_read_touched(struct service *service, const struct job *job);

/* These five are for ledger_io. */
void job_publish(void *service, struct job *job, const struct account *only);
void job_read_counters(void *service, struct job *job);
uint64_t job_read_row(void *service, const struct account *account, uint64_t pid);
bool job_has_posted(void *service, const struct member *member);
void job_close_files(void *context, struct job *job);
