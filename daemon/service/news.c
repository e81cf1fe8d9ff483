#include "daemon/service/news.h"

#include "daemon/base/log.h"
#include "daemon/devices/diagnosis.h"
#include "proto/units.h"

static bool has_problem(const struct table *table, const struct problem *problem)
{
    EACH (known_one, table->problems)
        if (same_text(known_one->source, problem->source) &&
            same_text(known_one->message, problem->message))
            return true;
    return false;
}

void news_of_table(const struct table *old, const struct table *table)
{
    static const struct table none;

    old = old ? old : &none;
    EACH (card, table->cards) {
        const struct card *before = table_find(old, card->id);

        if (!before || before->heap_size != card->heap_size)
            log_event(LOG_INFO, "device", card->id, "%s, heap %s of %s", card_seen(card)->name,
                      format_size(card->heap_size).text, format_size(card->size).text);
    }
    EACH (card, old->cards)
        if (!table_find(table, card->id))
            log_event(LOG_WARNING, "device-lost", card->id, "%s is gone; its reservations are kept",
                      card_seen(card)->name);
    EACH (problem, table->problems)
        if (problem->message != still_probing && !has_problem(old, problem))
            log_event(LOG_WARNING, "problem", problem->source, "%s", problem->message);
}

void news_of_driver(const struct card *card, const struct memo *memo, bool voids_proof)
{
    struct arena arena = {0};
    const char *change = memo_describe_change(memo, &arena);

    if (change)
        log_event(LOG_WARNING, "driver-update", card->id, "%s", change);
    if (voids_proof)
        log_event(LOG_NOTICE, "proof-void", card->id,
                  "the proof does not hold for driver %s; run gpumemctl verify",
                  memo->current.version);
    arena_free(&arena);
}
