#include "client/ctl/cluster/slurm/handover.h"

#include <inttypes.h>
#include <json.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/ctl/cluster/replace.h"
#include "client/ctl/cluster/slurm/scontrol.h"
#include "client/ctl/output.h"
#include "proto/message.h"

#define HANDOVER_DIRECTORY "/run/gpumem-slurm"

#define THIS struct handover
static CODEC_TYPE(handover_type, OPTIONAL(node), OPTIONAL(failure), OPTIONAL(reservation),
                  OPTIONAL(indices), OPTIONAL(devices));
#undef THIS

struct handover_path {
    char text[sizeof(HANDOVER_DIRECTORY) + 24];
};

static struct handover_path path_of(uint64_t job)
{
    struct handover_path path;

    snprintf(path.text, sizeof(path.text), HANDOVER_DIRECTORY "/%" PRIu64, job);
    return path;
}

bool handover_write(uint64_t job, const struct handover *handover, struct fault *fault)
{
    size_t length;
    struct json_object *message = codec_encode(&handover_type, handover);
    const char *text = must((void *)message_print(message, &length));

    /* Whatever slurmd's umask is, tasks must get in. If mkdir fails, so does the writing. */
    umask(022);
    mkdir(HANDOVER_DIRECTORY, 0755);

    bool written = replace_file(path_of(job).text, text, length, fault);
    json_object_put(message);
    return written;
}

static void keep_text(struct invocation *invocation, const char **text)
{
    *text = *text ? keep(invocation, "%s", *text) : nullptr;
}

static void keep_texts(struct invocation *invocation, string_list *texts)
{
    const char **copies = allocate(invocation, texts->count, sizeof(*copies));

    for (size_t i = 0; i < texts->count; i++)
        copies[i] = keep(invocation, "%s", texts->items[i]);
    texts->items = copies;
}

bool handover_read(struct invocation *invocation, uint64_t job, struct handover *handover)
{
    FILE *file = fopen(path_of(job).text, "re");
    char *text = nullptr;
    size_t size = 0;
    const char *why;

    if (!file)
        return false;

    ssize_t length = getline(&text, &size, file);
    struct json_object *message =
        length > 0 ? message_read_record(text, (size_t)length, &handover_type, handover, &why)
                   : nullptr;
    free(text);
    fclose(file);
    if (!message)
        return false;
    keep_text(invocation, &handover->node);
    keep_text(invocation, &handover->failure);
    keep_text(invocation, &handover->reservation);
    keep_texts(invocation, &handover->indices);
    keep_texts(invocation, &handover->devices);
    json_object_put(message);
    return true;
}

bool handover_remove(uint64_t job)
{
    return unlink(path_of(job).text) == 0;
}
