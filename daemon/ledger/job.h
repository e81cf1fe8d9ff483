/* Jobs, and which process is in which. */
#pragma once

#include "daemon/ledger/exchange.h"

/* Writes the `number`th id of this run of the daemon. */
void ledger_make_id(const struct ledger *ledger, uint64_t number, char id[ID_SIZE]);

/* A nullptr id draws one. The job lasts past the next settling only with a member or reservation.
 */
struct job *job_add(struct ledger *ledger, const char *id, const struct user *owner,
                    struct job *parent);

/* It has no reservations, and no job is nested in it. */
void job_remove(struct job *job);

struct job *job_find(const struct ledger *ledger, const char *id);

/* Its last reservation is over. It gets no more memory, and lasts until it holds none. */
static inline bool job_has_ended(const struct job *job)
{
    return !job_is_pooled(job) && !job->reservations;
}

/* Whether `job`, which may be nullptr, is `outer` or is nested in it. */
bool job_is_within(const struct job *job, const struct job *outer);

struct process *process_find(const struct ledger *ledger, uint64_t pid);

/* It lasts while it is a member of some job, so make it one or call process_remove_if_idle(). */
struct process *process_add(struct ledger *ledger, struct process process);
void process_remove_if_idle(struct ledger *ledger, uint64_t pid);

/* The process has ended. */
void process_leave(struct ledger *ledger, struct process *process);

struct member *member_find(const struct job *job, const struct process *process);

/* Makes the process a member if it is none. Checks no limit, and stores nothing. */
struct member *member_set(struct job *job, struct process *process, struct standing standing);
void member_remove(struct member *member);

/* The process's own place: in the job that it entered last, of those that have not ended. */
struct member *process_member(const struct process *process);

/* Its place in the job whose counters it charges in, or did before they were lost; or nullptr. */
struct member *process_attachment(const struct process *process);

/* What decides the job that a pid is in: its own place, or its nearest ancestor's; or nullptr. */
struct member *member_of_pid(const struct ledger *ledger, uint64_t pid);

/* The same, but a job that has ended counts too, since its memory may still be in use. */
struct member *last_member_of_pid(const struct ledger *ledger, uint64_t pid);

/* The reservation out of which come those that such a process makes; or nullptr. */
struct reservation *member_scope(const struct member *member);

/* The job to which the process's next reservation for itself would add; or nullptr. */
struct job *process_own_job(const struct process *process, uint64_t uid, const struct job *parent);
