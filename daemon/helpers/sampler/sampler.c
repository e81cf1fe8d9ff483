/* gpumem-sampler: measures devices for the daemon, in a process that may hang or crash. */
#include <err.h>
#include <json.h>
#include <stdio.h>
#include <sysexits.h>
#include <unistd.h>

#include "daemon/helpers/channel.h"
#include "daemon/helpers/measure.h"
#include "proto/message.h"

/* The daemon cannot kill the privileged instance, so each one ends itself if it hangs. */
#define REQUEST_SECONDS 30

static void serve_request(const char *line, size_t length, bool privileged)
{
    struct sample_request request;
    struct arena arena = {};
    const char *why;
    struct json_object *tree =
        message_read_record(line, length, &sample_request_type, &request, &why);

    if (!tree)
        errx(EX_DATAERR, "bad request: %s", why);
    if (privileged && request.host_root[0])
        errx(EX_NOPERM, "the privileged sampler reads only the real /sys and /proc");

    struct sample_reply reply = measure(&request, &arena);
    channel_send(&sample_reply_type, &reply);
    arena_free(&arena);
    json_object_put(tree);
}

int main(int argc, char **argv)
{
    bool privileged = argc == 2 && same_text(argv[1], "--privileged");
    char *line = nullptr;
    size_t size = 0;

    if (argc > 1 && !privileged)
        errx(EX_USAGE, "usage: gpumem-sampler [--privileged]");
    channel_open();
    for (ssize_t length; (length = getline(&line, &size, stdin)) > 0;) {
        alarm(REQUEST_SECONDS);
        serve_request(line, (size_t)length, privileged);
        alarm(0);
    }
    _exit(EX_OK);
}
