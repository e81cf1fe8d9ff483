/*
 * A simulated card's memory, which all processes and all simulated libraries share.
 *
 * The card is a folder with a file for each user, which reads "PID ON_CARD IN_HOST GRAPHICS".
 * A file "live-*" counts while its process holds a lock on it. A test writes files "held-*".
 * The JSON object `card` has: folder, capacity, and for amdgpu the paths sysfs, kfd and gpu_id.
 */
#pragma once

#include "tests/support/sim/description.h"

#define CARD_USERS_MAX 256

struct card_user {
    uint64_t pid; /* 0 for memory that no process is known to hold */
    uint64_t on_card;
    uint64_t in_host;
    bool graphics;
};

struct card_use {
    struct card_user users[CARD_USERS_MAX];
    size_t count;
    uint64_t on_card;
    uint64_t in_host;
};

void card_read(json_object *card, struct card_use *use);
uint64_t card_free(json_object *card);

/* What this process holds on one card. */
struct account {
    json_object *card;
    struct card_user holds;
    int file;
};

/* Adds to the account, or takes from it. False if the card has too little free. Thread-safe. */
bool account_change(struct account *account, int64_t on_card, int64_t in_host);
