/* What the daemon cannot see of this process: the devices it can use, and its reservation. */
#pragma once

#include "client/lib/link.h"

/* For a request's pointer_bits. */
#define CALLER_POINTER_BITS (sizeof(void *) == 4 ? known(32) : UNKNOWN)

/* The daemon's devices at one moment, and those of them that this process sees. */
struct survey {
    struct devices_reply table;
    string_list visible;
    struct answer answer;
    struct link *link;
};

/* On failure the survey is left empty, which survey_free accepts. */
bool survey_take(struct survey *survey, struct link *link, struct fault *fault);
void survey_free(struct survey *survey);

/* For a request: the visible devices, or a null list if that is all of them. */
string_list survey_subset(const struct survey *survey);

/* The device with any name that the daemon accepts for it. */
const struct device *survey_find(const struct survey *survey, const char *name,
                                 struct fault *fault);

/* Points enforcement and child processes at the link's daemon, from any working directory. */
bool caller_share_socket(const struct link *link, struct fault *fault);

/* Joins the reservation that the environment names, if it names one. */
bool caller_join(struct link *link, struct fault *fault);

/* The first that it sees, with that reservation's before others and GPUs next; NULL if none. */
bool survey_default(const struct survey *survey, const struct device **chosen, struct fault *fault);

/*
 * Keeps a request to the devices that this process sees, and inside the reservation that its
 * environment names. It then points into `survey`.
 */
bool caller_confine(struct reserve_request *request, const struct survey *survey,
                    struct fault *fault);

/* Reserves, so confined. If devices appear during a wait, it may take the survey again. */
bool caller_reserve(struct survey *survey, struct reserve_request request,
                    struct reservation_reply *reply, struct answer *answer, struct fault *fault);

/* Says so if a NoSuchReservation came of the environment, and returns false. */
bool caller_blame_environment(struct fault *fault);

/* The fault's message; but for InvalidParameter, which only names one, what is wrong with it. */
const char *caller_describe(const struct fault *fault);

/* Asks how `size` fits the limits that `program` asks for. */
struct fit_request caller_fit_request(const struct limits_request *program, uint64_t size);
