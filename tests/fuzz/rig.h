/* The whole daemon in this process, with scripted helpers and with clients on socket pairs. */
#pragma once

#include "daemon/service/service.h"
#include "tests/fuzz/script.h"

/* Client 0 is root. Clients 1 and 2 are a user with a cap, and client 3 is another user. */
#define RIG_CLIENTS 4

/* Starts the daemon, the first time. Reservations get the ids 1, 2, 3 in 16 digits. */
struct service *rig_begin(void);

/* Connects if need be, and returns when the daemon has nothing left to do. */
void rig_send(size_t client, struct bytes bytes);

void rig_hang_up(size_t client);
void rig_settle(void);

/* Calls every method that reads the table or the ledger, and checks what must hold of each card. */
void rig_ask_everything(void);

/* Ends every connection and reservation, and checks that the books then stand at zero. */
void rig_end(void);

/* The name is relative to the daemon's directory, which is the current one. */
void rig_write(const char *name, struct bytes text);

#define TEXT(literal) ((struct bytes){literal, sizeof(literal) - 1})
