/* Which process is in which reservation, and so whose memory counts where. */
#pragma once

#include "daemon/ledger/ledger.h"

struct process {
    uint64_t pid;
    uint64_t started;
    uint64_t uid;
    int pidfd;
};

struct holder *holders_find(const struct ledger *ledger, uint64_t pid);

/* The holder lasts as long as it has holds, so give it one, or call holder_end_if_idle. */
struct holder *holders_add(struct ledger *ledger, const struct process *process);
void holder_end_if_idle(struct ledger *ledger, struct holder *holder);

struct hold *hold_find(const struct holder *holder, const struct lease *lease, bool joined);
struct hold *hold_add(struct ledger *ledger, struct holder *holder, struct lease *lease,
                      bool joined);

/* Takes back a hold that was never acknowledged. Ends no reservation. */
void hold_remove(struct ledger *ledger, struct hold *hold);

void holders_leave_lease(struct ledger *ledger, struct lease *lease);

/* Ends each reservation that only this process kept alive. */
void holder_died(struct ledger *ledger, struct holder *holder);

/* The innermost reservation that the process joined, elastic ones aside. New ones nest in it. */
struct lease *holder_scope(const struct holder *holder);

/* The reservation whose budget the process lives on: one it made, else one it joined. */
struct lease *holder_home(const struct holder *holder);

/*
 * A process that reserves several times has one budget for all of it. This is what `home`'s budget
 * has on the device, less what was passed on to nested reservations; unknown if it has no share.
 */
maybe_u64 bundle_size(const struct lease *home, const struct account *account);

/*
 * Books use once: it fills `home`'s budget, then the holder's other reservations (`holder` may be
 * NULL), and what is left is an overrun. Returns false if none of them is on that device.
 */
bool holders_book_use(const struct lease *home, const struct holder *holder,
                      const struct account *account, uint64_t bytes);
