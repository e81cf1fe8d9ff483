#include "daemon/devices/environment.h"

static bool device_obeys(const struct device *device, size_t variable)
{
    EACH (view, device->views)
        if (view->obeys[variable])
            return true;
    return false;
}

static bool some_device_obeys(device_list devices, size_t variable)
{
    EACH (device, devices)
        if (device_obeys(*device, variable))
            return true;
    return false;
}

/* 64 bits win a conflict: the other card keeps its sizes, where 32 would cost this one memory. */
static void choose_pointer_width(struct environment *environment, device_list visible,
                                 const struct user *user, struct arena *arena)
{
    const struct device *wide = nullptr;

    EACH (device, visible)
        if (device_obeys(*device, VARIABLE_64BIT) && !policy_for(*device, user).narrow)
            wide = *device;
    environment->narrow = !wide;
    EACH (device, visible)
        if (wide && device_obeys(*device, VARIABLE_64BIT) && policy_for(*device, user).narrow)
            *ARENA_APPEND(arena, environment->conflicts) = arena_printf(
                arena,
                "%s holds for the whole process: %s has pointer_mode = 32, but gets 64 bits "
                "because %s needs them; use the two from separate processes, with gpumemctl run "
                "--device",
                driver_variables[VARIABLE_64BIT].name, (*device)->id, wide->id);
}

struct environment environment_for(device_list visible, const struct user *user,
                                   struct arena *arena)
{
    struct environment environment = {};

    if (some_device_obeys(visible, VARIABLE_64BIT))
        choose_pointer_width(&environment, visible, user, arena);

    /* Percentages are always opened fully: they cannot give two cards two policies. */
    size_t trial = environment.narrow ? TRIAL_FIRST_CLOSED + VARIABLE_64BIT : TRIAL_UNLOCKED;
    for (size_t i = 0; i < N_VARIABLES; i++)
        if (some_device_obeys(visible, i))
            *ARENA_APPEND(arena, environment.variables) =
                (struct variable_value){driver_variables[i].name, trial_value(trial, i)};
    return environment;
}
