#include "daemon/ledger/proving.h"

#include "daemon/ledger/capacity.h"

/* Filling a large server's RAM would take minutes, and evict its caches for nothing. */
#define HOST_MOST (16 * GIB)
#define WORTH_PROVING (16 * MIB)
/* Others' use may rise by this much during a proof; a desktop's by the reserve for the display. */
#define HARMLESS_RISE (64 * MIB)

static const char *why_busy(const struct ledger *ledger, const struct card *card)
{
    const struct account *account = card->account;

    if (account->reserved > 0)
        return "it has reservations or jobs; try again when they have ended";
    if (card->source == SOURCE_HOST ? !ledger->host_available.known
                                    : card_is_sampled(card) && !account_other_use(account).known)
        return "its use cannot be measured now, so it may be busy";
    if (card_is_sampled(card) && account->measurement.computing)
        return "a program is computing on it; try again when it is idle";
    return NULL;
}

static uint64_t room_for_proof(const struct ledger *ledger, const struct card *card)
{
    uint64_t free = card_is_sampled(card) ? card->account->measurement.free : card->size;

    if (card->source == SOURCE_HOST)
        return min_u64(capacity_host_room(ledger) / 2, HOST_MOST);
    return sub_capped(free, card->drives_display ? DISPLAY_RESERVE : 0);
}

const char *proving_plan(const struct ledger *ledger, const struct card *card,
                         const struct view *view, struct proof_order *order)
{
    const char *why = why_busy(ledger, card);

    if (why)
        return why;
    order->most_total =
        min_u64(room_for_proof(ledger, card), min_u64(view->unlocked.global_mem_size, card->size));
    order->most_buffer = view->family->proof_may_raise
                             ? order->most_total
                             : min_u64(order->most_total, view->unlocked.max_alloc_size);
    return order->most_total < WORTH_PROVING ? "too little of its memory is free" : NULL;
}

bool proving_was_disturbed(const struct card *card, uint64_t use_before, uint64_t use_after)
{
    return sub_capped(use_after, use_before) >
           (card->drives_display ? DISPLAY_RESERVE : HARMLESS_RISE);
}
