/*
 * The keeper stands between `gpumemctl run` and the command. It adopts whatever the command leaves
 * running and lives until all of that has ended, and so the reservation does too.
 */
#pragma once

#include <signal.h>

#include "client/lib/client.h"

/* To the keeper: `run` got this signal. */
struct signal_message {
    uint32_t number;
    uint32_t sender;
};

/* From the keeper: the command has ended. Without `lingers`, the keeper ends too. */
struct end_message {
    int status; /* as waitpid() gives it */
    bool lingers;
};

/* What `run` changed for its own use, and the command must get back. */
struct inheritance {
    sigset_t blocked;
    struct sigaction on_child;
};

#define STATUS_RUN_FAILED 125

/* The keeper's whole life, in a new child with every signal blocked. */
[[noreturn]] void keeper_run(struct client *client, char *const command[],
                             const struct inheritance *inheritance, pid_t run, int channel);

/*
 * Closes every descriptor but `channel` and `signals`, which become CHANNEL_FD and SIGNALS_FD. A
 * pipe or terminal then reads as closed when the command closes it.
 */
void keep_only(int channel, int signals);

enum {
    CHANNEL_FD,
    SIGNALS_FD,
};

/* Waits until one of those two can be read, and returns it. A signal goes first. */
int await_event(void);
