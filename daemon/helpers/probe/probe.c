/* gpumem-probe: lists the devices of one driver, in a process that may hang or crash. */
#include "daemon/helpers/probe/probe.h"

#include <err.h>
#include <sysexits.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    channel_open();
    if (argc == 3 && same_text(argv[1], "opencl"))
        probe_opencl(argv[2]);
    else if (argc == 2 && same_text(argv[1], "nvml"))
        probe_nvml();
    else
        errx(EX_USAGE, "usage: gpumem-probe opencl LIBRARY | gpumem-probe nvml");
    channel_send(&probe_line_type, &(struct probe_line){.done = true});
    /* Drivers' exit handlers are slow, and some hang. */
    _exit(EX_OK);
}
