/* Putting a process into a job. Each change is stored, or else taken back. */
#pragma once

#include "daemon/ledger/reservation.h"

/* The job that has that id, or whose reservation has; nullptr if there is none, or it has ended. */
struct job *job_named(const struct ledger *ledger, const char *id);

/* The same, if that user owns it or is an admin. */
struct job *job_named_for(const struct ledger *ledger, const char *id, uint64_t uid,
                          struct fault *fault);

/* Gives the reservation a job to itself, so that others can join it or nest in it. */
bool reservation_share(struct reservation *reservation, struct fault *fault);

/* Whether the process may become a member of one more job; `job` is nullptr for a new one. */
bool member_is_allowed(const struct ledger *ledger, const struct job *job,
                       const struct process *process, struct fault *fault);

/* What it takes out of a reservation can be allocated there again, so it needs room elsewhere. */
bool process_may_move(const struct process *process, struct job *job, struct fault *fault);

/* Once it has entered the job: has it carry that much there. */
void process_keep_room(const struct process *process, struct job *job);

/* Puts the process into what job_named() finds. Returns that job, or nullptr. */
struct job *membership_join(struct ledger *ledger, struct process *process, const char *id,
                            struct fault *fault);

/* Makes it a member of the job that it is in already, or else of a new one of that user's. */
struct job *membership_stay(struct ledger *ledger, struct process *process, const struct user *user,
                            struct fault *fault);

/* From now on the process charges in that job's counters. It is a member, and the job has files. */
bool membership_attach(struct job *job, struct process *process, enum api api, struct fault *fault);
