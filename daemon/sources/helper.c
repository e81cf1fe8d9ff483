#include "daemon/sources/helper.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/devices/family.h"
#include "proto/layout.h"
#include "proto/message.h"
#include "proto/socket_address.h"
#include "proto/units.h"

#define LINE_MOST (16 * MIB)

struct helper {
    struct helper_owner owner;
    uv_process_t process;
    uv_poll_t poll;
    uv_timer_t timer;
    size_t n_handles;
    int socket;
    bool running;
    bool stopped;
    uint64_t timeout_ms;
    char *input;
    size_t length;
    char why[256]; /* set once its end is certain */
};

static void on_closed(uv_handle_t *handle)
{
    struct helper *helper = handle->data;

    if (--helper->n_handles > 0)
        return;
    free(helper->input);
    free(helper);
}

void helper_stop(struct helper *helper)
{
    if (!helper || helper->stopped)
        return;
    helper->stopped = true;
    /* The whole group, since drivers start linkers and such. It is reaped whenever it dies. */
    if (helper->running)
        kill(-helper->process.pid, SIGKILL);
    uv_close((uv_handle_t *)&helper->timer, on_closed);
    if (helper->socket >= 0) {
        uv_close((uv_handle_t *)&helper->poll, on_closed);
        close(helper->socket);
    }
}

static void end(struct helper *helper, const char *why)
{
    if (helper->stopped)
        return;
    helper_stop(helper);
    helper->owner.on_end(helper->owner.context, why);
}

static void on_deadline(uv_timer_t *timer)
{
    struct helper *helper = timer->data;

    if (!helper->why[0])
        snprintf(helper->why, sizeof(helper->why), "timed out: it hung for %s, and was killed",
                 format_duration(helper->timeout_ms).text);
    end(helper, helper->why);
}

void helper_set_deadline(struct helper *helper, uint64_t timeout_ms)
{
    helper->timeout_ms = timeout_ms;
    uv_timer_start(&helper->timer, on_deadline, helper->why[0] ? 0 : timeout_ms, 0);
}

static void end_soon(struct helper *helper, const char *what, int error)
{
    snprintf(helper->why, sizeof(helper->why), "%s: %s", what, strerror(error));
    helper_set_deadline(helper, 0);
}

static void take_bytes(struct helper *helper, const char *bytes, size_t length)
{
    for (const char *end_of_input = bytes + length; bytes < end_of_input && !helper->stopped;) {
        const char *newline = memchr(bytes, '\n', (size_t)(end_of_input - bytes));
        size_t part = (size_t)((newline ? newline : end_of_input) - bytes);

        helper->input = must(realloc(helper->input, helper->length + part + 1));
        memcpy(helper->input + helper->length, bytes, part);
        helper->length += part;
        bytes += part + (newline != nullptr);
        if (helper->length > LINE_MOST) {
            end(helper, "sent a line that is too long");
        } else if (newline) {
            size_t whole = helper->length;

            helper->length = 0;
            helper->owner.on_line(helper->owner.context, helper->input, whole);
        }
    }
}

/* Returns what read did. */
static ssize_t receive(struct helper *helper)
{
    char bytes[16 * KIB];
    ssize_t length = read(helper->socket, bytes, sizeof(bytes));

    if (length > 0)
        take_bytes(helper, bytes, (size_t)length);
    return length;
}

static void on_readable(uv_poll_t *poll, int status, [[maybe_unused]] int events)
{
    struct helper *helper = poll->data;
    ssize_t length = receive(helper);

    if (helper->stopped || (status == 0 && (length > 0 || (length < 0 && errno == EAGAIN))))
        return;
    /* A child's exit status says more than the end of its output, so that is awaited. */
    uv_poll_stop(poll);
    if (!helper->running)
        end(helper, "left");
}

static void on_exit_status(uv_process_t *process, int64_t status, int signal)
{
    struct helper *helper = process->data;

    helper->running = false;
    kill(-process->pid, SIGKILL);
    uv_close((uv_handle_t *)process, on_closed);
    while (!helper->stopped && receive(helper) > 0)
        ;
    if (signal)
        snprintf(helper->why, sizeof(helper->why), "crashed: signal %d (%s)", signal,
                 strsignal(signal));
    else
        snprintf(helper->why, sizeof(helper->why), "ended early, with exit status %d", (int)status);
    end(helper, helper->why);
}

static struct helper *helper_new(uv_loop_t *loop, struct helper_owner owner)
{
    struct helper *helper = xcalloc(1, sizeof(*helper));

