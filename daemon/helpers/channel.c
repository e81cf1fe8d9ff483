#include "daemon/helpers/channel.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sysexits.h>
#include <unistd.h>

#include "proto/message.h"

static int channel = -1;

void channel_open(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    channel = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (channel < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        err(EX_OSERR, "cannot set standard output aside");
}

void channel_send(const struct codec_type *type, const void *record)
{
    if (!message_write_record(channel, type, record))
        _exit(EX_IOERR);
}
