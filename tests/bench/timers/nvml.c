/* Asks NVML for the first card's memory. The first repeat loads and starts the library. */
#include "daemon/helpers/nvml.h"

#include <stdlib.h>

#include "tests/bench/timers/timing.h"

static void check(int result)
{
    struct fault fault;

    if (!nvml_check(result, "asking for the memory", &fault))
        errx(EXIT_FAILURE, "%s", fault.message);
}

static void get_memory(void)
{
    static nvml_device card;
    struct nvml_memory memory;

    if (!card) {
        check(nvml_start());
        check(NVML(by_index, 0, &card));
    }
    check(NVML(memory, card, &memory));
}

int main(void)
{
    time_work(&(struct work){.timed = get_memory}, 1);
    return EXIT_SUCCESS;
}