    helper->owner = owner;
    helper->socket = -1;
    helper->process.data = helper->poll.data = helper->timer.data = helper;
    uv_timer_init(loop, &helper->timer);
    helper->n_handles = 1;
    return helper;
}

/* Takes the socket. Returns 0 or a negative errno. */
static int listen_to(struct helper *helper, int socket)
{
    int error = uv_poll_init(helper->timer.loop, &helper->poll, socket);

    if (error < 0) {
        close(socket);
        return error;
    }
    helper->socket = socket;
    helper->n_handles++;
    return uv_poll_start(&helper->poll, UV_READABLE, on_readable);
}

static bool assigns(const char *assignment, const char *name)
{
    size_t length = strlen(name);

    return strncmp(assignment, name, length) == 0 && assignment[length] == '=';
}

static bool is_passed_on(const char *assignment)
{
    /* Clients choose these drivers' devices by their place when nothing is hidden. */
    static const char *const renumbering[] = {"ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL",
                                              "ZE_AFFINITY_MASK"};

    for (size_t i = 0; i < COUNT_OF(renumbering); i++)
        if (assigns(assignment, renumbering[i]))
            return false;
    for (size_t i = 0; i < N_VARIABLES; i++)
        if (assigns(assignment, driver_variables[i].name))
            return false;
    return true;
}

static char **environment_of_trial(size_t trial, struct arena *arena)
{
    LIST_OF(char *) environment = {};

    for (char **assignment = environ; *assignment; assignment++)
        if (is_passed_on(*assignment))
            *ARENA_APPEND(arena, environment) = *assignment;
    for (size_t i = 0; i < N_VARIABLES; i++)
        if (trial_value(trial, i))
            *ARENA_APPEND(arena, environment) =
                arena_printf(arena, "%s=%s", driver_variables[i].name, trial_value(trial, i));
    *ARENA_APPEND(arena, environment) = nullptr;
    return environment.items;
}

static int spawn(struct helper *helper, const char *path, const char *const *arguments,
                 size_t trial, int socket)
{
    struct arena arena = {};
    uv_stdio_container_t stdio[] = {{UV_INHERIT_FD, {.fd = socket}},
                                    {UV_INHERIT_FD, {.fd = socket}},
                                    {UV_INHERIT_FD, {.fd = STDERR_FILENO}}};
    uv_process_options_t options = {
        .exit_cb = on_exit_status,
        .file = path,
        .args = (char **)arguments,
        .env = environment_of_trial(trial, &arena),
        .flags = UV_PROCESS_DETACHED,
        .stdio_count = COUNT_OF(stdio),
        .stdio = stdio,
    };
    int error = uv_spawn(helper->timer.loop, &helper->process, &options);

    helper->n_handles++;
    helper->running = error == 0;
    if (error < 0)
        uv_close((uv_handle_t *)&helper->process, on_closed);
    arena_free(&arena);
    return error;
}

struct helper *helper_spawn(uv_loop_t *loop, const char *const *arguments, size_t trial,
                            struct helper_owner owner)
{
    struct helper *helper = helper_new(loop, owner);
    char path[PATH_MAX];
    int pair[2];

    /* In a build tree the helpers lie beside the daemon. */
    if (!layout_find(layout_program(), SBIN_TO_HELPERS, arguments[0], path) &&
        !layout_find(layout_program(), ".", arguments[0], path)) {
        end_soon(helper, "is not installed in " SBIN_TO_HELPERS ", seen from gpumemd", errno);
    } else if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) {
        end_soon(helper, "could not be started", errno);
    } else {
        int error = listen_to(helper, pair[0]);

        if (error < 0 || (error = spawn(helper, path, arguments, trial, pair[1])) < 0)
            end_soon(helper, "could not be started", -error);
        close(pair[1]);
    }
    return helper;
}

struct helper *helper_connect(uv_loop_t *loop, const char *path, struct helper_owner owner)
{
    struct sockaddr_un address;
    int fd = socket_address(path, &address)
                 ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)
                 : -1;

    if (fd < 0)
        return nullptr;
    if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0) {
        close(fd);
        return nullptr;
    }

    struct helper *helper = helper_new(loop, owner);
    int error = listen_to(helper, fd);
    if (error < 0)
        end_soon(helper, "could not be reached", -error);
    return helper;
}

void helper_send(struct helper *helper, const struct codec_type *type, const void *record)
{
    /* One request is in flight at most, and it fits the socket's buffer. */
    if (!helper->why[0] && !message_write_record(helper->socket, type, record))
        end_soon(helper, "does not take requests", errno);
}
