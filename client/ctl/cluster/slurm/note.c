#include "client/ctl/cluster/slurm/note.h"

#include <inttypes.h>
#include <json.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/ctl/cluster/replace.h"
#include "client/ctl/cluster/slurm/site.h"
#include "client/ctl/output.h"
#include "proto/message.h"

#define NOTE_DIRECTORY "/run/gpumem-slurm"

#define THIS struct job_note
static CODEC_TYPE(note_type, OPTIONAL(node), OPTIONAL(failure), OPTIONAL(reservation),
                  OPTIONAL(indices), OPTIONAL(devices));
#undef THIS

struct note_path {
    char text[sizeof(NOTE_DIRECTORY) + 24];
};

static struct note_path path_of(uint64_t job)
{
    struct note_path path;

    snprintf(path.text, sizeof(path.text), NOTE_DIRECTORY "/%" PRIu64, job);
    return path;
}

bool note_write(uint64_t job, const struct job_note *note, struct fault *fault)
{
    size_t length;
    struct json_object *message = codec_encode(&note_type, note);
    const char *text = must((void *)message_print(message, &length));

    /* Whatever slurmd's umask is, tasks must get in. If mkdir fails, so does the writing. */
    umask(022);
    mkdir(NOTE_DIRECTORY, 0755);

    bool written = replace_file(path_of(job).text, text, length, fault);
    json_object_put(message);
    return written;
}

static void keep_text(struct invocation *invocation, const char **text)
{
    *text = *text ? keep(invocation, "%s", *text) : NULL;
}

static void keep_texts(struct invocation *invocation, string_list *texts)
{
    const char **copies = allocate(invocation, texts->count, sizeof(*copies));

    for (size_t i = 0; i < texts->count; i++)
        copies[i] = keep(invocation, "%s", texts->items[i]);
    texts->items = copies;
}

bool note_read(struct invocation *invocation, uint64_t job, struct job_note *note)
{
    FILE *file = fopen(path_of(job).text, "re");
    char *text = NULL;
    size_t size = 0;
    const char *why;

    if (!file)
        return false;

    ssize_t length = getline(&text, &size, file);
    struct json_object *message =
        length > 0 ? message_read_record(text, (size_t)length, &note_type, note, &why) : NULL;
    free(text);
    fclose(file);
    if (!message)
        return false;
    keep_text(invocation, &note->node);
    keep_text(invocation, &note->failure);
    keep_text(invocation, &note->reservation);
    keep_texts(invocation, &note->indices);
    keep_texts(invocation, &note->devices);
    json_object_put(message);
    return true;
}

bool note_remove(uint64_t job)
{
    return unlink(path_of(job).text) == 0;
}
