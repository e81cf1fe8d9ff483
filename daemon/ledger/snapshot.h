/* The ledger as it is stored: a record for each reservation, job and waiter. */
#pragma once

#include "daemon/ledger/ledger.h"

#define SNAPSHOT_FORMAT 1

/* For a job, the size is the most that it can have charged. */
struct stored_grant {
    const char *device;
    uint64_t size;
    const char *address;
    const char *named_by;
};

struct stored_member {
    uint64_t pid;
    uint64_t started;
    uint64_t uid;
    bool joined;
    bool maker;
    maybe_u64 entered;
    bool attached;
    uint64_t n_attachments;
    LIST_OF(struct stored_grant) carried;
};

/*
 * A reservation's record lists only its maker, and names its job. The job has a record of its own
 * once there is more to say, so that releasing a reservation only removes a file.
 *
 * Version 0.1.0 wrote no `job`. Its reservations' records also hold what a job's does now.
 */
struct snapshot {
    uint64_t format;
    const char *boot; /* pids and times mean nothing in another boot */
    const char *id;
    uint64_t serial;
    const char *name;
    const char *token;
    uint64_t uid;
    int_list groups;
    maybe_u64 expires_ms;
    const char *parent;
    const char *job;
    bool elastic; /* the record is a job's */
    bool waiting; /* it is a waiter's */
    bool shared;
    string_list enforced;
    LIST_OF(struct stored_grant) grants;
    LIST_OF(struct stored_member) holds;
};

extern const struct codec_type snapshot_type;

bool reservation_store(const struct reservation *reservation, struct fault *fault);

/* Also stores the jobs around it, if they have no record yet. */
bool job_store(struct job *job, struct fault *fault);

/* The names of the APIs whose enforcement has attached. */
string_list job_enforced_apis(const struct job *job, struct arena *arena);
