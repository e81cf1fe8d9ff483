#include "daemon/devices/environment.h"

static bool card_obeys(const struct card *card, size_t variable)
{
    EACH (view, card->views)
        if (view->obeys[variable])
            return true;
    return false;
}

static bool some_card_obeys(card_list cards, size_t variable)
{
    EACH (card, cards)
        if (card_obeys(*card, variable))
            return true;
    return false;
}

/* 64 bits win a conflict: the other card keeps its sizes, where 32 would cost this one memory. */
static void choose_pointer_width(struct environment *environment, card_list visible,
                                 const struct person *person, struct arena *arena)
{
    const struct card *wide = NULL;

    EACH (card, visible)
        if (card_obeys(*card, VARIABLE_64BIT) && !policy_for(*card, person).narrow)
            wide = *card;
    environment->narrow = !wide;
    EACH (card, visible)
        if (wide && card_obeys(*card, VARIABLE_64BIT) && policy_for(*card, person).narrow)
            *ARENA_APPEND(arena, environment->conflicts) = arena_printf(
                arena,
                "%s holds for the whole process: %s has pointer_mode = 32, but gets 64 bits "
                "because %s needs them; use the two from separate processes, with gpumemctl run "
                "--device",
                driver_variables[VARIABLE_64BIT].name, (*card)->id, wide->id);
}

struct environment environment_for(card_list visible, const struct person *person,
                                   struct arena *arena)
{
    struct environment environment = {0};

    if (some_card_obeys(visible, VARIABLE_64BIT))
        choose_pointer_width(&environment, visible, person, arena);

    /* Percentages are always opened fully: they cannot give two cards two policies. */
    size_t trial = environment.narrow ? TRIAL_FIRST_CLOSED + VARIABLE_64BIT : TRIAL_UNLOCKED;
    for (size_t i = 0; i < N_VARIABLES; i++)
        if (some_card_obeys(visible, i))
            *ARENA_APPEND(arena, environment.variables) =
                (struct variable_value){driver_variables[i].name, trial_value(trial, i)};
    return environment;
}
