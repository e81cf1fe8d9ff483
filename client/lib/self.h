/* What the daemon cannot see of this process: the devices it can use, and its reservation. */
#pragma once

#include "client/lib/client.h"

/* For a request's pointer_bits. */
#define SELF_POINTER_BITS (sizeof(void *) == 4 ? known(32) : UNKNOWN)

/* The daemon's devices at one moment, and those of them that this process sees. */
struct visibility {
    struct devices_reply table;
    string_list visible;
    struct raw_reply raw;
    struct client *client;
};

/* On failure it is left empty, which visibility_free accepts. */
bool visibility_read(struct visibility *visibility, struct client *client, struct fault *fault);
void visibility_free(struct visibility *visibility);

/* For a request: the visible devices, or a null list if that is all of them. */
string_list visibility_subset(const struct visibility *visibility);

/* The device with any name that the daemon accepts for it. */
const struct device_info *visibility_find(const struct visibility *visibility, const char *name,
                                          struct fault *fault);

/* Points enforcement and child processes at the client's daemon, from any working directory. */
bool self_share_socket(const struct client *client, struct fault *fault);

/* Joins the reservation that the environment names, if it names one. */
bool self_join(struct client *client, struct fault *fault);

/* The first that it sees, with that reservation's before others and GPUs next; nullptr if none. */
bool visibility_default(const struct visibility *visibility, const struct device_info **chosen,
                        struct fault *fault);

/*
 * Keeps a request to the devices that this process sees, and inside the reservation that its
 * environment names. It then points into `visibility`.
 */
bool self_confine(struct reserve_request *request, const struct visibility *visibility,
                  struct fault *fault);

/* Reserves, so confined. If devices appear during a wait, it may read them again. */
bool self_reserve(struct visibility *visibility, struct reserve_request request,
                  struct reservation_reply *reply, struct raw_reply *raw, struct fault *fault);

/* Says so if a NoSuchReservation came of the environment, and returns false. */
bool self_blame_environment(struct fault *fault);

/* The fault's message; but for InvalidParameter, which only names one, what is wrong with it. */
const char *self_describe(const struct fault *fault);
